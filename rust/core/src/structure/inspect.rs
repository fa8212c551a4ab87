//! Properties of a family of states.

use rayon::prelude::*;

use crate::sets::{
    Distinct, Sets, combine, has, is_subset, members, same, set_of, size, toggle, unite,
};
use crate::{Result, Watch};

/// Up to so many items, a table over all their sets is quicker than pairs of states.
const MOST_TABULATED: usize = 22;

/// The states that are no union of others, from small to large.
pub fn basis(states: &Sets, watch: &Watch) -> Result<Sets> {
    let (fringes, order) = (fringes(states, watch)?, states.order_by_size());
    let mut basis = Sets::new(states.universe);
    for level in order.chunk_by(|&a, &b| size(states.get(a)) == size(states.get(b))) {
        let is_new = |&&index: &&usize| {
            let (state, mut covered) = (states.get(index), fringes.get(index).to_vec());
            // One that can lose either of two items is the union of what those leave.
            combine(&mut covered, state, |fringe, state| fringe & state);
            if size(&covered) > 1 || watch.check().is_err() {
                return false;
            }
            covered.fill(0);
            (basis.iter().filter(|part| is_subset(part, state)))
                .for_each(|part| unite(&mut covered, part));
            !same(&covered, state)
        };
        let new: Vec<usize> = level.par_iter().filter(is_new).copied().collect();
        basis.push(&states.select(new).words);
    }
    watch.check().map(|()| basis)
}

/// Whether the family holds the empty set, the full set and every union.
pub fn is_space(states: &Sets, watch: &Watch) -> Result<bool> {
    let (known, items) = (Distinct::of(states), states.universe);
    if known.find(&set_of(items, [])).is_none() || known.find(&set_of(items, 0..items)).is_none() {
        return Ok(false);
    }
    let holds_unions = |part: &[u64]| {
        let mut union = part.to_vec();
        watch.check().is_ok()
            && states.iter().all(|state| {
                union.copy_from_slice(state);
                unite(&mut union, part);
                known.find(&union).is_some()
            })
    };
    // Most families that are no space show it at once.
    if !states.iter().take(20).all(holds_unions) {
        return watch.check().map(|()| false);
    }
    if items <= MOST_TABULATED && states.len() * 64 > 1 << items {
        // Each set's entry becomes the union of the states within it.
        let mut within = vec![0; 1 << items];
        states
            .words
            .iter()
            .for_each(|&state| within[state as usize] = state);
        for item in 0..items {
            (0..within.len()).for_each(|set| within[set] |= within[set & !(1 << item)]);
        }
        return Ok(within
            .into_iter()
            .all(|union| known.find(&[union]).is_some()));
    }
    let closed = basis(states, watch)?
        .words
        .par_chunks(states.width())
        .all(holds_unions);
    watch.check().map(|()| closed)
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
    // In a space, each state above is a union with a state of the basis.
    let is_space = is_space(states, watch)?;
    let others = if is_space {
        basis(states, watch)?
    } else {
        states.select(states.order_by_size())
    };
    let sizes: Vec<usize> = others.iter().map(size).collect();
    let mut steps = fringes(states, watch)?;
    (steps.words.par_chunks_mut(states.width()).enumerate()).try_for_each(|(index, step)| {
        let state = states.get(index);
        combine(step, state, |fringe, state| fringe & !state);
        if size(step) + size(state) == states.universe {
            return Ok(());
        }
        let first = if is_space {
            0
        } else {
            sizes.partition_point(|&own| own <= size(state))
        };
        let mut gains = Sets::new(states.universe);
        for other in others.iter().skip(first) {
            // What adds an item of the outer fringe is above a smaller step.
            if (is_space || is_subset(state, other))
                && other.iter().zip(&*step).all(|(a, b)| a & b == 0)
            {
                gains
                    .words
                    .extend(other.iter().zip(state).map(|(other, own)| other & !own));
            }
        }
        let mut least: Vec<&[u64]> = Vec::new();
        for gain in gains.order_by_size().into_iter().map(|at| gains.get(at)) {
            if size(gain) > 0 && !least.iter().any(|less| is_subset(less, gain)) {
                least.push(gain);
                unite(step, gain);
            }
        }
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
