//! Adaptive testing: ask the item whose answer says most about the state.

use std::collections::BTreeMap;
use std::ops::Range;

use fearless_simd::prelude::*;

use super::block::{Block, MOST_STATES};
use super::{Blim, Simulator};
use crate::sets::{has, words_for};
use crate::{Answer, NO_ANSWER, Result, Watch, replicates, simd};

/// An item that promises fewer bits than this is not worth asking.
const LEAST_INFORMATION: f64 = 1e-9;

/// One student's posterior over the states.
pub struct Assessment<'a> {
    blim: &'a Blim,
    point: &'a [f64],
    askable: Vec<bool>,
    logs: Vec<f64>,
    /// Padded with zeros to whole blocks.
    posterior: Vec<f64>,
}

fn entropy(chance: f64) -> f64 {
    let term = |p: f64| if p > 0.0 { -p * p.log2() } else { 0.0 };
    term(chance) + term(1.0 - chance)
}

/// From the posterior of each of an item's chances of a right answer, and that chance.
fn information(chances: impl Iterator<Item = (f64, f64)>) -> f64 {
    let (right, noise) = chances.fold((0.0, 0.0), |(right, noise), (share, chance)| {
        (right + share * chance, noise + share * entropy(chance))
    });
    entropy(right) - noise
}

impl<'a> Assessment<'a> {
    pub fn new(blim: &'a Blim, point: &'a [f64]) -> Self {
        let mut posterior = blim.weights(point).to_vec();
        let logs = posterior.iter().map(|weight| weight.ln()).collect();
        posterior.resize(blim.blocks::<2>() * MOST_STATES, 0.0);
        Self {
            blim,
            point,
            askable: vec![true; blim.items.len()],
            logs,
            posterior,
        }
    }

    /// Takes answers to items not yet asked; false if no state could have given them.
    pub fn record(&mut self, answers: impl IntoIterator<Item = (usize, bool)>) -> bool {
        for (item, right) in answers {
            self.askable[item] = false;
            if self.blim.slots[item].is_empty() {
                let log_chances = self.blim.chances(self.point, item, right).map(f64::ln);
                for (log, state) in self.logs.iter_mut().zip(self.blim.states.iter()) {
                    *log += log_chances[usize::from(has(state, item))];
                }
            } else {
                for (state, log) in self.logs.iter_mut().enumerate() {
                    *log += self.blim.chance(self.point, state, item, right).ln();
                }
            }
        }
        let peak = self.logs.iter().copied().fold(f64::MIN, f64::max);
        for (probability, log) in self.posterior.iter_mut().zip(&self.logs) {
            *probability = (log - peak).exp();
        }
        let total: f64 = self.posterior.iter().sum();
        self.posterior
            .iter_mut()
            .for_each(|probability| *probability /= total);
        total > 0.0
    }

    /// The likeliest state (the first, among equals) and its probability.
    pub fn likeliest(&self) -> (usize, f64) {
        (self.posterior.iter().copied().enumerate()).fold((0, 0.0), |best, next| {
            if next.1 > best.1 { next } else { best }
        })
    }

    #[inline(always)]
    fn mastery<S: Simd>(&self, simd: S) -> Vec<f64> {
        let zero = Block::<S, 2>::splat(simd, 0.0);
        let mut sums = vec![zero.fold(); self.askable.len()];
        let blocks = self.posterior.as_chunks::<MOST_STATES>().0.iter();
        for (&posterior, holders) in blocks.zip(self.blim.holders.chunks(sums.len())) {
            let posterior = Block::from_fn(simd, |lane| posterior[lane]);
            for (sum, &holders) in sums.iter_mut().zip(holders) {
                *sum += posterior.where_set(holders, zero).fold();
            }
        }
        sums.iter().map(|sum| sum.reduce_sum()).collect()
    }

    /// The mutual information, in bits, between the state and each item's answer; 0 once asked.
    pub fn information(&self) -> Vec<f64> {
        let mastery = fearless_simd::dispatch!(simd::level(), simd => self.mastery(simd));
        let of_item = |(item, held): (usize, f64)| {
            let bits = if self.blim.slots[item].is_empty() {
                information(
                    [1.0 - held, held]
                        .into_iter()
                        .zip(self.blim.chances(self.point, item, true)),
                )
            } else {
                let mut rates = BTreeMap::new();
                for (state, (slot, share)) in self.blim.slots[item]
                    .iter()
                    .zip(&self.posterior)
                    .enumerate()
                {
                    rates
                        .entry(slot)
                        .or_insert((0.0, self.blim.chance(self.point, state, item, true)))
                        .0 += share;
                }
                information(rates.into_values())
            };
            if self.askable[item] {
                bits.max(0.0)
            } else {
                0.0
            }
        };
        mastery.into_iter().enumerate().map(of_item).collect()
    }

    /// `None` once a state is as likely as `confidence`, or no item could tell more.
    pub fn next_item(&self, confidence: f64) -> Option<usize> {
        if self.likeliest().1 >= confidence {
            return None;
        }
        // Among equals the first wins, also where rounding would tell them apart.
        let (mut best, mut most) = (None, 0.0);
        for (item, bits) in self.information().into_iter().enumerate() {
            if bits > most + LEAST_INFORMATION {
                (best, most) = (Some(item), bits);
            }
        }
        best
    }
}

/// How one student's adaptive test ended.
pub struct Assessed {
    pub items_asked: usize,
    pub state: usize,
    pub probability: f64,
    /// The state that all the answers point to.
    pub full_test_state: usize,
    /// `None` for a real student.
    pub true_state: Option<usize>,
}

/// Tests students adaptively: those whose `answers` are given, or else simulated ones.
pub fn simulate_assessments(
    blim: &Blim,
    point: &[f64],
    answers: Option<&[Answer]>,
    (confidence, max_items): (f64, usize),
    (numbers, seed): (Range<u64>, u64),
    watch: &Watch,
) -> Result<Vec<Assessed>> {
    let simulator = Simulator::new(blim, point);
    let items = blim.items.len();
    replicates::run(numbers, seed, watch, |number, random| {
        let (student, truth): (Vec<Answer>, _) = match answers {
            Some(all) => (all[number as usize * items..][..items].to_vec(), None),
            None => {
                let mut right = vec![0; words_for(items)];
                let state = simulator.student(random, &mut right);
                (
                    (0..items).map(|item| has(&right, item).into()).collect(),
                    Some(state),
                )
            }
        };
        let mut test = Assessment::new(blim, point);
        test.askable = student.iter().map(|&answer| answer != NO_ANSWER).collect();
        let mut asked = 0;
        while let Some(item) = test.next_item(confidence).filter(|_| asked < max_items) {
            watch.check()?;
            test.record([(item, student[item] == 1)]);
            asked += 1;
        }
        let (state, probability) = test.likeliest();
        let rest: Vec<_> = (0..items).filter(|&item| test.askable[item]).collect();
        test.record(rest.into_iter().map(|item| (item, student[item] == 1)));
        Ok(Assessed {
            items_asked: asked,
            state,
            probability,
            full_test_state: test.likeliest().0,
            true_state: truth,
        })
    })
}
