//! Building and inspecting knowledge structures. No set of items is visited unless it is a state
//! or next to one. Outside learning spaces, some properties compare every pair of states.

mod build;
mod inspect;
mod item_tree;
mod order;
mod skills;

pub use build::{closure, from_clauses, transitive_closure};
pub use inspect::{basis, fringes, is_space, is_well_graded, next_steps, precedence};
pub(crate) use item_tree::item_trees;
pub use order::from_order;
pub use skills::{SkillStates, Step, from_skills, steps_to};

use crate::{Error, Result, Watch};

/// The most states that a builder may make, and the way to cancel it.
#[derive(Clone, Copy)]
pub struct Budget<'a> {
    pub states: usize,
    pub watch: &'a Watch,
}

impl Budget<'_> {
    #[inline]
    fn allows(&self, states: usize) -> Result<()> {
        if states > self.states {
            Err(Error::TooManyStates)
        } else {
            self.watch.check()
        }
    }
}
