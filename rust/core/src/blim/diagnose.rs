//! What each pattern says about its student.

use fearless_simd::{f64x8, prelude::*};
use rayon::prelude::*;

use super::block::{BLOCK, Block};
use super::joint::{Joint, Marginals, Sweep, sweep};
use super::{Blim, Patterns};
use crate::sets::{Sets, members};
use crate::{Result, Watch};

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

/// `features` holds a set for each state: its items, say, or its fringe or its skills.
pub fn diagnose(
    blim: &Blim,
    point: &[f64],
    patterns: &Patterns,
    features: &Sets,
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
    all.features.reserve(patterns.len() * features.universe);
    for part in parts {
        all.log_probability.extend(part.log_probability);
        all.state.extend(part.state);
        all.probability.extend(part.probability);
        all.features.extend(part.features);
    }
    Ok(all)
}

impl Sweep for (&mut Diagnosis, &Sets) {
    #[inline(always)]
    fn visit<S: Simd, const LOGS: bool>(
        self,
        mut joint: Joint<S, LOGS>,
        marginals: Marginals,
        watch: &Watch,
    ) -> Result<()> {
        // A block with less posterior than this cannot change a sum that is near 1.
        const NEGLIGIBLE: f64 = 1e-18;
        let (found, features) = self;
        let (simd, products) = (joint.simd, joint.products);
        let (patterns, vectors) = (products.weights.len(), features.universe.div_ceil(8).max(1));
        let zero = f64x8::splat(simd, 0.0);
        let mut sums = vec![zero; patterns * vectors];
        let mut indicators = vec![[zero; BLOCK]; vectors];
        found.state = vec![0; patterns];
        found.probability = vec![0.0; patterns];
        for block in 0..joint.blim.blocks() {
            watch.check()?;
            let tables = joint.tables(block);
            indicators.fill([zero; BLOCK]);
            for (state, set) in features.iter().skip(block * BLOCK).take(BLOCK).enumerate() {
                members(set).for_each(|feature| indicators[feature / 8][state][feature % 8] = 1.0);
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
                        block * BLOCK + posterior.iter().take_while(|&&p| p < peak).count();
                }
                for (sum, indicators) in sums.iter_mut().zip(&indicators) {
                    let mut parts = [zero; 2];
                    for state in 0..BLOCK {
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
                .take(features.universe);
            found.features.extend(values.map(|value| value.min(1.0)));
        }
        found.log_probability = marginals.logs;
        Ok(())
    }
}
