//! The one runner for bootstraps and studies.

use std::ops::Range;

use rand::SeedableRng;
use rayon::prelude::*;

use crate::{Result, Watch};

pub type Random = rand::rngs::ChaCha8Rng;

/// One of 2^64 independent streams of a seed.
pub fn stream(seed: u64, number: u64) -> Random {
    let mut random = Random::seed_from_u64(seed);
    random.set_stream(number);
    random
}

/// Fills one row of `width` results per replicate.
///
/// A replicate's stream depends on its number alone, so any split of the numbers over threads
/// or machines gives the same rows.
pub fn run(
    numbers: Range<u64>,
    seed: u64,
    width: usize,
    watch: &Watch,
    replicate: impl Fn(u64, &mut Random, &mut [f64]) -> Result<()> + Sync,
) -> Result<Vec<f64>> {
    let mut rows = vec![0.0; numbers.clone().count() * width];
    rows.par_chunks_mut(width)
        .with_max_len(4)
        .enumerate()
        .try_for_each(|(offset, row)| {
            watch.check()?;
            let number = numbers.start + offset as u64;
            replicate(number, &mut stream(seed, number), row)?;
            watch.finish_one();
            Ok(())
        })?;
    Ok(rows)
}
