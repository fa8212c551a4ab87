//! Fitting one structure to one set of patterns.

use rand::RngExt;

use super::expect::Likelihood;
use super::nearest::Nearest;
use super::{Blim, Prepared};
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
        let (blim, patterns) = (&self.blim, &data.patterns);
        let shards = &data.shards(blim.states.len());
        let likelihood = Likelihood { blim, shards };
        let maximum = if self.method == Method::MaximumLikelihood {
            self.climb(&likelihood, watch)?
        } else {
            let shards = patterns.shards(blim.states.len());
            let equal_shares = self.method == Method::MinimumDiscrepancy;
            self.climb(
                &Nearest {
                    blim,
                    patterns,
                    shards,
                    equal_shares,
                },
                watch,
            )?
        };

        let logs = likelihood.log_marginals(&maximum.best.evaluation.point, watch)?;
        let mut fit = Fit {
            maximum,
            log_likelihood: 0.0,
            g2: 0.0,
            x2: 0.0,
        };
        for (booklet, students) in patterns.booklets() {
            for (&count, &log) in patterns.weights[booklet.clone()].iter().zip(&logs[booklet]) {
                let log_ratio = (count / students).ln() - log;
                fit.log_likelihood += count * log;
                fit.g2 += 2.0 * count * log_ratio;
                fit.x2 += count * (log_ratio.exp() - 1.0);
            }
        }
        Ok(fit)
    }

    fn climb(&self, model: &impl Model, watch: &Watch) -> Result<Maximum> {
        let start = |number| self.start(number);
        if !self.barrier {
            return em::fit(
                model,
                &self.rules,
                self.search.starts,
                start,
                self.search.stopping,
                watch,
            );
        }
        let mut rules = self.rules.clone();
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

    pub(super) fn start(&self, number: usize) -> Vec<f64> {
        let (rules, states) = (&self.rules, self.blim.states.len());
        let uniform = 1.0 / states as f64;
        let plain = rules
            .rates
            .iter()
            .map(|rule| f64::min(0.1, rule.upper / 2.0));
        let (mut point, weights): (_, Vec<f64>) = match (number, &self.warm) {
            (0, None) => (rules.start_at(plain), vec![uniform; states]),
            (0, Some(warm)) => {
                // EM never leaves a probability of 0, so a warm start goes half way to the plain one.

                let mix = |(warm, plain): (&f64, f64)| (warm + plain) / 2.0;
                let weights = self
                    .blim
                    .weights(warm)
                    .iter()
                    .map(|weight| mix((weight, uniform)));
                (
                    rules.start_at(warm.iter().zip(plain).map(mix)),
                    weights.collect(),
                )
            }
            _ => {
                let mut random = stream(self.search.seed, number as u64);
                // Low rates find the best maximum more often, but some tests do have high ones.
                let reach = if number.is_multiple_of(3) { 1.0 } else { 0.5 };
                let rates =
                    rules.start_across(std::iter::repeat_with(|| reach * random.random::<f64>()));
                let draws: Vec<f64> = (0..states)
                    .map(|_| random.sample(rand_distr::Exp1))
                    .collect();
                let total: f64 = draws.iter().sum();
                (rates, draws.iter().map(|draw| draw / total).collect())
            }
        };
        point.extend(weights);
        point
    }
}
