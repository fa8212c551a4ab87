use knowstate_core::bkt::{self, CellRates, Cells, Slots};
use knowstate_core::replicates::stream;
use numpy::{IntoPyArray, PyReadwriteArray2};
use pyo3::prelude::*;

use crate::convert::{self, In, In2, Out, Out2, Search, column, indices, matrix};
use crate::jobs::{run, run_reporting};

/// Each row's answer, and its start, answer and practice cells where they differ from its skill.
#[derive(FromPyObject)]
pub struct Rows<'py>(In<'py, i8>, [Option<In<'py, u32>>; 3]);

impl Rows<'_> {
    fn grouped<'a>(&'a self, histories: &'a Histories) -> bkt::Log<'a> {
        let [start, answer, practice] = self
            .1
            .each_ref()
            .map(|cells| cells.as_ref().map(In::values));
        bkt::Log {
            histories: &histories.histories,
            answers: self.0.values(),
            cells: Cells {
                start,
                answer,
                practice,
            },
        }
    }
}

/// Per cell: initial; guess and slip; learn and forget.
#[derive(FromPyObject)]
pub struct Rates<'py>([In2<'py, f64>; 3]);

impl Rates<'_> {
    fn unpack(&self) -> CellRates<'_> {
        let [initial, answer, practice] = self.0.each_ref().map(In2::values);
        CellRates {
            initial,
            answer: answer.as_chunks().0,
            practice: practice.as_chunks().0,
        }
    }
}

#[derive(IntoPyObject)]
pub struct Traced<'py> {
    impossible: Option<usize>,
    /// Per history.
    last_row: Out<'py, u32>,
    length: Out<'py, u32>,
    beliefs: Out2<'py, f64>,
}

#[derive(IntoPyObject)]
pub struct Moves {
    rises: usize,
    ties: usize,
    falls: usize,
    first_fall: Option<u32>,
}

/// An entry per skill.
#[derive(IntoPyObject)]
pub struct Checks<'py> {
    log_likelihood: Out<'py, f64>,
    standard_errors: Out2<'py, f64>,
    curve_chi_square: Out<'py, f64>,
    curve_stretches: Out<'py, u32>,
    curve_gap: Out<'py, f64>,
}

#[pyclass(frozen, module = "knowstate._core")]
pub struct Histories {
    histories: bkt::Histories,
    threads: Option<usize>,
}

#[pymethods]
impl Histories {
    #[new]
    fn new(
        py: Python<'_>,
        student: In<'_, u32>,
        skill: In<'_, u32>,
        order: Option<In<'_, i64>>,
        skills: usize,
        threads: Option<usize>,
    ) -> PyResult<Self> {
        let (student, skill) = (student.values(), skill.values());
        let order = order.as_ref().map(In::values);
        run(py, threads, |watch| {
            bkt::Histories::new(student, skill, order, skills, watch)
        })
        .map(|histories| Self { histories, threads })
    }

    /// Per skill: students, answers and right answers.
    fn sizes<'py>(&self, py: Python<'py>, answers: In<'py, i8>) -> PyResult<Out2<'py, i64>> {
        let answers = answers.values();
        matrix(
            py,
            run(py, self.threads, |_| Ok(self.histories.sizes(answers)))?.into_flattened(),
            3,
        )
    }

    fn moves(&self, column: In<'_, i64>) -> Moves {
        let bkt::Moves {
            rises,
            ties,
            falls,
            first_fall,
        } = self.histories.moves(column.values());
        Moves {
            rises,
            ties,
            falls,
            first_fall,
        }
    }

    /// Per row, how many of its history come before it.
    fn places<'py>(&self, py: Python<'py>) -> Out<'py, u32> {
        let mut places = vec![0; self.histories.iter().map(|(_, rows)| rows.len()).sum()];
        for (_, rows) in self.histories.iter() {
            rows.iter()
                .zip(0..)
                .for_each(|(&row, place)| places[row as usize] = place);
        }
        places.into_pyarray(py)
    }

    fn trace<'py>(
        &self,
        py: Python<'py>,
        rows: Rows<'py>,
        rates: Rates<'py>,
        mut out: PyReadwriteArray2<'py, f64>,
    ) -> PyResult<Traced<'py>> {
        let (log, rates, out) = (rows.grouped(self), rates.unpack(), out.as_slice_mut()?);
        let (mut last_row, mut length, mut beliefs) = (Vec::new(), Vec::new(), Vec::new());
        let finish = |rows: &[u32], belief: bkt::Belief| {
            last_row.push(rows[rows.len() - 1]);
            length.push(rows.len() as u32);
            beliefs.extend([belief.known, belief.unknown, belief.debt.into()]);
        };
        let impossible = run(py, self.threads, |watch| {
            bkt::trace(log, rates, out, finish, watch)
        })?;
        Ok(Traced {
            impossible,
            last_row: last_row.into_pyarray(py),
            length: length.into_pyarray(py),
            beliefs: matrix(py, beliefs, 3)?,
        })
    }

    /// `parameters` has, per skill and rate, a number that tied rates share, or -1 if it is fixed.
    fn check<'py>(
        &self,
        py: Python<'py>,
        rows: Rows<'py>,
        rates: Rates<'py>,
        parameters: In2<'py, i64>,
    ) -> PyResult<Checks<'py>> {
        let (log, rates) = (rows.grouped(self), rates.unpack());
        let parameters: Vec<_> = (parameters.values().as_chunks::<{ bkt::RATES }>().0.iter())
            .map(|own| own.map(|number| usize::try_from(number).ok()))
            .collect();
        let checks = run(py, self.threads, |watch| {
            bkt::check(log, rates, &parameters, watch)
        })?;
        Ok(Checks {
            log_likelihood: column(py, &checks, |check| check.log_likelihood),
            standard_errors: matrix(
                py,
                checks
                    .iter()
                    .flat_map(|check| check.standard_errors)
                    .collect(),
                bkt::RATES,
            )?,
            curve_chi_square: column(py, &checks, |check| check.curve_chi_square),
            curve_stretches: column(py, &checks, |check| check.curve_stretches),
            curve_gap: column(py, &checks, |check| check.curve_gap),
        })
    }

    fn simulate<'py>(
        &self,
        py: Python<'py>,
        rows: Rows<'py>,
        rates: Rates<'py>,
        seed: u64,
    ) -> PyResult<(Out<'py, i8>, Out<'py, bool>)> {
        let (log, rates) = (rows.grouped(self), rates.unpack());
        let (answers, known) = run(py, self.threads, |watch| {
            bkt::simulate(log, rates, &mut stream(seed, 0), watch)
        })?;
        Ok((answers.into_pyarray(py), known.into_pyarray(py)))
    }
}

#[derive(FromPyObject)]
pub struct Layout<'py> {
    /// The parameter that each cell's initial, learn, guess, slip and forget is.
    slots: [In<'py, u32>; 5],
    unit_of_skill: In<'py, u32>,
    unit_of_parameter: In<'py, u32>,
}

/// Rules, a warm start and the settings of the search.
#[derive(FromPyObject)]
pub struct Task<'py>(In2<'py, f64>, Option<In<'py, f64>>, Search);

impl Task<'_> {
    fn with<T>(&self, work: impl FnOnce(bkt::Search) -> PyResult<T>) -> PyResult<T> {
        let Self(rules, warm, search) = self;
        work(bkt::Search {
            rules: &convert::rules(rules),
            warm: warm.as_ref().map(In::values),
            monotone: search.monotone,
            starts: search.starts,
            seed: search.seed,
            stopping: search.stopping(),
        })
    }
}

#[pyclass(frozen, module = "knowstate._core")]
pub struct Tracing {
    tracing: bkt::Tracing,
    threads: Option<usize>,
}

#[pymethods]
impl Tracing {
    #[new]
    fn new(
        py: Python<'_>,
        histories: &Histories,
        rows: Rows<'_>,
        layout: Layout<'_>,
        threads: Option<usize>,
    ) -> PyResult<Self> {
        let [initial, learn, guess, slip, forget] = layout.slots.each_ref().map(indices);
        let answer = guess.into_iter().zip(slip).map(Into::into).collect();
        let slots = Slots {
            initial,
            answer,
            learn,
            forget,
        };
        let log = rows.grouped(histories);
        let (skills, parameters) = (
            layout.unit_of_skill.values(),
            layout.unit_of_parameter.values(),
        );
        let tracing = run(py, threads, |watch| {
            bkt::Tracing::new(log, slots, skills, parameters, watch)
        })?;
        Ok(Self { tracing, threads })
    }

    /// Every parameter, its counts, and how each unit's climb went; zeros for units without rows.
    fn fit<'py>(
        &self,
        py: Python<'py>,
        task: Task<'py>,
    ) -> PyResult<(Out<'py, f64>, Out2<'py, f64>, Out2<'py, f64>)> {
        let fitted =
            task.with(|search| run(py, self.threads, |watch| self.tracing.fit(search, watch)))?;
        let climbs = fitted
            .units
            .iter()
            .flat_map(|unit| unit.as_ref().map_or([0.0; 5], convert::describe));
        Ok((
            fitted.rates.into_pyarray(py),
            convert::counts(py, &fitted.counts)?,
            matrix(py, climbs.collect(), 5)?,
        ))
    }

    fn log_likelihoods<'py>(
        &self,
        py: Python<'py>,
        unit: usize,
        points: In2<'py, f64>,
    ) -> PyResult<Out<'py, f64>> {
        let points = points.values();
        Ok(run(py, self.threads, |watch| {
            self.tracing.log_likelihoods(unit, points, watch)
        })?
        .into_pyarray(py))
    }

    /// Each parameter's learned prior counts, and a start for the fit that uses them.
    fn learn_priors<'py>(
        &self,
        py: Python<'py>,
        task: Task<'py>,
        design: In2<'py, f64>,
    ) -> PyResult<(Out2<'py, f64>, Out<'py, f64>)> {
        let design = design.values();
        let (rules, start) = task.with(|search| {
            run(py, self.threads, |watch| {
                self.tracing.learn_priors(search, design, watch)
            })
        })?;
        let priors: Vec<_> = rules.iter().map(|rule| rule.prior).collect();
        Ok((convert::counts(py, &priors)?, start.into_pyarray(py)))
    }

    fn sample<'py>(
        &self,
        py: Python<'py>,
        task: Task<'py>,
        draws: usize,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<convert::Draws<'py>> {
        let drawn = task.with(|search| {
            run_reporting(py, self.threads, progress, |watch| {
                self.tracing.sample(search, draws, watch)
            })
        })?;
        convert::draws(py, drawn)
    }
}

/// Per row of five rates: mastery after so many wrong answers, and after as many right ones.
#[pyfunction]
pub fn mastery_after_runs<'py>(
    py: Python<'py>,
    rates: In2<'py, f64>,
    answers: usize,
) -> (Out<'py, f64>, Out<'py, f64>) {
    let found: Vec<_> = (rates.values().as_chunks().0.iter())
        .map(|&rates| bkt::mastery_after_runs(rates, answers))
        .collect();
    (
        column(py, &found, |[wrong, _]| *wrong),
        column(py, &found, |[_, right]| *right),
    )
}
