//! Individual tracing: each skill keeps its two-state chain, and each rate's logit is a sum of
//! effects of the skill, the item, some features and the student's ability.
//!
//! Ability lies on a grid, a point per vector lane. Each point runs the chains as if it had always
//! been the student's, and the points' weights follow the answers and drift back to the prior.

mod covariance;
mod fit;
mod gradient;
mod lanes;
mod log;
mod memory;
mod model;
mod prepared;
mod run;
mod student;
#[cfg(test)]
mod tests;

pub use fit::{Fitted, Plan, fit};
pub use lanes::{LANES, Stored};
pub use log::{Log, Moment};
pub use memory::{FEATURES, Memory, Practice};
pub use model::{Effects, Model, Parameters};
pub use run::{Ability, PREDICTIONS, abilities, predict, simulate, students_after};
pub use student::{Part, Student};
