//! The states of a prerequisite order, each in constant time.

use super::Budget;
use crate::Result;
use crate::sets::{Sets, combine, has, members, set_of, size, unite};

/// Items that need each other are one class, known by its first item.
struct Walk<'a> {
    classes: Sets,
    /// Per class, those that need it directly, and how many of its own direct needs are unmet.
    next: Vec<Vec<usize>>,
    unmet: Vec<usize>,
    /// The classes that have become ready, in turn.
    ready: Vec<usize>,
    state: Vec<u64>,
    count: usize,
    budget: Budget<'a>,
}

impl Walk<'_> {
    /// Every state that adds only classes which are ready from this turn on.
    fn visit(&mut self, first_turn: usize, keep: &mut Option<Sets>) -> Result<()> {
        self.count += 1;
        self.budget.allows(self.count)?;
        keep.iter_mut().for_each(|states| states.push(&self.state));
        let turns = self.ready.len();
        for turn in first_turn..turns {
            let class = self.ready[turn];
            unite(&mut self.state, self.classes.get(class));
            for &later in &self.next[class] {
                self.unmet[later] -= 1;
                if self.unmet[later] == 0 {
                    self.ready.push(later);
                }
            }
            self.visit(turn + 1, keep)?;
            self.ready.truncate(turns);
            self.next[class]
                .iter()
                .for_each(|&later| self.unmet[later] += 1);
            combine(&mut self.state, self.classes.get(class), |state, class| {
                state & !class
            });
        }
        Ok(())
    }
}

/// From small to large. `needs` has each item with all that comes before it.
pub fn from_order(needs: &Sets, budget: Budget) -> Result<Sets> {
    let items = needs.universe;
    let mut classes = Sets::new(items);
    for item in 0..items {
        classes.push(&set_of(
            items,
            members(needs.get(item)).filter(|&other| has(needs.get(other), item)),
        ));
    }
    let mut firsts: Vec<usize> = (0..items)
        .filter(|&item| members(classes.get(item)).next() == Some(item))
        .collect();
    firsts.sort_by_cached_key(|&class| size(needs.get(class)));
    let (mut next, mut unmet) = (vec![Vec::new(); items], vec![0; items]);
    for (place, &class) in firsts.iter().enumerate() {
        let mut implied = set_of(items, []);
        for &earlier in firsts[..place].iter().rev() {
            if has(needs.get(class), earlier) && !has(&implied, earlier) {
                unite(&mut implied, needs.get(earlier));
                next[earlier].push(class);
                unmet[class] += 1;
            }
        }
    }
    firsts.retain(|&class| unmet[class] == 0);
    let mut walk = Walk {
        classes,
        next,
        unmet,
        ready: firsts,
        state: set_of(items, []),
        count: 0,
        budget,
    };
    // Counting first refuses too many before any memory is spent.
    walk.visit(0, &mut None)?;
    let mut kept = Some(Sets::new(items));
    walk.count = 0;
    walk.visit(0, &mut kept)?;
    let states = kept.unwrap_or(Sets::new(items));
    Ok(states.select(states.order_by_size()))
}
