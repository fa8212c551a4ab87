//! Simulated students, and the replicates that refit them.

use std::ops::Range;

use rand::{Rng, RngExt};
use rand_distr::weighted::WeightedAliasIndex;

use super::patterns::Counter;
use super::{Blim, Candidate, Margins, Misfit, Patterns, Prepared};
use crate::em::Stop;
use crate::replicates::{self, Random};
use crate::sets::{Set, Sets, has, toggle, words_for};
use crate::{Answer, Result, Watch};

pub struct Simulator<'a> {
    blim: &'a Blim,
    states: WeightedAliasIndex<f64>,
    /// Per item, lacking and holding it: a right answer is a 32-bit draw below this.
    thresholds: Vec<[u64; 2]>,
    point: Vec<f64>,
    /// The items with partial chances.
    graded: Vec<usize>,
}

impl<'a> Simulator<'a> {
    pub fn new(blim: &'a Blim, point: &[f64]) -> Self {
        let threshold = |chance: f64| (chance * 2f64.powi(32)).round() as u64;
        Self {
            blim,
            states: WeightedAliasIndex::new(blim.weights(point).to_vec())
                .expect("the states' probabilities sum to 1"),
            thresholds: (0..blim.items.len())
                .map(|item| blim.chances(point, item, true).map(threshold))
                .collect(),
            point: point[..point.len() - blim.states.len()].to_vec(),
            graded: (0..blim.items.len())
                .filter(|&item| !blim.slots[item].is_empty())
                .collect(),
        }
    }

    /// Draws a student's state, and sets `right` to their answers to every item.
    #[inline]
    pub(super) fn student(&self, random: &mut Random, right: &mut Set) -> usize {
        let state = random.sample(&self.states);
        let held = self.blim.states.get(state);
        for ((word, &held), thresholds) in
            right.iter_mut().zip(held).zip(self.thresholds.chunks(64))
        {
            *word = (thresholds.iter().enumerate()).fold(0, |word, (bit, threshold)| {
                let is_right = u64::from(random.next_u32()) < threshold[(held >> bit & 1) as usize];
                word | u64::from(is_right) << bit
            });
        }
        for &item in &self.graded {
            if has(right, item)
                != random.random_bool(self.blim.chance(&self.point, state, item, true))
            {
                toggle(right, item);
            }
        }
        state
    }

    /// Complete answers of so many students, row by row.
    pub fn students(
        &self,
        count: usize,
        random: &mut Random,
        watch: &Watch,
    ) -> Result<Vec<Answer>> {
        let items = self.blim.items.len();
        let mut right = vec![0; words_for(items)];
        let mut answers = Vec::with_capacity(count * items);
        for _ in 0..count {
            watch.check()?;
            self.student(random, &mut right);
            answers.extend((0..items).map(|item| Answer::from(has(&right, item))));
        }
        Ok(answers)
    }

    /// New answers from the students of `design`.
    fn like(&self, design: &Design, random: &mut Random, watch: &Watch) -> Result<Patterns> {
        let items = self.blim.items.len();
        let mut counter = Counter::new(items);
        let mut pattern = vec![0; 2 * words_for(items)];
        for ((booklet, &students), &weight) in design
            .booklets
            .iter()
            .zip(&design.students)
            .zip(&design.weights)
        {
            pattern[..words_for(items)].copy_from_slice(booklet);
            for _ in 0..students {
                watch.check()?;
                let (seen, right) = pattern.split_at_mut(words_for(items));
                self.student(random, right);
                crate::sets::combine(right, seen, |right, seen| right & seen);
                counter.add(&pattern, weight);
            }
        }
        Ok(counter.finish())
    }
}

/// Groups of students who answer the same items and have the same sampling weight.
pub struct Design {
    pub booklets: Sets,
    pub students: Vec<usize>,
    pub weights: Vec<f64>,
}

/// One candidate's fit to one replicate.
pub struct Refit {
    pub log_likelihood: f64,
    pub g2: f64,
    pub x2: f64,
    pub converged: bool,
    /// These two are filled only if they are asked for.
    pub misfit: Misfit,
    pub point: Vec<f64>,
}

/// Simulates each group's design and fits every candidate, once per replicate.
///
/// The replicates take the generators in turn. Each has a simulator per group.
pub fn refit(
    generators: &[Vec<Simulator>],
    designs: &[Design],
    candidates: &[Candidate],
    (with_misfit, with_point): (bool, bool),
    (numbers, seed): (Range<u64>, u64),
    watch: &Watch,
) -> Result<Vec<Vec<Refit>>> {
    replicates::run(numbers, seed, watch, |number, random| {
        let simulators = generators[number as usize % generators.len()].iter();
        let groups = simulators
            .zip(designs)
            .map(|(simulator, design)| simulator.like(design, random, watch));
        let data = Prepared::in_groups(&groups.collect::<Result<Vec<_>>>()?);
        let refit = |candidate: &Candidate| {
            let fit = candidate.fit(&data, watch)?;
            let (best, mut misfit) = (fit.maximum.best, Misfit::default());
            if with_misfit {
                let point = candidate
                    .population
                    .pooled(&best.evaluation.point, &data.shares());
                misfit = Margins::new(&candidate.blim, &point, &data.patterns, watch)?.misfit();
            }
            Ok(Refit {
                log_likelihood: fit.log_likelihood,
                g2: fit.g2,
                x2: fit.x2,
                converged: best.stop == Stop::Converged,
                misfit,
                point: if with_point {
                    best.evaluation.point
                } else {
                    Vec::new()
                },
            })
        };
        candidates.iter().map(refit).collect()
    })
}
