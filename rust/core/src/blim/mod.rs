//! The basic local independence model on a knowledge structure.

mod adaptive;
mod block;
mod diagnose;
mod expect;
mod fit;
mod gibbs;
mod identification;
mod joint;
mod margins;
mod nearest;
mod patterns;
mod prepared;
mod simulate;
mod state_prior;
#[cfg(test)]
mod tests;

pub use adaptive::{Assessed, Assessment, simulate_assessments};
pub use diagnose::{Diagnosis, diagnose};
pub use fit::{Candidate, Fit, Method};
pub use gibbs::{sample, sample_models};
pub use identification::{Identification, identify};
pub use margins::{Margins, Misfit};
pub use nearest::distances;
pub use patterns::Patterns;
pub use prepared::Prepared;
pub use simulate::{Design, Refit, Simulator, refit};

use block::BLOCK;

use crate::rates::Pair;
use crate::sets::{Sets, members};

/// A knowledge structure, and where each item's rates are in a point.
pub struct Blim {
    pub states: Sets,
    pub items: Vec<Pair>,

    holders: Vec<u16>,
}

impl Blim {
    pub fn new(states: Sets, items: Vec<Pair>) -> Self {
        let mut holders = vec![0; states.len().div_ceil(BLOCK) * items.len()];
        for (state, set) in states.iter().enumerate() {
            for item in members(set) {
                holders[state / BLOCK * items.len() + item] |= 1 << (state % BLOCK);
            }
        }
        Self {
            states,
            items,
            holders,
        }
    }

    /// A structure whose points hold every slip, then every guess, then the state probabilities.
    pub fn untied(states: Sets) -> Self {
        let count = states.universe;
        let items = (0..count).map(|item| Pair {
            slip: item,
            guess: count + item,
        });
        Self::new(states, items.collect())
    }

    fn blocks(&self) -> usize {
        self.holders.len() / self.items.len()
    }

    /// Per item, one bit for each state of the block that holds it.
    #[inline(always)]
    fn holders(&self, block: usize) -> &[u16] {
        &self.holders[block * self.items.len()..][..self.items.len()]
    }

    fn weights<'a>(&self, point: &'a [f64]) -> &'a [f64] {
        &point[point.len() - self.states.len()..]
    }

    /// The chance of an answer for a student who lacks the item, and for one who holds it.
    #[inline(always)]
    fn chances(&self, point: &[f64], item: usize, right: bool) -> [f64; 2] {
        let (guess, slip) = (point[self.items[item].guess], point[self.items[item].slip]);
        if right {
            [guess, 1.0 - slip]
        } else {
            [1.0 - guess, slip]
        }
    }
}
