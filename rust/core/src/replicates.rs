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

/// Each replicate's result.
///
/// A replicate's stream depends on its number alone, so any split of the numbers over threads
/// or machines gives the same results.
pub fn run<T: Send>(
    numbers: Range<u64>,
    seed: u64,
    watch: &Watch,
    replicate: impl Fn(u64, &mut Random) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    (0..numbers.clone().count())
        .into_par_iter()
        .with_max_len(4)
        .map(|offset| {
            watch.check()?;
            let number = numbers.start + offset as u64;
            let result = replicate(number, &mut stream(seed, number));
            watch.finish_one();
            result
        })
        .collect()
}
