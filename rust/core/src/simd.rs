//! The choice of vector width at run time, and the one vector function that the library lacks.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fearless_simd::{Level, prelude::*};

static LEVELS: LazyLock<Vec<(&str, Level)>> = LazyLock::new(detect);
static CHOSEN: AtomicUsize = AtomicUsize::new(0);

#[cfg(target_arch = "x86_64")]
fn detect() -> Vec<(&'static str, Level)> {
    let best = Level::new();
    [
        ("avx512", best.as_avx512().map(Level::Avx512)),
        ("avx2", best.as_avx2().map(Level::Avx2)),
        ("sse4.2", best.as_sse4_2().map(Level::Sse4_2)),
        ("sse2", best.as_sse2().map(Level::Sse2)),
    ]
    .into_iter()
    .filter_map(|(name, level)| Some((name, level?)))
    .collect()
}

#[cfg(not(target_arch = "x86_64"))]
fn detect() -> Vec<(&'static str, Level)> {
    vec![("native", Level::new())]
}

/// The instruction sets that this processor runs, widest first.
pub fn available() -> Vec<&'static str> {
    LEVELS.iter().map(|(name, _)| *name).collect()
}

/// Makes every kernel use one of [`available`], so that tests and benchmarks can reach each.
pub fn choose(name: &str) -> Option<()> {
    let position = available().iter().position(|known| *known == name)?;
    CHOSEN.store(position, Relaxed);
    Some(())
}

#[cfg(test)]
pub(crate) fn at_every_width(check: impl Fn()) {
    // The choice is global, so tests that make it take turns.
    static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = TURN.lock();
    for name in available().into_iter().rev() {
        choose(name);
        check();
    }
}

pub(crate) fn level() -> Level {
    LEVELS[CHOSEN.load(Relaxed)].1
}

/// `ln(x / 2^shift)` for positive, normal `x`, to within a few units in the last place.
#[inline(always)]
pub(crate) fn ln<S: Simd>(simd: S, x: S::f64s, shift: i32) -> S::f64s {
    const MANTISSA: u64 = (1 << 52) - 1;
    const LOWEST: u64 = std::f64::consts::FRAC_1_SQRT_2.to_bits();
    const TWO_TO_52: f64 = (1u64 << 52) as f64;

    // x = m * 2^e with m in [1/sqrt 2, sqrt 2), and ln m = 2 atanh((m - 1) / (m + 1)).
    let bits = x.to_bits() + (1f64.to_bits() - LOWEST);
    let exponent = S::f64s::from_bits((bits >> 52) | TWO_TO_52.to_bits())
        - (TWO_TO_52 + f64::from(1023 + shift));
    let mantissa = S::f64s::from_bits((bits & MANTISSA) + LOWEST);
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let square = ratio * ratio;
    let fourth = square * square;
    let pair = |odd: f64| square.mul_add(2.0 / (odd + 2.0), S::f64s::splat(simd, 2.0 / odd));
    let mut series = pair(17.0);
    for odd in [13.0, 9.0, 5.0, 1.0] {
        series = series.mul_add(fourth, pair(odd));
    }
    exponent.mul_add(std::f64::consts::LN_2, ratio * series)
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::RngExt;

    #[test]
    fn ln_agrees_with_the_standard_library_at_every_width() {
        fn of<S: Simd>(simd: S, x: f64) -> f64 {
            ln(simd, S::f64s::splat(simd, x), 0)[0]
        }
        let mut random = crate::replicates::stream(1, 0);
        for &(_, level) in LEVELS.iter() {
            for spread in [1e-9, 1.0, 700.0].repeat(2000) {
                let x = random.random_range::<f64, _>(-spread..spread).exp();
                let found = fearless_simd::dispatch!(level, simd => of(simd, x));
                assert!((found - x.ln()).abs() <= 1e-15 * x.ln().abs(), "{x}");
            }
        }
    }
}
