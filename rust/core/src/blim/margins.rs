//! The one- and two-item margins, which stay well filled however rare whole patterns are.

use super::block::LANES;
use super::{Blim, Patterns};
use crate::sets::members;
use crate::{Result, Watch, simd};

/// Residuals grow with the noise, which a small sample cannot pin down. Divided by this power of it,
/// their sum of squares has much the same distribution whatever the noise, in simulations.
const NOISE_POWER: f64 = 1.5;

/// Square matrices over the items, filled on and above the diagonal. The diagonal is about single
/// items, and the rest about pairs.
pub struct Margins {
    items: usize,
    /// The share of an item's variance that the state leaves unexplained, as a mean over the items.
    noise: f64,
    /// The students who answered both items.
    pub students: Vec<f64>,
    /// How many of them got both right, and how many the model expects to.
    pub observed: Vec<f64>,
    pub expected: Vec<f64>,
    /// An item's share of right answers, or a pair's covariance, beyond the model's, in about SDs.
    pub residuals: Vec<f64>,
    /// A pair's correlation beyond the model's; NaN if an item was answered all alike.
    pub correlations: Vec<f64>,
}

/// The residuals in three numbers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Misfit {
    /// Their sum of squares, relative to the fit's noise.
    pub total: f64,
    pub worst_pair: f64,
    pub worst_item: f64,
}

/// Adds a multiple of `columns`, which are padded to whole vectors, to each of some rows.
#[inline(always)]
fn add_outer(matrix: &mut [f64], rows: impl Iterator<Item = (usize, f64)>, columns: &[f64]) {
    let vectors = columns.as_chunks::<LANES>().0;
    for (item, weight) in rows {
        let row = matrix[item * columns.len()..][..columns.len()]
            .as_chunks_mut::<LANES>()
            .0;
        for (cells, values) in row.iter_mut().zip(vectors).skip(item / LANES) {
            *cells = std::array::from_fn(|lane| cells[lane] + weight * values[lane]);
        }
    }
}

/// Without the padding of its rows, and with zeros below the diagonal.
fn square(mut matrix: Vec<f64>, items: usize) -> Vec<f64> {
    let width = matrix.len() / items;
    for item in 0..items {
        matrix.copy_within(item * width..item * width + items, item * items);
        matrix[item * items..][..item].fill(0.0);
    }
    matrix.truncate(items * items);
    matrix
}

impl Margins {
    /// `patterns` must be [`Patterns::sorted`].
    pub fn new(blim: &Blim, point: &[f64], patterns: &Patterns, watch: &Watch) -> Result<Self> {
        // Dispatching lets the compiler use this processor's vectors.
        fearless_simd::dispatch!(simd::level(), _simd => Self::count(blim, point, patterns, watch))
    }

    #[inline(always)]
    fn count(blim: &Blim, point: &[f64], patterns: &Patterns, watch: &Watch) -> Result<Self> {
        let items = blim.items.len();
        let width = items.next_multiple_of(LANES);
        let zeros = || vec![0.0; items * width];
        let (mut students, mut observed, mut expected) = (zeros(), zeros(), zeros());
        // Among those who answered both, the right answers to the row's item and to the column's.
        let (mut row_right, mut column_right) = (zeros(), zeros());
        let (mut values, mut totals) = (vec![0.0; width], vec![0.0; width]);
        for (booklet, size) in patterns.booklets() {
            totals.fill(0.0);
            for pattern in booklet.clone() {
                watch.check()?;
                let (right, weight) = (patterns.get(pattern).1, patterns.weights[pattern]);
                values.fill(0.0);
                for item in members(right) {
                    values[item] = 1.0;
                    totals[item] += weight;
                }
                add_outer(
                    &mut observed,
                    members(right).map(|item| (item, weight)),
                    &values,
                );
            }
            let seen = patterns.get(booklet.start).0;
            values.fill(0.0);
            members(seen).for_each(|item| values[item] = 1.0);
            add_outer(
                &mut students,
                members(seen).map(|item| (item, size)),
                &values,
            );
            add_outer(
                &mut row_right,
                members(seen).map(|item| (item, totals[item])),
                &values,
            );
            add_outer(
                &mut column_right,
                members(seen).map(|item| (item, 1.0)),
                &totals,
            );
        }

        let mut chances = vec![0.0; items];
        let mut weights: Vec<_> = blim.weights(point).iter().copied().enumerate().collect();
        weights.retain(|(_, weight)| *weight > 1e-14);
        for (state, weight) in weights {
            watch.check()?;
            for (item, (value, chance)) in values.iter_mut().zip(&mut chances).enumerate() {
                *value = blim.chance(point, state, item, true);
                *chance += weight * *value;
            }
            let rows = values[..items]
                .iter()
                .map(|value| weight * value)
                .enumerate();
            add_outer(&mut expected, rows, &values);
        }

        let [students, observed, mut expected, row_right, column_right] =
            [students, observed, expected, row_right, column_right]
                .map(|matrix| square(matrix, items));
        let (mut residuals, mut correlations) =
            (vec![0.0; items * items], vec![0.0; items * items]);
        let variance = |item: usize| (chances[item] * (1.0 - chances[item])).max(1e-6);
        let mut noise = 0.0;
        for first in 0..items {
            noise +=
                (chances[first] - expected[first * items + first]) / variance(first) / items as f64;
            expected[first * items + first] = chances[first];
            for second in first..items {
                let at = first * items + second;
                let size = students[at];
                if size > 0.0 {
                    let excess = observed[at] / size - expected[at];
                    let (row, column) = (row_right[at] / size, column_right[at] / size);
                    let spread = row * (1.0 - row) * column * (1.0 - column);
                    correlations[at] = (observed[at] / size - row * column)
                        / if spread > 1e-14 {
                            spread.sqrt()
                        } else {
                            f64::NAN
                        }
                        - (expected[at] - chances[first] * chances[second])
                            / (variance(first) * variance(second)).sqrt();
                    residuals[at] = if first == second {
                        excess * (size / variance(first)).sqrt()
                    } else {
                        // Comparing covariances leaves out what each item's difficulty explains.
                        let alone = row * column - chances[first] * chances[second];
                        (excess - alone) * (size / (variance(first) * variance(second))).sqrt()
                    };
                }
                expected[at] *= size;
            }
        }
        Ok(Self {
            items,
            noise,
            students,
            observed,
            expected,
            residuals,
            correlations,
        })
    }

    /// Per item, the sum of its squared residuals, as the standard normal score that it would have
    /// if they were independent (Wilson and Hilferty). So items with few pairs compete fairly.
    pub fn item_misfits(&self) -> Vec<f64> {
        let of_item = |item: usize| {
            let cells = (0..self.items).map(|other| item.min(other) * self.items + item.max(other));
            let (count, sum) = (cells.filter(|&at| self.students[at] > 0.0))
                .fold((0.0, 0.0), |(count, sum), at| {
                    (count + 1.0, sum + self.residuals[at].powi(2))
                });
            let count = f64::max(count, 1.0);
            let variance = 2.0 / (9.0 * count);
            ((sum / count).cbrt() - 1.0 + variance) / variance.sqrt()
        };
        (0..self.items).map(of_item).collect()
    }

    pub fn misfit(&self) -> Misfit {
        let pairs = (self.residuals.chunks(self.items).enumerate())
            .flat_map(|(item, row)| &row[item + 1..]);
        Misfit {
            total: crate::em::dot(&self.residuals, &self.residuals)
                / self.noise.max(0.01).powf(NOISE_POWER),
            worst_pair: pairs.fold(0.0, |worst, residual| residual.abs().max(worst)),
            worst_item: self.item_misfits().into_iter().fold(f64::MIN, f64::max),
        }
    }
}
