//! One number for each of a few states, in vector registers.

use fearless_simd::{f64x4, f64x8, mask64x8, prelude::*};

/// States are handled this many at a time, so that a block's tables stay near the processor.
pub const BLOCK: usize = 16;

#[derive(Clone, Copy)]
pub struct Block<S: Simd>(f64x8<S>, f64x8<S>);

impl<S: Simd> Block<S> {
    #[inline(always)]
    pub fn simd(self) -> S {
        self.0.simd
    }

    #[inline(always)]
    pub fn splat(simd: S, value: f64) -> Self {
        Self(f64x8::splat(simd, value), f64x8::splat(simd, value))
    }

    #[inline(always)]
    pub fn from_array(simd: S, values: [f64; BLOCK]) -> Self {
        Self(
            f64x8::from_slice(simd, &values[..8]),
            f64x8::from_slice(simd, &values[8..]),
        )
    }

    #[inline(always)]
    pub fn to_array(self) -> [f64; BLOCK] {
        let mut values = [0.0; BLOCK];
        self.0.store_slice(&mut values[..8]);
        self.1.store_slice(&mut values[8..]);
        values
    }

    #[inline(always)]
    pub fn plus(self, other: Self) -> Self {
        Self(self.0 + other.0, self.1 + other.1)
    }

    #[inline(always)]
    pub fn times(self, other: Self) -> Self {
        Self(self.0 * other.0, self.1 * other.1)
    }

    /// `self` for the states whose bit is set, and `other` for the rest.
    #[inline(always)]
    pub fn where_set(self, bits: u16, other: Self) -> Self {
        let low = mask64x8::from_bitmask(self.simd(), u64::from(bits & 255));
        let high = mask64x8::from_bitmask(self.simd(), u64::from(bits >> 8));
        Self(low.select(self.0, other.0), high.select(self.1, other.1))
    }

    /// Most of the way to a sum; the last, slow step can wait until many are added up.
    #[inline(always)]
    pub fn fold(self) -> f64x4<S> {
        let (low, high) = (self.0 + self.1).split();
        low + high
    }

    #[inline(always)]
    pub fn greatest(self) -> f64 {
        self.0.max(self.1).reduce_max()
    }
}
