//! The basic local independence model on a knowledge structure.

mod adaptive;
mod block;
mod diagnose;
mod expect;
mod fit;
mod generic_rank;
mod gibbs;
mod higher_order;
mod identification;
mod joint;
mod m2;
mod margins;
mod nearest;
mod patterns;
mod population;
mod posteriors;
mod prepared;
mod simulate;
mod slopes;
mod state_prior;
#[cfg(test)]
mod tests;

pub use adaptive::{Assessed, Assessment, simulate_assessments};
pub use diagnose::{Diagnosis, Features, diagnose, person_fit};
pub(crate) use expect::Likelihood;
pub use fit::{Candidate, Fit, Method};
pub use gibbs::{sample, sample_models};
pub use higher_order::HigherOrder;
pub use identification::{Identification, identify};
pub use m2::{M2, m2};
pub use margins::{Margins, Misfit};
pub use nearest::distances;
pub use patterns::Patterns;
pub use population::Population;
pub(crate) use posteriors::{Share, posteriors};
pub use prepared::Prepared;
pub use simulate::{Design, Refit, Simulator, refit};

use block::{LANES, MOST_STATES};

use crate::rates::{Order, Pair};
use crate::sets::{Sets, has, members};

/// The chance of a right answer with some of an item's skills, under G-DINA.
#[derive(Clone, Copy)]
pub struct Partial {
    pub slot: usize,
    pub item: usize,
    /// A bit for each of the item's skills: those held, and all.
    pub held: u32,
    pub needed: u32,
}

/// A knowledge structure, and where each item's rates are in a point.
#[derive(Clone)]
pub struct Blim {
    pub states: Sets,
    pub items: Vec<Pair>,
    pub partials: Vec<Partial>,
    /// Per 16 states and item, a bit for each state that holds the item.
    holders: Vec<u16>,
    /// Per item with partial chances, each state's rate, in whole blocks; empty for the others.
    slots: Vec<Vec<u32>>,
}

impl Blim {
    pub fn new(states: Sets, items: Vec<Pair>) -> Self {
        let mut holders = vec![0; states.len().div_ceil(MOST_STATES) * items.len()];
        for (state, set) in states.iter().enumerate() {
            for item in members(set) {
                holders[state / MOST_STATES * items.len() + item] |= 1 << (state % MOST_STATES);
            }
        }
        Self {
            slots: vec![Vec::new(); items.len()],
            partials: Vec::new(),
            states,
            items,
            holders,
        }
    }

    /// Gives an item the partial chances that some state has. `held` is per state.
    pub fn grade(&mut self, item: usize, held: &[u32], first_slot: usize) {
        let needed = held.iter().fold(0, |all, own| all | own);
        let mut kinds: Vec<u32> = held
            .iter()
            .copied()
            .filter(|&own| own != 0 && own != needed)
            .collect();
        kinds.sort_unstable();
        kinds.dedup();
        let Pair { guess, slip } = self.items[item];
        let slot = |own: &u32| {
            kinds
                .binary_search(own)
                .map_or(if *own == 0 { guess } else { slip }, |at| first_slot + at)
                as u32
        };
        self.slots[item] = held.iter().map(slot).collect();
        self.slots[item].resize(held.len().next_multiple_of(MOST_STATES), guess as u32);
        self.partials
            .extend(kinds.iter().zip(first_slot..).map(|(&held, slot)| Partial {
                slot,
                item,
                held,
                needed,
            }));
    }

    /// That knowing an item, or one more of its skills, never lowers its chance.
    pub fn orders(&self) -> Vec<Order> {
        let mut orders: Vec<Order> = self.items.iter().map(|&pair| pair.into()).collect();
        for own in self.partials.chunk_by(|a, b| a.item == b.item) {
            let Pair { guess, slip } = self.items[own[0].item];
            for partial in own {
                if partial.held.count_ones() == 1 {
                    orders.push(Order {
                        low: guess,
                        high: partial.slot,
                        is_slip: false,
                    });
                }
                for skill in members(&[u64::from(partial.needed & !partial.held)]) {
                    let more = partial.held | 1 << skill;
                    let above = own
                        .binary_search_by_key(&more, |other| other.held)
                        .ok()
                        .map(|at| own[at].slot);
                    if let Some(high) = above.or((more == partial.needed).then_some(slip)) {
                        orders.push(Order {
                            low: partial.slot,
                            high,
                            is_slip: above.is_none(),
                        });
                    }
                }
            }
        }
        orders
    }

    #[inline(always)]
    fn slot(&self, state: usize, item: usize) -> usize {
        match self.slots[item].get(state) {
            Some(&slot) => slot as usize,
            None if has(self.states.get(state), item) => self.items[item].slip,
            None => self.items[item].guess,
        }
    }

    #[inline(always)]
    fn chance(&self, point: &[f64], state: usize, item: usize, right: bool) -> f64 {
        let slot = self.slot(state, item);
        if (slot == self.items[item].slip) == right {
            1.0 - point[slot]
        } else {
            point[slot]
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

    /// The same model on some of its states.
    fn narrowed(&self, kept: &[usize]) -> Self {
        let of_item = |slots: &Vec<u32>| {
            let padded = kept
                .iter()
                .cycle()
                .take(kept.len().next_multiple_of(MOST_STATES));
            padded
                .filter_map(|&state| slots.get(state).copied())
                .collect()
        };
        Self {
            slots: self.slots.iter().map(of_item).collect(),
            ..Self::new(self.states.select(kept.iter().copied()), self.items.clone())
        }
    }

    fn blocks<const V: usize>(&self) -> usize {
        self.states.len().div_ceil(V * LANES)
    }

    /// One bit for each state of the block that holds the item.
    #[inline(always)]
    fn holders<const V: usize>(&self, block: usize, item: usize) -> u16 {
        let first = block * V * LANES;
        self.holders[first / MOST_STATES * self.items.len() + item] >> (first % MOST_STATES)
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
