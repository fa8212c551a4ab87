//! A structure with known rates.

use knowstate_core::blim::{self, Assessment, Features, Patterns, Simulator};
use knowstate_core::replicates::stream;
use numpy::IntoPyArray;
use pyo3::prelude::*;

use crate::blim::Prepared;
use crate::candidate::Layout;
use crate::convert::{In, In2, Out, Out2, PackedSets, column, matrix};
use crate::jobs::run;

/// Items x items, filled on and above the diagonal; then a number per item, and their summaries.
#[derive(IntoPyObject)]
pub struct Margins<'py> {
    students: Out2<'py, f64>,
    observed: Out2<'py, f64>,
    expected: Out2<'py, f64>,
    residuals: Out2<'py, f64>,
    correlations: Out2<'py, f64>,
    item_misfits: Out<'py, f64>,
    misfit: f64,
    worst_pair: f64,
    worst_item: f64,
}

#[derive(IntoPyObject)]
pub struct Diagnosis<'py> {
    pattern: Out<'py, usize>,
    log_probability: Out<'py, f64>,
    state: Out<'py, usize>,
    probability: Out<'py, f64>,
    features: Out2<'py, f64>,
}

#[derive(IntoPyObject)]
pub struct Standing<'py> {
    state: usize,
    probability: f64,
    next_item: Option<usize>,
    information: Out<'py, f64>,
}

/// An entry per student.
#[derive(IntoPyObject)]
pub struct Assessed<'py> {
    items_asked: Out<'py, i64>,
    state: Out<'py, i64>,
    probability: Out<'py, f64>,
    full_test_state: Out<'py, i64>,
    true_state: Option<Out<'py, i64>>,
}

/// With a row per state.
#[derive(FromPyObject)]
enum Asked<'py> {
    Sets(PackedSets<'py>),
    Chances(In2<'py, f64>),
}

/// A structure with its rates and the states' probabilities.
#[pyclass(frozen, module = "knowstate._core")]
pub struct Blim {
    blim: blim::Blim,
    point: Vec<f64>,
}

impl Blim {
    fn simulator(&self) -> Simulator<'_> {
        Simulator::new(&self.blim, &self.point)
    }
}

#[pymethods]
impl Blim {
    #[new]
    fn new(layout: Layout<'_>, point: In<'_, f64>) -> Self {
        Self {
            blim: layout.unpack(),
            point: point.values().to_vec(),
        }
    }

    fn simulate<'py>(
        &self,
        py: Python<'py>,
        students: usize,
        seed: u64,
        replicate: u64,
    ) -> PyResult<Out2<'py, i8>> {
        let answers = run(py, |watch| {
            self.simulator()
                .students(students, &mut stream(seed, replicate), watch)
        })?;
        matrix(py, answers, self.blim.items.len())
    }

    fn diagnose<'py>(
        &self,
        py: Python<'py>,
        answers: In2<'py, i8>,
        features: Asked<'py>,
    ) -> PyResult<Diagnosis<'py>> {
        let (items, answers, sets) = (answers.columns(), answers.values(), &mut None);
        let features = match &features {
            Asked::Sets(packed) => Features::Sets(sets.insert(packed.unpack())),
            Asked::Chances(chances) => Features::Chances(chances.columns(), chances.values()),
        };
        let (found, pattern) = run(py, |watch| {
            let (patterns, of_row) =
                Patterns::of_rows(answers, items, &vec![1.0; answers.len() / items]);
            Ok((
                blim::diagnose(&self.blim, &self.point, &patterns, features, watch)?,
                of_row,
            ))
        })?;
        Ok(Diagnosis {
            pattern: pattern.into_pyarray(py),
            log_probability: found.log_probability.into_pyarray(py),
            state: found.state.into_pyarray(py),
            probability: found.probability.into_pyarray(py),
            features: matrix(py, found.features, features.count())?,
        })
    }

    /// Per row, how far the log-likelihood of its answers lies from that expected in its state, in
    /// SDs; and the skewness of that.
    fn person_fit<'py>(
        &self,
        py: Python<'py>,
        answers: In2<'py, i8>,
        states: In<'py, usize>,
    ) -> PyResult<Out2<'py, f64>> {
        let (rows, states) = (answers.values().chunks(answers.columns()), states.values());
        let of_row = |(answers, &state)| blim::person_fit(&self.blim, &self.point, answers, state);
        matrix(
            py,
            run(py, |watch| {
                rows.zip(states)
                    .map(|row| watch.check().map(|()| of_row(row)))
                    .collect::<Result<Vec<_>, _>>()
            })?
            .concat(),
            2,
        )
    }

    fn margins<'py>(&self, py: Python<'py>, data: &Prepared) -> PyResult<Margins<'py>> {
        let items = self.blim.items.len();
        let found = run(py, |watch| {
            blim::Margins::new(&self.blim, &self.point, &data.0.patterns, watch)
        })?;
        let misfit = found.misfit();
        Ok(Margins {
            item_misfits: found.item_misfits().into_pyarray(py),
            students: matrix(py, found.students, items)?,
            observed: matrix(py, found.observed, items)?,
            expected: matrix(py, found.expected, items)?,
            residuals: matrix(py, found.residuals, items)?,
            correlations: matrix(py, found.correlations, items)?,
            misfit: misfit.total,
            worst_pair: misfit.worst_pair,
            worst_item: misfit.worst_item,
        })
    }

    /// `None` if no state could have given the answers.
    fn assess<'py>(
        &self,
        py: Python<'py>,
        answers: Vec<(usize, bool)>,
        confidence: f64,
    ) -> Option<Standing<'py>> {
        let ((state, probability), next_item, information) = py.detach(|| {
            let mut test = Assessment::new(&self.blim, &self.point);
            test.record(answers).then(|| {
                (
                    test.likeliest(),
                    test.next_item(confidence),
                    test.information(),
                )
            })
        })?;
        Some(Standing {
            state,
            probability,
            next_item,
            information: information.into_pyarray(py),
        })
    }

    fn simulate_assessments<'py>(
        &self,
        py: Python<'py>,
        answers: Option<In2<'py, i8>>,
        stopping: (f64, usize),
        students: u64,
        seed: u64,
    ) -> PyResult<Assessed<'py>> {
        let answers = answers.as_ref().map(In2::values);
        let results = run(py, |watch| {
            blim::simulate_assessments(
                &self.blim,
                &self.point,
                answers,
                stopping,
                (0..students, seed),
                watch,
            )
        })?;
        Ok(Assessed {
            items_asked: column(py, &results, |test| test.items_asked as i64),
            state: column(py, &results, |test| test.state as i64),
            probability: column(py, &results, |test| test.probability),
            full_test_state: column(py, &results, |test| test.full_test_state as i64),
            true_state: (answers.is_none()).then(|| {
                column(
                    py,
                    results.iter().flat_map(|test| test.true_state),
                    |state| state as i64,
                )
            }),
        })
    }
}
