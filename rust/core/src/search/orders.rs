//! Prerequisite orders: add or drop one prerequisite at a time, from item tree analysis or a chain.

use super::bench::{Bench, Trial, differences, if_small};
use crate::Result;
use crate::em::Tally;
use crate::sets::{Set, Sets, has, is_subset, members, set_of, toggle, unite};
use crate::structure::{from_order, item_trees, transitive_closure};

/// The charge for a state, and for each unordered pair and each class of items. A false state
/// gains about .25 by chance, and the best of many false drops gains a few.
const STATE: f64 = 0.6;
const FREEDOM: f64 = 1.6;
/// No prerequisite is tried that more students break than this, per unit of charge that it saves.
const MOST_BROKEN: f64 = 8.0;

fn charge(bench: &Bench, needs: &Sets, states: usize) -> f64 {
    let is_under = |before, after| has(needs.get(after), before);
    let freedoms = |item: usize| {
        let unordered = (0..item).filter(|&other| !is_under(item, other) && !is_under(other, item));
        unordered.count()
            + usize::from(!(0..item).any(|other| is_under(item, other) && is_under(other, item)))
    };
    let missing: usize = (0..bench.items).map(freedoms).sum();
    let changes = (bench.plan.given.as_ref()).map_or(0.0, |given| differences(given, needs));
    // One change brings others by transitivity, so each is charged only part of its price.
    STATE * states as f64
        + FREEDOM * missing as f64
        + changes * bench.change_costs(bench.items.pow(2)) / 2.0
}

fn fit(bench: &Bench, needs: Sets, states: Sets) -> Result<Trial> {
    let (charge, start) = (
        charge(bench, &needs, states.len()),
        bench.plain_start(states.len()),
    );
    bench.fit(needs, states, start, |_| charge)
}

/// Per pair, the share of students who got the first item wrong and the second right.
fn counterexamples(bench: &Bench) -> Vec<f64> {
    let (items, patterns) = (bench.items, &bench.data.patterns);
    let (mut against, mut both) = (vec![0.0; items * items], vec![0.0; items * items]);
    for (pattern, weight) in patterns.weights.iter().enumerate() {
        let (seen, right) = patterns.get(pattern);
        for (first, second) in
            members(seen).flat_map(|first| members(seen).map(move |second| (first, second)))
        {
            both[first * items + second] += weight;
            against[first * items + second] +=
                weight * f64::from(!has(right, first) && has(right, second));
        }
    }
    against
        .iter()
        .zip(both)
        .map(|(against, both)| against / both)
        .collect()
}

fn first_order(bench: &Bench) -> Result<Trial> {
    let (items, against) = (bench.items, counterexamples(bench));
    // If all items go together there are two states, which any limit allows.
    let together = Sets {
        universe: items,
        words: set_of(items, 0..items).repeat(items),
    };
    let mut best = fit(
        bench,
        together.clone(),
        from_order(&together, bench.budget())?,
    )?;
    let mut trees = Vec::new();
    item_trees(&against, items, bench.watch, |needs| {
        trees.push(needs.clone())
    })?;
    let (mut last, mut losses) = (2, 0);
    for needs in trees.into_iter().rev() {
        let Some(states) = if_small(from_order(&needs, bench.budget()))? else {
            break;
        };
        if 2 * states.len() >= 3 * last {
            last = states.len();
            losses = if bench.prefer(&mut best, fit(bench, needs, states)?) {
                0
            } else {
                losses + 1
            };
        }
        if losses == 2 || !bench.has_time() {
            break;
        }
    }
    Ok(best)
}

/// The order without `before` under `after`, if nothing lies between them. Of items that go
/// together, `before == after` parts one from the rest: upwards if `up`.
fn dropped(needs: &Sets, before: usize, after: usize, up: bool) -> Option<Sets> {
    let class = |item: usize| {
        members(needs.get(item))
            .filter(|&other| has(needs.get(other), item))
            .collect::<Vec<_>>()
    };
    let (mut lower, mut upper) = (class(before), class(after));
    if before == after {
        lower.retain(|&other| other != before);
        upper = vec![before];
        if up {
            (lower, upper) = (upper, lower);
        }
    } else if up
        || !has(needs.get(after), before)
        || lower == upper
        || (lower[0], upper[0]) != (before, after)
    {
        return None;
    }
    let mut fewer = needs.clone();
    for &item in &upper {
        lower
            .iter()
            .for_each(|&other| toggle(fewer.get_mut(item), other));
    }
    let is_order = || {
        (0..fewer.len()).all(|item| {
            members(fewer.get(item)).all(|other| is_subset(fewer.get(other), fewer.get(item)))
        })
    };
    (fewer != *needs && is_order()).then_some(fewer)
}

/// The pairs that the fit's students seldom break, most promising first.
fn additions(bench: &Bench, best: &Trial) -> Vec<(usize, usize)> {
    let items = bench.items;
    let mut broken = vec![(0.0, 0.0); items * items];
    for (state, students) in best.blim.states.iter().zip(&best.tally.weights) {
        for (before, after) in (0..items)
            .filter(|&item| !has(state, item))
            .flat_map(|before| members(state).map(move |after| (before, after)))
        {
            let sums = &mut broken[before * items + after];
            *sums = (sums.0 + students, sums.1 + STATE);
        }
    }
    let price = |at: usize| broken[at].0 / (broken[at].1 + FREEDOM);
    let mut pairs: Vec<usize> = (0..items * items)
        .filter(|&at| broken[at].1 > 0.0 && price(at) < MOST_BROKEN)
        .collect();
    pairs.sort_by(|&a, &b| price(a).total_cmp(&price(b)));
    pairs
        .into_iter()
        .take(2 * items)
        .map(|at| (at / items, at % items))
        .collect()
}

fn challenge(bench: &Bench, best: &mut Trial, needs: Sets) -> Result<bool> {
    let Some(states) = if_small(from_order(&needs, bench.budget()))?.filter(|_| bench.has_time())
    else {
        return Ok(false);
    };
    // A state that the order forbids gains what it lacks, or loses what it may not have.
    let images = |state: usize| {
        let old: &Set = best.blim.states.get(state);
        let mut filled = old.to_vec();
        members(old).for_each(|item| unite(&mut filled, needs.get(item)));
        [
            filled,
            set_of(
                bench.items,
                members(old).filter(|&item| is_subset(needs.get(item), old)),
            ),
        ]
    };
    let (start, charge) = (
        best.carried_to(&states, images),
        charge(bench, &needs, states.len()),
    );
    bench.challenge(best, needs, states, start, |_: &Tally| charge)
}

pub fn search(bench: &Bench) -> Result<Trial> {
    let mut best = match &bench.plan.start {
        Some(needs) => fit(bench, needs.clone(), from_order(needs, bench.budget())?)?,
        None => first_order(bench)?,
    };
    let items = bench.items;
    loop {
        let score = best.score;
        for (before, after) in additions(bench, &best) {
            if !has(best.shape.get(after), before) {
                let mut more = best.shape.clone();
                toggle(more.get_mut(after), before);
                challenge(bench, &mut best, transitive_closure(more))?;
            }
        }
        for at in 0..2 * items * items {
            if let Some(fewer) = dropped(&best.shape, at / 2 / items, at / 2 % items, at % 2 == 1) {
                challenge(bench, &mut best, fewer)?;
            }
        }
        if best.score == score || !bench.has_time() {
            return Ok(best);
        }
    }
}
