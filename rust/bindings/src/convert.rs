//! The shapes in which arrays and settings cross between Python and the core.

use knowstate_core::em::{self, Stop, Stopping};
use knowstate_core::rates::{Count, Rule};
use knowstate_core::sets::Sets;
use numpy::ndarray::Dimension;
use numpy::{
    Element, IntoPyArray, Ix1, Ix2, IxDyn, PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray,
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
    pub fn universe(&self) -> usize {
        self.0
    }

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

/// Arrays of one shape, with an entry per rule.
#[derive(FromPyObject)]
pub struct Rules<'py> {
    lower: Input<'py, f64, IxDyn>,
    upper: Input<'py, f64, IxDyn>,
    yes: Input<'py, f64, IxDyn>,
    no: Input<'py, f64, IxDyn>,
}

impl Rules<'_> {
    pub fn len(&self) -> usize {
        self.lower.values().len()
    }

    pub fn unpack(&self) -> Vec<Rule> {
        let [lower, upper, yes, no] =
            [&self.lower, &self.upper, &self.yes, &self.no].map(Input::values);
        (0..self.len())
            .map(|at| {
                Rule::new(
                    lower[at],
                    upper[at],
                    Count {
                        yes: yes[at],
                        no: no[at],
                    },
                )
            })
            .collect()
    }
}

#[derive(FromPyObject)]
pub struct Search {
    monotone: bool,
    starts: usize,
    seed: u64,
    tolerance: f64,
    max_iterations: usize,
}

impl Search {
    pub fn unpack(&self) -> em::Search {
        let Self {
            monotone,
            starts,
            seed,
            tolerance,
            max_iterations,
        } = *self;
        em::Search {
            monotone,
            starts,
            seed,
            stopping: Stopping {
                tolerance,
                max_iterations,
            },
        }
    }
}

#[derive(FromPyObject)]
pub struct Replicates {
    pub first: u64,
    pub end: u64,
    pub seed: u64,
}

pub fn stop_reason(stop: Stop) -> &'static str {
    match stop {
        Stop::Converged => "converged",
        Stop::IterationLimit => "iteration limit",
        Stop::StepFailed => "step failed",
        Stop::Impossible => "impossible",
    }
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
