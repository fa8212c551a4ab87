//! The shapes in which arrays and settings cross between Python and the core.

use knowstate_core::em::{Stop, Stopping, Summit};
use knowstate_core::posterior;
use knowstate_core::rates::{Count, Rule};
use knowstate_core::sets::Sets;
use numpy::ndarray::Dimension;
use numpy::{
    Element, IntoPyArray, Ix1, Ix2, PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray,
    PyUntypedArray, PyUntypedArrayMethods,
};
use pyo3::prelude::*;

pub type In<'py, T> = Input<'py, T, Ix1>;
pub type In2<'py, T> = Input<'py, T, Ix2>;
pub type Out<'py, T> = Bound<'py, PyArray1<T>>;
pub type Out2<'py, T> = Bound<'py, PyArray2<T>>;

/// An array in C order. One that is laid out otherwise, or that came misaligned off the network,
/// is copied.
pub struct Input<'py, T: Element, D: Dimension>(PyReadonlyArray<'py, T, D>);

impl<'py, T: Element + 'py, D: Dimension + 'py> FromPyObject<'_, 'py> for Input<'py, T, D> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let array = object.cast::<PyUntypedArray>()?;
        if array.is_c_contiguous() && array.is_aligned() {
            Ok(Self(object.extract()?))
        } else {
            Ok(Self(object.call_method0("copy")?.extract()?))
        }
    }
}

impl<T: Element, D: Dimension> Input<'_, T, D> {
    /// The rows end to end.
    pub fn values(&self) -> &[T] {
        self.0.as_slice().expect("extraction made it contiguous")
    }

    pub fn columns(&self) -> usize {
        self.0.shape()[1]
    }
}

pub fn matrix<T: Element>(py: Python<'_>, values: Vec<T>, columns: usize) -> PyResult<Out2<'_, T>> {
    let rows = values.len() / columns;
    values.into_pyarray(py).reshape([rows, columns])
}

pub fn indices(array: &In<'_, u32>) -> Vec<usize> {
    array.values().iter().map(|&index| index as usize).collect()
}

/// Bit sets: the size of their universe, and a row of words for each.
#[derive(FromPyObject)]
pub struct PackedSets<'py>(usize, In2<'py, u64>);

impl PackedSets<'_> {
    pub fn unpack(&self) -> Sets {
        Sets {
            universe: self.0,
            words: self.1.values().to_vec(),
        }
    }
}

pub fn pack(py: Python<'_>, sets: Sets) -> PyResult<Out2<'_, u64>> {
    let width = sets.width();
    matrix(py, sets.words, width)
}

/// One rule per row of lower, upper, prior yes and prior no.
pub fn rules(table: &In2<'_, f64>) -> Vec<Rule> {
    let rule = |&[lower, upper, yes, no]: &[f64; 4]| Rule::new(lower, upper, Count { yes, no });
    table.values().as_chunks().0.iter().map(rule).collect()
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
        Stop::StepFailed => 2.0,
        Stop::Impossible => 3.0,
    };
    [
        best.probe.tally.log_likelihood,
        best.iterations as f64,
        stop,
        summit.agreeing as f64,
        summit.disagreement,
    ]
}

/// One field of each of some records.
pub fn column<'py, R, T: Element>(
    py: Python<'py>,
    records: impl IntoIterator<Item = R>,
    field: impl FnMut(R) -> T,
) -> Out<'py, T> {
    records
        .into_iter()
        .map(field)
        .collect::<Vec<_>>()
        .into_pyarray(py)
}

#[derive(IntoPyObject)]
pub struct Draws<'py> {
    values: Out2<'py, f64>,
    independent: Out<'py, f64>,
}

pub fn draws(py: Python<'_>, draws: posterior::Draws) -> PyResult<Draws<'_>> {
    Ok(Draws {
        values: matrix(py, draws.values, draws.independent.len())?,
        independent: draws.independent.into_pyarray(py),
    })
}
