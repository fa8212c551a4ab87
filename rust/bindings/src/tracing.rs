//! Fitting knowledge tracing.

use std::collections::BTreeMap;

use knowstate_core::bkt::{self, ByRate};
use knowstate_core::em::Stop;
use numpy::IntoPyArray;
use pyo3::prelude::*;

use crate::convert::{self, In, In2, Out, Out2, Search, column, indices, matrix};
use crate::histories::{Histories, Rows};
use crate::jobs::{run, run_reporting};

#[derive(FromPyObject)]
pub struct Layout<'py> {
    leaders: Vec<In<'py, u32>>,
    classes: Vec<Option<In<'py, u32>>>,
}

/// Each list has an entry per rate.
#[derive(FromPyObject)]
pub struct Task<'py> {
    rules: convert::Rules<'py>,
    centres: Vec<In<'py, f64>>,
    strengths: Vec<f64>,
    warm: Option<Vec<In<'py, f64>>>,
    search: Search,
    more_starts: usize,
}

fn by_rate(lists: &[In<'_, f64>]) -> ByRate<f64> {
    lists.iter().map(|list| list.values().to_vec()).collect()
}

fn lists<'py, T>(
    py: Python<'py>,
    by_rate: &ByRate<T>,
    field: impl Fn(&T) -> f64,
) -> Vec<Out<'py, f64>> {
    by_rate.iter().map(|own| column(py, own, &field)).collect()
}

impl Task<'_> {
    fn unpack(&self) -> bkt::Task {
        let skills = self.rules.len() / self.strengths.len();
        bkt::Task {
            rules: self
                .rules
                .unpack()
                .chunks(skills)
                .map(<[_]>::to_vec)
                .collect(),
            centres: by_rate(&self.centres),
            strengths: self.strengths.clone(),
            warm: self.warm.as_deref().map(by_rate),
            search: self.search.unpack(),
            more_starts: self.more_starts,
        }
    }
}

/// What learning changed in a task.
#[derive(IntoPyObject)]
pub struct Learned<'py> {
    yes: Vec<Out<'py, f64>>,
    no: Vec<Out<'py, f64>>,
    centres: Vec<Out<'py, f64>>,
    strengths: Vec<f64>,
    warm: Option<Vec<Out<'py, f64>>>,
    starts: usize,
}

/// Whatever belongs to skills without rows is 0, so the results of parts of a log add up.
#[derive(IntoPyObject)]
pub struct Fitted<'py> {
    /// Per rate and stratum.
    values: Vec<Out<'py, f64>>,
    trials: Vec<Out<'py, f64>>,
    /// Per rate and skill.
    pooled: Vec<Out<'py, f64>>,
    evidence: Vec<Out<'py, f64>>,
    /// Per unit.
    log_likelihood: Out<'py, f64>,
    iterations: Out<'py, i64>,
    disagreement: Out<'py, f64>,
    unconverged: Out<'py, bool>,
    /// How many units stopped for each reason other than convergence.
    stops: BTreeMap<&'static str, usize>,
}

/// For the strata of one rate that have rows.
#[derive(IntoPyObject)]
pub struct Draws<'py> {
    strata: Out<'py, i64>,
    /// Strata x draws.
    values: Out2<'py, f64>,
    independent: Out<'py, f64>,
}

#[pyclass(frozen, module = "knowstate._core")]
pub struct Tracing(bkt::Tracing);

#[pymethods]
impl Tracing {
    #[new]
    fn new(
        py: Python<'_>,
        histories: &Histories,
        rows: Rows<'_>,
        layout: Layout<'_>,
    ) -> PyResult<Self> {
        let log = rows.grouped(histories);
        let layout = bkt::Layout {
            leaders: layout.leaders.iter().map(indices).collect(),
            classes: layout
                .classes
                .iter()
                .map(|own| own.as_ref().map(indices))
                .collect(),
        };
        run(py, |watch| bkt::Tracing::new(log, layout, watch)).map(Self)
    }

    /// Each skill's unit: itself, or several that ties link, fitted by itself.
    fn units<'py>(&self, py: Python<'py>) -> Out<'py, i64> {
        column(py, self.0.layout.unit_of_skill(), |unit| unit as i64)
    }

    fn learn<'py>(
        &self,
        histories: &Bound<'py, Histories>,
        rows: Rows<'py>,
        task: Task<'py>,
        design: Option<In2<'py, f64>>,
        shrinkage: Option<f64>,
        warm: Option<Vec<In<'py, f64>>>,
    ) -> PyResult<Learned<'py>> {
        let (py, log, task) = (histories.py(), rows.grouped(histories.get()), task.unpack());
        let learning = bkt::Learning {
            design: design.as_ref().map(In2::values),
            shrinkage,
            warm: warm.as_deref().map(by_rate),
        };
        let task = run(py, |watch| self.0.learn(log, task, learning, watch))?;
        Ok(Learned {
            yes: lists(py, &task.rules, |rule| rule.prior.yes),
            no: lists(py, &task.rules, |rule| rule.prior.no),
            centres: lists(py, &task.centres, |&centre| centre),
            strengths: task.strengths,
            warm: task.warm.map(|warm| lists(py, &warm, |&value| value)),
            starts: task.search.starts,
        })
    }

    fn fit<'py>(&self, py: Python<'py>, task: Task<'py>) -> PyResult<Fitted<'py>> {
        let task = task.unpack();
        let fitted = run(py, |watch| self.0.fit(&task, watch))?;
        let stops = || {
            fitted.maxima.iter().map(|unit| {
                unit.as_ref()
                    .map_or(Stop::Converged, |maximum| maximum.best.stop)
            })
        };
        let failures = [Stop::IterationLimit, Stop::StepFailed, Stop::Impossible];
        let units = || fitted.maxima.iter().map(Option::as_ref);
        Ok(Fitted {
            values: lists(py, &fitted.rates, |&rate| rate),
            trials: lists(py, &fitted.counts, |count| count.total()),
            pooled: lists(py, &self.0.by_skill(&task, &fitted), |&rate| rate),
            evidence: lists(py, &self.0.counts_by_skill(&fitted), |count| count.total()),
            log_likelihood: column(py, units(), |unit| {
                unit.map_or(0.0, |maximum| maximum.best.evaluation.tally.log_likelihood)
            }),
            iterations: column(py, units(), |unit| {
                unit.map_or(0, |maximum| maximum.best.iterations as i64)
            }),
            disagreement: column(py, units(), |unit| {
                unit.map_or(0.0, |maximum| maximum.disagreement)
            }),
            unconverged: column(py, stops(), |stop| stop != Stop::Converged),
            stops: failures
                .map(|failure| {
                    (
                        convert::stop_reason(failure),
                        stops().filter(|&stop| stop == failure).count(),
                    )
                })
                .into(),
        })
    }

    fn log_likelihoods<'py>(
        &self,
        py: Python<'py>,
        points: In2<'py, f64>,
    ) -> PyResult<Out<'py, f64>> {
        let points = points.values();
        Ok(run(py, |watch| self.0.log_likelihoods(points, watch))?.into_pyarray(py))
    }

    /// An entry per rate.
    #[pyo3(signature = (task, draws, progress=None))]
    fn sample<'py>(
        &self,
        py: Python<'py>,
        task: Task<'py>,
        draws: usize,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<Vec<Draws<'py>>> {
        let task = task.unpack();
        let of_rate = |strata: Vec<(Vec<f64>, f64)>| {
            let own = || {
                strata
                    .iter()
                    .zip(0..)
                    .filter(|((values, _), _)| !values.is_empty())
            };
            Ok(Draws {
                strata: column(py, own(), |(_, stratum)| stratum),
                values: matrix(
                    py,
                    own().flat_map(|((values, _), _)| values).copied().collect(),
                    draws,
                )?,
                independent: column(py, own(), |((_, independent), _)| *independent),
            })
        };
        run_reporting(py, progress, |watch| self.0.sample(&task, draws, watch))?
            .into_iter()
            .map(of_rate)
            .collect()
    }
}
