//! Fitting one structure to one set of patterns.

use rand::RngExt;

use super::expect::Likelihood;
use super::nearest::Nearest;
use super::population::Mixture;
use super::{Blim, Population, Prepared};
use crate::em::{self, Maximum, Model, Search, Stop};
use crate::rates::Rules;
use crate::replicates::stream;
use crate::{Result, Watch};

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    MaximumLikelihood,
    MinimumDiscrepancy,
    /// Maximum likelihood with each pattern confined to its nearest states.
    Confined,
}

/// A structure with everything that says how to fit it.
pub struct Candidate {
    pub blim: Blim,
    pub population: Population,
    pub rules: Rules,
    pub method: Method,
    /// Follow a falling log-barrier in place of the exact bounded step.
    pub barrier: bool,
    /// A point to take the place of the first start.
    pub warm: Option<Vec<f64>>,
    pub search: Search,
}

pub struct Fit {
    pub maximum: Maximum,
    pub log_likelihood: f64,
    pub g2: f64,
    pub x2: f64,
}

impl Candidate {
    pub fn fit(&self, data: &Prepared, watch: &Watch) -> Result<Fit> {
        let (blim, states) = (&self.blim, self.blim.states.len());
        let shards: Vec<_> = data
            .groups()
            .iter()
            .map(|group| group.shards(states))
            .collect();
        let likelihoods = || shards.iter().map(|shards| Likelihood::new(blim, shards));
        let maximum = if self.method == Method::MaximumLikelihood {
            self.climb(likelihoods().collect(), data, watch)?
        } else {
            let nearest = Nearest {
                blim,
                patterns: &data.patterns,
                shards: data.patterns.shards(states),
                equal_shares: self.method == Method::MinimumDiscrepancy,
            };
            self.climb(vec![nearest], data, watch)?
        };

        let (mut log_likelihood, mut g2, mut x2) = (0.0, 0.0, 0.0);
        let (rates, groups) = self.population.split(&maximum.best.evaluation.point);
        for ((own, likelihood), Prepared { patterns, .. }) in
            groups.zip(likelihoods()).zip(data.groups())
        {
            let logs = likelihood.log_marginals(
                &[rates, &self.population.probabilities(own)].concat(),
                watch,
            )?;
            for (booklet, students) in patterns.booklets() {
                for (&count, &log) in patterns.weights[booklet.clone()].iter().zip(&logs[booklet]) {
                    let log_ratio = (count / students).ln() - log;
                    log_likelihood += count * log;
                    g2 += 2.0 * count * log_ratio;
                    x2 += count * (log_ratio.exp() - 1.0);
                }
            }
        }
        Ok(Fit {
            maximum,
            log_likelihood,
            g2,
            x2,
        })
    }

    fn climb(&self, groups: Vec<impl Model>, data: &Prepared, watch: &Watch) -> Result<Maximum> {
        let model = Mixture {
            population: &self.population,
            groups,
            shares: data.shares(),
        };
        let start = |number| model.for_driver(self.start(number));
        let mut maximum = self.solve(&model, model.rules(self.rules.clone()), start, watch)?;
        let point = &mut maximum.best.evaluation.point;
        *point = model.of_driver(std::mem::take(point));
        if self.population.groups > 1 && self.population.higher_order.is_none() {
            // The search leaves each group's sum as far from 1 as its tolerance allows.
            for own in point[self.rules.rates.len()..].chunks_mut(self.population.states) {
                let total: f64 = own.iter().sum();
                own.iter_mut().for_each(|probability| *probability /= total);
            }
        }
        Ok(maximum)
    }

    fn solve(
        &self,
        model: &impl Model,
        mut rules: Rules,
        start: impl Fn(usize) -> Vec<f64> + Sync,
        watch: &Watch,
    ) -> Result<Maximum> {
        if !self.barrier {
            return em::fit(
                model,
                &rules,
                self.search.starts,
                start,
                self.search.stopping,
                watch,
            );
        }
        rules.penalty = 0.01;
        let mut maximum = em::fit(
            model,
            &rules,
            self.search.starts,
            start,
            self.search.stopping,
            watch,
        )?;
        while rules.penalty > 1e-8 && maximum.best.stop != Stop::Impossible {
            rules.penalty /= 10.0;
            let resume = |_| maximum.best.evaluation.point.clone();
            let mut next = em::fit(model, &rules, 1, resume, self.search.stopping, watch)?.best;
            next.iterations += maximum.best.iterations;
            maximum.best = next;
        }
        Ok(maximum)
    }

    /// Each partial chance lies on the way from guess to 1 - slip, as far as `bend` takes the share
    /// of its skills.
    fn with_partials(
        &self,
        mut rates: Vec<f64>,
        mut bend: impl FnMut(usize, f64) -> f64,
    ) -> Vec<f64> {
        for partial in &self.blim.partials {
            let [low, high] = self.blim.chances(&rates, partial.item, true);
            let share =
                f64::from(partial.held.count_ones()) / f64::from(partial.needed.count_ones());
            rates[partial.slot] = low + (high - low) * bend(partial.item, share);
        }
        rates
    }

    pub(super) fn start(&self, number: usize) -> Vec<f64> {
        let (rules, population) = (&self.rules, &self.population);
        let (size, has_curves) = (
            population.groups * population.width(),
            population.higher_order.is_some(),
        );
        let two_rates = rules.rates.len() - self.blim.partials.len();
        if number > 0 {
            let mut random = stream(self.search.seed, number as u64);
            // Low rates find the best maximum more often, but some tests do have high ones.
            let reach = if number.is_multiple_of(3) { 1.0 } else { 0.5 };
            let shares = std::iter::repeat_with(|| reach * random.random::<f64>()).take(two_rates);
            let rates = rules.start_across(shares.chain(std::iter::repeat(0.0)));
            let mut own: Vec<f64> = (0..population.width())
                .map(|_| random.sample(rand_distr::Exp1))
                .collect();
            let total: f64 = own.iter().sum();
            for (at, value) in own.iter_mut().enumerate() {
                *value = match (has_curves, at % 2) {
                    (true, 0) => random.random_range(0.5..3.0),
                    (true, _) => random.random_range(-1.0..1.0),
                    _ => *value / total,
                };
            }
            let powers: Vec<f64> = (self.blim.items.iter())
                .map(|_| random.random_range(-1.0..1.5f64).exp())
                .collect();
            let rates = self.with_partials(rates, |item, share| share.powf(powers[item]));
            return [rates, own.repeat(population.groups)].concat();
        }
        let plain = (rules.rates.iter()).map(|rule| f64::min(0.1, rule.upper / 2.0));
        let mut point = self.with_partials(rules.start_at(plain), |_, share| share);
        if has_curves {
            point.extend([1.0, 0.0].repeat(size / 2));
        } else {
            point.extend(vec![1.0 / population.states as f64; size]);
        }
        if let Some(warm) = &self.warm {
            // EM never leaves a probability of 0, so a warm start goes half way to the plain one.
            (point.iter_mut().zip(warm)).for_each(|(plain, warm)| *plain = (warm + *plain) / 2.0);
            let rates = rules.start_at(point.iter().copied());
            point[..rates.len()].copy_from_slice(&rates);
        }
        point
    }
}
