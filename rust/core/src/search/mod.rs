//! Searching for a structure by likelihood, within one of three families.
//!
//! Each search climbs a score: the log-likelihood less a charge for the structure's size and, if it
//! began from someone's structure, for each change to that.

mod bench;
mod orders;
mod skills;
mod states;

use bench::Bench;

use crate::blim::Prepared;
use crate::replicates::Random;
use crate::sets::Sets;
use crate::{Result, Watch};

#[derive(Clone)]
pub enum Family {
    /// A shape has a set per item: itself and all that it needs.
    Orders,
    /// A shape has a set of skills per item. If the skills are given, so is what each needs.
    Skills(Option<Sets>),
    /// A shape lists the states.
    States,
}

pub struct Plan {
    pub family: Family,
    pub start: Option<Sets>,
    /// The shape that changes are counted from.
    pub given: Option<Sets>,
    pub max_slip: f64,
    pub max_guess: f64,
    pub max_states: usize,
    /// Multiplies the work that may be done.
    pub effort: f64,
}

pub struct Found {
    pub shape: Sets,
    pub score: f64,
    /// The effort that it took; more than the plan's if it was cut short.
    pub effort: f64,
}

pub fn search(data: &Prepared, plan: &Plan, random: &mut Random, watch: &Watch) -> Result<Found> {
    let bench = &Bench::new(data, plan, watch);
    let best = match &plan.family {
        Family::Orders => orders::search(bench)?,
        Family::Skills(needs) => skills::search(bench, needs.as_ref(), random)?,
        Family::States => states::search(bench, random)?,
    };
    Ok(Found {
        shape: best.shape,
        score: best.score,
        effort: bench.effort(),
    })
}
