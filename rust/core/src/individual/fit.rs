//! The posterior mode, under spreads of the skills' and items' effects that are learned on the way.
//!
//! Parameters come in blocks of an effect per rate. A block is its prior's mean plus its prior's
//! root times a standard normal *score*. Each climb is in units of the blocks' posterior errors.

use std::ops::Range;

use nalgebra::{Matrix5, Vector5};
use rayon::prelude::*;

use super::covariance::{covariance, error, of_items};
use super::gradient::{Information, Sums, sums, vector};
use super::log::Log;
use super::model::{Effects, Parameters};
use super::prepared::Prepared;
use crate::bkt::{FORGET, RATES};
use crate::em::{Slope, Stop, Stopping, ascend};
use crate::{Result, Watch};

/// The prior's mean of the overall logits, and where the search starts.
const OVERALL: Effects = [0.0, -1.7, -0.8, -1.5, -3.5];
const NEVER: f64 = -30.0;
/// Ability raises initial, learn and guess, and lowers slip and forget. Only its sizes are free.
const DIRECTIONS: Effects = [1.0, 1.0, 1.0, -1.0, -1.0];
const LOG_SLOPE: f64 = -0.7;
const DRIFT_LOGIT: f64 = -5.0;
/// The SD of a prior on logits that says next to nothing.
const VAGUE: f64 = 3.0;
const FEATURE_SD: f64 = 0.3;
/// The spreads start as an effect of its own on each rate, and one of easiness on all.
const OWN_SD: f64 = 0.5;
const EASINESS: Effects = [0.6, 0.3, 0.6, -0.4, -0.3];
/// So many imagined blocks hold a spread where it is when real ones are few.
const IMAGINED: f64 = 10.0;
/// The spreads are learned after each of so many brief climbs, of so many passes.
const ROUNDS: (usize, usize) = (3, 12);
/// A step of 1 moves a score by so many errors, which is what the driver takes for a long step.
const UNIT: f64 = 10.0;

pub struct Plan {
    pub skills: usize,
    pub items: usize,
    /// Per feature, which rates it may move.
    pub moves: Vec<[bool; RATES]>,
    pub ability: bool,
    pub drift: bool,
    pub forgetting: bool,
    pub max_guess: f64,
    pub max_slip: f64,
    pub stopping: Stopping,
}

pub struct Fitted {
    pub parameters: Parameters,
    pub log_likelihood: f64,
    pub iterations: usize,
    pub stop: Stop,
    /// Each block counts by how far the data, and not its prior, determine it.
    pub effective_parameters: f64,
    /// The SDs of the skills' and the items' effects.
    pub spreads: [Effects; 2],
    /// Of each skill's effects, from its own answers alone.
    pub skill_covariances: Vec<Matrix5<f64>>,
    /// Of each item's effects, in the posterior.
    pub item_covariances: Vec<Matrix5<f64>>,
}

/// The blocks are the overall logits, ability, drift, and then each feature, skill and item.
const ABILITY: usize = 1;
const DRIFT: usize = 2;
const FEATURES: usize = 3;

struct Climb<'a> {
    plan: &'a Plan,
    data: Prepared,
    skills: Range<usize>,
    items: Range<usize>,
    /// The priors' roots: one for each block up to the skills, one for these, and one for the items.
    roots: Vec<Matrix5<f64>>,
    scores: Vec<Vector5<f64>>,
}

fn logistic(logit: f64) -> f64 {
    1.0 / (1.0 + libm::exp(-logit))
}

fn power(symmetric: Matrix5<f64>, of: impl Fn(f64) -> f64) -> Matrix5<f64> {
    let mut parts = symmetric.symmetric_eigen();
    parts.eigenvalues.apply(|value| *value = of(*value));
    parts.recompose()
}

impl<'a> Climb<'a> {
    fn new(plan: &'a Plan, data: Prepared) -> Self {
        let root = |sd: f64, is_free: &dyn Fn(usize) -> bool| {
            let is_free = |rate| is_free(rate) && (plan.forgetting || rate != FORGET);
            Matrix5::from_diagonal(&Vector5::from_fn(|rate, _| sd * f64::from(is_free(rate))))
        };
        let mut roots = vec![
            root(1.0, &|_| true),
            root(1.0, &|_| plan.ability),
            root(1.0, &|rate| plan.drift && rate == 0),
        ];
        roots.extend(
            plan.moves
                .iter()
                .map(|moves| root(FEATURE_SD, &|rate| moves[rate])),
        );
        let skills = roots.len()..roots.len() + plan.skills;
        let items = skills.end..skills.end + plan.items;
        let easy = Vector5::from(EASINESS);
        let spread = power(
            root(OWN_SD, &|_| true).pow(2) + easy * easy.transpose(),
            |variance| variance.max(0.0).sqrt(),
        );
        roots.extend([root(1.0, &|_| true) * spread; 2]);
        Self {
            plan,
            data,
            scores: vec![Vector5::zeros(); items.end],
            skills,
            items,
            roots,
        }
    }

    fn root(&self, block: usize) -> &Matrix5<f64> {
        &self.roots[block.min(self.skills.start) + usize::from(block >= self.items.start)]
    }

    fn parameters(&self, scores: &[Vector5<f64>]) -> Parameters {
        let (plan, effects) = (self.plan, |block: usize| self.root(block) * scores[block]);
        let each = |blocks: Range<usize>| {
            blocks
                .into_par_iter()
                .with_min_len(2048)
                .map(|block| effects(block).into())
                .collect()
        };
        let mut overall: Effects = (effects(0) + Vector5::from(OVERALL)).into();
        let mut ability: Effects = effects(ABILITY)
            .zip_map(&Vector5::from(DIRECTIONS), |size, sign| {
                f64::from(plan.ability) * sign * libm::exp(size + LOG_SLOPE)
            })
            .into();
        if !plan.forgetting {
            (overall[FORGET], ability[FORGET]) = (NEVER, 0.0);
        }
        Parameters {
            overall,
            ability,
            features: each(FEATURES..self.skills.start),
            skills: each(self.skills.clone()),
            items: each(self.items.clone()),
            drift: f64::from(plan.drift) * logistic(effects(DRIFT)[0] + DRIFT_LOGIT),
            max_guess: plan.max_guess,
            max_slip: plan.max_slip,
            scales: self.data.scales.clone(),
        }
    }

    /// The log-likelihood's slope in a block's effects.
    fn slope(&self, block: usize, at: &Parameters, sums: &Sums) -> Vector5<f64> {
        match block {
            0 => sums.skills.iter().map(|&own| vector(own)).sum(),
            ABILITY => sums.ability().component_mul(&Vector5::from(at.ability)),
            DRIFT => Vector5::x() * sums.drift * at.drift * (1.0 - at.drift),
            _ if block < self.skills.start => vector(sums.features[block - FEATURES]),
            _ if block < self.items.start => vector(sums.skills[block - self.skills.start]),
            _ => vector(sums.items[block - self.items.start]),
        }
    }

    /// The information at the present scores, and the log-likelihood there.
    fn measure(&self, watch: &Watch) -> Result<(Information, f64)> {
        let found = sums(&self.parameters(&self.scores), &self.data, true, watch)?;
        Ok((found.information.unwrap_or_default(), found.log_likelihood))
    }

    /// Per block, a root of the posterior covariance of its score. Only the skills' and the items'
    /// are more than a guess for the search.
    fn errors(&self, information: &Information) -> Vec<Matrix5<f64>> {
        let at = self.parameters(&self.scores);
        let (overall, slopes) = (
            information.skills.iter().sum::<Matrix5<f64>>(),
            Matrix5::from_diagonal(&Vector5::from(at.ability)),
        );
        let rows: usize = self.data.shards.iter().map(|shard| shard.rows.len()).sum();
        let errors = (0..self.scores.len()).into_par_iter().map(|block| {
            let own = match block {
                ABILITY => slopes * overall * slopes,
                DRIFT => Matrix5::identity() * (0.05 * at.drift * rows as f64),
                _ if block < self.skills.start => overall,
                _ if block < self.items.start => information.skills[block - self.skills.start],
                _ => information.items[block - self.items.start],
            };
            error(self.root(block), &own)
        });
        errors.collect()
    }

    fn climb(
        &mut self,
        errors: &[Matrix5<f64>],
        stopping: Stopping,
        watch: &Watch,
    ) -> Result<(usize, Stop)> {
        let moved = |point: &[f64]| -> Vec<Vector5<f64>> {
            let blocks = (&self.scores, errors, point.as_chunks::<RATES>().0)
                .into_par_iter()
                .with_min_len(2048);
            blocks
                .map(|(score, error, &step)| score + error * Vector5::from(step) * UNIT)
                .collect()
        };
        let evaluate = |point: &[f64]| {
            let scores = moved(point);
            let at = self.parameters(&scores);
            let found = sums(&at, &self.data, false, watch)?;
            let slopes: Vec<Effects> = (0..scores.len())
                .into_par_iter()
                .with_min_len(2048)
                .map(|block| {
                    let in_score =
                        self.root(block).tr_mul(&self.slope(block, &at, &found)) - scores[block];
                    (errors[block].tr_mul(&in_score) * UNIT).into()
                })
                .collect();
            Ok(Slope {
                objective: found.log_likelihood
                    - scores.iter().map(Vector5::norm_squared).sum::<f64>() / 2.0,
                gradient: slopes.into_flattened(),
                information: vec![UNIT * UNIT * 2.0; point.len()],
            })
        };
        let ascent = ascend(evaluate, vec![0.0; RATES * errors.len()], stopping, watch)?;
        self.scores = moved(&ascent.point);
        Ok((ascent.iterations, ascent.stop))
    }

    /// MacKay's step: in each direction, the scores' sum of squares over the number that the data
    /// determine.
    fn learn_spread(&mut self, blocks: Range<usize>, errors: &[Matrix5<f64>]) {
        let imagined = Matrix5::identity() * IMAGINED;
        let (mut squares, mut determined) = (imagined, imagined);
        for block in blocks.clone() {
            squares += self.scores[block] * self.scores[block].transpose();
            determined += Matrix5::identity() - errors[block] * errors[block].transpose();
        }
        let per_block = power(determined, |count| 1.0 / count.sqrt());
        let ratio = per_block * squares * per_block;
        let factor = |variance: f64| variance.clamp(0.25, 4.0).sqrt();
        let back = power(ratio, |variance| 1.0 / factor(variance));
        let place = self.skills.start + usize::from(blocks == self.items);
        self.roots[place] *= power(ratio, factor);
        self.scores[blocks]
            .iter_mut()
            .for_each(|score| *score = back * *score);
    }
}

pub fn fit(log: &Log, plan: &Plan, watch: &Watch) -> Result<Fitted> {
    let mut climb = Climb::new(plan, Prepared::new(log, plan.skills + plan.items, watch)?);
    let (mut iterations, (mut information, _)) = (0, climb.measure(watch)?);
    let brief = Stopping {
        max_iterations: plan.stopping.max_iterations.min(ROUNDS.1),
        ..plan.stopping
    };
    for _ in 0..ROUNDS.0 {
        iterations += climb.climb(&climb.errors(&information), brief, watch)?.0;
        information = climb.measure(watch)?.0;
        let errors = climb.errors(&information);
        climb.learn_spread(climb.skills.clone(), &errors);
        climb.learn_spread(climb.items.clone(), &errors);
    }
    let (last, stop) = climb.climb(&climb.errors(&information), plan.stopping, watch)?;

    let (information, log_likelihood) = climb.measure(watch)?;
    let errors = climb.errors(&information);
    let spread = |root: Matrix5<f64>| (root * root.transpose()).diagonal().map(f64::sqrt).into();
    Ok(Fitted {
        parameters: climb.parameters(&climb.scores),
        log_likelihood,
        iterations: iterations + last,
        stop,
        effective_parameters: errors
            .iter()
            .map(|error| RATES as f64 - error.norm_squared())
            .sum(),
        spreads: [0, 1].map(|kind| spread(climb.roots[climb.skills.start + kind])),
        skill_covariances: information
            .histories
            .iter()
            .map(|own| covariance(&(climb.roots[0] * VAGUE), own))
            .collect(),
        item_covariances: {
            let mut skill_of_item = vec![0; plan.items];
            for row in climb
                .data
                .shards
                .iter()
                .flat_map(|shard| &shard.rows)
                .filter(|row| (row.item as usize) < plan.items)
            {
                skill_of_item[row.item as usize] = row.skill as usize;
            }
            of_items(
                [0, climb.skills.start, climb.skills.start + 1].map(|at| climb.roots[at]),
                &information.items,
                &skill_of_item,
                plan.skills,
            )
        },
    })
}
