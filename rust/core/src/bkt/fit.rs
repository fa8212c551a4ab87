//! Fitting every skill of a log, and drawing from the posterior.

use rand::{RngExt, seq::SliceRandom};
use rayon::prelude::*;

use super::Log;
use super::expect::Likelihood;
use super::layout::{ByRate, GUESS, Layout, Parameters, RATES, SLIP, Unit};
use super::sequences::Sequences;
use crate::em::{self, Evaluation, Maximum, Search};
use crate::posterior::{self, Draws};
use crate::products::Products;
use crate::rates::{Count, EDGE, Rule, Rules};
use crate::replicates::stream;
use crate::{Result, Watch};

const PLAUSIBLE: [f64; RATES] = [0.4, 0.15, 0.2, 0.1, 0.02];
/// Where random starts seldom lead: students who hardly learn, or of whom none or all know at first.
const CORNERS: [[f64; RATES]; 8] = [
    [0.5, 0.005, 0.3, 0.05, 0.01],
    [0.5, 0.005, 0.7, 0.01, 0.01],
    [0.9, 0.005, 0.1, 0.2, 0.01],
    [0.1, 0.005, 0.2, 0.3, 0.01],
    [0.01, 0.02, 0.3, 0.1, 0.01],
    [0.01, 0.02, 0.8, 0.02, 0.01],
    [0.01, 0.7, 0.3, 0.3, 0.01],
    [0.95, 0.6, 0.02, 0.05, 0.01],
];

/// A log, made ready for any number of fits.
pub struct Tracing {
    pub layout: Layout,
    pub(super) parameters: Parameters,
    /// Per unit; none if it has no rows here.
    shards: Vec<Vec<Products>>,
}

/// Everything but the data that decides a fit.
#[derive(Clone)]
pub struct Task {
    /// Per skill.
    pub rules: ByRate<Rule>,
    /// Per skill, the rate that its classes are pulled to; and by how many answers' worth.
    pub centres: ByRate<f64>,
    pub strengths: Vec<f64>,
    /// Per stratum, to take the place of the first start.
    pub warm: Option<ByRate<f64>>,
    pub search: Search,
    /// Further starts for a unit whose first ones disagree.
    pub more_starts: usize,
}

/// Strata and skills without rows are left at 0.
pub struct Fitted {
    /// Per stratum.
    pub rates: ByRate<f64>,
    pub counts: ByRate<Count>,
    /// Per unit.
    pub maxima: Vec<Option<Maximum>>,
}

impl Tracing {
    pub fn new(log: Log, layout: Layout, watch: &Watch) -> Result<Self> {
        let parameters = layout.parameters();
        let shards = (parameters.units.par_iter().with_max_len(1))
            .map(|unit| {
                watch
                    .check()
                    .map(|()| Sequences::new(log, &unit.skills).shards())
            })
            .collect::<Result<_>>()?;
        Ok(Self {
            layout,
            parameters,
            shards,
        })
    }

    pub(super) fn likelihood(&self, unit: usize) -> Likelihood<'_> {
        Likelihood {
            slots: &self.parameters.slots,
            shards: &self.shards[unit],
        }
    }

    /// Each parameter's rule. A class has an equal share of its skill's prior, and a pull.
    fn rules(&self, task: &Task) -> Vec<Rule> {
        let mut classes = vec![vec![0.0; self.layout.skills()]; task.rules.len()];
        self.parameters
            .owners
            .iter()
            .for_each(|&(rate, skill)| classes[rate][skill] += 1.0);
        let rule = |&(rate, skill): &(usize, usize)| {
            let (rule, share) = (task.rules[rate][skill], classes[rate][skill]);
            let (centre, strength) = (task.centres[rate][skill], task.strengths[rate]);
            let yes = rule.prior.yes / share + strength * centre;
            let no = rule.prior.no / share + strength * (1.0 - centre);
            Rule {
                prior: Count { yes, no },
                ..rule
            }
        };
        self.parameters.owners.iter().map(rule).collect()
    }

    /// Does `work` for each unit that has rows, with its number, its rules and any warm start.
    fn per_unit<T: Send>(
        &self,
        task: &Task,
        work: impl Fn(usize, &Rules, Option<Vec<f64>>) -> Result<T> + Sync,
    ) -> Result<Vec<Option<T>>> {
        let (rules, mut warm) = (self.rules(task), vec![0.0; self.parameters.owners.len()]);
        for (own, values) in self
            .parameters
            .of_stratum
            .iter()
            .zip(task.warm.iter().flatten())
        {
            // Backwards, so that a tie starts from its leader.
            own.iter()
                .zip(values)
                .rev()
                .for_each(|(&at, &value)| warm[at] = value);
        }
        let of_unit = |(
            number,
            Unit {
                parameters, pairs, ..
            },
        ): (usize, &Unit)| {
            if self.shards[number].is_empty() {
                return Ok(None);
            }
            let pairs = if task.search.monotone {
                pairs.clone()
            } else {
                Vec::new()
            };
            let rules = Rules::new(parameters.iter().map(|&at| rules[at]).collect(), pairs);
            let warm = task
                .warm
                .as_ref()
                .map(|_| parameters.iter().map(|&at| warm[at]).collect());
            work(number, &rules, warm).map(Some)
        };
        self.parameters
            .units
            .par_iter()
            .enumerate()
            .with_max_len(1)
            .map(of_unit)
            .collect()
    }

    /// Each stratum's value, from each unit's result and the place of its parameter there.
    fn per_stratum<U, T: Default>(
        &self,
        units: &[Option<U>],
        value: impl Fn(&U, usize) -> T,
    ) -> ByRate<T> {
        let unit_of_skill = self.layout.unit_of_skill();
        let of_rate = |(rate, slots): (usize, &Vec<usize>)| {
            let unit = |stratum| units[unit_of_skill[self.layout.skill_of(rate, stratum)]].as_ref();
            let of_stratum =
                |(stratum, &slot)| unit(stratum).map_or_else(T::default, |unit| value(unit, slot));
            slots.iter().enumerate().map(of_stratum).collect()
        };
        self.parameters
            .slots
            .iter()
            .enumerate()
            .map(of_rate)
            .collect()
    }

    pub fn fit(&self, task: &Task, watch: &Watch) -> Result<Fitted> {
        let mut shares = start_shares(&[PLAUSIBLE], task.search.starts, task.search.seed);
        shares.extend(start_shares(&CORNERS, task.more_starts, !task.search.seed));
        let maxima = self.per_unit(task, |unit, rules, warm| {
            let rates = || {
                self.parameters.units[unit]
                    .parameters
                    .iter()
                    .map(|&at| self.parameters.owners[at].0)
            };
            let start = |number: usize| match &warm {
                Some(warm) if number == 0 => rules.start_at(warm.iter().copied()),
                _ => rules.start_across(rates().map(|rate| shares[number][rate])),
            };
            em::fit_warily(
                &self.likelihood(unit),
                rules,
                (task.search.starts, task.more_starts),
                start,
                task.search.stopping,
                watch,
            )
        })?;
        Ok(Fitted {
            rates: self.per_stratum(&maxima, |maximum, slot| maximum.best.evaluation.point[slot]),
            counts: self.per_stratum(&maxima, |maximum, slot| {
                maximum.best.evaluation.tally.rates[slot]
            }),
            maxima,
        })
    }

    /// Per skill: the counts behind each rate, summed over its classes.
    pub fn counts_by_skill(&self, fitted: &Fitted) -> ByRate<Count> {
        let mut sums = vec![vec![Count::default(); self.layout.skills()]; fitted.counts.len()];
        for (rate, (sums, counts)) in sums.iter_mut().zip(&fitted.counts).enumerate() {
            for (stratum, &count) in counts.iter().enumerate() {
                let sum = &mut sums[self.layout.skill_of(rate, stratum)];
                *sum = *sum + count;
            }
        }
        sums
    }

    /// Per skill: each rate, pooled over its classes. Without evidence it stays at its centre.
    pub(super) fn pooled(&self, task: &Task, fitted: &Fitted) -> ByRate<f64> {
        let mut pooled = fitted.rates.clone();
        for (rate, counts) in self.counts_by_skill(fitted).into_iter().enumerate() {
            if self.layout.classes[rate].is_some() {
                let pool = |((count, rule), &centre): ((Count, &Rule), &f64)| {
                    let count = count + rule.prior;
                    let mean = if count.total() > 0.0 {
                        count.yes / count.total()
                    } else {
                        centre
                    };
                    rule.clip(mean.clamp(EDGE, 1.0 - EDGE))
                };
                pooled[rate] = counts
                    .into_iter()
                    .zip(&task.rules[rate])
                    .zip(&task.centres[rate])
                    .map(pool)
                    .collect();
            }
        }
        if task.search.monotone && self.layout.classes[GUESS].is_some() {
            let is_crossed = |&skill: &usize| pooled[GUESS][skill] + pooled[SLIP][skill] > 1.0;
            for skill in (0..self.layout.skills())
                .filter(is_crossed)
                .collect::<Vec<_>>()
            {
                pooled[GUESS][skill] = task.centres[GUESS][skill];
                pooled[SLIP][skill] = task.centres[SLIP][skill];
            }
        }
        pooled
    }

    /// Per skill: each rate, or that which its classes were pulled to, or else their pooled rate.
    pub fn by_skill(&self, task: &Task, fitted: &Fitted) -> ByRate<f64> {
        let (mut rates, units) = (self.pooled(task, fitted), self.layout.unit_of_skill());
        for (rate, own) in rates.iter_mut().enumerate() {
            for (skill, value) in own.iter_mut().enumerate() {
                if fitted.maxima[units[skill]].is_none() {
                    *value = 0.0;
                } else if task.strengths[rate] > 0.0 {
                    *value = task.centres[rate][skill];
                }
            }
        }
        rates
    }

    /// The log-likelihood of the first unit at each of `points`, in that unit's own parameters.
    pub fn log_likelihoods(&self, points: &[f64], watch: &Watch) -> Result<Vec<f64>> {
        let points = points.chunks(self.parameters.units[0].parameters.len());
        let mut evaluations: Vec<_> = points
            .map(|point| Evaluation::new(point.to_vec(), point.len()))
            .collect();
        em::expect(&self.likelihood(0), &mut evaluations, watch)?;
        Ok(evaluations
            .iter()
            .map(|evaluation| evaluation.tally.log_likelihood.max(f64::NEG_INFINITY))
            .collect())
    }

    /// Per stratum: draws from the posterior around the fit `task.warm`, and how many independent
    /// ones they are worth. A unit's stream depends on its number alone.
    pub fn sample(
        &self,
        task: &Task,
        draws: usize,
        watch: &Watch,
    ) -> Result<ByRate<(Vec<f64>, f64)>> {
        let units = self.per_unit(task, |unit, rules, fit| {
            let (fit, random) = (
                fit.expect("the chains start from a fit"),
                &mut stream(task.search.seed, unit as u64),
            );
            let drawn =
                posterior::sample(&self.likelihood(unit), rules, &fit, draws, random, watch);
            watch.finish_one();
            drawn
        })?;
        Ok(self.per_stratum(
            &units,
            |Draws {
                 values,
                 independent,
             },
             slot| {
                let column = values[slot..].iter().step_by(independent.len()).take(draws);
                (column.copied().collect(), independent[slot])
            },
        ))
    }
}

/// Where each start lies between the bounds of each rate. All skills share these, so a skill's
/// estimate does not depend on which others are fitted.
fn start_shares(first: &[[f64; RATES]], starts: usize, seed: u64) -> Vec<[f64; RATES]> {
    let mut random = stream(seed, 0);
    let mut shares = first.to_vec();
    shares.resize(starts, PLAUSIBLE);
    // After the first starts, a Latin hypercube: each rate visits every part of its range.
    let mut parts: Vec<usize> = (0..starts.saturating_sub(first.len())).collect();
    for rate in 0..RATES {
        parts.shuffle(&mut random);
        for (share, &part) in shares.iter_mut().skip(first.len()).zip(&parts) {
            share[rate] = (part as f64 + random.random::<f64>()) / parts.len() as f64;
        }
    }
    shares
}
