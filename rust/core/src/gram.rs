//! The rank of a tall sparse matrix, from the products of its columns.

use rand::RngExt;

use crate::em::{add_multiple, dot};
use crate::replicates::Random;
use crate::{Result, Watch};

/// A column of length 1 depends on others if no more than this is left of its square.
const DEPENDENT: f64 = 1e-10;

#[derive(Clone, Copy)]
pub struct Entry {
    pub row: u64,
    pub column: usize,
    pub value: f64,
}

#[derive(Clone)]
pub struct Gram {
    /// The columns that count.
    is_free: Vec<bool>,
    products: Vec<f64>,
}

impl Gram {
    pub fn new(is_free: Vec<bool>) -> Self {
        Self {
            products: vec![0.0; is_free.len().pow(2)],
            is_free,
        }
    }

    /// Adds whole rows. Entries in the same place are summed.
    pub fn add(&mut self, mut entries: Vec<Entry>, watch: &Watch) -> Result<()> {
        entries.retain(|entry| self.is_free[entry.column]);
        entries.sort_unstable_by_key(|entry| (entry.row, entry.column));
        entries.dedup_by(|next, kept| {
            let is_same = (next.row, next.column) == (kept.row, kept.column);
            if is_same {
                kept.value += next.value;
            }
            is_same
        });
        for row in entries.chunk_by(|a, b| a.row == b.row) {
            watch.check()?;
            for a in row {
                let products = &mut self.products[a.column * self.is_free.len()..];
                row.iter()
                    .for_each(|b| products[b.column] += a.value * b.value);
            }
        }
        Ok(())
    }

    pub fn add_dense(&mut self, row: &[f64], weight: f64) {
        let row: Vec<f64> = (row.iter().zip(&self.is_free))
            .map(|(value, &is_free)| value * f64::from(is_free))
            .collect();
        for (products, value) in self.products.chunks_mut(row.len()).zip(&row) {
            add_multiple(products, weight * value, &row);
        }
    }

    /// By elimination with the largest pivot first. The vector is 0 wherever every null vector is.
    pub fn into_rank_and_null_vector(
        self,
        random: &mut Random,
        watch: &Watch,
    ) -> Result<(usize, Vec<f64>)> {
        let (size, mut matrix) = (self.is_free.len(), self.products);
        let scale = |square: f64| {
            if square > 1e-20 {
                square.powf(-0.5)
            } else {
                1.0
            }
        };
        let scales: Vec<f64> = (0..size).map(|at| scale(matrix[at * size + at])).collect();
        for (row, own) in matrix.chunks_mut(size).zip(&scales) {
            row.iter_mut()
                .zip(&scales)
                .for_each(|(value, other)| *value *= own * other);
        }

        let mut order: Vec<usize> = (0..size).collect();
        let mut rank = 0;
        while let Some(pivot) = (rank..size)
            .filter(|&at| matrix[at * size + at] > DEPENDENT)
            .max_by(|&a, &b| matrix[a * size + a].total_cmp(&matrix[b * size + b]))
        {
            watch.check()?;
            order.swap(rank, pivot);
            (0..size).for_each(|column| matrix.swap(rank * size + column, pivot * size + column));
            matrix
                .chunks_mut(size)
                .for_each(|row| row.swap(rank, pivot));
            let (above, below) = matrix.split_at_mut((rank + 1) * size);
            let pivot_row = &above[rank * size + rank..];
            for row in below
                .chunks_mut(size)
                .map(|row| &mut row[rank..])
                .filter(|row| row[0] != 0.0)
            {
                let factor = row[0] / pivot_row[0];
                row.iter_mut()
                    .zip(pivot_row)
                    .for_each(|(value, pivot)| *value -= factor * pivot);
            }
            rank += 1;
        }

        let mut solved = vec![0.0; size];
        for at in (0..size).rev().filter(|&at| self.is_free[order[at]]) {
            let row = &matrix[at * size..][at..size];
            solved[at] = if at < rank {
                -dot(&row[1..], &solved[at + 1..]) / row[0]
            } else {
                random.random_range(0.5..1.5)
            };
        }
        let mut null = vec![0.0; size];
        for (column, value) in order
            .into_iter()
            .zip(solved)
            .filter(|(_, value)| value.abs() > 1e-6)
        {
            null[column] = value * scales[column];
        }
        Ok((rank, null))
    }
}
