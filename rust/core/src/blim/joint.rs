//! The joint probability of each pattern and each state, one block of states at a time.
//!
//! A first sweep over the blocks sums each pattern's marginal. A second hands the posteriors to
//! the caller. So nothing of size patterns x states is ever held, and there is no `exp` unless a
//! test is so long that its products underflow.

use fearless_simd::{f64x4, prelude::*};

use super::Blim;
use super::block::{Block, LANES};
use super::patterns::unpack;
use crate::products::{Factor, Products};
use crate::{Result, Watch, simd};

/// Products start from 2^HEADROOM, which nearly doubles the range before they underflow.
const HEADROOM: i32 = 900;
const LEAST_MARGINAL: f64 = 1e-250;
/// Up to here, lanes that a wide block leaves empty cost more than its fewer steps save.
const MOST_IN_NARROW_BLOCKS: usize = 24;

/// A shard's patterns at one point. With `LOGS`, tables hold logarithms and products are sums.
pub struct Joint<'a, S: Simd, const V: usize, const LOGS: bool> {
    pub simd: S,
    pub blim: &'a Blim,
    point: &'a [f64],
    pub products: &'a Products,
    /// The block that `factors` is multiplied out for.
    block: usize,
    factors: Vec<Block<S, V>>,
    /// With `LOGS`, each pattern's greatest term, which is taken out before `exp`.
    peaks: Vec<f64>,
}

/// What the first sweep finds, per pattern.
pub struct Marginals {
    pub logs: Vec<f64>,
    /// Turns [`Tables::joint`] into a posterior; 0 if the pattern is impossible.
    pub scales: Vec<f64>,
}

/// The work of the second sweep.
pub trait Sweep {
    fn visit<S: Simd, const V: usize, const LOGS: bool>(
        self,
        joint: Joint<S, V, LOGS>,
        marginals: Marginals,
        watch: &Watch,
    ) -> Result<()>;
}

pub fn sweep(
    blim: &Blim,
    point: &[f64],
    products: &Products,
    work: impl Sweep,
    watch: &Watch,
) -> Result<()> {
    fearless_simd::dispatch!(simd::level(), simd => {
        let is_narrow = blim.states.len() <= MOST_IN_NARROW_BLOCKS && blim.blocks::<1>() % 2 == 1;
        let declined = if is_narrow {
            Joint::<_, 1, false>::new(simd, blim, point, products).in_products(work, watch)?
        } else {
            Joint::<_, 2, false>::new(simd, blim, point, products).in_products(work, watch)?
        };
        let Some(work) = declined else { return Ok(()) };
        let mut joint = Joint::<_, 1, true>::new(simd, blim, point, products);
        joint.find_peaks(watch)?;
        let marginals = Marginals::of_logs(&joint.sums(watch)?, &joint.peaks);
        work.visit(joint, marginals, watch)
    })
}

impl Marginals {
    #[inline(always)]
    fn of_products<S: Simd>(simd: S, mut sums: Vec<f64>) -> Self {
        let patterns = sums.len();
        sums.resize(patterns.next_multiple_of(S::f64s::LEN), 1.0);
        let mut scales = sums.clone();
        let lanes = S::f64s::LEN;
        for (log, scale) in sums
            .chunks_exact_mut(lanes)
            .zip(scales.chunks_exact_mut(lanes))
        {
            let sum = S::f64s::from_slice(simd, log);
            simd::ln(simd, sum, HEADROOM).store_slice(log);
            (S::f64s::splat(simd, 1.0) / sum).store_slice(scale);
        }
        sums.truncate(patterns);
        Self { logs: sums, scales }
    }

    fn of_logs(sums: &[f64], peaks: &[f64]) -> Self {
        Self {
            logs: sums
                .iter()
                .zip(peaks)
                .map(|(sum, peak)| sum.ln() + peak)
                .collect(),
            scales: sums
                .iter()
                .map(|&sum| if sum > 0.0 { 1.0 / sum } else { 0.0 })
                .collect(),
        }
    }
}

impl<'a, S: Simd, const V: usize, const LOGS: bool> Joint<'a, S, V, LOGS> {
    #[inline(always)]
    fn new(simd: S, blim: &'a Blim, point: &'a [f64], products: &'a Products) -> Self {
        let factors = Vec::with_capacity(products.dictionary.len());
        Self {
            simd,
            blim,
            point,
            products,
            block: usize::MAX,
            factors,
            peaks: Vec::new(),
        }
    }

    /// Hands the work back if the products underflow.
    #[inline(always)]
    fn in_products<W: Sweep>(mut self, work: W, watch: &Watch) -> Result<Option<W>> {
        let sums = self.sums(watch)?;
        if !sums
            .iter()
            .fold(true, |all, &sum| all & (sum >= LEAST_MARGINAL))
        {
            return Ok(Some(work));
        }
        let marginals = Marginals::of_products(self.simd, sums);
        work.visit(self, marginals, watch).map(|()| None)
    }

    #[inline(always)]
    fn find_peaks(&mut self, watch: &Watch) -> Result<()> {
        let products = self.products;
        let mut peaks = vec![f64::MIN; products.weights.len()];
        for block in 0..self.blim.blocks::<V>() {
            watch.check()?;
            let tables = self.tables(block);
            for (peak, factors) in peaks.iter_mut().zip(products.iter()) {
                *peak = peak.max(tables.product(factors).greatest());
            }
        }
        self.peaks = peaks;
        Ok(())
    }

    /// Runs backwards, so that the second sweep finds its first block ready.
    #[inline(always)]
    fn sums(&mut self, watch: &Watch) -> Result<Vec<f64>> {
        let products = self.products;
        let mut parts = vec![f64x4::splat(self.simd, 0.0); products.weights.len()];
        for block in (0..self.blim.blocks::<V>()).rev() {
            watch.check()?;
            let tables = self.tables(block);
            for run in products.runs() {
                let tables = tables.given(run.ending);
                run.each(
                    parts[run.products.clone()].iter_mut(),
                    #[inline(always)]
                    |pattern, factors, part| *part += tables.joint(pattern, factors).fold(),
                );
            }
        }
        let mut sums = Vec::with_capacity(parts.len() + S::f64s::LEN);
        for part in parts {
            sums.push(part.reduce_sum());
        }
        Ok(sums)
    }

    /// Multiplies out the dictionary for a block of states.
    #[inline(always)]
    pub fn tables(&mut self, block: usize) -> Tables<'_, S, V, LOGS> {
        let (simd, blim) = (self.simd, self.blim);
        if std::mem::replace(&mut self.block, block) != block {
            self.factors.clear();
            for factor in &self.products.dictionary {
                self.factors.push(match *factor {
                    Factor::Pair(a, b) => {
                        multiply::<S, V, LOGS>(self.factors[a as usize], self.factors[b as usize])
                    }
                    Factor::Single(symbol) => {
                        let (item, right) = unpack(symbol);
                        let scaled = |chance: f64| if LOGS { chance.ln() } else { chance };
                        if blim.slots[item].is_empty() {
                            let [lacking, holding] =
                                blim.chances(self.point, item, right).map(scaled);
                            Block::splat(simd, holding).where_set(
                                blim.holders::<V>(block, item),
                                Block::splat(simd, lacking),
                            )
                        } else {
                            let of_lane = |lane| {
                                scaled(blim.chance(
                                    self.point,
                                    block * V * LANES + lane,
                                    item,
                                    right,
                                ))
                            };
                            Block::from_fn(simd, of_lane)
                        }
                    }
                });
            }
        }
        let weights = &blim.weights(self.point)[block * V * LANES..];
        let prior = Block::from_fn(simd, |lane| {
            let weight = weights.get(lane).copied().unwrap_or(0.0);
            if LOGS {
                weight.ln()
            } else {
                weight * 2f64.powi(HEADROOM)
            }
        });
        Tables {
            prior,
            factors: &self.factors,
            peaks: &self.peaks,
        }
    }
}

#[inline(always)]
fn multiply<S: Simd, const V: usize, const LOGS: bool>(
    a: Block<S, V>,
    b: Block<S, V>,
) -> Block<S, V> {
    if LOGS { a.plus(b) } else { a.times(b) }
}

pub struct Tables<'a, S: Simd, const V: usize, const LOGS: bool> {
    prior: Block<S, V>,
    factors: &'a [Block<S, V>],
    peaks: &'a [f64],
}

impl<S: Simd, const V: usize, const LOGS: bool> Tables<'_, S, V, LOGS> {
    #[inline(always)]
    fn product(&self, factors: &[u32]) -> Block<S, V> {
        let mut product = self.prior;
        for &factor in factors {
            product = multiply::<S, V, LOGS>(product, self.factors[factor as usize]);
        }
        product
    }

    /// With these factors already multiplied in.
    #[inline(always)]
    pub fn given(&self, factors: &[u32]) -> Self {
        Self {
            prior: self.product(factors),
            ..*self
        }
    }

    /// The pattern's joint probability with each state of the block, up to the pattern's scale.
    #[inline(always)]
    pub fn joint(&self, pattern: usize, factors: &[u32]) -> Block<S, V> {
        let product = self.product(factors);
        if LOGS {
            let terms = product.to_array();
            Block::from_fn(product.simd(), |lane| {
                (terms[lane] - self.peaks[pattern]).exp()
            })
        } else {
            product
        }
    }
}
