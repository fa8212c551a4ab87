//! Simulated students, and the replicates that refit them.

use std::ops::Range;

use rand::{Rng, RngExt};
use rand_distr::weighted::WeightedAliasIndex;

use super::expect::shards;
use super::patterns::Counter;
use super::{Blim, Candidate, Patterns};
use crate::em::Stop;
use crate::replicates::{self, Random};
use crate::sets::{Set, has, words_for};
use crate::{Answer, Result, Watch};

pub struct Simulator<'a> {
    blim: &'a Blim,
    states: WeightedAliasIndex<f64>,
    /// Per item, lacking and holding it: a right answer is a 32-bit draw below this.
    thresholds: Vec<[u64; 2]>,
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

    /// New answers from as many students as `design` has, each to the items that they answered.
    pub fn like(&self, design: &Patterns, random: &mut Random, watch: &Watch) -> Result<Patterns> {
        let items = self.blim.items.len();
        let mut counter = Counter::new(items);
        let mut pattern = vec![0; 2 * words_for(items)];
        for (booklet, students) in design.booklets() {
            pattern[..words_for(items)].copy_from_slice(design.get(booklet.start).0);
            for _ in 0..students.round() as usize {
                watch.check()?;
                let (seen, right) = pattern.split_at_mut(words_for(items));
                self.student(random, right);
                crate::sets::combine(right, seen, |right, seen| right & seen);
                counter.add(&pattern, 1.0);
            }
        }
        Ok(counter.finish().sorted())
    }
}

/// Each fit of a replicate starts with its log-likelihood, G2, X2 and whether it converged.
pub const STATISTICS: usize = 4;

/// Simulates data like `design` and fits every candidate, once per replicate.
///
/// A row holds, per candidate, the [`STATISTICS`] and then the first `kept` values of its point.
pub fn refit(
    simulator: &Simulator,
    design: &Patterns,
    candidates: &[Candidate],
    kept: usize,
    (numbers, seed): (Range<u64>, u64),
    watch: &Watch,
) -> Result<Vec<f64>> {
    let width = STATISTICS + kept;
    replicates::run(
        numbers,
        seed,
        width * candidates.len(),
        watch,
        |_, random, row| {
            let patterns = simulator.like(design, random, watch)?;
            let shards = shards(&patterns, simulator.blim.states.len());
            for (candidate, results) in candidates.iter().zip(row.chunks_mut(width)) {
                let fit = candidate.fit_shards(&patterns, &shards, watch)?;
                let best = &fit.summit.best;
                let converged = f64::from(best.stop == Stop::Converged);
                results[..STATISTICS].copy_from_slice(&[
                    fit.log_likelihood,
                    fit.g2,
                    fit.x2,
                    converged,
                ]);
                for (result, value) in results[STATISTICS..].iter_mut().zip(&best.probe.point) {
                    *result = *value;
                }
            }
            Ok(())
        },
    )
}
