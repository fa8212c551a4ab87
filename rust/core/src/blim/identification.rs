//! Which parameters the data could ever determine.
//!
//! The pattern probabilities are the state probabilities times an invertible noise matrix. Undoing
//! that matrix leaves a sparse Jacobian of the same rank, with a row per set of items: a state's
//! probability is a unit column, a guess moves probability from each state that lacks the item to
//! that state with the item, and a slip does the reverse. So the rank is exact, and no pattern is
//! ever listed.

use std::cmp::Reverse;

use hashbrown::HashMap;
use rand::{RngExt, seq::SliceRandom};

use super::{Blim, Candidate, Patterns, Prepared, generic_rank};
use crate::gram::{Entry, Gram};
use crate::replicates::{Random, stream};
use crate::sets::{has, members};
use crate::{Result, Watch};

/// The most entries of the Jacobian that are held at once. Tests take few, to reach that path.
const ENTRIES: usize = if cfg!(test) { 20 } else { 4_000_000 };
/// The most entries that are sifted in all, which bounds the time.
const MOST_SIFTED: usize = 2_000_000_000;
/// The most parameters for which incomplete booklets are analysed together.
const MOST_WITH_BOOKLETS: usize = 2_500;

/// The same for a model whose noise cannot be undone.
const MOST_GENERIC: usize = 1_000;

pub struct Identification {
    /// The number of free parameters that the data can determine.
    pub rank: usize,
    /// A change in every rate and probability, in general position, that no data could detect.
    pub drift: Vec<f64>,
    /// False if the structure is too large to work out: `rank` may be less.
    pub exact: bool,
}

/// At a random interior point. A set of items is known by the sum of its items' random keys.
struct Jacobian<'a> {
    blim: &'a Blim,
    is_free: Vec<bool>,
    keys: Vec<u64>,
    weights: Vec<f64>,
    /// Per item, how much undoing its noise magnifies a move.
    gains: Vec<f64>,
}

impl Jacobian<'_> {
    fn state_keys(&self, items: &[usize]) -> Vec<u64> {
        let mut keys = vec![0; self.keys.len()];
        items.iter().for_each(|&item| keys[item] = self.keys[item]);
        let key = |state| members(state).fold(0u64, |sum, item| sum.wrapping_add(keys[item]));
        self.blim.states.iter().map(key).collect()
    }

    /// Per state and item: the state, and the entry in the row that the item's noise moves it to.
    fn moves(
        &self,
        items: &[usize],
        keys: &[u64],
        watch: &Watch,
    ) -> impl Iterator<Item = (usize, Entry)> {
        let states = self.blim.states.iter().zip(keys).enumerate();
        states
            .take_while(|_| watch.check().is_ok())
            .flat_map(move |(state, (set, &key))| {
                items.iter().map(move |&item| {
                    let rates = self.blim.items[item];
                    let (row, column) = if has(set, item) {
                        (key.wrapping_sub(self.keys[item]), rates.slip)
                    } else {
                        (key.wrapping_add(self.keys[item]), rates.guess)
                    };
                    let value = self.weights[state] * self.gains[item];
                    (state, Entry { row, column, value })
                })
            })
    }

    /// The states' own columns can undo any move between states, so only the other rows count.
    fn of_one_booklet(
        &self,
        items: &[usize],
        random: &mut Random,
        watch: &Watch,
    ) -> Result<Identification> {
        let keys = self.state_keys(items);
        // Per distinct key: the states that share it, and how their summed probability changes.
        let mut known: HashMap<u64, (f64, f64)> = HashMap::new();
        keys.iter()
            .for_each(|&key| known.entry(key).or_default().0 += 1.0);
        let mut gram = Gram::new(self.is_free.clone());
        let moves = (keys.len() * items.len()).max(1);
        let (parts, mut done) = (moves.div_ceil(ENTRIES).next_power_of_two() as u64, 0);
        // Some of the rows may already show that every rate is identified.
        let (rank, mut drift, exact) = loop {
            let mut entries = Vec::new();
            self.moves(items, &keys, watch).for_each(|(_, entry)| {
                if entry.row & (parts - 1) == done && !known.contains_key(&entry.row) {
                    entries.push(entry);
                }
            });
            watch.check()?;
            gram.add(entries, watch)?;
            done += 1;
            let is_last = done == parts || (done as usize + 1) * moves > MOST_SIFTED;
            if done == 1 || is_last {
                let (rank, drift) = gram.clone().into_rank_and_null_vector(random, watch)?;
                let is_full = drift.iter().all(|&change| change == 0.0);
                if is_full || is_last {
                    break (rank, drift, is_full || done == parts);
                }
            }
        };

        // States that these items cannot tell apart may also trade probability among themselves.
        let trades: Vec<f64> = keys.iter().map(|_| random.random()).collect();
        let mut change =
            |key: u64, amount: f64| known.get_mut(&key).map(|(_, total)| *total += amount);
        let is_open = |&item: &usize| {
            [self.blim.items[item].slip, self.blim.items[item].guess]
                .iter()
                .any(|&rate| drift[rate] != 0.0)
        };
        let open: Vec<usize> = items.iter().copied().filter(is_open).collect();
        for (state, entry) in self
            .moves(&open, &keys, watch)
            .filter(|(_, entry)| drift[entry.column] != 0.0)
        {
            change(keys[state], entry.value * drift[entry.column]);
            change(entry.row, -entry.value * drift[entry.column]);
        }
        for (&key, trade) in keys.iter().zip(&trades) {
            change(key, -trade);
        }
        drift.extend(
            keys.iter()
                .zip(trades)
                .map(|(key, trade)| trade + known[key].1 / known[key].0),
        );
        watch.check()?;
        Ok(Identification {
            rank: rank + known.len() - 1,
            drift,
            exact,
        })
    }

    fn of_booklets(
        &self,
        booklets: &[Vec<usize>],
        random: &mut Random,
        watch: &Watch,
    ) -> Result<Identification> {
        let (rates, states) = (self.is_free.len(), self.blim.states.len());
        let mut gram = Gram::new([self.is_free.clone(), vec![true; states]].concat());
        let (mut done, mut rank_before) = (0, 0);
        loop {
            let end = booklets.len().min(2 * done + 16);
            for items in &booklets[done..end] {
                let keys = self.state_keys(items);
                let own = (keys.iter().zip(rates..)).map(|(&row, column)| Entry {
                    row,
                    column,
                    value: 1.0,
                });
                let moves = self.moves(items, &keys, watch).flat_map(|(state, to)| {
                    [
                        to,
                        Entry {
                            row: keys[state],
                            value: -to.value,
                            ..to
                        },
                    ]
                });
                gram.add(own.chain(moves).collect(), watch)?;
            }
            let (rank, drift) = gram.clone().into_rank_and_null_vector(random, watch)?;
            // Scattered blanks make thousands of booklets. Stop once twice as many add nothing.
            let is_full = drift.iter().all(|&change| change == 0.0);
            if end == booklets.len() || is_full || (end > 200 && rank == rank_before) {
                return Ok(Identification {
                    rank: rank - 1,
                    drift,
                    exact: true,
                });
            }
            (done, rank_before) = (end, rank);
        }
    }
}

pub fn identify(candidate: &Candidate, data: &Prepared, watch: &Watch) -> Result<Identification> {
    let Candidate {
        blim,
        rules,
        population,
        ..
    } = candidate;
    let (rates, width) = (rules.rates.len(), population.width());
    if blim.partials.is_empty() && population.is_plain() {
        return of_two_rates(candidate, &data.patterns, watch);
    }
    if rates + population.groups * width <= MOST_GENERIC {
        return generic_rank::identify(candidate, data, watch);
    }
    let free = rules.rates.iter().filter(|rule| !rule.is_fixed()).count();
    let own = width - usize::from(population.higher_order.is_none());
    Ok(Identification {
        rank: free + population.groups * own,
        drift: vec![0.0; rates + population.states],
        exact: false,
    })
}

fn of_two_rates(
    Candidate { blim, rules, .. }: &Candidate,
    patterns: &Patterns,
    watch: &Watch,
) -> Result<Identification> {
    let random = &mut stream(0, 0);
    let rates: Vec<f64> = (rules.rates.iter())
        .map(|rule| {
            if rule.is_fixed() {
                rule.lower
            } else {
                random.random_range(0.05..0.4)
            }
        })
        .collect();
    let jacobian = Jacobian {
        blim,
        is_free: rules.rates.iter().map(|rule| !rule.is_fixed()).collect(),
        keys: blim.items.iter().map(|_| random.random()).collect(),
        weights: blim
            .states
            .iter()
            .map(|_| random.random_range(0.5..1.5))
            .collect(),
        gains: blim
            .items
            .iter()
            .map(|item| 1.0 / (1.0 - rates[item.slip] - rates[item.guess]))
            .collect(),
    };
    // Where fixed rates sum to 1 the noise cannot be undone: the item is as good as unseen.
    let telling = |first: usize| {
        members(patterns.get(first).0).filter(|&item| jacobian.gains[item].abs() < 1e12)
    };
    let mut firsts: Vec<usize> = patterns
        .booklets()
        .map(|(booklet, _)| booklet.start)
        .collect();
    let mut is_seen = vec![false; blim.items.len()];
    firsts
        .iter()
        .flat_map(|&first| telling(first))
        .for_each(|item| is_seen[item] = true);
    let seen: Vec<usize> = (0..blim.items.len())
        .filter(|&item| is_seen[item])
        .collect();

    let is_whole = firsts
        .iter()
        .any(|&first| telling(first).count() == seen.len());
    let is_small = rates.len() + blim.states.len() <= MOST_WITH_BOOKLETS;
    if is_whole || !is_small {
        let found = jacobian.of_one_booklet(&seen, random, watch)?;
        Ok(Identification {
            exact: found.exact && is_whole,
            ..found
        })
    } else {
        firsts.shuffle(random);
        firsts.sort_by_cached_key(|&first| Reverse(telling(first).count()));
        let booklets: Vec<_> = firsts
            .into_iter()
            .map(|first| telling(first).collect())
            .collect();
        jacobian.of_booklets(&booklets, random, watch)
    }
}
