use knowstate_core::blim::{self, Assessment, Method, Patterns, Simulator};
use knowstate_core::rates::{Pair, Rules};
use knowstate_core::replicates::stream;
use numpy::IntoPyArray;
use pyo3::prelude::*;

use crate::convert::{self, In, In2, Out, Out2, PackedSets, Search, column, matrix};
use crate::jobs::{run, run_reporting};

/// Students by items, and each row's weight.
#[derive(FromPyObject)]
pub struct Answers<'py>(In2<'py, i8>, In<'py, f64>);

impl Answers<'_> {
    /// The work of finding the patterns, to be done inside a job.
    fn patterns(&self) -> impl FnOnce() -> (Patterns, Vec<usize>) + Send {
        let (answers, items, weights) = (self.0.values(), self.0.columns(), self.1.values());
        move || Patterns::of_rows(answers, items, weights)
    }
}

#[derive(FromPyObject)]
pub struct Candidate<'py> {
    states: PackedSets<'py>,
    /// The parameter that each item's slip is, then each item's guess.
    slots: In<'py, u32>,
    rules: In2<'py, f64>,
    method: String,
    barrier: bool,
    warm: Option<In<'py, f64>>,
    search: Search,
}

impl Candidate<'_> {
    fn unpack(&self) -> blim::Candidate {
        let slots = convert::indices(&self.slots);
        let (slips, guesses) = slots.split_at(slots.len() / 2);
        let items: Vec<_> = slips
            .iter()
            .zip(guesses)
            .map(|(&slip, &guess)| Pair { slip, guess })
            .collect();
        let pairs = if self.search.monotone {
            items.clone()
        } else {
            Vec::new()
        };
        blim::Candidate {
            blim: blim::Blim::new(self.states.unpack(), items),
            rules: Rules::new(convert::rules(&self.rules), pairs),
            method: match self.method.as_str() {
                "md" => Method::MinimumDiscrepancy,
                "mdml" => Method::Confined,
                _ => Method::MaximumLikelihood,
            },
            barrier: self.barrier,
            warm: self.warm.as_ref().map(|warm| warm.values().to_vec()),
            starts: self.search.starts,
            seed: self.search.seed,
            stopping: self.search.stopping(),
        }
    }
}

#[derive(IntoPyObject)]
pub struct Fit<'py> {
    point: Out<'py, f64>,
    counts: Out2<'py, f64>,
    climb: [f64; 5],
    statistics: [f64; 3],
}

#[pyfunction]
pub fn blim_fit<'py>(
    py: Python<'py>,
    answers: Answers<'py>,
    candidate: Candidate<'py>,
    threads: Option<usize>,
) -> PyResult<Fit<'py>> {
    let (patterns, candidate) = (answers.patterns(), candidate.unpack());
    let fit = run(py, threads, |watch| {
        candidate.fit(&patterns().0.sorted(), watch)
    })?;
    Ok(Fit {
        climb: convert::describe(&fit.summit),
        statistics: [fit.log_likelihood, fit.g2, fit.x2],
        counts: convert::counts(py, &fit.summit.best.probe.tally.rates)?,
        point: fit.summit.best.probe.point.into_pyarray(py),
    })
}

#[derive(FromPyObject)]
pub struct Design<'py> {
    booklets: PackedSets<'py>,
    students: In<'py, f64>,
    weights: In<'py, f64>,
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

#[pyfunction]
pub fn blim_refit<'py>(
    py: Python<'py>,
    experiment: Experiment<'py>,
    replicates: (u64, u64, u64),
    threads: Option<usize>,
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
    let ((first, end, seed), kept) = (replicates, (experiment.with_misfit, experiment.with_points));
    let refits = run_reporting(py, threads, progress, |watch| {
        let simulators: Vec<_> = points
            .map(|point| Simulator::new(&generator, point))
            .collect();
        blim::refit(
            &simulators,
            &design,
            &candidates,
            kept,
            (first..end, seed),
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

#[pyfunction]
pub fn blim_sample<'py>(
    py: Python<'py>,
    answers: Answers<'py>,
    candidate: Candidate<'py>,
    watched: In<'py, bool>,
    seed: u64,
    threads: Option<usize>,
) -> PyResult<convert::Draws<'py>> {
    let (patterns, candidate, watched) = (answers.patterns(), candidate.unpack(), watched.values());
    let draws = run(py, threads, |watch| {
        blim::sample(&candidate, &patterns().0.sorted(), watched, seed, watch)
    })?;
    convert::draws(py, draws)
}

#[pyfunction]
pub fn blim_sample_models<'py>(
    py: Python<'py>,
    answers: Answers<'py>,
    candidate: Candidate<'py>,
    seed: u64,
    threads: Option<usize>,
) -> PyResult<Out2<'py, f64>> {
    let (patterns, candidate) = (answers.patterns(), candidate.unpack());
    let points = run(py, threads, |watch| {
        blim::sample_models(&candidate, &patterns().0.sorted(), seed, watch)
    })?;
    matrix(
        py,
        points,
        candidate.rules.rates.len() + candidate.blim.states.len(),
    )
}

/// Items x items, filled on and above the diagonal; then a number per item, and their summaries.
#[derive(IntoPyObject)]
pub struct Margins<'py> {
    students: Out2<'py, f64>,
    observed: Out2<'py, f64>,
    expected: Out2<'py, f64>,
    residuals: Out2<'py, f64>,
    item_misfits: Out<'py, f64>,
    misfit: f64,
    worst_pair: f64,
    worst_item: f64,
}

#[pyfunction]
pub fn distinct_patterns<'py>(
    py: Python<'py>,
    answers: Answers<'py>,
) -> PyResult<(Out2<'py, i8>, Out<'py, f64>)> {
    let patterns = answers.patterns();
    let patterns = run(py, None, |_| Ok(patterns().0.sorted()))?;
    Ok((
        matrix(py, patterns.to_rows(), answers.0.columns())?,
        patterns.weights.into_pyarray(py),
    ))
}

#[pyfunction]
pub fn blim_distances<'py>(
    py: Python<'py>,
    answers: Answers<'py>,
    states: PackedSets<'py>,
) -> PyResult<Out<'py, u32>> {
    let (patterns, states) = (answers.patterns(), states.unpack());
    let distances: Vec<_> = run(py, None, |watch| {
        let (patterns, of_row) = patterns();
        let distances = blim::distances(&patterns, &states, watch)?;
        Ok(of_row
            .into_iter()
            .map(|pattern| distances[pattern])
            .collect())
    })?;
    Ok(distances.into_pyarray(py))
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

/// A structure with every slip, every guess and the states' probabilities.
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
    fn new(states: PackedSets<'_>, point: In<'_, f64>) -> Self {
        Self {
            blim: blim::Blim::untied(states.unpack()),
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
        let answers = run(py, None, |watch| {
            self.simulator()
                .students(students, &mut stream(seed, replicate), watch)
        })?;
        matrix(py, answers, self.blim.items.len())
    }

    fn diagnose<'py>(
        &self,
        py: Python<'py>,
        answers: Answers<'py>,
        features: PackedSets<'py>,
        threads: Option<usize>,
    ) -> PyResult<Diagnosis<'py>> {
        let (patterns, features) = (answers.patterns(), features.unpack());
        let (found, pattern) = run(py, threads, |watch| {
            let (patterns, of_row) = patterns();
            Ok((
                blim::diagnose(&self.blim, &self.point, &patterns, &features, watch)?,
                of_row,
            ))
        })?;
        Ok(Diagnosis {
            pattern: pattern.into_pyarray(py),
            log_probability: found.log_probability.into_pyarray(py),
            state: found.state.into_pyarray(py),
            probability: found.probability.into_pyarray(py),
            features: matrix(py, found.features, features.universe)?,
        })
    }

    fn margins<'py>(&self, py: Python<'py>, answers: Answers<'py>) -> PyResult<Margins<'py>> {
        let (patterns, items) = (answers.patterns(), self.blim.items.len());
        let found = run(py, Some(1), |watch| {
            blim::Margins::new(&self.blim, &self.point, &patterns().0.sorted(), watch)
        })?;
        let misfit = found.misfit();
        Ok(Margins {
            item_misfits: found.item_misfits().into_pyarray(py),
            students: matrix(py, found.students, items)?,
            observed: matrix(py, found.observed, items)?,
            expected: matrix(py, found.expected, items)?,
            residuals: matrix(py, found.residuals, items)?,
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
        threads: Option<usize>,
    ) -> PyResult<Assessed<'py>> {
        let answers = answers.as_ref().map(In2::values);
        let results = run(py, threads, |watch| {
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
