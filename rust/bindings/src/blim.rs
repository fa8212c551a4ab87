//! Fitting structures to prepared data, and the replicates that refit them.

use knowstate_core::blim::{self, Patterns, Simulator};
use knowstate_core::sets::members;
use numpy::IntoPyArray;
use pyo3::prelude::*;

use crate::candidate::{Candidate, Layout};
use crate::convert::{self, In, In2, Out, Out2, PackedSets, Replicates, column, matrix};
use crate::jobs::{run, run_reporting};

#[derive(IntoPyObject)]
pub struct Fit<'py> {
    /// With the probabilities among all students.
    point: Out<'py, f64>,
    /// A row per group: its probabilities, and its curves if it has any.
    probabilities: Out2<'py, f64>,
    curves: Option<Out2<'py, f64>>,
    evidence: Out2<'py, f64>,
    log_likelihood: f64,
    g2: f64,
    x2: f64,
    iterations: usize,
    stop_reason: &'static str,
    starts_agreeing: usize,
}

#[derive(IntoPyObject)]
pub struct Booklets<'py> {
    patterns: Out2<'py, i8>,
    counts: Out<'py, f64>,
    of_pattern: Out<'py, i64>,
    items: Out2<'py, bool>,
    students: Out<'py, f64>,
}

#[derive(IntoPyObject)]
pub struct Identification<'py> {
    rank: usize,
    drift: Out<'py, f64>,
    exact: bool,
}

#[derive(IntoPyObject)]
pub struct Draws<'py> {
    values: Out2<'py, f64>,
    independent: Out<'py, f64>,
}

/// Students' answers, made ready for any number of structures.
#[pyclass(frozen, module = "knowstate._core")]
pub struct Prepared(pub blim::Prepared);

#[pymethods]
impl Prepared {
    /// `weights` has a row per group, with 0 for the students of the others.
    #[new]
    fn new(py: Python<'_>, answers: In2<'_, i8>, weights: In2<'_, f64>) -> PyResult<Self> {
        let (items, rows, answers, weights) = (
            answers.columns(),
            weights.columns(),
            answers.values(),
            weights.values(),
        );
        run(py, |_| {
            let groups = weights
                .chunks(rows.max(1))
                .map(|own| Patterns::of_rows(answers, items, own).0);
            Ok(Self(blim::Prepared::in_groups(&groups.collect::<Vec<_>>())))
        })
    }

    fn booklets<'py>(&self, py: Python<'py>) -> PyResult<Booklets<'py>> {
        let patterns = &self.0.patterns;
        let (booklets, items): (Vec<_>, _) = (patterns.booklets().collect(), patterns.items());
        let mut seen = vec![false; booklets.len() * items];
        for (row, (booklet, _)) in seen.chunks_mut(items).zip(&booklets) {
            members(patterns.get(booklet.start).0).for_each(|item| row[item] = true);
        }
        let numbers = (booklets.iter().zip(0..))
            .flat_map(|((booklet, _), number)| booklet.clone().map(move |_| number));
        Ok(Booklets {
            patterns: matrix(py, patterns.to_rows(), items)?,
            counts: patterns.weights.clone().into_pyarray(py),
            of_pattern: column(py, numbers, |number| number),
            items: matrix(py, seen, items)?,
            students: column(py, &booklets, |(_, students)| *students),
        })
    }

    fn fit<'py>(&self, py: Python<'py>, candidate: Candidate<'py>) -> PyResult<Fit<'py>> {
        let unpacked = candidate.unpack(py)?;
        let fit = run(py, |watch| unpacked.fit(&self.0, watch))?;
        let (best, population, items) = (
            &fit.maximum.best,
            &unpacked.population,
            unpacked.blim.items.len(),
        );
        let (point, rates) = (&best.evaluation.point, unpacked.rules.rates.len());
        let trials = candidate.untied(&best.evaluation.tally.rates);
        Ok(Fit {
            point: candidate
                .untied(&population.pooled(point, &self.0.shares()))
                .into_pyarray(py),
            probabilities: matrix(
                py,
                population.by_group(point).split_off(rates),
                population.states,
            )?,
            curves: (population.higher_order.as_ref())
                .map(|_| matrix(py, point[rates..].to_vec(), population.width()))
                .transpose()?,
            evidence: matrix(
                py,
                trials[..2 * items]
                    .iter()
                    .map(|count| count.total())
                    .collect(),
                items,
            )?,
            log_likelihood: fit.log_likelihood,
            g2: fit.g2.max(0.0),
            x2: fit.x2.clamp(0.0, f64::MAX),
            iterations: best.iterations,
            stop_reason: convert::stop_reason(best.stop),
            starts_agreeing: fit.maximum.agreeing,
        })
    }

    fn identify<'py>(
        &self,
        py: Python<'py>,
        candidate: Candidate<'py>,
    ) -> PyResult<Identification<'py>> {
        let unpacked = candidate.unpack(py)?;
        let blim::Identification { rank, drift, exact } =
            run(py, |watch| blim::identify(&unpacked, &self.0, watch))?;
        Ok(Identification {
            rank,
            drift: candidate.untied(&drift).into_pyarray(py),
            exact,
        })
    }

    /// M2 and its degrees of freedom. `squares` are these data with each weight squared.
    fn m2(
        &self,
        py: Python<'_>,
        candidate: Candidate<'_>,
        squares: &Self,
    ) -> PyResult<(f64, usize)> {
        let unpacked = candidate.unpack(py)?;
        let found = run(py, |watch| {
            blim::m2(&unpacked, &self.0, &squares.0.patterns, watch)
        })?;
        Ok((found.statistic, found.degrees_of_freedom))
    }

    /// Draws of the rates and of each group's shares, until those that are `watched` have mixed.
    fn sample<'py>(
        &self,
        py: Python<'py>,
        candidate: Candidate<'py>,
        features: PackedSets<'py>,
        watched: In<'py, bool>,
        seed: u64,
    ) -> PyResult<Draws<'py>> {
        let (unpacked, features) = (candidate.unpack(py)?, features.unpack());
        let watched = candidate.tied(watched.values(), |a, b| a | b);
        let draws = run(py, |watch| {
            blim::sample(&unpacked, &self.0, &features, &watched, seed, watch)
        })?;
        Ok(Draws {
            values: candidate.rows(py, &draws.values, watched.len())?,
            independent: candidate.untied(&draws.independent).into_pyarray(py),
        })
    }

    /// A row per model drawn from the posterior: its rates, and each group's probabilities.
    fn sample_models<'py>(
        &self,
        py: Python<'py>,
        candidate: Candidate<'py>,
        seed: u64,
    ) -> PyResult<Out2<'py, f64>> {
        let unpacked = candidate.unpack(py)?;
        let points = run(py, |watch| {
            blim::sample_models(&unpacked, &self.0, seed, watch)
        })?;
        let blim::Population { groups, states, .. } = unpacked.population;
        candidate.rows(py, &points, unpacked.rules.rates.len() + groups * states)
    }

    /// Each pattern's distance to the nearest state.
    fn distances<'py>(&self, py: Python<'py>, states: PackedSets<'py>) -> PyResult<Out<'py, u32>> {
        let states = states.unpack();
        Ok(run(py, |watch| {
            blim::distances(&self.0.patterns, &states, watch)
        })?
        .into_pyarray(py))
    }
}

#[derive(FromPyObject)]
pub struct Design<'py> {
    booklets: PackedSets<'py>,
    students: In<'py, f64>,
    weights: In<'py, f64>,
}

impl Design<'_> {
    fn unpack(&self) -> blim::Design {
        blim::Design {
            booklets: self.booklets.unpack(),
            students: self
                .students
                .values()
                .iter()
                .map(|&count| count as usize)
                .collect(),
            weights: self.weights.values().to_vec(),
        }
    }
}

/// What is simulated, what is fitted to it, and what is kept of each fit.
#[derive(FromPyObject)]
pub struct Experiment<'py> {
    layout: Layout<'py>,
    /// One generator per row: its rates, and each group's probabilities.
    points: In2<'py, f64>,
    designs: Vec<Design<'py>>,
    candidates: Vec<Candidate<'py>>,
    with_misfit: bool,
    with_points: bool,
}

/// An entry per replicate and candidate.
#[derive(IntoPyObject)]
pub struct Refits<'py> {
    log_likelihood: Out<'py, f64>,
    g2: Out<'py, f64>,
    x2: Out<'py, f64>,
    converged: Out<'py, bool>,
    misfit: Out<'py, f64>,
    worst_pair: Out<'py, f64>,
    worst_item: Out<'py, f64>,
    /// End to end.
    points: Out<'py, f64>,
}

#[pyfunction]
#[pyo3(signature = (experiment, replicates, progress=None))]
pub fn refit<'py>(
    py: Python<'py>,
    experiment: Experiment<'py>,
    replicates: Replicates,
    progress: Option<Py<PyAny>>,
) -> PyResult<Refits<'py>> {
    let generator = experiment.layout.unpack();
    let points = experiment
        .points
        .values()
        .chunks(experiment.points.columns());
    let designs: Vec<_> = experiment.designs.iter().map(Design::unpack).collect();
    let candidates: Vec<_> =
        (experiment.candidates.iter().map(|each| each.unpack(py))).collect::<PyResult<_>>()?;
    let (numbers, kept) = (
        (replicates.first..replicates.end, replicates.seed),
        (experiment.with_misfit, experiment.with_points),
    );
    let refits = run_reporting(py, progress, |watch| {
        let states = generator.states.len();
        let simulators = |point: &[f64]| {
            let (rates, groups) = point.split_at(point.len() - designs.len() * states);
            groups
                .chunks(states)
                .map(|own| Simulator::new(&generator, &[rates, own].concat()))
                .collect()
        };
        blim::refit(
            &points.map(simulators).collect::<Vec<_>>(),
            &designs,
            &candidates,
            kept,
            numbers,
            watch,
        )
    })?;
    let all = || refits.iter().flatten();
    Ok(Refits {
        log_likelihood: column(py, all(), |fit| fit.log_likelihood),
        g2: column(py, all(), |fit| fit.g2),
        x2: column(py, all(), |fit| fit.x2),
        converged: column(py, all(), |fit| fit.converged),
        misfit: column(py, all(), |fit| fit.misfit.total),
        worst_pair: column(py, all(), |fit| fit.misfit.worst_pair),
        worst_item: column(py, all(), |fit| fit.misfit.worst_item),
        points: column(py, all().flat_map(|fit| &fit.point), |&value| value),
    })
}
