//! Priors learned from all skills together.
//!
//! Each rate's logit is normal over the skills, with a mean that is linear in their covariates. The
//! joint mode of that line and the skills' own rates is biased where skills are small, so each
//! skill's rates are integrated out, by importance sampling.

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::fit::{Task, Tracing};
use super::layout::{ByRate, RATES};
use super::particles::{Matrix, Particles, Vector, Weighed};
use crate::em;
use crate::rates::{Count, Rule, logistic};
use crate::replicates::stream;
use crate::{Result, Watch};

/// A rate that is free in fewer skills than this keeps the prior that it was given.
const FEWEST_SKILLS: usize = 10;
/// Of more skills than this, the largest half as many and an even spread of the rest are used.
const MOST_SKILLS: usize = 1200;
const MOST_ROUNDS: usize = 20;
/// The rounds end once two in a row gain less than this, which is about the sampling noise.
const SETTLED: f64 = 1.0;
/// What is believed before any skill is seen, in logits: the SD of the mean and of each slope, and
/// the skills' SD, with the number of skills that this guess weighs as.
const MEAN_SD: f64 = 1.0;
const SLOPE_SD: f64 = 0.2;
const SPREAD: f64 = 0.7;
const SPREAD_WEIGHT: f64 = 6.0;
/// The least and most observations that a prior weighs as.
const STRENGTHS: (f64, f64) = (2.0, 50.0);

/// A skill's terms, and its posterior.
type Skill<'a> = (&'a [f64], Particles<'a>);

#[derive(Clone)]
struct Population {
    terms: usize,
    /// Per rate, then per term.
    coefficients: DVector<f64>,
    variances: Vector,
    /// What the coefficients are taken to be without data, and the precision of that.
    expected: DVector<f64>,
    belief: DVector<f64>,
    /// The coefficients' posterior covariance.
    uncertainty: DMatrix<f64>,
}

impl Population {
    fn new(terms: usize, means: Vector) -> Self {
        let expected = DVector::from_fn(RATES * terms, |at, _| {
            if at % terms == 0 {
                means[at / terms]
            } else {
                0.0
            }
        });
        let belief = DVector::from_fn(RATES * terms, |at, _| {
            if at % terms == 0 { MEAN_SD } else { SLOPE_SD }.powi(-2)
        });
        Self {
            terms,
            coefficients: expected.clone(),
            variances: Vector::repeat(SPREAD * SPREAD),
            uncertainty: DMatrix::from_diagonal(&belief.map(f64::recip)),
            expected,
            belief,
        }
    }

    fn centre(&self, terms: &[f64]) -> Vector {
        Vector::from_fn(|rate, _| {
            em::dot(
                &self.coefficients.as_slice()[rate * self.terms..][..self.terms],
                terms,
            )
        })
    }

    /// Each skill's posterior, and the objective.
    fn weigh(&self, skills: &[Skill]) -> (Vec<Weighed>, f64) {
        let weighed: Vec<Weighed> = (skills.par_iter().with_min_len(32))
            .map(|(terms, particles)| particles.weigh(&self.centre(terms), &self.variances))
            .collect();
        let lines = (&self.coefficients - &self.expected)
            .map(|gap| gap * gap)
            .dot(&self.belief);
        let spreads = SPREAD_WEIGHT
            * self
                .variances
                .map(|variance| variance.ln() + SPREAD * SPREAD / variance)
                .sum();
        let data: f64 = weighed.iter().map(|skill| skill.log_likelihood).sum();
        (weighed, data - (lines + spreads) / 2.0)
    }

    /// Newton's step for the coefficients, and a fixed-point step for the variances' logarithms.
    fn steps(&mut self, skills: &[Skill], weighed: &[Weighed]) -> (DVector<f64>, Vector) {
        let mut gradient = (&self.expected - &self.coefficients).component_mul(&self.belief);
        let mut information = DMatrix::from_diagonal(&self.belief);
        let mut squares = Vector::repeat(SPREAD_WEIGHT * SPREAD * SPREAD);
        let mut informed = Vector::repeat(SPREAD_WEIGHT);
        for ((terms, particles), posterior) in skills.iter().zip(weighed) {
            let precision =
                Matrix::from_diagonal(&particles.is_free().component_div(&self.variances));
            let deviation =
                (posterior.mean - self.centre(terms)).component_mul(&particles.is_free());
            let (pull, weight) = (
                precision * deviation,
                precision - precision * posterior.covariance * precision,
            );
            let pairs = || {
                (0..RATES)
                    .flat_map(|rate| terms.iter().map(move |&term| (rate, term)))
                    .enumerate()
            };
            for (column, (rate, term)) in pairs() {
                gradient[column] += pull[rate] * term;
                pairs().for_each(|(row, (other, by))| {
                    information[(row, column)] += weight[(other, rate)] * term * by
                });
            }
            squares += deviation.component_mul(&deviation);
            informed += weight.diagonal().component_mul(&self.variances);
        }
        // By chance the sum may bend upwards in some direction; the step must still go uphill.
        let mut parts = information.symmetric_eigen();
        parts
            .eigenvalues
            .apply(|value| *value = 1.0 / value.abs().max(MEAN_SD.powi(-2)));
        self.uncertainty = parts.recompose();
        let growth = |rate: usize| {
            (squares[rate] / informed[rate].max(1.0) / self.variances[rate])
                .ln()
                .clamp(-0.7, 0.7)
        };
        (
            &self.uncertainty * gradient,
            Vector::from_fn(|rate, _| growth(rate)),
        )
    }

    /// Takes one step uphill. Returns the skills' posteriors there, and the gain.
    fn climb(&mut self, skills: &[Skill]) -> (Vec<Weighed>, f64) {
        let (weighed, objective) = self.weigh(skills);
        let (step, growth) = self.steps(skills, &weighed);
        for length in [1.0, 0.3, 0.1] {
            let mut trial = self.clone();
            trial.coefficients += &step * (length / step.amax().max(1.0));
            trial
                .variances
                .component_mul_assign(&(growth * length).map(f64::exp));
            let (weighed, reached) = trial.weigh(skills);
            if reached > objective {
                *self = trial;
                return (weighed, reached - objective);
            }
        }
        (weighed, 0.0)
    }

    /// The counts with the mean and variance that a skill's rate has before its own data are seen.
    fn prior(&self, terms: &[f64], rate: usize, rule: &Rule) -> Count {
        /// Gauss and Hermite's five points.
        const NODES: [(f64, f64); 5] = [
            (-2.856_970_013_872_806, 0.011_257_411_327_720_69),
            (-1.355_626_179_974_266, 0.222_075_922_005_612_6),
            (0.0, 8.0 / 15.0),
            (1.355_626_179_974_266, 0.222_075_922_005_612_6),
            (2.856_970_013_872_806, 0.011_257_411_327_720_69),
        ];
        let own = || (rate * self.terms..).zip(terms);
        let doubt: f64 = (own()
            .flat_map(|(a, x)| own().map(move |(b, y)| x * y * self.uncertainty[(a, b)])))
        .sum();
        let (centre, sd) = (
            self.centre(terms)[rate],
            (self.variances[rate] + doubt).sqrt(),
        );
        let shares = NODES.map(|(node, weight)| (logistic(centre + sd * node), weight));
        let share: f64 = shares.iter().map(|(share, weight)| share * weight).sum();
        let variance: f64 = shares
            .iter()
            .map(|(each, weight)| (each - share).powi(2) * weight)
            .sum();
        let strength =
            (share * (1.0 - share) / variance.max(1e-300) - 1.0).clamp(STRENGTHS.0, STRENGTHS.1);
        let mean = rule.lower + (rule.upper - rule.lower) * share;
        Count {
            yes: strength * mean,
            no: strength * (1.0 - mean),
        }
    }
}

impl Tracing {
    /// The rules with learned priors in place of theirs, and a start for the fit that uses them.
    ///
    /// Every stratum and every unit must be one skill. `design` has a row of terms per skill: 1, its
    /// size, then any other covariates, each with a mean of 0 and an SD of 1.
    pub(super) fn learn_priors(
        &self,
        task: &Task,
        design: &[f64],
        watch: &Watch,
    ) -> Result<(ByRate<Rule>, ByRate<f64>)> {
        let start = self.fit(&task.roughly(task.search.starts), watch)?.rates;
        let rows: Vec<&[f64]> = design.chunks(design.len() / self.layout.skills()).collect();
        let own_start = |skill: usize| start.iter().map(move |rates| rates[skill]);
        let free = |skill: usize, rate: usize| {
            Some(task.rules.get(rate)?[skill]).filter(|rule| !rule.is_fixed())
        };
        let given: [Option<Count>; RATES] = std::array::from_fn(|rate| {
            let mut rules = (0..rows.len()).filter_map(|skill| free(skill, rate));
            rules.nth(FEWEST_SKILLS - 1).map(|rule| rule.prior)
        });
        let learned = |skill: usize| std::array::from_fn(|rate| given[rate].and(free(skill, rate)));
        let means =
            Vector::from_fn(|rate, _| given[rate].map_or(0.0, |prior| (prior.yes / prior.no).ln()));
        let mut population = Population::new(rows[0].len(), means);

        // Largest first, in an order that the skills' names cannot change.
        let mut order: Vec<usize> = (0..rows.len()).collect();
        let key = |skill: usize| rows[skill].iter().copied().chain(own_start(skill));
        order.sort_by(|&a, &b| key(b).partial_cmp(key(a)).expect("no term or rate is NaN"));
        let rest = order.split_off(order.len().min(MOST_SKILLS / 2));
        order.extend(
            rest.iter()
                .step_by(rest.len().div_ceil(MOST_SKILLS / 2).max(1)),
        );
        let mut skills: Vec<Skill> = (order.par_iter().enumerate().with_max_len(1))
            .map(|(rank, &skill)| {
                let model = self.likelihood(skill);
                let chance = (
                    &population.variances,
                    stream(task.search.seed, 1 + rank as u64),
                );
                Ok((
                    rows[skill],
                    Particles::new(
                        model,
                        learned(skill),
                        own_start(skill).collect(),
                        chance,
                        watch,
                    )?,
                ))
            })
            .collect::<Result<_>>()?;
        let mut last_gain = f64::MAX;
        for _ in 0..MOST_ROUNDS {
            let (weighed, gain) = population.climb(&skills);
            if gain.max(std::mem::replace(&mut last_gain, gain)) < SETTLED {
                break;
            }
            (skills.par_iter_mut().zip(&weighed).with_max_len(1)).try_for_each(
                |((_, particles), weighed)| particles.renew(weighed, &population.variances, watch),
            )?;
        }

        let mut rules = task.rules.clone();
        for (skill, terms) in rows.iter().enumerate() {
            for (rate, rule) in learned(skill).into_iter().enumerate() {
                rule.inspect(|rule| rules[rate][skill].prior = population.prior(terms, rate, rule));
            }
        }
        Ok((rules, start))
    }
}
