//! Minimum discrepancy (Heller and Wickelmaier 2013): a pattern belongs to its nearest states.

use std::ops::Range;

use rayon::prelude::*;

use super::{Blim, Patterns};
use crate::em::{Evaluation, Model};
use crate::sets::{Set, Sets, has, members};
use crate::{Result, Watch};

#[inline(always)]
fn distance((seen, right): (&Set, &Set), state: &Set) -> u32 {
    (seen.iter().zip(right).zip(state))
        .map(|((seen, right), state)| ((right ^ state) & seen).count_ones())
        .sum()
}

/// Fills `nearest` with the states closest to a pattern, and returns how far they are.
fn find_nearest(pattern: (&Set, &Set), states: &Sets, nearest: &mut Vec<usize>) -> u32 {
    // Dispatching gives the compiler the instruction that counts bits.
    fearless_simd::dispatch!(crate::simd::level(), _simd => {
        let mut least = u32::MAX;
        for (state, set) in states.iter().enumerate() {
            let distance = distance(pattern, set);
            if distance < least {
                least = distance;
                nearest.clear();
            }
            if distance == least {
                nearest.push(state);
            }
        }
        least
    })
}

/// Each pattern's distance, over the items it answers, to the nearest state.
pub fn distances(patterns: &Patterns, states: &Sets, watch: &Watch) -> Result<Vec<u32>> {
    (0..patterns.len())
        .into_par_iter()
        .map_init(Vec::new, |nearest, index| {
            watch.check()?;
            Ok(find_nearest(patterns.get(index), states, nearest))
        })
        .collect()
}

pub struct Nearest<'a> {
    pub blim: &'a Blim,
    pub patterns: &'a Patterns,
    pub shards: Vec<Range<usize>>,
    /// Share each pattern equally (MD) and not by likelihood (MDML).
    pub equal_shares: bool,
}

impl Model for Nearest<'_> {
    fn shards(&self) -> usize {
        self.shards.len()
    }

    fn expect(&self, shard: usize, evaluations: &mut [Evaluation], watch: &Watch) -> Result<()> {
        let blim = self.blim;
        let (mut nearest, mut logs) = (Vec::new(), Vec::new());
        for Evaluation { point, tally } in evaluations {
            let log_chances: Vec<_> = (0..blim.items.len())
                .map(|item| {
                    [false, true].map(|right| blim.chances(point, item, right).map(f64::ln))
                })
                .collect();
            for index in self.shards[shard].clone() {
                watch.check()?;
                let (seen, right) = self.patterns.get(index);
                let answers = |state: usize| {
                    let set = blim.states.get(state);
                    members(seen).map(move |item| (item, has(right, item), has(set, item)))
                };
                find_nearest((seen, right), &blim.states, &mut nearest);
                logs.clear();
                logs.extend(nearest.iter().map(|&state| {
                    answers(state).fold(
                        blim.weights(point)[state].ln(),
                        |sum, (item, right, held)| {
                            sum + log_chances[item][usize::from(right)][usize::from(held)]
                        },
                    )
                }));
                let peak = logs.iter().copied().fold(f64::MIN, f64::max);
                let log_marginal =
                    peak + logs.iter().map(|log| (log - peak).exp()).sum::<f64>().ln();
                let weight = self.patterns.weights[index];
                for (&state, &log) in nearest.iter().zip(&logs) {
                    let (share, objective) = if self.equal_shares {
                        (weight / nearest.len() as f64, log)
                    } else {
                        (weight * (log - log_marginal).exp(), log_marginal)
                    };
                    tally.log_likelihood += share * objective;
                    tally.weights[state] += share;
                    for (item, right, held) in answers(state) {
                        let rates = blim.items[item];
                        tally.rates[if held { rates.slip } else { rates.guess }]
                            .record(right != held, share);
                    }
                }
            }
        }
        Ok(())
    }
}
