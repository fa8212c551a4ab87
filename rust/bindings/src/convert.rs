//! The shapes in which arrays and settings cross between Python and the core.

use knowstate_core::em::{Stop, Stopping, Summit};
use knowstate_core::rates::{Count, Rule};
use knowstate_core::sets::Sets;
use numpy::{
    Element, IntoPyArray, PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2,
};
use pyo3::prelude::*;

pub type In<'py, T> = PyReadonlyArray1<'py, T>;
pub type In2<'py, T> = PyReadonlyArray2<'py, T>;
pub type Out<'py, T> = Bound<'py, PyArray1<T>>;
pub type Out2<'py, T> = Bound<'py, PyArray2<T>>;

/// The rows of a matrix end to end. `as_slice` alone would also accept column order.
pub fn rows<'a, T: Element>(matrix: &'a In2<'_, T>) -> PyResult<&'a [T]> {
    let not_rows = || pyo3::exceptions::PyTypeError::new_err("the array must be in C order");
    matrix.as_array().to_slice().ok_or_else(not_rows)
}

pub fn matrix<T: Element>(py: Python<'_>, values: Vec<T>, columns: usize) -> PyResult<Out2<'_, T>> {
    let rows = values.len() / columns;
    values.into_pyarray(py).reshape([rows, columns])
}

pub fn indices(array: &In<'_, u32>) -> Vec<usize> {
    array
        .as_array()
        .iter()
        .map(|&index| index as usize)
        .collect()
}

/// Bit sets: the size of their universe, and a row of words for each.
#[derive(FromPyObject)]
pub struct PackedSets<'py>(usize, In2<'py, u64>);

impl PackedSets<'_> {
    pub fn unpack(&self) -> PyResult<Sets> {
        Ok(Sets {
            universe: self.0,
            words: rows(&self.1)?.to_vec(),
        })
    }
}

pub fn pack(py: Python<'_>, sets: Sets) -> PyResult<Out2<'_, u64>> {
    let width = sets.width();
    matrix(py, sets.words, width)
}

/// One rule per row of lower, upper, prior yes and prior no.
pub fn rules(table: &In2<'_, f64>) -> PyResult<Vec<Rule>> {
    let rule = |&[lower, upper, yes, no]: &[f64; 4]| Rule::new(lower, upper, Count { yes, no });
    Ok(rows(table)?.as_chunks().0.iter().map(rule).collect())
}

pub fn counts<'py>(py: Python<'py>, counts: &[Count]) -> PyResult<Out2<'py, f64>> {
    matrix(
        py,
        counts
            .iter()
            .flat_map(|count| [count.yes, count.no])
            .collect(),
        2,
    )
}

#[derive(FromPyObject)]
pub struct Search {
    pub monotone: bool,
    pub starts: usize,
    pub seed: u64,
    tolerance: f64,
    max_iterations: usize,
}

impl Search {
    pub fn stopping(&self) -> Stopping {
        Stopping {
            tolerance: self.tolerance,
            max_iterations: self.max_iterations,
        }
    }
}

/// Log-likelihood, iterations, the reason for stopping, starts agreeing, and disagreement.
pub fn describe(summit: &Summit) -> [f64; 5] {
    let best = &summit.best;
    let stop = match best.stop {
        Stop::Converged => 0.0,
        Stop::IterationLimit => 1.0,
        Stop::Impossible => 2.0,
    };
    [
        best.probe.tally.log_likelihood,
        best.iterations as f64,
        stop,
        summit.agreeing as f64,
        summit.disagreement,
    ]
}
