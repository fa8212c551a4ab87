//! What each pattern says about its student.

use fearless_simd::{f64x8, prelude::*};
use rayon::prelude::*;

use super::block::{Block, LANES, MOST_STATES};
use super::joint::{Joint, Marginals, Sweep, sweep};
use super::{Blim, Patterns};
use crate::sets::{Sets, members};
use crate::{Answer, NO_ANSWER, Result, Watch};

/// One entry, or row, per pattern.
#[derive(Default)]
pub struct Diagnosis {
    pub log_probability: Vec<f64>,
    /// The likeliest state (the first, among equals) and its posterior probability.
    pub state: Vec<usize>,
    pub probability: Vec<f64>,
    /// The posterior probability of each feature.
    pub features: Vec<f64>,
}

/// What each state has: its items, say, or its fringe or its skills.
#[derive(Clone, Copy)]
pub enum Features<'a> {
    Sets(&'a Sets),
    /// So many chances per state.
    Chances(usize, &'a [f64]),
}

impl Features<'_> {
    pub fn count(self) -> usize {
        match self {
            Self::Sets(sets) => sets.universe,
            Self::Chances(count, _) => count,
        }
    }

    #[inline(always)]
    fn each(self, state: usize, mut visit: impl FnMut(usize, f64)) {
        match self {
            Self::Sets(sets) => members(sets.get(state)).for_each(|at| visit(at, 1.0)),
            Self::Chances(count, all) => {
                (0..count).for_each(|at| visit(at, all[state * count + at]))
            }
        }
    }
}

pub fn diagnose(
    blim: &Blim,
    point: &[f64],
    patterns: &Patterns,
    features: Features,
    watch: &Watch,
) -> Result<Diagnosis> {
    let parts: Vec<Diagnosis> = (patterns.shards(blim.states.len()).into_par_iter())
        .map(|shard| {
            let mut part = Diagnosis::default();
            sweep(
                blim,
                point,
                &patterns.products(shard),
                (&mut part, features),
                watch,
            )
            .map(|()| part)
        })
        .collect::<Result<_>>()?;
    let mut all = Diagnosis::default();
    all.features.reserve(patterns.len() * features.count());
    for part in parts {
        all.log_probability.extend(part.log_probability);
        all.state.extend(part.state);
        all.probability.extend(part.probability);
        all.features.extend(part.features);
    }
    Ok(all)
}

impl Sweep for (&mut Diagnosis, Features<'_>) {
    #[inline(always)]
    fn visit<S: Simd, const V: usize, const LOGS: bool>(
        self,
        mut joint: Joint<S, V, LOGS>,
        marginals: Marginals,
        watch: &Watch,
    ) -> Result<()> {
        // A block with less posterior than this cannot change a sum that is near 1.
        const NEGLIGIBLE: f64 = 1e-18;
        let (found, features) = self;
        let (simd, products, states) = (joint.simd, joint.products, joint.blim.states.len());
        let (patterns, vectors) = (products.weights.len(), features.count().div_ceil(8).max(1));
        let zero = f64x8::splat(simd, 0.0);
        let mut sums = vec![zero; patterns * vectors];
        let mut indicators = vec![[zero; MOST_STATES]; vectors];
        found.state = vec![0; patterns];
        found.probability = vec![0.0; patterns];
        for block in 0..joint.blim.blocks::<V>() {
            watch.check()?;
            let tables = joint.tables(block);
            indicators.fill([zero; MOST_STATES]);
            for (lane, state) in (block * V * LANES..states).take(V * LANES).enumerate() {
                features.each(state, |at, value| indicators[at / 8][lane][at % 8] = value);
            }
            for (pattern, (factors, sums)) in
                products.iter().zip(sums.chunks_mut(vectors)).enumerate()
            {
                let posterior = tables
                    .joint(pattern, factors)
                    .times(Block::splat(simd, marginals.scales[pattern]));
                let peak = posterior.greatest();
                if peak < NEGLIGIBLE {
                    continue;
                }
                let posterior = posterior.to_array();
                if peak > found.probability[pattern] {
                    found.probability[pattern] = peak;
                    found.state[pattern] =
                        block * V * LANES + posterior.iter().take_while(|&&p| p < peak).count();
                }
                for (sum, indicators) in sums.iter_mut().zip(&indicators) {
                    let mut parts = [zero; 2];
                    for state in 0..V * LANES {
                        parts[state % 2] =
                            indicators[state].mul_add(posterior[state], parts[state % 2]);
                    }
                    *sum += parts[0] + parts[1];
                }
            }
        }
        for row in sums.chunks(vectors) {
            let values = row
                .iter()
                .flat_map(|sum| sum.to_array())
                .take(features.count());
            found.features.extend(values.map(|value| value.min(1.0)));
        }
        found.log_probability = marginals.logs;
        Ok(())
    }
}

/// The standard score of the answers' log-likelihood in a state (Drasgow's lz), and its skewness.
pub fn person_fit(blim: &Blim, point: &[f64], answers: &[Answer], state: usize) -> [f64; 2] {
    let (mut excess, mut variance, mut third) = (0.0, 0.0, 0.0);
    for (item, &answer) in answers
        .iter()
        .enumerate()
        .filter(|(_, answer)| **answer != NO_ANSWER)
    {
        let chance = blim
            .chance(point, state, item, true)
            .clamp(1e-10, 1.0 - 1e-10);
        let (logit, spread) = ((chance / (1.0 - chance)).ln(), chance * (1.0 - chance));
        excess += (f64::from(answer) - chance) * logit;
        variance += spread * logit.powi(2);
        third += spread * (1.0 - 2.0 * chance) * logit.powi(3);
    }
    [excess / variance.sqrt(), third / variance.powf(1.5)]
}
