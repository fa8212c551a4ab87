//! Draws of the rates from their posterior, by Gibbs sampling.
//!
//! Maximum likelihood sets many probabilities to exactly 0, and data simulated from such a fit
//! understate what is unknown. So intervals come from here, and not from replicates.

use fearless_simd::prelude::*;
use rand::RngExt;
use rand_distr::Binomial;
use rayon::prelude::*;

use super::block::{BLOCK, Block};
use super::expect::{Assign, Counting};
use super::joint::sweep;
use super::state_prior::StatePrior;
use super::{Blim, Candidate, Prepared};
use crate::em::Tally;
use crate::posterior::{CHAINS, Draws};
use crate::products::Products;
use crate::rates::Rules;
use crate::replicates::{Random, stream};
use crate::{Result, Watch};

/// The draws kept of each chain. A chain that mixes slowly takes more sweeps between them.
const KEPT: usize = 200;
const ENOUGH_INDEPENDENT_DRAWS: f64 = 100.0;
const MOST_SWEEPS_PER_DRAW: usize = 256;
/// Chains stop growing once a round has visited this many pairs of pattern and state.
const MOST_WORK: usize = 1 << 30;
const WARM_UP: usize = 100;

/// `candidate.warm` is the fit. The chains run until the `watched` rates have mixed.
pub fn sample(
    candidate: &Candidate,
    data: &Prepared,
    watched: &[bool],
    seed: u64,
    watch: &Watch,
) -> Result<Draws> {
    let states = candidate.blim.states.len();
    let shards = data.shards(states);
    let mut chains = Chain::warmed_up(candidate, &shards, seed, watch)?;
    let mut sweeps = 1;
    loop {
        let draws = Draws::of_chains(
            &run(&mut chains, KEPT, sweeps, watched.len(), watch)?,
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

/// A few whole points from the posterior, end to end.
pub fn sample_models(
    candidate: &Candidate,
    data: &Prepared,
    seed: u64,
    watch: &Watch,
) -> Result<Vec<f64>> {
    let shards = data.shards(candidate.blim.states.len());
    let mut chains = Chain::warmed_up(candidate, &shards, seed, watch)?;
    let values = chains[0].point.len();
    Ok(run(&mut chains, 5, 10, values, watch)?.concat())
}

/// Per chain, the first `values` of each point drawn.
fn run(
    chains: &mut [Chain],
    draws: usize,
    sweeps: usize,
    values: usize,
    watch: &Watch,
) -> Result<Vec<Vec<f64>>> {
    let of_chain = |chain: &mut Chain| {
        let mut kept = Vec::with_capacity(draws * values);
        for _ in 0..draws {
            (0..sweeps).try_for_each(|_| chain.sweep(watch))?;
            kept.extend(&chain.point[..values]);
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
    blim: &'a Blim,
    rules: &'a Rules,
    shards: &'a [Products],
    prior: StatePrior<'a>,
    point: Vec<f64>,
    random: Random,
}

impl<'a> Chain<'a> {
    fn warmed_up(
        candidate: &'a Candidate,
        shards: &'a [Products],
        seed: u64,
        watch: &Watch,
    ) -> Result<Vec<Self>> {
        let Candidate { blim, rules, .. } = candidate;
        let mut point = candidate.start(0);
        if let Some(fit) = &candidate.warm {
            point[..rules.rates.len()].copy_from_slice(&rules.start_at(fit.iter().copied()));
        }
        // The last streams of a seed, as replicates have the first.
        let chain = |number| Self {
            blim,
            rules,
            shards,
            prior: StatePrior::new(&blim.states),
            point: point.clone(),
            random: stream(seed, u64::MAX - number),
        };
        let mut chains: Vec<Self> = (0..CHAINS as u64).map(chain).collect();
        run(&mut chains, 1, WARM_UP, 0, watch)?;
        Ok(chains)
    }

    fn sweep(&mut self, watch: &Watch) -> Result<()> {
        let mut tally = Tally::new(self.rules.rates.len(), self.blim.states.len());
        for shard in self.shards {
            let lottery = Lottery::new(&shard.weights, &mut self.random);
            sweep(
                self.blim,
                &self.point,
                shard,
                Counting(&mut tally, lottery),
                watch,
            )?;
        }
        let (rates, probabilities) = self.point.split_at_mut(tally.rates.len());
        self.rules.draw(&tally.rates, rates, &mut self.random);
        self.prior
            .draw(&tally.weights, probabilities, &mut self.random);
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
    fn assign<S: Simd>(&mut self, pattern: usize, expected: Block<S>) -> Option<Block<S>> {
        let tickets = &mut self.tickets[pattern];
        let passed = tickets.passed + expected.fold().reduce_sum() / tickets.pattern_weight;
        if passed < tickets.next {
            tickets.passed = passed;
            return None;
        }
        let mut students: [f64; BLOCK] = expected.to_array();
        for count in &mut students {
            *count = tickets.take(*count / tickets.pattern_weight, self.random);
        }
        Some(Block::from_array(expected.simd(), students))
    }
}
