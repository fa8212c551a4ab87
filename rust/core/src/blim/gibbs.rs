//! Draws of the parameters from their posterior, by Gibbs sampling.
//!
//! Maximum likelihood sets many probabilities to exactly 0, and data simulated from such a fit
//! understate what is unknown. So intervals come from here, and not from replicates.

use fearless_simd::prelude::*;
use rand::RngExt;
use rand_distr::Binomial;
use rayon::prelude::*;

use super::block::Block;
use super::expect::{Assign, Counting};
use super::joint::sweep;
use super::state_prior::StatePrior;
use super::{Candidate, Prepared, higher_order};
use crate::em::Tally;
use crate::posterior::{CHAINS, Draws};
use crate::replicates::{Random, stream};
use crate::sets::{Sets, members};
use crate::{Result, Watch};

/// The draws kept of each chain. A chain that mixes slowly takes more sweeps between them.
const KEPT: usize = 200;
const ENOUGH_INDEPENDENT_DRAWS: f64 = 100.0;
const MOST_SWEEPS_PER_DRAW: usize = 256;
/// Chains stop growing once a round has visited this many pairs of pattern and state.
const MOST_WORK: usize = 1 << 30;
const WARM_UP: usize = 100;

/// `candidate.warm` is the fit. The chains run until the `watched` values have mixed.
///
/// A draw holds the rates and then, per group, the share of students with each of `features`, which
/// has a set per state; and with each skill, if they follow a trait.
pub fn sample(
    candidate: &Candidate,
    data: &Prepared,
    features: &Sets,
    watched: &[bool],
    seed: u64,
    watch: &Watch,
) -> Result<Draws> {
    let (states, population) = (candidate.blim.states.len(), &candidate.population);
    let shares = |point: &[f64]| {
        let (rates, groups) = population.split(point);
        let mut values = rates.to_vec();
        for own in groups {
            let mut sums = vec![0.0; features.universe];
            for (set, probability) in features.iter().zip(population.probabilities(own)) {
                members(set).for_each(|feature| sums[feature] += probability);
            }
            values.extend(sums);
            values.extend(
                population
                    .higher_order
                    .iter()
                    .flat_map(|model| model.flow(own).shares()),
            );
        }
        values
    };
    let mut chains = Chain::warmed_up(candidate, data, seed, watch)?;
    let mut sweeps = 1;
    loop {
        let draws = Draws::of_chains(
            &run(&mut chains, KEPT, sweeps, &shares, watch)?,
            watched.len(),
        );
        let least = (draws.independent.iter().zip(watched).filter(|(_, is)| **is))
            .fold(f64::MAX, |least, (&count, _)| least.min(count));
        let work = CHAINS * KEPT * sweeps * data.patterns.len() * states;
        if least >= ENOUGH_INDEPENDENT_DRAWS || sweeps >= MOST_SWEEPS_PER_DRAW || work > MOST_WORK {
            return Ok(draws);
        }
        sweeps *= if least < ENOUGH_INDEPENDENT_DRAWS / 2.0 {
            4
        } else {
            2
        };
    }
}

/// A few models from the posterior, end to end: the rates, and each group's probabilities.
pub fn sample_models(
    candidate: &Candidate,
    data: &Prepared,
    seed: u64,
    watch: &Watch,
) -> Result<Vec<f64>> {
    let mut chains = Chain::warmed_up(candidate, data, seed, watch)?;
    Ok(run(
        &mut chains,
        5,
        10,
        &|point| candidate.population.by_group(point),
        watch,
    )?
    .concat())
}

/// Per chain, what `keep` makes of each point drawn.
fn run(
    chains: &mut [Chain],
    draws: usize,
    sweeps: usize,
    keep: &(impl Fn(&[f64]) -> Vec<f64> + Sync),
    watch: &Watch,
) -> Result<Vec<Vec<f64>>> {
    let of_chain = |chain: &mut Chain| {
        let mut kept = Vec::new();
        for _ in 0..draws {
            (0..sweeps).try_for_each(|_| chain.sweep(watch))?;
            kept.extend(keep(&chain.point));
        }
        Ok(kept)
    };
    chains
        .par_iter_mut()
        .with_max_len(1)
        .map(of_chain)
        .collect()
}

struct Chain<'a> {
    candidate: &'a Candidate,
    data: &'a Prepared,
    /// Per group.
    priors: Vec<StatePrior<'a>>,
    point: Vec<f64>,
    random: Random,
}

impl<'a> Chain<'a> {
    fn warmed_up(
        candidate: &'a Candidate,
        data: &'a Prepared,
        seed: u64,
        watch: &Watch,
    ) -> Result<Vec<Self>> {
        let Candidate {
            blim,
            rules,
            population,
            ..
        } = candidate;
        let mut point = candidate.start(0);
        if let Some(fit) = &candidate.warm {
            point[..rules.rates.len()].copy_from_slice(&rules.start_at(fit.iter().copied()));
        }
        // The last streams of a seed, as replicates have the first.
        let chain = |number| Self {
            candidate,
            data,
            priors: (0..population.groups)
                .map(|_| StatePrior::new(&blim.states))
                .collect(),
            point: point.clone(),
            random: stream(seed, u64::MAX - number),
        };
        let mut chains: Vec<Self> = (0..CHAINS as u64).map(chain).collect();
        run(&mut chains, 1, WARM_UP, &|_| Vec::new(), watch)?;
        Ok(chains)
    }

    fn sweep(&mut self, watch: &Watch) -> Result<()> {
        let (
            Candidate {
                blim,
                rules,
                population,
                ..
            },
            random,
        ) = (self.candidate, &mut self.random);
        let mut tally = Tally::new(rules.rates.len(), population.states);
        let (rates, groups) = self.point.split_at_mut(rules.rates.len());
        for ((own, data), prior) in (groups
            .chunks_mut(population.width())
            .zip(self.data.groups()))
        .zip(&mut self.priors)
        {
            let flow = population
                .higher_order
                .as_ref()
                .map(|model| model.flow(own));
            let point = [
                &*rates,
                &flow
                    .as_ref()
                    .map_or_else(|| own.to_vec(), |flow| flow.probabilities()),
            ]
            .concat();
            tally.weights.fill(0.0);
            for shard in data.shards(population.states).iter() {
                sweep(
                    blim,
                    &point,
                    shard,
                    Counting(&mut tally, Lottery::new(&shard.weights, random)),
                    watch,
                )?;
            }
            let Some(flow) = flow else {
                prior.draw(&tally.weights, own, random);
                continue;
            };
            for (curve, holders) in own.chunks_mut(2).zip(flow.drawn(&tally.weights, random)) {
                higher_order::draw(curve, &holders, random);
            }
        }
        rules.draw(&tally.rates, rates, random);
        Ok(())
    }
}

/// A pattern's students, as uniform draws along the running sum of its posterior.
struct Tickets {
    /// Those not yet given a state, and what each weighs.
    left: u64,
    weight: f64,
    pattern_weight: f64,
    /// The running sum so far, and the least draw above it.
    passed: f64,
    next: f64,
}

impl Tickets {
    fn draw_next(&mut self, random: &mut Random) {
        let above: f64 = random.random();
        self.next = match self.left {
            0 => f64::INFINITY,
            1 => 1.0 - (1.0 - self.passed) * above,
            left => 1.0 - (1.0 - self.passed) * above.powf(1.0 / left as f64),
        };
    }

    /// The weight of the students who fall to a state with this much of the posterior.
    fn take(&mut self, posterior: f64, random: &mut Random) -> f64 {
        self.passed += posterior;
        if self.passed < self.next {
            return 0.0;
        }
        let mut taken = 1;
        if self.left > 1 {
            let chance = ((self.passed - self.next) / (1.0 - self.next)).min(1.0);
            taken += random.sample(Binomial::new(self.left - 1, chance).expect("it is a chance"));
        }
        self.left -= taken;
        self.draw_next(random);
        taken as f64 * self.weight
    }
}

/// Gives each student one state, in place of a share of each.
struct Lottery<'a> {
    tickets: Vec<Tickets>,
    random: &'a mut Random,
}

impl<'a> Lottery<'a> {
    fn new(weights: &[f64], random: &'a mut Random) -> Self {
        let tickets = |&pattern_weight: &f64| {
            let students = pattern_weight.ceil();
            let mut tickets = Tickets {
                left: students as u64,
                weight: pattern_weight / students,
                pattern_weight,
                passed: 0.0,
                next: 0.0,
            };
            tickets.draw_next(random);
            tickets
        };
        let tickets = weights.iter().map(tickets).collect();
        Self { tickets, random }
    }
}

impl Assign for Lottery<'_> {
    #[inline(always)]
    fn assign<S: Simd, const V: usize>(
        &mut self,
        pattern: usize,
        expected: Block<S, V>,
    ) -> Option<Block<S, V>> {
        let tickets = &mut self.tickets[pattern];
        let passed = tickets.passed + expected.fold().reduce_sum() / tickets.pattern_weight;
        if passed < tickets.next {
            tickets.passed = passed;
            return None;
        }
        let students = expected.to_array();
        Some(Block::from_fn(expected.simd(), |lane| {
            tickets.take(students[lane] / tickets.pattern_weight, self.random)
        }))
    }
}
