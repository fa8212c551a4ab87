//! Hamiltonian Monte Carlo for any model whose point is all rates.
//!
//! The E-step's counts are the likelihood's slope in each rate's logit. The chains move in step, so
//! that a kernel can hold one in each vector lane.

use rand::RngExt;
use rand_distr::{Exp1, StandardNormal};

use super::{CHAINS, Draws, variance};
use crate::em::{self, Evaluation, Model};
use crate::rates::Rules;
use crate::replicates::Random;
use crate::{Result, Watch};

/// After each of these stretches of warm-up, every rate's scale is measured again.
const WARM_UP: [usize; 3] = [15, 25, 30];
const ACCEPTANCE: f64 = 0.8;
/// The mean length of a path, in posterior SDs.
const PATH: f64 = 1.8;
const MOST_STEPS: f64 = 40.0;

#[derive(Clone)]
struct Particle {
    logits: Vec<f64>,
    slopes: Vec<f64>,
    momenta: Vec<f64>,
    rates: Vec<f64>,
    log_density: f64,
}

impl Particle {
    fn energy(&self) -> f64 {
        em::dot(&self.momenta, &self.momenta) / 2.0 - self.log_density
    }

    fn push(&mut self, steps: &[f64]) {
        for ((momentum, slope), step) in self.momenta.iter_mut().zip(&self.slopes).zip(steps) {
            *momentum += step / 2.0 * slope;
        }
    }

    /// Rates that would cross guess + slip = 1 stay, and turn back; this keeps the path reversible.
    fn drift(&mut self, steps: &[f64], rules: &Rules, moved: &mut [f64]) {
        for (at, rule) in rules.rates.iter().enumerate() {
            moved[at] = rule.at_logit(self.logits[at] + steps[at] * self.momenta[at]);
        }
        let blocked = rules.crossed(moved);
        for (at, (logit, momentum)) in self.logits.iter_mut().zip(&mut self.momenta).enumerate() {
            if blocked.binary_search(&at).is_ok() {
                (*momentum, moved[at]) = (-*momentum, self.rates[at]);
            } else {
                *logit += steps[at] * *momentum;
            }
        }
        self.rates.copy_from_slice(moved);
    }

    fn measure(&mut self, evaluation: &Evaluation, rules: &Rules) {
        self.log_density = evaluation.tally.log_likelihood;
        for (at, rule) in rules.rates.iter().enumerate() {
            self.slopes[at] = 0.0;
            if !rule.is_fixed() {
                let (rate, shape) = (self.rates[at], rule.log_density_shape());
                let (below, above) = (rate - rule.lower, rule.upper - rate);
                self.log_density += shape.log_likelihood(rate) + (below * above).ln();
                self.slopes[at] = rule.logit_slope(rate, evaluation.tally.rates[at] + shape)
                    + (above - below) / (rule.upper - rule.lower);
            }
        }
    }
}

struct Sampler<'a, M> {
    model: &'a M,
    rules: &'a Rules,
    chains: Vec<Particle>,
    evaluations: Vec<Evaluation>,
    /// Per rate, about its posterior SD in logits; and the step, as a share of that.
    scales: Vec<f64>,
    step: f64,
}

impl<M: Model> Sampler<'_, M> {
    /// Moves every chain once, and returns the mean chance that a move was accepted.
    fn advance(&mut self, random: &mut Random, watch: &Watch) -> Result<f64> {
        for momentum in self.chains.iter_mut().flat_map(|chain| &mut chain.momenta) {
            *momentum = random.sample(StandardNormal);
        }
        let step = self.step * random.random_range(0.7..1.3);
        let steps: Vec<f64> = self.scales.iter().map(|scale| scale * step).collect();
        let mut moved = self.chains.clone();
        for _ in 0..(PATH / self.step).clamp(2.0, MOST_STEPS).round() as usize {
            for (particle, evaluation) in moved.iter_mut().zip(&mut self.evaluations) {
                particle.push(&steps);
                particle.drift(&steps, self.rules, &mut evaluation.point);
            }
            em::expect(self.model, &mut self.evaluations, watch)?;
            for (particle, evaluation) in moved.iter_mut().zip(&self.evaluations) {
                particle.measure(evaluation, self.rules);
                particle.push(&steps);
            }
        }
        let mut acceptance = 0.0;
        for (chain, particle) in self.chains.iter_mut().zip(moved) {
            let rise = particle.energy() - chain.energy();
            if rise.is_finite() {
                acceptance += (-rise).exp().min(1.0) / CHAINS as f64;
                if rise < random.sample(Exp1) {
                    *chain = particle;
                }
            }
        }
        Ok(acceptance)
    }

    fn tune(&mut self, moves: usize, random: &mut Random, watch: &Watch) -> Result<Vec<Vec<f64>>> {
        let mut visited = vec![Vec::new(); self.scales.len()];
        for done in 0..moves {
            let surplus = self.advance(random, watch)? - ACCEPTANCE;
            self.step *= (2.0 * surplus / (1.0 + done as f64).sqrt()).exp();
            self.step = self.step.min(1.0);
            for (at, logits) in visited.iter_mut().enumerate() {
                logits.extend(self.chains.iter().map(|chain| chain.logits[at]));
            }
        }
        Ok(visited)
    }
}

/// At least `draws` draws, from chains that start at `fit`.
pub fn sample(
    model: &impl Model,
    rules: &Rules,
    fit: &[f64],
    draws: usize,
    random: &mut Random,
    watch: &Watch,
) -> Result<Draws> {
    let (rates, count) = (rules.start_at(fit.iter().copied()), fit.len());
    let mut evaluation = Evaluation::new(rates.clone(), count);
    em::expect(model, std::slice::from_mut(&mut evaluation), watch)?;
    let mut start = Particle {
        logits: (rules.rates.iter().zip(&rates))
            .map(|(rule, &rate)| rule.logit_of(rate))
            .collect(),
        slopes: vec![0.0; count],
        momenta: vec![0.0; count],
        rates,
        log_density: 0.0,
    };
    start.measure(&evaluation, rules);
    // To begin with, the scale that a rate would have if every state were seen.
    let seen = |at: usize| {
        let counts = evaluation.tally.rates[at] + rules.rates[at].prior;
        (1.0 / (counts.yes + 1.0) + 1.0 / (counts.no + 1.0)).sqrt()
    };
    let mut sampler = Sampler {
        model,
        rules,
        chains: vec![start; CHAINS],
        scales: (0..count).map(seen).collect(),
        evaluations: vec![evaluation; CHAINS],
        step: 0.3,
    };
    for moves in WARM_UP {
        let visited = sampler.tune(moves, random, watch)?;
        for (scale, logits) in sampler.scales.iter_mut().zip(&visited) {
            *scale = (0.9 * variance(logits) + 0.1 * *scale * *scale)
                .sqrt()
                .min(2.0);
        }
    }
    sampler.tune(WARM_UP[0], random, watch)?;

    let mut kept = vec![Vec::new(); CHAINS];
    for _ in 0..draws.div_ceil(CHAINS) {
        sampler.advance(random, watch)?;
        for (values, chain) in kept.iter_mut().zip(&sampler.chains) {
            values.extend(&chain.rates);
        }
    }
    Ok(Draws::of_chains(&kept, count))
}
