//! The E-step.

use std::borrow::Cow;

use fearless_simd::prelude::*;
use rayon::prelude::*;

use super::Blim;
use super::block::{Block, LANES};
use super::joint::{Joint, Marginals, Sweep, sweep};
use super::patterns::unpack;
use crate::em::{Evaluation, Model, Tally};
use crate::products::{Factor, Products};
use crate::{Result, Watch};

/// A structure with data, ready for any number of E-steps.
pub struct Likelihood<'a> {
    pub blim: Cow<'a, Blim>,
    pub shards: &'a [Products],
}

impl Model for Likelihood<'_> {
    fn shards(&self) -> usize {
        self.shards.len()
    }

    fn narrowed(&self, kept: &[usize]) -> Option<Self> {
        Some(Self {
            blim: Cow::Owned(self.blim.narrowed(kept)),
            shards: self.shards,
        })
    }

    fn expect(&self, shard: usize, evaluations: &mut [Evaluation], watch: &Watch) -> Result<()> {
        evaluations
            .iter_mut()
            .try_for_each(|Evaluation { point, tally }| {
                sweep(
                    &self.blim,
                    point,
                    &self.shards[shard],
                    Counting(tally, Expected),
                    watch,
                )
            })
    }
}

impl<'a> Likelihood<'a> {
    pub fn new(blim: &'a Blim, shards: &'a [Products]) -> Self {
        Self {
            blim: Cow::Borrowed(blim),
            shards,
        }
    }

    /// The logarithm of each pattern's probability.
    pub fn log_marginals(&self, point: &[f64], watch: &Watch) -> Result<Vec<f64>> {
        let parts: Vec<Vec<f64>> = (self.shards.par_iter())
            .map(|shard| {
                let mut logs = Vec::new();
                sweep(&self.blim, point, shard, &mut logs, watch).map(|()| logs)
            })
            .collect::<Result<_>>()?;
        Ok(parts.concat())
    }
}

impl Sweep for &mut Vec<f64> {
    #[inline(always)]
    fn visit<S: Simd, const V: usize, const LOGS: bool>(
        self,
        _: Joint<S, V, LOGS>,
        marginals: Marginals,
        _: &Watch,
    ) -> Result<()> {
        *self = marginals.logs;
        Ok(())
    }
}

#[inline(always)]
fn add_to_each<S: Simd, const V: usize>(
    sums: &mut [Block<S, V>],
    factors: &[u32],
    more: Block<S, V>,
) {
    for &factor in factors {
        sums[factor as usize] = sums[factor as usize].plus(more);
    }
}

/// How a pattern's students are shared among the states.
pub trait Assign {
    /// From the numbers expected in the next block of states; `None` if that block gets nobody.
    fn assign<S: Simd, const V: usize>(
        &mut self,
        pattern: usize,
        expected: Block<S, V>,
    ) -> Option<Block<S, V>>;
}

struct Expected;

impl Assign for Expected {
    #[inline(always)]
    fn assign<S: Simd, const V: usize>(
        &mut self,
        _: usize,
        expected: Block<S, V>,
    ) -> Option<Block<S, V>> {
        Some(expected)
    }
}

pub struct Counting<'a, A>(pub &'a mut Tally, pub A);

impl<A: Assign> Sweep for Counting<'_, A> {
    /// Adds each posterior to the factors of its pattern, then hands each factor's sum down to its
    /// halves until it reaches single answers.
    #[inline(always)]
    fn visit<S: Simd, const V: usize, const LOGS: bool>(
        self,
        mut joint: Joint<S, V, LOGS>,
        marginals: Marginals,
        watch: &Watch,
    ) -> Result<()> {
        let (simd, blim, products) = (joint.simd, joint.blim, joint.products);
        let Marginals { logs, mut scales } = marginals;
        let Self(tally, mut assign) = self;
        tally.log_likelihood += crate::em::dot(&products.weights, &logs);
        for (scale, weight) in scales.iter_mut().zip(&products.weights) {
            *scale *= weight;
        }
        let zero = Block::splat(simd, 0.0);
        let sums = &mut vec![zero; products.dictionary.len()][..];
        for (block, weights) in tally.weights.chunks_mut(V * LANES).enumerate() {
            watch.check()?;
            let tables = joint.tables(block);
            let mut students = zero;
            for run in products.runs() {
                let (tables, mut of_run) = (tables.given(run.ending), zero);
                run.each(
                    scales[run.products.clone()].iter(),
                    #[inline(always)]
                    |pattern, factors, &scale| {
                        let posterior = tables
                            .joint(pattern, factors)
                            .times(Block::splat(simd, scale));
                        if let Some(students) = assign.assign(pattern, posterior) {
                            of_run = of_run.plus(students);
                            add_to_each(sums, factors, students);
                        }
                    },
                );
                students = students.plus(of_run);
                add_to_each(sums, run.ending, of_run);
            }
            for (weight, more) in weights.iter_mut().zip(students.to_array()) {
                *weight += more;
            }
            for (index, factor) in products.dictionary.iter().enumerate().rev() {
                let sum = std::mem::replace(&mut sums[index], zero);
                match *factor {
                    Factor::Pair(a, b) => add_to_each(sums, &[a, b], sum),
                    Factor::Single(symbol) if !blim.slots[unpack(symbol).0].is_empty() => {
                        let (item, right) = unpack(symbol);
                        for (&slot, students) in blim.slots[item][block * V * LANES..][..V * LANES]
                            .iter()
                            .zip(sum.to_array())
                        {
                            let is_slip = slot as usize == blim.items[item].slip;
                            tally.rates[slot as usize].record(right != is_slip, students);
                        }
                    }
                    Factor::Single(symbol) => {
                        let (item, right) = unpack(symbol);
                        let (holders, rates) = (blim.holders::<V>(block, item), blim.items[item]);
                        let holding = sum.where_set(holders, zero).fold().reduce_sum();
                        let lacking = zero.where_set(holders, sum).fold().reduce_sum();
                        tally.rates[rates.slip].record(!right, holding);
                        tally.rates[rates.guess].record(right, lacking);
                    }
                }
            }
        }
        Ok(())
    }
}
