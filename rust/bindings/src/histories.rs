//! A log's rows by history, and running known rates along them.

use knowstate_core::bkt::{self, Strata, StratumRates};
use knowstate_core::replicates::stream;
use numpy::{IntoPyArray, PyArray2, PyArrayMethods};
use pyo3::prelude::*;

use crate::convert::{In, In2, Out, Out2, column, matrix};
use crate::jobs::run;

/// Each row's answer, and its start, answer and practice strata where they differ from its skill.
#[derive(FromPyObject)]
pub struct Rows<'py> {
    correct: In<'py, i8>,
    strata: [Option<In<'py, u32>>; 3],
}

impl Rows<'_> {
    pub fn grouped<'a>(&'a self, histories: &'a Histories) -> bkt::Log<'a> {
        let [start, answer, practice] = self
            .strata
            .each_ref()
            .map(|strata| strata.as_ref().map(In::values));
        bkt::Log {
            histories: &histories.histories,
            answers: self.correct.values(),
            strata: Strata {
                start,
                answer,
                practice,
            },
        }
    }
}

/// Per stratum: initial; guess and slip; learn and forget.
#[derive(FromPyObject)]
pub struct Rates<'py>([In2<'py, f64>; 3]);

impl Rates<'_> {
    fn unpack(&self) -> StratumRates<'_> {
        let [initial, answer, practice] = self.0.each_ref().map(In2::values);
        StratumRates {
            initial,
            answer: answer.as_chunks().0,
            practice: practice.as_chunks().0,
        }
    }
}

#[derive(IntoPyObject)]
pub struct Traced<'py> {
    impossible: Option<usize>,
    /// Per row.
    columns: Vec<&'static str>,
    values: Out2<'py, f64>,
    /// Per history.
    last_row: Out<'py, u32>,
    practices: Out<'py, i64>,
    known: Out<'py, f64>,
    unknown: Out<'py, f64>,
    exponent: Out<'py, i32>,
}

/// An entry per skill.
#[derive(IntoPyObject)]
pub struct Sizes<'py> {
    students: Out<'py, i64>,
    answers: Out<'py, i64>,
    right: Out<'py, i64>,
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

impl<'py> Checks<'py> {
    fn of(py: Python<'py>, checks: Vec<bkt::Check>) -> PyResult<Self> {
        Ok(Self {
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
}

#[pyclass(frozen, module = "knowstate._core")]
pub struct Histories {
    histories: bkt::Histories,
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
    ) -> PyResult<Self> {
        let (student, skill) = (student.values(), skill.values());
        let order = order.as_ref().map(In::values);
        run(py, |watch| {
            bkt::Histories::new(student, skill, order, skills, watch)
        })
        .map(|histories| Self { histories })
    }

    fn sizes<'py>(&self, py: Python<'py>, answers: In<'py, i8>) -> PyResult<Sizes<'py>> {
        let answers = answers.values();
        let sizes = run(py, |_| Ok(self.histories.sizes(answers)))?;
        let [students, answers, right] = [0, 1, 2].map(|at| column(py, &sizes, |size| size[at]));
        Ok(Sizes {
            students,
            answers,
            right,
        })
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

    /// `wanted` is `beliefs` for each history's last alone, `predictions`, or `smoothed`.
    fn trace<'py>(
        &self,
        py: Python<'py>,
        rows: Rows<'py>,
        rates: Rates<'py>,
        wanted: &str,
    ) -> PyResult<Traced<'py>> {
        let (log, rates) = (rows.grouped(self), rates.unpack());
        let columns = match wanted {
            "beliefs" => &[],
            "predictions" => &bkt::PREDICTIONS[..bkt::PREDICTIONS.len() - 1],
            _ => &bkt::PREDICTIONS[..],
        };
        let values = PyArray2::zeros(py, [log.answers.len(), columns.len()], false);
        let (mut written, mut ends) = (values.readwrite(), Vec::new());
        let out = written.as_slice_mut()?;
        let finish = |rows: &[u32], belief: bkt::Belief| {
            if columns.is_empty() {
                ends.push((rows[rows.len() - 1], rows.len() as i64, belief));
            }
        };
        Ok(Traced {
            impossible: run(py, |watch| bkt::trace(log, rates, out, finish, watch))?,
            columns: columns.to_vec(),
            values,
            last_row: column(py, &ends, |(row, ..)| *row),
            practices: column(py, &ends, |(_, length, _)| *length),
            known: column(py, &ends, |(.., belief)| belief.known),
            unknown: column(py, &ends, |(.., belief)| belief.unknown),
            exponent: column(py, &ends, |(.., belief)| belief.exponent),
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
        let checks = run(py, |watch| bkt::check(log, rates, &parameters, watch))?;
        Checks::of(py, checks)
    }

    /// `chances` has each row's of a wrong and of a right answer.
    fn check_predictions<'py>(
        &self,
        py: Python<'py>,
        answers: In<'py, i8>,
        chances: In2<'py, f64>,
    ) -> PyResult<Checks<'py>> {
        let (answers, chances) = (answers.values(), chances.values().as_chunks().0);
        Checks::of(
            py,
            run(py, |_| {
                Ok(bkt::check_predictions(&self.histories, answers, chances))
            })?,
        )
    }

    fn simulate<'py>(
        &self,
        py: Python<'py>,
        rows: Rows<'py>,
        rates: Rates<'py>,
        seed: u64,
    ) -> PyResult<(Out<'py, i8>, Out<'py, bool>)> {
        let (log, rates) = (rows.grouped(self), rates.unpack());
        let (answers, known) = run(py, |watch| {
            bkt::simulate(log, rates, &mut stream(seed, 0), watch)
        })?;
        Ok((answers.into_pyarray(py), known.into_pyarray(py)))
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
