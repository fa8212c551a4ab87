use knowstate_core::blim::{self, Assessment, Method, Patterns, Simulator};
use knowstate_core::rates::{Pair, Rules};
use knowstate_core::replicates::stream;
use numpy::IntoPyArray;
use pyo3::prelude::*;

use crate::convert::{self, In, In2, Out, Out2, PackedSets, Search, matrix};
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

#[pyfunction]
pub fn blim_refit<'py>(
    generator: &Bound<'py, Blim>,
    design: Answers<'py>,
    candidates: Vec<Candidate<'py>>,
    kept: usize,
    replicates: (u64, u64, u64),
    threads: Option<usize>,
    progress: Option<Py<PyAny>>,
) -> PyResult<Out2<'py, f64>> {
    let (py, generator, design) = (generator.py(), generator.get(), design.patterns());
    let candidates: Vec<_> = candidates.iter().map(Candidate::unpack).collect();
    let (first, end, seed) = replicates;
    let results = run_reporting(py, threads, progress, |watch| {
        blim::refit(
            &generator.simulator(),
            &design().0.sorted(),
            &candidates,
            kept,
            (first..end, seed),
            watch,
        )
    })?;
    matrix(py, results, candidates.len() * (blim::STATISTICS + kept))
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
    ) -> PyResult<Out2<'py, f64>> {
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
        matrix(py, results, 5)
    }
}
