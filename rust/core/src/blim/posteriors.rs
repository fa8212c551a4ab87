//! The posterior as a sparse list, for a search that moves single states.

use fearless_simd::prelude::*;

use super::block::{Block, LANES};
use super::joint::{Joint, Marginals, Sweep, sweep};
use super::{Blim, Prepared};
use crate::{Result, Watch};

/// A pattern's posterior probability of a state.
#[derive(Clone, Copy)]
pub struct Share {
    pub pattern: u32,
    pub posterior: f64,
}

struct Listing<'a> {
    least: f64,
    first_pattern: usize,
    by_state: &'a mut [Vec<Share>],
}

/// Per state, the patterns that give it more than `least`.
pub fn posteriors(
    blim: &Blim,
    point: &[f64],
    data: &Prepared,
    least: f64,
    watch: &Watch,
) -> Result<Vec<Vec<Share>>> {
    let (mut by_state, mut first_pattern) = (vec![Vec::new(); blim.states.len()], 0);
    for shard in data.shards(blim.states.len()).iter() {
        sweep(
            blim,
            point,
            shard,
            Listing {
                least,
                first_pattern,
                by_state: &mut by_state,
            },
            watch,
        )?;
        first_pattern += shard.weights.len();
    }
    Ok(by_state)
}

impl Sweep for Listing<'_> {
    #[inline(always)]
    fn visit<S: Simd, const V: usize, const LOGS: bool>(
        self,
        mut joint: Joint<S, V, LOGS>,
        marginals: Marginals,
        watch: &Watch,
    ) -> Result<()> {
        let (simd, products) = (joint.simd, joint.products);
        for (block, lists) in self.by_state.chunks_mut(V * LANES).enumerate() {
            watch.check()?;
            let tables = joint.tables(block);
            for (at, factors) in products.iter().enumerate() {
                let posterior = tables
                    .joint(at, factors)
                    .times(Block::splat(simd, marginals.scales[at]));
                if posterior.greatest() > self.least {
                    for (list, posterior) in lists.iter_mut().zip(posterior.to_array()) {
                        if posterior > self.least {
                            list.push(Share {
                                pattern: (self.first_pattern + at) as u32,
                                posterior,
                            });
                        }
                    }
                }
            }
        }
        Ok(())
    }
}
