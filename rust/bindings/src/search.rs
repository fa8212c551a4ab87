//! Searches for structures, side by side.

use knowstate_core::blim::{Patterns, Prepared};
use knowstate_core::replicates::stream;
use knowstate_core::search::{self as core, Family, Plan};
use pyo3::prelude::*;
use rayon::prelude::*;

use crate::convert::{In, In2, Out2, PackedSets, pack};
use crate::jobs::run_reporting;

#[derive(FromPyObject)]
pub struct Job<'py> {
    family: String,
    /// The students that count, per row.
    counts: In<'py, f64>,
    seed: u64,
    stream: u64,
    max_slip: f64,
    max_guess: f64,
    max_states: usize,
    effort: f64,
    start: Option<PackedSets<'py>>,
    given: Option<PackedSets<'py>>,
    needs: Option<PackedSets<'py>>,
}

#[derive(IntoPyObject)]
pub struct Found<'py> {
    universe: usize,
    words: Out2<'py, u64>,
    score: f64,
    effort: f64,
}

impl Job<'_> {
    fn plan(&self) -> Plan {
        let [start, given, needs] = [&self.start, &self.given, &self.needs]
            .map(|sets| sets.as_ref().map(PackedSets::unpack));
        let Self {
            max_slip,
            max_guess,
            max_states,
            effort,
            ..
        } = *self;
        let family = match self.family.as_str() {
            "prerequisites" => Family::Orders,
            "skills" => Family::Skills(needs),
            _ => Family::States,
        };
        Plan {
            family,
            start,
            given,
            max_slip,
            max_guess,
            max_states,
            effort,
        }
    }
}

#[pyfunction]
#[pyo3(signature = (answers, jobs, progress=None))]
pub fn search<'py>(
    py: Python<'py>,
    answers: In2<'py, i8>,
    jobs: Vec<Job<'py>>,
    progress: Option<Py<PyAny>>,
) -> PyResult<Vec<Found<'py>>> {
    let (items, answers) = (answers.columns(), answers.values());
    let jobs: Vec<_> = jobs
        .iter()
        .map(|job| {
            (
                job.plan(),
                job.counts.values(),
                stream(job.seed, job.stream),
            )
        })
        .collect();
    let found: Vec<core::Found> = run_reporting(py, progress, |watch| {
        let run = |(plan, counts, mut random)| {
            let data = Prepared::new(&Patterns::of_rows(answers, items, counts).0);
            core::search(&data, &plan, &mut random, watch).inspect(|_| watch.finish_one())
        };
        jobs.into_par_iter().with_max_len(1).map(run).collect()
    })?;
    let packed = |core::Found {
                      shape,
                      score,
                      effort,
                  }| {
        Ok(Found {
            universe: shape.universe,
            words: pack(py, shape)?,
            score,
            effort,
        })
    };
    found.into_iter().map(packed).collect()
}
