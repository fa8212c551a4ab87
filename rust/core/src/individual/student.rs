//! One student, an answer at a time. Predictions and the tracker are both this.

use fearless_simd::{dispatch, prelude::*};

use super::lanes::{LANES, Lanes, Stored, load};
use super::log::Moment;
use super::memory::Memory;
use super::model::{Abilities, Model, Step, standardised};
use crate::{Answer, NO_ANSWER, simd};

/// One skill's row of an answer.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub skill: u32,
    pub correct: Answer,
    /// The user's features.
    pub given: &'a [f32],
}

#[derive(Clone)]
pub struct Student {
    pub memory: Memory,
    /// Of each ability.
    pub weights: Stored,
    /// Per slot of `memory`: the chance of not knowing, after the skill's last answer.
    pub unknown: Vec<Stored>,
}

/// What was expected of a row.
pub struct Forecast {
    pub known: f32,
    pub right: f32,
    pub wrong: f32,
}

impl Model {
    #[inline(always)]
    pub(super) fn odds_for<S: Simd>(
        &self,
        simd: S,
        memory: &Memory,
        part: Part,
        now: Moment,
    ) -> Stored {
        let mut features = [&memory.features(part.skill, now), part.given].concat();
        features
            .iter_mut()
            .zip(&self.scales)
            .for_each(|(value, &scale)| *value = standardised(*value, scale));
        self.odds(simd, part.skill, now.item, &features)
    }
}

impl Student {
    pub fn new(model: &Model) -> Self {
        Self {
            memory: Memory::default(),
            weights: model.prior,
            unknown: Vec::new(),
        }
    }

    fn belief(&self, skill: u32) -> Option<Stored> {
        self.memory
            .skills
            .get(&skill)
            .map(|practice| self.unknown[practice.slot as usize])
    }

    #[inline(always)]
    fn mean<S: Simd>(&self, chances: Lanes<S>) -> f32 {
        (load(chances.simd, self.weights) * chances)
            .reduce_sum()
            .min(1.0)
    }

    #[inline(always)]
    fn forecast_of<S: Simd>(&self, model: &Model, step: &Step<S>) -> Forecast {
        Forecast {
            known: self.mean(1.0 - step.unknown()),
            right: self.mean(model.chances(step, 1).total),
            wrong: self.mean(model.chances(step, 0).total),
        }
    }

    pub fn forecast(&self, model: &Model, part: Part, now: Moment) -> Forecast {
        dispatch!(simd::level(), simd => {
            let odds = model.odds_for(simd, &self.memory, part, now);
            self.forecast_of(model, &model.grid.step(simd, odds, self.belief(part.skill)))
        })
    }

    /// The chance of knowing just after the skill's last answer, and if it were practised next, on
    /// an average item after the usual time.
    pub fn mastery(&self, model: &Model, skill: u32) -> (f32, f32) {
        dispatch!(simd::level(), simd => {
            let part = Part { skill, correct: NO_ANSWER, given: &[] };
            let odds = model.odds_for(simd, &self.memory, part, Moment::default());
            let step = model.grid.step(simd, odds, self.belief(skill));
            (self.mean(1.0 - step.earlier), self.mean(1.0 - step.unknown()))
        })
    }

    /// Runs the chains through an answer, and returns its chance at each of the abilities.
    pub(super) fn take_in<'a>(
        &mut self,
        model: &Model,
        abilities: &Abilities,
        parts: impl Iterator<Item = Part<'a>>,
        now: Moment,
        mut forecast: impl FnMut(Forecast),
    ) -> Stored {
        dispatch!(simd::level(), simd => {
            let (mut chance, mut count, mut correct) = (load(simd, 0.0), 0.0, 0);
            for part in parts {
                let step = abilities.step(simd, model.odds_for(simd, &self.memory, part, now), self.belief(part.skill));
                forecast(self.forecast_of(model, &step));
                let (chances, slot) = (model.chances(&step, part.correct), self.memory.practise(part.skill, now, part.correct));
                self.unknown.resize(self.memory.skills.len(), [0.0; LANES]);
                self.unknown[slot] = step.unknown_after(&chances).into();
                (chance, count, correct) = (chance + chances.total, count + 1.0, part.correct);
            }
            self.memory.close(now, correct);
            (chance / count).into()
        })
    }

    /// Every part is forecast before any tells of the student's ability, and the answer tells once.
    pub fn answer<'a>(
        &mut self,
        model: &Model,
        parts: impl Iterator<Item = Part<'a>>,
        now: Moment,
        forecast: impl FnMut(Forecast),
    ) {
        let chance = self.take_in(model, &model.grid, parts, now, forecast);
        dispatch!(simd::level(), simd => {
            let joint = load(simd, self.weights) * load(simd, chance);
            self.weights = model.drifted(joint / joint.reduce_sum()).into();
        })
    }
}
