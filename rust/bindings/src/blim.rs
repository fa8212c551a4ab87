//! Fitting structures to prepared data, and the replicates that refit them.

use knowstate_core::blim::{self, Method, Patterns, Simulator};
use knowstate_core::rates::{Pair, Rules};
use knowstate_core::sets::members;
use numpy::IntoPyArray;
use pyo3::prelude::*;

use crate::convert::{self, In, In2, Out, Out2, PackedSets, Replicates, Search, column, matrix};
use crate::jobs::{run, run_reporting};

/// A structure with everything that says how to fit it.
#[derive(FromPyObject)]
pub struct Candidate<'py> {
    states: PackedSets<'py>,
    /// The parameter that each item's slip is, then each item's guess.
    slots: In<'py, u32>,
    /// Per parameter.
    rules: convert::Rules<'py>,
    method: String,
    solver: String,
    /// Every slip, every guess and the states' probabilities.
    warm: Option<In<'py, f64>>,
    search: Search,
}

impl Candidate<'_> {
    fn unpack(&self) -> blim::Candidate {
        let (slots, rules) = (convert::indices(&self.slots), self.rules.unpack());
        let (slips, guesses) = slots.split_at(slots.len() / 2);
        let items: Vec<_> = slips
            .iter()
            .zip(guesses)
            .map(|(&slip, &guess)| Pair { slip, guess })
            .collect();
        let tied = |untied: &In<'_, f64>| {
            let (rates, probabilities) = untied.values().split_at(slots.len());
            let mut point = vec![0.0; rules.len()];
            slots
                .iter()
                .zip(rates)
                .for_each(|(&slot, &rate)| point[slot] = rate);
            [&point, probabilities].concat()
        };
        let search = self.search.unpack();
        blim::Candidate {
            warm: self.warm.as_ref().map(tied),
            rules: Rules::new(
                rules,
                if search.monotone {
                    items.clone()
                } else {
                    Vec::new()
                },
            ),
            blim: blim::Blim::new(self.states.unpack(), items),
            method: match self.method.as_str() {
                "md" => Method::MinimumDiscrepancy,
                "mdml" => Method::Confined,
                _ => Method::MaximumLikelihood,
            },
            barrier: self.solver == "barrier",
            search,
        }
    }

    /// From a value per parameter, and perhaps per state, to every slip's and guess's and those.
    fn untied<'a, T: Copy>(&'a self, tied: &'a [T]) -> impl Iterator<Item = T> {
        let rates = self.slots.values().iter().map(|&slot| tied[slot as usize]);
        rates.chain(tied[self.rules.len()..].iter().copied())
    }
}

#[derive(IntoPyObject)]
pub struct Fit<'py> {
    point: Out<'py, f64>,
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
    #[new]
    fn new(py: Python<'_>, answers: In2<'_, i8>, weights: In<'_, f64>) -> PyResult<Self> {
        let (items, answers, weights) = (answers.columns(), answers.values(), weights.values());
        run(py, |_| {
            Ok(Self(blim::Prepared::new(
                &Patterns::of_rows(answers, items, weights).0,
            )))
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
        let unpacked = candidate.unpack();
        let fit = run(py, |watch| unpacked.fit(&self.0, watch))?;
        let best = &fit.maximum.best;
        let trials = candidate
            .untied(&best.evaluation.tally.rates)
            .map(|count| count.total());
        Ok(Fit {
            point: column(py, candidate.untied(&best.evaluation.point), |value| value),
            evidence: matrix(py, trials.collect(), unpacked.blim.items.len())?,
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
        let unpacked = candidate.unpack();
        let blim::Identification { rank, drift, exact } = run(py, |watch| {
            blim::identify(&unpacked, &self.0.patterns, watch)
        })?;
        Ok(Identification {
            rank,
            drift: column(py, candidate.untied(&drift), |change| change),
            exact,
        })
    }

    /// Draws of every slip and guess, until those that are `watched` have mixed.
    fn sample<'py>(
        &self,
        py: Python<'py>,
        candidate: Candidate<'py>,
        watched: In<'py, bool>,
        seed: u64,
    ) -> PyResult<Draws<'py>> {
        let (unpacked, mut is_watched) = (candidate.unpack(), vec![false; candidate.rules.len()]);
        (candidate.slots.values().iter().zip(watched.values()))
            .for_each(|(&slot, &is)| is_watched[slot as usize] |= is);
        let draws = run(py, |watch| {
            blim::sample(&unpacked, &self.0, &is_watched, seed, watch)
        })?;
        let values = draws
            .values
            .chunks(is_watched.len())
            .flat_map(|draw| candidate.untied(draw));
        Ok(Draws {
            values: matrix(py, values.collect(), watched.values().len())?,
            independent: column(py, candidate.untied(&draws.independent), |count| count),
        })
    }

    /// A row per model drawn from the posterior.
    fn sample_models<'py>(
        &self,
        py: Python<'py>,
        candidate: Candidate<'py>,
        seed: u64,
    ) -> PyResult<Out2<'py, f64>> {
        let unpacked = candidate.unpack();
        let points = run(py, |watch| {
            blim::sample_models(&unpacked, &self.0, seed, watch)
        })?;
        let states = unpacked.blim.states.len();
        let untied = points
            .chunks(candidate.rules.len() + states)
            .flat_map(|point| candidate.untied(point));
        matrix(
            py,
            untied.collect(),
            candidate.slots.values().len() + states,
        )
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

/// What is simulated, what is fitted to it, and what is kept of each fit.
#[derive(FromPyObject)]
pub struct Experiment<'py> {
    states: PackedSets<'py>,
    /// One generator per row.
    points: In2<'py, f64>,
    design: Design<'py>,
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
    let generator = blim::Blim::untied(experiment.states.unpack());
    let points = experiment
        .points
        .values()
        .chunks(experiment.points.columns());
    let Design {
        booklets,
        students,
        weights,
    } = &experiment.design;
    let design = blim::Design {
        booklets: booklets.unpack(),
        students: students
            .values()
            .iter()
            .map(|&count| count as usize)
            .collect(),
        weights: weights.values().to_vec(),
    };
    let candidates: Vec<_> = experiment
        .candidates
        .iter()
        .map(Candidate::unpack)
        .collect();
    let (numbers, kept) = (
        (replicates.first..replicates.end, replicates.seed),
        (experiment.with_misfit, experiment.with_points),
    );
    let refits = run_reporting(py, progress, |watch| {
        let simulators: Vec<_> = points
            .map(|point| Simulator::new(&generator, point))
            .collect();
        blim::refit(&simulators, &design, &candidates, kept, numbers, watch)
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
