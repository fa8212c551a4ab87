//! The one rule for every rate: add the prior, clip to the bounds, keep guess + slip <= 1.
//!
//! Tied rates are one parameter, into which a model pools their counts. A fixed rate is one whose
//! bounds meet.

mod monotone;
mod posterior;
#[cfg(test)]
mod tests;

pub use posterior::logistic;

/// Rates stay this far from 0 and 1, where EM could never leave and new data could be impossible,
/// unless their bounds leave no such room.
pub const EDGE: f64 = 1e-10;

/// Expected or prior counts of an event happening and not happening.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Count {
    pub yes: f64,
    pub no: f64,
}

impl Count {
    #[inline]
    pub fn total(self) -> f64 {
        self.yes + self.no
    }

    #[inline]
    pub fn record(&mut self, happened: bool, amount: f64) {
        *(if happened {
            &mut self.yes
        } else {
            &mut self.no
        }) += amount;
    }
}

impl std::ops::Add for Count {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            yes: self.yes + other.yes,
            no: self.no + other.no,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Rule {
    pub lower: f64,
    pub upper: f64,
    pub prior: Count,
}

impl Rule {
    pub fn new(lower: f64, upper: f64, prior: Count) -> Self {
        let (inner_lower, inner_upper) = (lower.max(EDGE), upper.min(1.0 - EDGE));
        let (lower, upper) = if inner_lower < inner_upper {
            (inner_lower, inner_upper)
        } else {
            (lower, upper)
        };
        Self {
            lower,
            upper,
            prior,
        }
    }

    #[inline]
    pub fn is_fixed(&self) -> bool {
        self.lower == self.upper
    }

    #[inline]
    pub fn clip(&self, rate: f64) -> f64 {
        rate.max(self.lower).min(self.upper)
    }

    /// The maximum of Stefanutti and Robusto's barrier objective, in the form that does not cancel.
    fn barrier_root(&self, yes: f64, total: f64, penalty: f64) -> f64 {
        let scale = total + 2.0 * penalty;
        let half_sum = (yes + 2.0 * penalty + self.upper * (total + penalty)) / (2.0 * scale);
        let product = self.upper * (yes + penalty) / scale;
        product / (half_sum + (half_sum * half_sum - product).max(0.0).sqrt())
    }
}

/// A guess and a slip, by parameter index, whose sum may not exceed 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pair {
    pub guess: usize,
    pub slip: usize,
}

/// Two chances of a right answer, by parameter index, of which `low` may not exceed `high`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Order {
    pub low: usize,
    pub high: usize,
    /// Then the higher chance is 1 minus its parameter.
    pub is_slip: bool,
}

impl Order {
    #[inline]
    fn is_broken(self, rate: impl Fn(usize) -> f64) -> bool {
        if self.is_slip {
            rate(self.low) + rate(self.high) > 1.0
        } else {
            rate(self.low) > rate(self.high)
        }
    }
}

impl From<Pair> for Order {
    fn from(Pair { guess, slip }: Pair) -> Self {
        Self {
            low: guess,
            high: slip,
            is_slip: true,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Rules {
    pub rates: Vec<Rule>,
    /// The log-barrier's weight; 0 gives the exact step.
    pub penalty: f64,
    /// Groups of orders that share parameters.
    linked: Vec<Vec<Order>>,
}

impl Rules {
    pub fn new(rates: Vec<Rule>, pairs: Vec<Pair>) -> Self {
        Self::ordered(rates, pairs.into_iter().map(Order::from).collect())
    }

    pub fn ordered(rates: Vec<Rule>, orders: Vec<Order>) -> Self {
        let linked = monotone::link(orders, rates.len());
        Self {
            rates,
            penalty: 0.0,
            linked,
        }
    }

    /// The M-step. A rate without evidence keeps the value it has in `rates`.
    ///
    /// `evidence` receives the counts, prior included, behind each rate.
    pub fn maximise(&self, counts: &[Count], rates: &mut [f64], evidence: &mut [f64]) {
        for (((rule, count), rate), total) in (self.rates.iter().zip(counts))
            .zip(&mut *rates)
            .zip(&mut *evidence)
        {
            let yes = count.yes + rule.prior.yes;
            *total = count.total() + rule.prior.total();
            if self.penalty > 0.0 && !rule.is_fixed() {
                *rate = rule.barrier_root(yes, *total, self.penalty);
            } else if *total > 0.0 {
                *rate = yes / *total;
            }
        }
        self.constrain(rates, evidence);
    }

    /// Moves `rates` to the likeliest allowed values, each being a share of `evidence` trials.
    pub fn constrain(&self, rates: &mut [f64], evidence: &[f64]) {
        let clipped = |rates: &[f64], index: usize| self.rates[index].clip(rates[index]);
        for orders in &self.linked {
            if (orders.iter()).any(|order| order.is_broken(|index| clipped(rates, index))) {
                monotone::restore(orders, &self.rates, rates, evidence);
            }
        }
        for (rate, rule) in rates.iter_mut().zip(&self.rates) {
            *rate = rule.clip(*rate);
        }
    }

    /// What the prior and the barrier add to the log-likelihood.
    pub fn log_prior(&self, rates: &[f64]) -> f64 {
        let term = |weight: f64, value: f64| {
            if weight > 0.0 {
                weight * value.ln()
            } else {
                0.0
            }
        };
        (self.rates.iter().zip(rates))
            .filter(|(rule, _)| !rule.is_fixed())
            .map(|(rule, &rate)| {
                term(rule.prior.yes + self.penalty, rate)
                    + term(rule.prior.no, 1.0 - rate)
                    + term(self.penalty, (rule.upper - rate).max(f64::MIN_POSITIVE))
            })
            .sum()
    }

    /// An allowed start near `wanted`, and off the bounds and the line guess + slip = 1.
    pub fn start_at(&self, wanted: impl Iterator<Item = f64>) -> Vec<f64> {
        let mut rates: Vec<f64> = (self.rates.iter().zip(wanted))
            .map(|(rule, rate)| {
                let margin = 0.005 * (rule.upper - rule.lower);
                rate.max(rule.lower + margin).min(rule.upper - margin)
            })
            .collect();
        for Pair { guess, slip } in self.pairs() {
            let sum = rates[guess] + rates[slip];
            let least = self.rates[guess].lower + self.rates[slip].lower;
            if sum >= 1.0 && sum > least {
                let shrink = 0.9 * (1.0 - least) / (sum - least);
                for index in [guess, slip] {
                    let lower = self.rates[index].lower;
                    rates[index] = lower + (rates[index] - lower) * shrink.max(0.0);
                }
            }
        }
        if self.linked.iter().flatten().any(|order| !order.is_slip) {
            self.constrain(&mut rates, &vec![1.0; self.rates.len()]);
        }
        rates
    }

    fn pairs(&self) -> impl Iterator<Item = Pair> {
        let orders = self.linked.iter().flatten().filter(|order| order.is_slip);
        orders.map(|order| Pair {
            guess: order.low,
            slip: order.high,
        })
    }

    /// A start at the given share of the way from each lower bound to its upper one.
    pub fn start_across(&self, shares: impl Iterator<Item = f64>) -> Vec<f64> {
        let mut shares: Vec<f64> = shares.take(self.rates.len()).collect();
        let place = |index: usize, share: f64| {
            let rule = &self.rates[index];
            rule.lower + share * (rule.upper - rule.lower)
        };
        // Mirroring keeps a uniform draw uniform over the monotone triangle.
        for Pair { guess, slip } in self.pairs() {
            if place(guess, shares[guess]) + place(slip, shares[slip]) > 1.0 {
                (shares[guess], shares[slip]) = (1.0 - shares[slip], 1.0 - shares[guess]);
            }
        }
        self.start_at(
            shares
                .iter()
                .enumerate()
                .map(|(index, &share)| place(index, share)),
        )
    }
}
