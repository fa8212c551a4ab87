//! Properties of a family of states.

use rayon::prelude::*;

use crate::sets::{
    Distinct, Sets, combine, has, is_subset, members, same, set_of, size, toggle, unite,
};
use crate::{Result, Watch};

/// Visits, from small to large, the states that are no union of others, until `visit` says no.
fn visit_basis(
    states: &Sets,
    watch: &Watch,
    mut visit: impl FnMut(&[u64]) -> bool,
) -> Result<Sets> {
    let mut basis = Sets::new(states.universe);
    let mut covered = set_of(states.universe, []);
    for state in states
        .order_by_size()
        .into_iter()
        .map(|index| states.get(index))
    {
        watch.check()?;
        covered.fill(0);
        (basis.iter().filter(|part| is_subset(part, state)))
            .for_each(|part| unite(&mut covered, part));
        if !same(&covered, state) {
            basis.push(state);
            if !visit(state) {
                break;
            }
        }
    }
    Ok(basis)
}

pub fn basis(states: &Sets, watch: &Watch) -> Result<Sets> {
    visit_basis(states, watch, |_| true)
}

/// Whether the family holds the empty set, the full set and every union.
pub fn is_space(states: &Sets, watch: &Watch) -> Result<bool> {
    let known = Distinct::of(states);
    let mut union = set_of(states.universe, []);
    let full = set_of(states.universe, 0..states.universe);
    let mut closed = known.find(&union).is_some() && known.find(&full).is_some();
    visit_basis(states, watch, |part| {
        closed = closed
            && states.iter().all(|state| {
                union.copy_from_slice(state);
                unite(&mut union, part);
                known.find(&union).is_some()
            });
        closed
    })?;
    Ok(closed)
}

/// Per state, the items whose removal or addition gives another state.
pub fn fringes(states: &Sets, watch: &Watch) -> Result<Sets> {
    let known = Distinct::of(states);
    let mut fringes = Sets::empties(states.universe, states.len());
    let mut smaller = set_of(states.universe, []);
    for (index, state) in states.iter().enumerate() {
        watch.check()?;
        smaller.copy_from_slice(state);
        for item in members(state) {
            toggle(&mut smaller, item);
            if let Some(below) = known.find(&smaller) {
                toggle(fringes.get_mut(index), item);
                toggle(fringes.get_mut(below), item);
            }
            toggle(&mut smaller, item);
        }
    }
    Ok(fringes)
}

/// Per state, the items that the smallest states above it add.
pub fn next_steps(states: &Sets, watch: &Watch) -> Result<Sets> {
    let ascending = states.select(states.order_by_size());
    let mut steps = Sets::empties(states.universe, states.len());
    steps
        .words
        .par_chunks_mut(states.width())
        .enumerate()
        .try_for_each(|(index, step)| {
            let state = states.get(index);
            let mut covers: Vec<&[u64]> = Vec::new();
            for above in ascending
                .iter()
                .filter(|other| is_subset(state, other) && !same(state, other))
            {
                if !covers.iter().any(|cover| is_subset(cover, above)) {
                    covers.push(above);
                    unite(step, above);
                }
            }
            combine(step, state, |step, state| step & !state);
            watch.check()
        })?;
    Ok(steps)
}

/// Whether any two states are joined by single-item steps, as many as they differ by.
pub fn is_well_graded(states: &Sets, watch: &Watch) -> Result<bool> {
    let fringes = fringes(states, watch)?;
    let pairs = || states.iter().zip(fringes.iter());
    if is_space(states, watch)? {
        // In a space it is enough that every state but the empty one can lose an item.
        return Ok(pairs().all(|(state, fringe)| {
            size(state) == 0 || members(fringe).any(|item| has(state, item))
        }));
    }
    let graded = (0..states.len()).into_par_iter().all(|from| {
        let (state, fringe) = (states.get(from), fringes.get(from));
        let leads_to = |other: &[u64]| {
            (state.iter().zip(other).zip(fringe)).any(|((a, b), fringe)| (a ^ b) & fringe != 0)
        };
        watch.check().is_ok()
            && (states.iter().enumerate()).all(|(to, other)| to == from || leads_to(other))
    });
    watch.check().map(|()| graded)
}

/// Per item, what every state that holds it holds.
pub fn precedence(states: &Sets, watch: &Watch) -> Result<Sets> {
    let items = states.universe;
    let mut needs = Sets {
        universe: items,
        words: set_of(items, 0..items).repeat(items),
    };
    for state in states.iter() {
        watch.check()?;
        members(state).for_each(|item| combine(needs.get_mut(item), state, |a, b| a & b));
    }
    Ok(needs)
}
