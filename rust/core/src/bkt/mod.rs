//! Bayesian knowledge tracing.
//!
//! Every variant is the same model with more *strata*. A stratum is a skill or, for a rate that
//! varies, a skill and one class. A row's `initial` comes from its start stratum, `guess` and `slip`
//! from its answer stratum, and `learn` and `forget` from its practice stratum.

mod belief;
mod checks;
mod expect;
mod fit;
mod histories;
mod layout;
mod learning;
mod particles;
mod population;
mod sequences;
#[cfg(test)]
mod tests;
mod trace;
mod tracker;

pub use belief::Belief;
pub use checks::{Check, check, check_predictions, mastery_after_runs};
pub use fit::{Fitted, Task, Tracing};
pub use histories::{Histories, Log, Moves, Strata};
pub use layout::{ByRate, FORGET, GUESS, INITIAL, LEARN, Layout, RATES, SLIP};
pub use learning::Learning;
pub use trace::{PREDICTIONS, StratumRates, simulate, trace};
pub use tracker::{Classes, Lookup, Tracker};
