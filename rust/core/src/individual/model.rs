//! From effects to a row's rates, and from those to the chance of its answer.

use fearless_simd::{dispatch, prelude::*};

use super::lanes::{LANES, Lanes, Stored, exp, load, stored};
use crate::bkt::{FORGET, GUESS, INITIAL, LEARN, RATES, SLIP};
use crate::{Answer, simd};

/// What something adds to the logit of each rate.
pub type Effects = [f64; RATES];

/// The grid's spacing. With normal weights, its eight points have a variance of 1.
const SPACING: f64 = 0.7235;
/// No belief or weight ever reaches 0 or 1, so no answer is impossible and nothing underflows.
const ODDS: (f32, f32) = (1e-9, 1e5);
const LEAST_DRIFT: f64 = 1e-12;
/// A feature counts as no further than so many SDs from its mean.
const FURTHEST: f32 = 8.0;

#[derive(Clone, Default)]
pub struct Parameters {
    pub overall: Effects,
    /// Per SD of ability, or of a feature.
    pub ability: Effects,
    pub features: Vec<Effects>,
    pub skills: Vec<Effects>,
    pub items: Vec<Effects>,
    /// The chance, at each answer, that ability is drawn afresh.
    pub drift: f64,
    pub max_guess: f64,
    pub max_slip: f64,
    /// Each feature's mean and SD, which is `f32::MAX` if it was constant.
    pub scales: Vec<[f32; 2]>,
}

pub(super) fn standardised(value: f32, [mean, sd]: [f32; 2]) -> f32 {
    if value.is_nan() || sd == f32::MAX {
        0.0
    } else {
        ((value - mean) / sd).clamp(-FURTHEST, FURTHEST)
    }
}

pub(super) fn grid() -> [f64; LANES] {
    std::array::from_fn(|lane| (lane as f64 - (LANES - 1) as f64 / 2.0) * SPACING)
}

/// Per rate, the factor on its odds at each of some abilities.
#[derive(Clone, Copy)]
pub(super) struct Abilities([Stored; RATES]);

/// Parameters, laid out for rows. Logits have a rate per lane; all else has an ability per lane.
pub struct Model {
    overall: Stored,
    ability: Effects,
    features: Vec<Stored>,
    skills: Vec<Stored>,
    items: Vec<Stored>,
    pub(super) max_guess: f32,
    pub(super) max_slip: f32,
    pub(super) scales: Vec<[f32; 2]>,
    pub(super) drift: f32,
    pub(super) grid: Abilities,
    pub(super) prior: Stored,
}

/// One row at each ability.
#[derive(Clone, Copy)]
pub(super) struct Step<S: Simd> {
    /// The chance of not knowing, after the last answer on the skill; 1 before the first.
    pub earlier: Lanes<S>,
    /// The chances of coming to know since then, and of forgetting.
    pub rise: Lanes<S>,
    pub fall: Lanes<S>,
    /// The shares that guess and slip take of the room that they have.
    pub guess_share: Lanes<S>,
    pub slip_share: Lanes<S>,
}

/// The chance of a row's answer: without the skill, with it, and in all.
pub(super) struct Chances<S: Simd> {
    pub unknown: Lanes<S>,
    pub known: Lanes<S>,
    pub total: Lanes<S>,
}

impl Model {
    pub fn new(parameters: &Parameters) -> Self {
        let lanes = |effects: &[Effects]| effects.iter().map(|own| stored(own)).collect();
        let density = grid().map(|ability| libm::exp(-ability * ability / 2.0));
        Self {
            overall: stored(&parameters.overall),
            ability: parameters.ability,
            features: lanes(&parameters.features),
            skills: lanes(&parameters.skills),
            items: lanes(&parameters.items),
            max_guess: parameters.max_guess as f32,
            max_slip: parameters.max_slip as f32,
            scales: parameters.scales.clone(),
            drift: parameters.drift.max(LEAST_DRIFT) as f32,
            grid: Abilities::new(parameters.ability, grid()),
            prior: stored(&density.map(|own| own / density.iter().sum::<f64>())),
        }
    }

    pub fn has_items(&self) -> bool {
        !self.items.is_empty()
    }

    pub(super) fn at(&self, abilities: [f64; LANES]) -> Abilities {
        Abilities::new(self.ability, abilities)
    }

    /// Of each rate at an ability of 0. `features` are standardised; those left out count as 0.
    #[inline(always)]
    pub(super) fn odds<S: Simd>(
        &self,
        simd: S,
        skill: u32,
        item: Option<u32>,
        features: &[f32],
    ) -> Stored {
        let mut logits = load(simd, self.overall);
        if let Some(&effects) = self.skills.get(skill as usize) {
            logits += load(simd, effects);
        }
        if let Some(&effects) = item.and_then(|item| self.items.get(item as usize)) {
            logits += load(simd, effects);
        }
        for (&effects, &value) in self.features.iter().zip(features) {
            logits += load(simd, effects) * value;
        }
        exp(logits).into()
    }

    /// Knowing never lowers the chance of a right answer, as slip takes a share of 1 - guess.
    #[inline(always)]
    pub(super) fn guess_and_slip<S: Simd>(&self, step: &Step<S>) -> (Lanes<S>, Lanes<S>) {
        let guess = step.guess_share * self.max_guess;
        (guess, (1.0 - guess).min(self.max_slip) * step.slip_share)
    }

    #[inline(always)]
    pub(super) fn chances<S: Simd>(&self, step: &Step<S>, correct: Answer) -> Chances<S> {
        let (guess, slip) = self.guess_and_slip(step);
        // Arithmetic in place of a branch that no processor could predict.
        let (sign, unless_right, unless_wrong) = (
            sign_of(correct),
            f32::from(correct != 1),
            f32::from(correct != 0),
        );
        let (unknown, known) = (guess * sign + unless_right, unless_wrong - slip * sign);
        let before = step.unknown();
        Chances {
            unknown,
            known,
            total: before * unknown + (1.0 - before) * known,
        }
    }

    #[inline(always)]
    pub(super) fn drifted<S: Simd>(&self, weights: Lanes<S>) -> Lanes<S> {
        weights * (1.0 - self.drift) + load(weights.simd, self.prior) * self.drift
    }

    /// The five rates of an average student, with every feature at its mean.
    pub fn rates(&self, skill: u32, item: Option<u32>) -> Effects {
        let average = Abilities([[1.0; LANES]; RATES]);
        dispatch!(simd::level(), simd => {
            let odds = self.odds(simd, skill, item, &[]);
            let (first, later) = (average.step(simd, odds, None), average.step(simd, odds, Some([0.0; LANES])));
            let (guess, slip) = self.guess_and_slip(&later);
            [first.rise[0], later.rise[0], guess[0], slip[0], later.fall[0]].map(f64::from)
        })
    }
}

#[inline(always)]
pub(super) fn sign_of(correct: Answer) -> f32 {
    f32::from(i8::from(correct == 1) - i8::from(correct == 0))
}

impl Abilities {
    fn new(slopes: Effects, abilities: [f64; LANES]) -> Self {
        Self(slopes.map(|slope| {
            stored(&abilities.map(|ability| libm::exp((slope * ability).clamp(-30.0, 30.0))))
        }))
    }

    #[inline(always)]
    fn rate<S: Simd>(&self, simd: S, odds: &Stored, rate: usize) -> Lanes<S> {
        let odds = (load(simd, self.0[rate]) * odds[rate])
            .max(ODDS.0)
            .min(ODDS.1);
        odds / (odds + 1.0)
    }

    #[inline(always)]
    pub fn step<S: Simd>(&self, simd: S, odds: Stored, earlier: Option<Stored>) -> Step<S> {
        Step {
            earlier: load(simd, earlier.unwrap_or([1.0; LANES])),
            rise: self.rate(simd, &odds, if earlier.is_some() { LEARN } else { INITIAL }),
            fall: self.rate(simd, &odds, FORGET),
            guess_share: self.rate(simd, &odds, GUESS),
            slip_share: self.rate(simd, &odds, SLIP),
        }
    }
}

impl<S: Simd> Step<S> {
    /// The chance of not knowing, just before the answer.
    #[inline(always)]
    pub fn unknown(&self) -> Lanes<S> {
        self.earlier * (1.0 - self.rise) + (1.0 - self.earlier) * self.fall
    }

    /// The same after it.
    #[inline(always)]
    pub fn unknown_after(&self, chances: &Chances<S>) -> Lanes<S> {
        self.unknown() * chances.unknown / chances.total
    }
}
