//! Fitting individual tracing, and running it along a log.

use std::sync::Arc;

use knowstate_core::bkt::RATES;
use knowstate_core::em::Stopping;
use knowstate_core::individual::{self, Effects};
use numpy::IntoPyArray;
use pyo3::prelude::*;

use crate::convert::{self, In, In2, Out, Out2, column, matrix};
use crate::jobs::run;

#[derive(FromPyObject)]
pub struct Log<'py> {
    student: In<'py, u32>,
    skill: In<'py, u32>,
    correct: In<'py, i8>,
    item: Option<In<'py, i32>>,
    order: Option<In<'py, i64>>,
    answer_number: Option<In<'py, i64>>,
    seconds: Option<In<'py, f64>>,
    given: In2<'py, f32>,
}

impl Log<'_> {
    pub fn unpack(&self) -> individual::Log<'_> {
        individual::Log {
            student: self.student.values(),
            skill: self.skill.values(),
            correct: self.correct.values(),
            item: self.item.as_ref().map(In::values),
            order: self.order.as_ref().map(In::values),
            answer_number: self.answer_number.as_ref().map(In::values),
            seconds: self.seconds.as_ref().map(In::values),
            given: self.given.values(),
        }
    }
}

#[derive(FromPyObject)]
pub struct Plan {
    skills: usize,
    items: usize,
    moves: Vec<[bool; RATES]>,
    ability: bool,
    drift: bool,
    forgetting: bool,
    max_guess: f64,
    max_slip: f64,
    tolerance: f64,
    max_iterations: usize,
}

#[derive(FromPyObject)]
pub struct Logits<'py> {
    overall: In<'py, f64>,
    ability: In<'py, f64>,
    features: In2<'py, f64>,
    skills: In2<'py, f64>,
    items: In2<'py, f64>,
    scales: In2<'py, f32>,
    drift: f64,
    max_guess: f64,
    max_slip: f64,
}

#[derive(IntoPyObject)]
pub struct FittedLogits<'py> {
    overall: Out<'py, f64>,
    ability: Out<'py, f64>,
    features: Out2<'py, f64>,
    skills: Out2<'py, f64>,
    items: Out2<'py, f64>,
    scales: Out2<'py, f32>,
    drift: f64,
    max_guess: f64,
    max_slip: f64,
}

#[derive(IntoPyObject)]
pub struct Fitted<'py> {
    logits: FittedLogits<'py>,
    log_likelihood: f64,
    iterations: usize,
    stop_reason: &'static str,
    effective_parameters: f64,
    spreads: Out2<'py, f64>,
    /// A row of rates x rates each.
    skill_covariances: Out2<'py, f64>,
    item_covariances: Out2<'py, f64>,
}

#[pyfunction]
pub fn fit_individual<'py>(py: Python<'py>, log: Log<'py>, plan: Plan) -> PyResult<Fitted<'py>> {
    let Plan {
        skills,
        items,
        moves,
        ability,
        drift,
        forgetting,
        max_guess,
        max_slip,
        tolerance,
        max_iterations,
    } = plan;
    let stopping = Stopping {
        tolerance,
        max_iterations,
    };
    let (log, plan) = (
        log.unpack(),
        individual::Plan {
            skills,
            items,
            moves,
            ability,
            drift,
            forgetting,
            max_guess,
            max_slip,
            stopping,
        },
    );
    let fitted = run(py, |watch| individual::fit(&log, &plan, watch))?;
    let (found, table) = (fitted.parameters, |effects: Vec<Effects>| {
        matrix(py, effects.into_flattened(), RATES)
    });
    Ok(Fitted {
        logits: FittedLogits {
            overall: found.overall.to_vec().into_pyarray(py),
            ability: found.ability.to_vec().into_pyarray(py),
            features: table(found.features)?,
            skills: table(found.skills)?,
            items: table(found.items)?,
            scales: matrix(py, found.scales.into_flattened(), 2)?,
            drift: found.drift,
            max_guess,
            max_slip,
        },
        log_likelihood: fitted.log_likelihood,
        iterations: fitted.iterations,
        stop_reason: convert::stop_reason(fitted.stop),
        effective_parameters: fitted.effective_parameters,
        spreads: table(fitted.spreads.to_vec())?,
        skill_covariances: matrix(
            py,
            fitted.skill_covariances.iter().flatten().copied().collect(),
            RATES * RATES,
        )?,
        item_covariances: matrix(
            py,
            fitted.item_covariances.iter().flatten().copied().collect(),
            RATES * RATES,
        )?,
    })
}

#[derive(IntoPyObject)]
pub struct Predictions<'py> {
    columns: Vec<&'static str>,
    values: Out2<'py, f32>,
}

#[derive(IntoPyObject)]
pub struct Abilities<'py> {
    ability: Out<'py, f64>,
    se: Out<'py, f64>,
}

#[derive(IntoPyObject)]
pub struct Simulated<'py> {
    correct: Out<'py, i8>,
    known: Out<'py, bool>,
    ability: Out<'py, f64>,
}

#[pyclass(frozen, module = "knowstate._core")]
pub struct Individual(pub Arc<individual::Model>);

#[pymethods]
impl Individual {
    #[new]
    fn new(logits: Logits<'_>) -> Self {
        let table = |effects: &In2<'_, f64>| effects.values().as_chunks().0.to_vec();
        Self(Arc::new(individual::Model::new(&individual::Parameters {
            overall: logits.overall.values().as_chunks().0[0],
            ability: logits.ability.values().as_chunks().0[0],
            features: table(&logits.features),
            skills: table(&logits.skills),
            items: table(&logits.items),
            scales: logits.scales.values().as_chunks().0.to_vec(),
            drift: logits.drift,
            max_guess: logits.max_guess,
            max_slip: logits.max_slip,
        })))
    }

    /// A row for each pair of a skill and an item, with every feature at its mean.
    fn rates<'py>(
        &self,
        py: Python<'py>,
        skills: In<'py, u32>,
        items: In<'py, i32>,
    ) -> PyResult<Out2<'py, f64>> {
        let pairs = skills.values().iter().zip(items.values());
        matrix(
            py,
            pairs
                .flat_map(|(&skill, &item)| self.0.rates(skill, item.try_into().ok()))
                .collect(),
            RATES,
        )
    }

    fn predict<'py>(&self, py: Python<'py>, log: Log<'py>) -> PyResult<Predictions<'py>> {
        let (log, columns) = (log.unpack(), individual::PREDICTIONS.to_vec());
        let values = run(py, |watch| individual::predict(&self.0, &log, watch))?;
        Ok(Predictions {
            values: matrix(py, values.into_flattened(), columns.len())?,
            columns,
        })
    }

    fn abilities<'py>(&self, py: Python<'py>, log: Log<'py>) -> PyResult<Abilities<'py>> {
        let log = log.unpack();
        let found = run(py, |watch| individual::abilities(&self.0, &log, watch))?;
        Ok(Abilities {
            ability: column(py, &found, |own| own.mean),
            se: column(py, &found, |own| own.sd),
        })
    }

    fn simulate<'py>(&self, py: Python<'py>, log: Log<'py>, seed: u64) -> PyResult<Simulated<'py>> {
        let log = log.unpack();
        let rows = run(py, |watch| individual::simulate(&self.0, &log, seed, watch))?;
        Ok(Simulated {
            correct: column(py, &rows, |(correct, ..)| *correct),
            known: column(py, &rows, |(_, known, _)| *known),
            ability: column(py, &rows, |(.., ability)| *ability),
        })
    }
}
