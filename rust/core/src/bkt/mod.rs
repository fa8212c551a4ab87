//! Bayesian knowledge tracing.
//!
//! Every variant is the same model with more *cells*: a row's `initial` comes from its start cell,
//! `guess` and `slip` from its answer cell, and `learn` and `forget` from its practice cell. In the
//! plain model each cell is just the row's skill.

mod belief;
mod checks;
mod expect;
mod fit;
mod histories;
mod particles;
mod population;
mod sequences;
mod trace;
mod tracker;

pub use belief::Belief;
pub use checks::{Check, check, mastery_after_runs};
pub use fit::{Fitted, RATES, Search, Slots, Tracing};
pub use histories::{Cells, Histories, Log, Moves};
pub use trace::{CellRates, simulate, trace};
pub use tracker::{Classes, Lookup, Tracker};
