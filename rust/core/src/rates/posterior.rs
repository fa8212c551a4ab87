//! A rate's posterior within its bounds, and its logit between them.

use rand::RngExt;
use rand_distr::Exp1;

use super::{Count, Rule, Rules};
use crate::replicates::Random;

pub fn logistic(logit: f64) -> f64 {
    1.0 / (1.0 + (-logit).exp())
}

impl Count {
    pub fn log_likelihood(self, rate: f64) -> f64 {
        self.yes * rate.ln() + self.no * (1.0 - rate).ln()
    }
}

impl Rule {
    /// The prior's density is Beta(yes, no), with each count raised to at least 1. So it is flat
    /// without a prior, and otherwise has its mean where the fit is pulled to.
    pub fn log_density_shape(&self) -> Count {
        Count {
            yes: (self.prior.yes - 1.0).max(0.0),
            no: (self.prior.no - 1.0).max(0.0),
        }
    }

    pub fn at_logit(&self, logit: f64) -> f64 {
        self.lower + (self.upper - self.lower) * logistic(logit)
    }

    /// 0 for a fixed rate.
    pub fn logit_of(&self, rate: f64) -> f64 {
        if self.is_fixed() {
            return 0.0;
        }
        let share = ((rate - self.lower) / (self.upper - self.lower)).clamp(1e-3, 1.0 - 1e-3);
        (share / (1.0 - share)).ln()
    }

    /// The slope, in the logit, of the log-likelihood of these counts.
    pub fn logit_slope(&self, rate: f64, count: Count) -> f64 {
        if self.is_fixed() {
            return 0.0;
        }
        let stretch = (rate - self.lower) * (self.upper - rate) / (self.upper - self.lower);
        (count.yes / rate - count.no / (1.0 - rate)) * stretch
    }
}

impl Rules {
    /// In order, the rates that are linked to a guess and a slip whose sum exceeds 1.
    pub fn crossed(&self, rates: &[f64]) -> Vec<usize> {
        let mut crossed: Vec<usize> = (self.linked.iter())
            .filter(|orders| {
                orders
                    .iter()
                    .any(|order| order.is_broken(|index| rates[index]))
            })
            .flat_map(|orders| orders.iter().flat_map(|order| [order.low, order.high]))
            .collect();
        crossed.sort_unstable();
        crossed
    }

    /// Moves each rate to a draw from its posterior given `counts` and the others.
    pub fn draw(&self, counts: &[Count], rates: &mut [f64], random: &mut Random) {
        let mut touching = vec![Vec::new(); rates.len()];
        for order in self.linked.iter().flatten() {
            touching[order.low].push(order);
            touching[order.high].push(order);
        }
        for (at, (rule, orders)) in self.rates.iter().zip(touching).enumerate() {
            let (mut low, mut high) = (rule.lower, rule.upper);
            for order in orders {
                let other = rates[order.low + order.high - at];
                match (order.is_slip, at == order.low) {
                    (true, _) => high = high.min(1.0 - other),
                    (false, true) => high = high.min(other),
                    (false, false) => low = low.max(other),
                }
            }
            if low < high {
                rates[at] = slice(
                    counts[at] + rule.log_density_shape(),
                    rates[at],
                    (low, high),
                    random,
                );
            }
        }
    }
}

/// One step of slice sampling (Neal 2003), which needs nothing special for a truncated density.
fn slice(shape: Count, now: f64, (mut low, mut high): (f64, f64), random: &mut Random) -> f64 {
    let level = shape.log_likelihood(now) - random.sample::<f64, _>(Exp1);
    while high - low > 1e-14 {
        let rate = low + (high - low) * random.random::<f64>();
        if shape.log_likelihood(rate) >= level {
            return rate;
        }
        *(if rate < now { &mut low } else { &mut high }) = rate;
    }
    now
}
