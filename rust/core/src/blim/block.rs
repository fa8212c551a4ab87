//! One number for each of a few states, in vector registers.

use std::array::from_fn;

use fearless_simd::{f64x4, f64x8, mask64x8, prelude::*};

/// A block has one or two vectors of so many states, which keeps its tables near the processor.
pub const LANES: usize = 8;
pub const MOST_STATES: usize = 2 * LANES;

#[derive(Clone, Copy)]
pub struct Block<S: Simd, const V: usize>([f64x8<S>; V]);

impl<S: Simd, const V: usize> Block<S, V> {
    #[inline(always)]
    fn each(mut self, of: impl Fn(usize, f64x8<S>) -> f64x8<S>) -> Self {
        for at in 0..V {
            self.0[at] = of(at, self.0[at]);
        }
        self
    }

    #[inline(always)]
    pub fn simd(self) -> S {
        self.0[0].simd
    }

    #[inline(always)]
    pub fn splat(simd: S, value: f64) -> Self {
        Self([f64x8::splat(simd, value); V])
    }

    #[inline(always)]
    pub fn from_fn(simd: S, mut of_lane: impl FnMut(usize) -> f64) -> Self {
        let values: [f64; MOST_STATES] =
            from_fn(|lane| if lane < V * LANES { of_lane(lane) } else { 0.0 });
        Self::splat(simd, 0.0).each(
            #[inline(always)]
            |at, _| f64x8::from_slice(simd, &values[at * LANES..][..LANES]),
        )
    }

    /// With zeros past its states.
    #[inline(always)]
    pub fn to_array(self) -> [f64; MOST_STATES] {
        let mut values = [0.0; MOST_STATES];
        for at in 0..V {
            self.0[at].store_slice(&mut values[at * LANES..][..LANES]);
        }
        values
    }

    #[inline(always)]
    pub fn plus(self, other: Self) -> Self {
        self.each(
            #[inline(always)]
            |at, own| own + other.0[at],
        )
    }

    #[inline(always)]
    pub fn times(self, other: Self) -> Self {
        self.each(
            #[inline(always)]
            |at, own| own * other.0[at],
        )
    }

    /// `self` for the states whose bit is set, and `other` for the rest.
    #[inline(always)]
    pub fn where_set(self, bits: u16, other: Self) -> Self {
        self.each(
            #[inline(always)]
            |at, own| {
                mask64x8::from_bitmask(own.simd, u64::from(bits >> (at * LANES) & 255))
                    .select(own, other.0[at])
            },
        )
    }

    /// Most of the way to a sum; the last, slow step can wait until many are added up.
    #[inline(always)]
    pub fn fold(self) -> f64x4<S> {
        let (low, high) = if V == 1 {
            self.0[0]
        } else {
            self.0[0] + self.0[V - 1]
        }
        .split();
        low + high
    }

    #[inline(always)]
    pub fn greatest(self) -> f64 {
        self.0[0].max(self.0[V - 1]).reduce_max()
    }
}
