//! Eight single-precision numbers that move together.

use fearless_simd::{f32x8, prelude::*};

pub const LANES: usize = 8;

/// As they are stored. They become a vector only within a kernel.
pub type Stored = [f32; LANES];
pub(super) type Lanes<S> = f32x8<S>;

/// The first lanes; the others are 0.
pub(super) fn stored(values: &[f64]) -> Stored {
    std::array::from_fn(|lane| values.get(lane).map_or(0.0, |&value| value as f32))
}

#[inline(always)]
pub(super) fn load<S: Simd>(simd: S, values: impl SimdInto<Lanes<S>, S>) -> Lanes<S> {
    values.simd_into(simd)
}

#[inline(always)]
pub(super) fn add_to<S: Simd>(sum: &mut Stored, more: Lanes<S>) {
    *sum = (more + load(more.simd, *sum)).into();
}

/// Of values that are first held within ±30.
#[inline(always)]
pub(super) fn exp<S: Simd>(x: Lanes<S>) -> Lanes<S> {
    // Adding this rounds to a whole number, which then stands in the lowest bits.
    const ROUNDER: f32 = 12_582_912.0;
    let x = x.max(-30.0).min(30.0);
    let rounded = x * std::f32::consts::LOG2_E + ROUNDER;
    let rest = x - (rounded - ROUNDER) * std::f32::consts::LN_2;
    let mut series = load(x.simd, 1.0 / 720.0);
    for term in [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
        series = series * rest + term;
    }
    Lanes::from_bits(series.to_bits() + (rounded.to_bits() << 23))
}
