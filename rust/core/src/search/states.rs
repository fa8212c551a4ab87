//! Free sets of states: bring in many new ones, move each to where its students are, and drop those
//! that do not pay for themselves.

use rand::RngExt;

use super::bench::{Bench, Trial, at_best, with_weights};
use crate::Result;
use crate::blim::Share;
use crate::rates::Count;
use crate::replicates::Random;
use crate::sets::{Distinct, Set, Sets, combine, has, set_of, toggle, unite};

/// The charge for a state's probability, and the share that is charged of the information in its
/// items: with more, rare states are lost, and with less, stray patterns become states.
const PROBABILITY: f64 = 1.5;
const NAMING: f64 = 0.85;
/// A twin is tried if an item's errors in one state gain this by a rate of their own.
const TELLING_SPLIT: f64 = 2.5;
/// Rounds without gain that end the search.
const PATIENCE: f64 = 12.0;

/// Distinct states with their students.
struct Pool(Distinct, Vec<f64>);

impl Pool {
    fn new(items: usize) -> Self {
        Self(Distinct::new(items), Vec::new())
    }

    fn add(&mut self, state: &Set, students: f64) {
        let place = self.0.insert(state);
        self.1.resize(self.0.count(), 0.0);
        self.1[place] += students.max(1e-3);
    }
}

struct Search<'a> {
    bench: &'a Bench<'a>,
    given: Option<Distinct>,
}

impl Search<'_> {
    /// For one of so many states. Keeping a given one costs nothing, as only evidence should drop it.
    fn price(&self, state: &Set, states: usize) -> f64 {
        let naming = self.bench.items as f64 * std::f64::consts::LN_2 - (states as f64).ln();
        match &self.given {
            Some(given) if given.find(state).is_some() => PROBABILITY / 3.0,
            _ => PROBABILITY + NAMING * naming.max(0.0),
        }
    }

    fn fit(&self, Pool(states, students): Pool, rates: &[f64], is_final: bool) -> Result<Trial> {
        let (states, start) = (states.sets, with_weights(rates, &students));
        let charge: f64 = (states.iter().zip(1..))
            .map(|(state, count)| self.price(state, count))
            .sum();
        let fit = if is_final { Bench::fit } else { Bench::sketch };
        fit(self.bench, states.clone(), states, start, move |_: &_| {
            charge
        })
    }

    /// With a twin for each state whose students split on an item, and with some badly explained patterns.
    fn grown(&self, trial: &Trial, random: &mut Random) -> Result<Pool> {
        let (bench, states) = (self.bench, &trial.blim.states);
        let (patterns, mut pool, mut news) =
            (&bench.data.patterns, Pool::new(bench.items), Vec::new());
        let mut homes = vec![(0.0, 0); patterns.len()];
        for (at, shares) in bench.posteriors(trial, 1e-3)?.iter().enumerate() {
            let (state, students) = (states.get(at), trial.tally.weights[at]);
            pool.add(state, students);
            for &Share { pattern, posterior } in shares {
                if posterior > homes[pattern as usize].0 {
                    homes[pattern as usize] = (posterior, at);
                }
            }
            for (item, errors) in errors(bench, state, shares).into_iter().enumerate() {
                let rate = trial.point[item + bench.items * usize::from(!has(state, item))];
                let (excess, gain) = (
                    errors.yes - rate * errors.total(),
                    at_best(errors) - errors.log_likelihood(rate),
                );
                if excess > 0.0 && gain > TELLING_SPLIT {
                    let mut twin = state.to_vec();
                    toggle(&mut twin, item);
                    news.push((gain * random.random::<f64>(), twin, excess));
                }
            }
        }
        let room =
            (states.len() / 2 + 8).min(bench.plan.max_states.saturating_sub(states.len() + 2) / 2);
        let mut far: Vec<_> = (homes.iter().enumerate().map(|(pattern, &(_, home))| {
            let ((seen, right), mut filled) = (patterns.get(pattern), states.get(home).to_vec());
            combine(&mut filled, seen, |held, seen| held & !seen);
            unite(&mut filled, right);
            let distance: u32 = filled
                .iter()
                .zip(states.get(home))
                .map(|(a, b)| (a ^ b).count_ones())
                .sum();
            let urgency = patterns.weights[pattern] * f64::from(distance).powi(4);
            (
                urgency / random.sample::<f64, _>(rand_distr::Exp1),
                filled,
                2.0 * patterns.weights[pattern],
            )
        }))
        .collect();
        for list in [&mut news, &mut far] {
            list.sort_by(|a, b| b.0.total_cmp(&a.0));
            list.iter()
                .take(room)
                .for_each(|(_, state, students)| pool.add(state, *students));
        }
        Ok(pool)
    }

    /// Without the states that are worth less than their price, and with the others moved.
    fn tidied(&self, trial: &Trial) -> Result<Pool> {
        let (bench, states) = (self.bench, &trial.blim.states);
        let (by_state, weights) = (bench.posteriors(trial, 1e-7)?, &bench.data.patterns.weights);
        // Per pattern, the posterior that the states which are left had.
        let (mut left, mut mass) = (vec![1.0; weights.len()], 1.0);
        let mut order: Vec<usize> = (0..states.len()).collect();
        order.sort_by(|&a, &b| trial.tally.weights[a].total_cmp(&trial.tally.weights[b]));
        let largest = order[order.len() - 1];
        order.retain(|&at| {
            let loss = |share: &Share| {
                -weights[share.pattern as usize]
                    * (1.0 - share.posterior / left[share.pattern as usize])
                        .max(1e-15)
                        .ln()
            };
            let worth = by_state[at].iter().map(loss).sum::<f64>()
                + bench.students * (1.0 - trial.weights()[at] / mass).ln();
            let is_kept = at == largest || worth > self.price(states.get(at), states.len());
            if !is_kept {
                by_state[at].iter().for_each(|share| {
                    left[share.pattern as usize] =
                        f64::max(left[share.pattern as usize] - share.posterior, 1e-15)
                });
                mass -= trial.weights()[at];
            }
            is_kept
        });
        let mut pool = Pool::new(bench.items);
        for at in order {
            let rescaled = |share: &Share| Share {
                posterior: (share.posterior / left[share.pattern as usize]).min(1.0),
                ..*share
            };
            let shares: Vec<Share> = by_state[at].iter().map(rescaled).collect();
            let (old, answers) = (states.get(at), bench.answers(&shares));
            let gain = |item: usize| {
                answers[item].log_likelihood(1.0 - trial.point[item])
                    - answers[item].log_likelihood(trial.point[bench.items + item])
            };
            let moved = set_of(
                bench.items,
                (0..bench.items)
                    .filter(|&item| gain(item) > 0.0 || gain(item) == 0.0 && has(old, item)),
            );
            let gained: f64 = (0..bench.items)
                .filter(|&item| has(old, item) != has(&moved, item))
                .map(|item| gain(item).abs())
                .sum();
            let pays = gained > self.price(&moved, states.len()) - self.price(old, states.len());
            pool.add(
                if pays { &moved } else { old },
                shares
                    .iter()
                    .map(|share| share.posterior * weights[share.pattern as usize])
                    .sum(),
            );
        }
        Ok(pool)
    }
}

/// Per item, the answers of a state's students that go against it, and the others.
fn errors(bench: &Bench, state: &Set, shares: &[Share]) -> Vec<Count> {
    let against = |(item, Count { yes, no }): (usize, Count)| {
        if has(state, item) {
            Count { yes: no, no: yes }
        } else {
            Count { yes, no }
        }
    };
    bench
        .answers(shares)
        .into_iter()
        .enumerate()
        .map(against)
        .collect()
}

pub fn search(bench: &Bench, random: &mut Random) -> Result<Trial> {
    let search = Search {
        bench,
        given: bench.plan.given.as_ref().map(Distinct::of),
    };
    let ends = Sets {
        universe: bench.items,
        words: [set_of(bench.items, []), set_of(bench.items, 0..bench.items)].concat(),
    };
    let mut pool = Pool::new(bench.items);
    (bench.plan.start.as_ref().unwrap_or(&ends).iter()).for_each(|state| pool.add(state, 1.0));
    let mut best = search.fit(pool, &bench.plain_start(0), true)?;
    let mut idle = 0;
    while f64::from(idle) < PATIENCE * bench.plan.effort && bench.has_time() {
        let mut trial = search.fit(search.grown(&best, random)?, best.rates(), false)?;
        for round in 0..3 {
            trial = search.fit(search.tidied(&trial)?, trial.rates(), round == 2)?;
        }
        idle = if bench.prefer(&mut best, trial) {
            0
        } else {
            idle + 1
        };
    }
    Ok(best)
}
