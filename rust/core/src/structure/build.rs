//! Structures from generators, prerequisites and clauses.

use super::Budget;
use crate::Result;
use crate::sets::{Distinct, Set, Sets, has, is_subset, members, set_of, toggle, unite};

/// Every union of the generators, the empty one included, from small to large.
pub fn closure(generators: &Sets, budget: Budget) -> Result<Sets> {
    let mut union = set_of(generators.universe, []);
    let mut states = Distinct::new(generators.universe);
    states.insert(&union);
    for generator in generators.select(generators.order_by_size()).iter() {
        if states.find(generator).is_some() {
            continue;
        }
        for state in 0..states.count() {
            union.copy_from_slice(generator);
            unite(&mut union, states.sets.get(state));
            states.insert(&union);
            budget.allows(states.count())?;
        }
    }
    Ok(states.sets.select(states.sets.order_by_size()))
}

/// From each member's direct prerequisites, itself and all that it needs through them.
pub fn transitive_closure(mut needs: Sets) -> Sets {
    for middle in 0..needs.len() {
        let mut through = set_of(needs.universe, [middle]);
        unite(&mut through, needs.get(middle));
        for member in 0..needs.len() {
            if member == middle || has(needs.get(member), middle) {
                unite(needs.get_mut(member), &through);
            }
        }
    }
    needs
}

/// The sets in which every item has all of one of its clauses. `owners` names each clause's item.
pub fn from_clauses(clauses: &Sets, owners: &[usize], budget: Budget) -> Result<Sets> {
    let items = clauses.universe;
    let mut of_item = vec![Sets::new(items); items];
    let mut dependants = vec![Vec::new(); items];
    for (clause, &item) in clauses.iter().zip(owners) {
        of_item[item].push(clause);
        members(clause).for_each(|needed| dependants[needed].push(item));
    }
    // Removes an item and all that then lacks a clause; false if that takes an item before it.
    let remove = |state: &mut Set, first: usize| {
        toggle(state, first);
        let mut gone = vec![first];
        while let Some(item) = gone.pop() {
            for &other in &dependants[item] {
                if has(state, other)
                    && !of_item[other].iter().any(|clause| is_subset(clause, state))
                {
                    if other < first {
                        return false;
                    }
                    toggle(state, other);
                    gone.push(other);
                }
            }
        }
        true
    };

    // Each state is reached once: from the full set, by removing its missing items in order.
    let mut states = Sets::new(items);
    states.push(&set_of(items, 0..items));
    let mut next_item = vec![0];
    let mut done = 0;
    while done < next_item.len() {
        let (state, from) = (states.get(done).to_vec(), next_item[done]);
        let mut smaller = state.clone();
        for item in members(&state).filter(|&item| item >= from) {
            smaller.copy_from_slice(&state);
            if remove(&mut smaller, item) {
                states.push(&smaller);
                next_item.push(item + 1);
            }
        }
        budget.allows(next_item.len())?;
        done += 1;
    }
    Ok(states.select(states.order_by_size()))
}
