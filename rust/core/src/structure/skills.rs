//! The states that sets of skills give rise to.
//!
//! Skills are decided one at a time. Two partial decisions with the same future (the same items
//! solved, ways still open and skills ruled out) are merged, so sets of skills are never listed.

use super::Budget;
use crate::Result;
use crate::sets::{Distinct, Sets, combine, has, members, set_of, size, toggle, unite, words_for};

pub struct SkillStates {
    pub states: Sets,
    /// Per state, the skills that every student in it has, and those that some may have.
    pub certain: Sets,
    pub possible: Sets,
}

/// The decision on one skill.
pub struct Step {
    pub skill: usize,
    /// Per partial decision so far: the one that follows without the skill and, unless that is
    /// ruled out, with it. After the last step they are states.
    pub next: Vec<(u32, Option<u32>)>,
    pub outcomes: usize,
}

/// `ways` holds the skills that each way needs, and `owners` the item that it solves. `needs`
/// holds each skill with all its prerequisites, and has no cycle.
pub fn from_skills(
    ways: &Sets,
    owners: &[usize],
    items: usize,
    needs: &Sets,
    budget: Budget,
) -> Result<SkillStates> {
    let SkillStates {
        states,
        certain,
        possible,
    } = decide(ways, owners, items, needs, budget, |_| Ok(()))?;
    let order = states.order_by_size();
    let sorted = |sets: Sets| sets.select(order.iter().copied());
    Ok(SkillStates {
        states: sorted(states),
        certain: sorted(certain),
        possible: sorted(possible),
    })
}

/// The steps that lead to each of `states`, which are those of [`from_skills`] in any order.
pub fn steps_to(
    states: &Sets,
    ways: &Sets,
    owners: &[usize],
    needs: &Sets,
    budget: Budget,
) -> Result<Vec<Step>> {
    let (mut steps, mut size) = (Vec::new(), 0);
    let found = decide(ways, owners, states.universe, needs, budget, |step| {
        size += step.outcomes;
        steps.push(step);
        budget.allows(size)
    })?;
    let known = Distinct::of(states);
    let place = |end: u32| {
        known
            .find(found.states.get(end as usize))
            .expect("the table made them") as u32
    };
    for (without, with) in steps.last_mut().into_iter().flat_map(|step| &mut step.next) {
        (*without, *with) = (place(*without), with.map(place));
    }
    Ok(steps)
}

fn decide(
    ways: &Sets,
    owners: &[usize],
    items: usize,
    needs: &Sets,
    budget: Budget,
    mut record: impl FnMut(Step) -> Result<()>,
) -> Result<SkillStates> {
    let skills = ways.universe;
    // Finishing one item before the next, those with most ways first, keeps few ways open at once.
    let mut ways_of_item = vec![0; items];
    owners.iter().for_each(|&item| ways_of_item[item] += 1);
    let mut by_item: Vec<usize> = (0..ways.len()).collect();
    by_item.sort_by_key(|&way| (-ways_of_item[owners[way]], owners[way]));
    let mut order = Vec::new();
    let mut placed = vec![false; skills];
    for wanted in by_item
        .iter()
        .flat_map(|&way| members(ways.get(way)))
        .chain(0..skills)
    {
        let mut group: Vec<usize> = members(needs.get(wanted))
            .filter(|&skill| !placed[skill])
            .collect();
        group.sort_by_key(|&skill| size(needs.get(skill)));
        group.iter().for_each(|&skill| placed[skill] = true);
        order.extend(group);
    }

    // A future is one set: solved items, then open ways, then skills ruled out.
    let (first_way, first_skill) = (64 * words_for(items), 64 * words_for(items) + ways.len());
    let universe = first_skill + skills;
    let ways_where = |test: &dyn Fn(usize) -> bool| {
        set_of(
            universe,
            (0..ways.len())
                .filter(|&way| test(way))
                .map(|way| first_way + way),
        )
    };
    let rivals: Vec<_> = (0..items)
        .map(|item| ways_where(&|way| owners[way] == item))
        .collect();
    let solve = |future: &mut [u64], way: usize| {
        if has(future, first_way + way) {
            toggle(future, owners[way]);
            combine(future, &rivals[owners[way]], |open, rivals| open & !rivals);
        }
    };
    let mut undecided: Vec<usize> = ways.iter().map(size).collect();
    let mut future = ways_where(&|_| true);
    (0..ways.len())
        .filter(|&way| undecided[way] == 0)
        .for_each(|way| solve(&mut future, way));
    let mut now = SkillStates {
        states: Sets {
            universe,
            words: future.clone(),
        },
        certain: Sets::empties(skills, 1),
        possible: Sets::empties(skills, 1),
    };

    for skill in order {
        let users: Vec<usize> = (0..ways.len())
            .filter(|&way| has(ways.get(way), skill))
            .collect();
        users.iter().for_each(|&way| undecided[way] -= 1);
        let completed: Vec<usize> = users
            .into_iter()
            .filter(|&way| undecided[way] == 0)
            .collect();
        let later = || (0..skills).filter(|&other| has(needs.get(other), skill));
        let lost = set_of(skills, later());
        let closed = ways_where(&|way| ways.get(way).iter().zip(&lost).any(|(a, b)| a & b != 0));
        let ruled_out = set_of(universe, later().map(|other| first_skill + other));

        let mut futures = Distinct::new(universe);
        let (mut certain, mut possible) = (Sets::new(skills), Sets::new(skills));
        let mut next = vec![(0, None); now.states.len()];
        for (index, past) in now.states.iter().enumerate() {
            for held in [false, true] {
                future.copy_from_slice(past);
                if !held {
                    combine(&mut future, &closed, |open, closed| open & !closed);
                    unite(&mut future, &ruled_out);
                    toggle(&mut future, first_skill + skill);
                } else if has(past, first_skill + skill) {
                    continue;
                } else {
                    completed.iter().for_each(|&way| solve(&mut future, way));
                    toggle(now.certain.get_mut(index), skill);
                    toggle(now.possible.get_mut(index), skill);
                }
                let known = futures.count();
                let merged = futures.insert(&future);
                if held {
                    next[index].1 = Some(merged as u32);
                } else {
                    next[index].0 = merged as u32;
                }
                if merged == known {
                    certain.push(now.certain.get(index));
                    possible.push(now.possible.get(index));
                } else {
                    combine(certain.get_mut(merged), now.certain.get(index), |a, b| {
                        a & b
                    });
                    unite(possible.get_mut(merged), now.possible.get(index));
                }
            }
            budget.allows(futures.count())?;
        }
        record(Step {
            skill,
            next,
            outcomes: futures.count(),
        })?;
        now = SkillStates {
            states: futures.sets,
            certain,
            possible,
        };
    }

    let mut states = Sets::new(items);
    now.states
        .iter()
        .for_each(|future| states.push(&future[..words_for(items)]));
    Ok(SkillStates { states, ..now })
}
