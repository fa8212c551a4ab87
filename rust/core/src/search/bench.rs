//! Fits for a search: started from a neighbour, given up once they cannot win, and paid for from a
//! budget of work, which unlike time is the same on every run.

use std::cell::Cell;

use super::Plan;
use crate::blim::{Blim, Likelihood, Prepared, Share, posteriors};
use crate::em::{self, Evaluation, Stopping, Tally};
use crate::rates::{Count, Pair, Rule, Rules};
use crate::sets::{Distinct, Sets, has, members};
use crate::structure::Budget;
use crate::{Error, Result, Watch};

/// The pairs of pattern and state that an effort of 1 may visit.
const WORK: f64 = 6e9;
/// Plain EM steps that a trial gets to show its promise, which is so many times its last gain.
const AUDITION: (usize, f64) = (6, 5.0);
const STOPPING: Stopping = Stopping {
    tolerance: 0.05,
    max_iterations: 60,
};

pub struct Bench<'a> {
    pub data: &'a Prepared,
    pub plan: &'a Plan,
    pub watch: &'a Watch,
    pub items: usize,
    pub students: f64,
    rules: Rules,
    work: Cell<f64>,
}

/// A fitted structure.
#[derive(Clone)]
pub struct Trial {
    pub shape: Sets,
    pub blim: Blim,
    pub point: Vec<f64>,
    pub tally: Tally,
    pub score: f64,
}

impl Trial {
    pub fn rates(&self) -> &[f64] {
        &self.point[..self.tally.rates.len()]
    }

    pub fn weights(&self) -> &[f64] {
        &self.point[self.tally.rates.len()..]
    }

    /// A start for other states, each old one going in equal parts to its `images`.
    pub fn carried_to<const N: usize>(
        &self,
        states: &Sets,
        images: impl Fn(usize) -> [Vec<u64>; N],
    ) -> Vec<f64> {
        let (known, mut weights) = (Distinct::of(states), vec![0.0; states.len()]);
        for (state, weight) in self.weights().iter().enumerate() {
            for place in images(state).iter().filter_map(|image| known.find(image)) {
                weights[place] += weight / N as f64;
            }
        }
        // A new state needs some weight to show its worth, and so does one that had died out.
        let even = 1.0 / states.len() as f64;
        weights
            .iter_mut()
            .for_each(|weight| *weight += even * if *weight == 0.0 { 0.3 } else { 1e-3 });
        with_weights(self.rates(), &weights)
    }
}

pub fn with_weights(rates: &[f64], weights: &[f64]) -> Vec<f64> {
    let total: f64 = weights.iter().sum();
    (rates
        .iter()
        .copied()
        .chain(weights.iter().map(|weight| weight / total)))
    .collect()
}

/// `None` in place of a structure that is too large.
pub fn if_small<T>(built: Result<T>) -> Result<Option<T>> {
    match built {
        Err(Error::TooManyStates) => Ok(None),
        other => other.map(Some),
    }
}

impl<'a> Bench<'a> {
    pub fn new(data: &'a Prepared, plan: &'a Plan, watch: &'a Watch) -> Self {
        let items = data.patterns.items();
        // A faint prior keeps a rate from 0, which EM would be slow to leave.
        let rules = [plan.max_slip, plan.max_guess]
            .map(|cap| vec![Rule::new(0.0, cap, Count { yes: 0.1, no: 0.1 }); items]);
        let pairs = (0..items).map(|item| Pair {
            slip: item,
            guess: items + item,
        });
        Self {
            rules: Rules::new(rules.concat(), pairs.collect()),
            students: data.patterns.weights.iter().sum(),
            work: Cell::new(0.0),
            data,
            plan,
            watch,
            items,
        }
    }

    pub fn budget(&self) -> Budget<'a> {
        Budget {
            states: self.plan.max_states,
            watch: self.watch,
        }
    }

    pub fn has_time(&self) -> bool {
        self.effort() < self.plan.effort
    }

    pub fn effort(&self) -> f64 {
        self.work.get() / WORK
    }

    /// A pass costs something per pattern and per state too, and grows with the items.
    fn pay(&self, states: usize, passes: usize) {
        let pass = (self.data.patterns.len() + 200) * (states + 32) * self.items.max(20) / 20;
        self.work.set(self.work.get() + (pass * passes) as f64);
    }

    /// What each change to a given shape must gain, if so many could be made.
    pub fn change_costs(&self, possible: usize) -> f64 {
        (possible as f64).ln() + 2.0
    }

    pub fn plain_start(&self, states: usize) -> Vec<f64> {
        with_weights(
            &self.rules.start_at(std::iter::repeat(0.1)),
            &vec![1.0; states],
        )
    }

    pub fn fit(
        &self,
        shape: Sets,
        states: Sets,
        start: Vec<f64>,
        charge: impl Fn(&Tally) -> f64,
    ) -> Result<Trial> {
        self.climb(shape, Blim::untied(states), start, STOPPING, charge)
    }

    /// In just a few steps.
    pub fn sketch(
        &self,
        shape: Sets,
        states: Sets,
        start: Vec<f64>,
        charge: impl Fn(&Tally) -> f64,
    ) -> Result<Trial> {
        self.climb(
            shape,
            Blim::untied(states),
            start,
            Stopping {
                max_iterations: 6,
                ..STOPPING
            },
            charge,
        )
    }

    fn climb(
        &self,
        shape: Sets,
        blim: Blim,
        start: Vec<f64>,
        stopping: Stopping,
        charge: impl Fn(&Tally) -> f64,
    ) -> Result<Trial> {
        let shards = self.data.shards(blim.states.len());
        let model = Likelihood::new(&blim, &shards);
        let best = em::fit(
            &model,
            &self.rules,
            1,
            |_| start.clone(),
            stopping,
            self.watch,
        )?
        .best;
        self.pay(blim.states.len(), best.iterations);
        let Evaluation { point, tally } = best.evaluation;
        Ok(Trial {
            score: tally.log_likelihood - charge(&tally),
            shape,
            blim,
            point,
            tally,
        })
    }

    /// Puts the structure in place of `best` if it scores higher.
    pub fn challenge(
        &self,
        best: &mut Trial,
        shape: Sets,
        states: Sets,
        start: Vec<f64>,
        charge: impl Fn(&Tally) -> f64,
    ) -> Result<bool> {
        let (blim, rates) = (Blim::untied(states), 2 * self.items);
        let shards = self.data.shards(blim.states.len());
        let model = Likelihood::new(&blim, &shards);
        let (mut step, mut before) = ([Evaluation::new(start, rates)], f64::NEG_INFINITY);
        for _ in 0..AUDITION.0 {
            em::expect(&model, &mut step, self.watch)?;
            self.pay(blim.states.len(), 1);
            let [Evaluation { point, tally }] = &mut step;
            let gain = tally.log_likelihood - std::mem::replace(&mut before, tally.log_likelihood);
            let behind = best.score - tally.log_likelihood + charge(tally);
            if behind > AUDITION.1 * gain {
                return Ok(false);
            }
            self.rules
                .maximise(&tally.rates, &mut point[..rates], &mut vec![0.0; rates]);
            (point[rates..].iter_mut().zip(&tally.weights))
                .for_each(|(weight, count)| *weight = (count / self.students).max(1e-12));
            if behind < 0.0 {
                break;
            }
        }
        let [Evaluation { point, .. }] = step;
        Ok(self.prefer(best, self.climb(shape, blim, point, STOPPING, charge)?))
    }

    /// The same for one that is fitted. A gain within the fits' precision is none.
    pub fn prefer(&self, best: &mut Trial, rival: Trial) -> bool {
        let is_better = rival.score > best.score + 2.0 * STOPPING.tolerance;
        if is_better {
            *best = rival;
        }
        is_better
    }

    pub fn posteriors(&self, trial: &Trial, least: f64) -> Result<Vec<Vec<Share>>> {
        self.pay(trial.blim.states.len(), 4);
        posteriors(&trial.blim, &trial.point, self.data, least, self.watch)
    }

    /// Per item, the right and wrong answers of a state's students.
    pub fn answers(&self, shares: &[Share]) -> Vec<Count> {
        let (mut counts, patterns) = (vec![Count::default(); self.items], &self.data.patterns);
        for share in shares.iter().filter(|share| share.posterior > 1e-3) {
            let ((seen, right), weight) = (
                patterns.get(share.pattern as usize),
                patterns.weights[share.pattern as usize],
            );
            members(seen)
                .for_each(|item| counts[item].record(has(right, item), weight * share.posterior));
        }
        counts
    }
}

/// The number of members that two shapes differ in.
pub fn differences(a: &Sets, b: &Sets) -> f64 {
    (a.words.iter().zip(&b.words))
        .map(|(a, b)| f64::from((a ^ b).count_ones()))
        .sum()
}

/// The log-likelihood of some answers at their own share of right ones.
pub fn at_best(count: Count) -> f64 {
    count.log_likelihood(((count.yes + 1e-9) / (count.total() + 2e-9)).clamp(1e-12, 1.0 - 1e-12))
}
