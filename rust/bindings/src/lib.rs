//! The Python module `knowstate._core`: arrays in, one job on the core, arrays out.
//!
//! The package has checked every argument before it gets here.

mod blim;
mod candidate;
mod cells;
mod convert;
mod histories;
mod individual;
mod individual_state;
mod individual_tracker;
mod jobs;
mod model;
mod scores;
mod search;
mod structure;
mod tracing;
mod tracker;

use pyo3::prelude::*;

pyo3::import_exception!(knowstate.base.errors, InputError);

/// Thousands of small fits would spend a fifth of their time in the system's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
mod _core {
    use knowstate_core::simd;
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        blim::{Prepared, refit},
        candidate::skills_in_states,
        cells::{canonical, find_delimiter, read_cells, read_head, read_sheets},
        histories::{Histories, mastery_after_runs},
        individual::{Individual, fit_individual},
        individual_tracker::{IndividualTracker, ticks_per_second},
        jobs::{set_threads, threads},
        model::Blim,
        scores::score,
        search::search,
        structure::{
            basis, closure, distinct_states, fringes, from_clauses, from_order, from_skills,
            is_space, is_well_graded, next_steps, precedence, transitive_closure,
        },
        tracing::Tracing,
        tracker::Tracker,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    const FEATURES: [&str; 11] = knowstate_core::individual::FEATURES;

    #[pyfunction]
    fn vector_levels() -> Vec<&'static str> {
        simd::available()
    }

    #[pyfunction]
    fn use_vector_level(name: &str) -> PyResult<()> {
        simd::choose(name)
            .ok_or_else(|| crate::InputError::new_err(format!("this processor lacks {name}")))
    }
}
