//! One start's way to a maximum, as a machine that is handed one E-step at a time.
//!
//! The EM step serves as a scaled gradient for a quasi-Newton method. Both work on square roots of
//! probabilities, in which a maximum at 0 or 1 is an ordinary maximum and not a slow slide. A trial
//! point is kept only if the objective does not fall; failing that, the plain EM step is taken.

use super::curvature::{Curvature, dot};
use super::{Estimate, Evaluation, Stop, Stopping};
use crate::rates::Rules;

/// Plain EM steps at the start, which let it choose the basin.
const PLAIN_STEPS: usize = 2;
/// A leap keeps this share of the distance to 0 or 1, from where the way back would be slow.
const KEEP: f64 = 0.1;
/// A failed leap is cut by this factor, for as long as it then still beats the EM step.
const SHORTEN: f64 = 0.3;

/// Starts that come this close, in every root coordinate, end at one maximum.
const SAME_BASIN: f64 = 0.02;

/// The share of its distance behind the best start that a start may leave on the table.
const SLACK: f64 = 1e-3;

/// The most that rounding can lower the objective by, as a share of it.
const ROUNDING: f64 = 1e-9;

/// No state dies outright, because EM could never bring it back.
pub const LEAST_WEIGHT: f64 = 1e-15;

#[derive(Clone, Copy, PartialEq)]
enum Trial {
    Em,
    /// This multiple of the quasi-Newton step.
    Leap(f64),
    /// Raising probabilities near 0 that want to grow but are too small to show any gain.
    Revival,
}

pub struct Climb<'a> {
    rules: &'a Rules,
    stopping: Stopping,
    best: Evaluation,
    objective: f64,
    highest: f64,
    iterations: usize,
    trial: Trial,
    /// Accepted steps in a row that gained, and promised, less than the tolerance.
    quiet: usize,
    /// How far a revival goes; it shrinks whenever one fails.
    revival_size: f64,
    /// Multiplies the quasi-Newton step while the objective bends upwards.
    momentum: f64,
    /// How many EM steps the quasi-Newton step is worth.
    reach: f64,
    curvature: Curvature,
    /// The EM step's destination, and the counts behind each of its values.
    image: Vec<f64>,
    evidence: Vec<f64>,
    /// In root coordinates: the best point, its slope, the inverse of EM's curvature there, and
    /// the quasi-Newton step.
    position: Vec<f64>,
    slope: Vec<f64>,
    inverse_information: Vec<f64>,
    direction: Vec<f64>,
    /// The step that led to the best point, and how far the slope fell along it.
    last_step: Vec<f64>,
    fall: Vec<f64>,
}

/// A rate's coordinate, which is its square root near 0 and mirrors that near 1, and the factor
/// by which this stretches the information in one trial.
#[inline(always)]
fn to_root(rate: f64) -> (f64, f64) {
    let (yes, no) = (rate.sqrt(), (1.0 - rate).sqrt());
    (yes / (yes + no), (yes + no).powi(4))
}

#[inline(always)]
fn from_root(root: f64) -> f64 {
    root * root / (root * root + (1.0 - root) * (1.0 - root))
}

impl<'a> Climb<'a> {
    pub fn new(rules: &'a Rules, stopping: Stopping, start: &Evaluation) -> Self {
        let zeros = || vec![0.0; start.point.len()];
        Self {
            rules,
            stopping,
            best: start.clone(),
            objective: f64::NEG_INFINITY,
            highest: f64::MIN,
            iterations: 0,
            trial: Trial::Em,
            quiet: 0,
            revival_size: 0.01,
            momentum: 1.0,
            reach: 1.0,
            curvature: Curvature::new(start.point.len(), 1.0),
            image: zeros(),
            evidence: zeros(),
            position: zeros(),
            slope: zeros(),
            inverse_information: zeros(),
            direction: zeros(),
            last_step: zeros(),
            fall: zeros(),
        }
    }

    /// Goes on from `start`, whose coordinates had these places, if any.
    pub fn resumed(&self, start: &Evaluation, places: &[Option<usize>]) -> Self {
        Self {
            iterations: self.iterations,
            curvature: self.curvature.moved(places),
            // As after a revival, the step that led here says nothing of the curvature.
            trial: Trial::Revival,
            ..Self::new(self.rules, self.stopping, start)
        }
    }

    pub fn best(&self) -> &Evaluation {
        &self.best
    }

    pub fn objective(&self) -> f64 {
        self.objective
    }

    /// Whether it is on its way to where `leader` is going.
    pub fn follows(&self, leader: &Self) -> bool {
        leader.objective >= self.objective
            && (self.position.iter().zip(&leader.position))
                .all(|(own, other)| (own - other).abs() < SAME_BASIN)
    }

    pub fn finish(self, stop: Stop) -> Estimate {
        Estimate {
            evaluation: self.best,
            objective: self.objective,
            iterations: self.iterations,
            stop,
        }
    }

    /// Takes the E-step at the last trial point, and leaves the next trial point in `evaluation`.
    ///
    /// Far behind the `highest` of other starts, it need not find its own maximum exactly.
    pub fn advance(&mut self, evaluation: &mut Evaluation, highest: f64) -> Option<Stop> {
        self.highest = highest;
        // Dispatching lets the compiler use this processor's vectors.
        fearless_simd::dispatch!(crate::simd::level(), _simd => self.take(evaluation))
    }

    #[inline(always)]
    fn take(&mut self, evaluation: &mut Evaluation) -> Option<Stop> {
        self.iterations += 1;
        let objective = evaluation.tally.log_likelihood + self.rules.log_prior(&evaluation.point);
        if self.iterations == 1 && !objective.is_finite() {
            self.best.tally.log_likelihood = f64::NEG_INFINITY;
            return Some(Stop::Impossible);
        }
        let holds = objective >= self.objective - ROUNDING * (1.0 + self.objective.abs());
        if self.trial == Trial::Em && !holds {
            return Some(Stop::StepFailed);
        }
        let next = if objective >= self.objective {
            std::mem::swap(&mut self.best, evaluation);
            let gain = objective - std::mem::replace(&mut self.objective, objective);
            self.after_success(gain)
        } else {
            self.after_failure()
        };
        let Some(trial) = next else {
            return Some(Stop::Converged);
        };
        self.trial = trial;
        match trial {
            Trial::Em => evaluation.point.copy_from_slice(&self.image),
            Trial::Leap(length) => self.leap(length, &mut evaluation.point),
            Trial::Revival => self.revive(&mut evaluation.point),
        }
        (self.iterations >= self.stopping.max_iterations).then_some(Stop::IterationLimit)
    }

    /// The tolerance, or the slack or the rounding error of the objective if that is more.
    fn negligible(&self) -> f64 {
        self.stopping
            .tolerance
            .max(SLACK * (self.highest - self.objective))
            .max(1e-14 * self.objective.abs())
    }

    #[inline(always)]
    fn after_success(&mut self, gain: f64) -> Option<Trial> {
        let em_promise = self.survey();
        self.direction.copy_from_slice(&self.slope);
        self.curvature
            .solve(&mut self.direction, &self.inverse_information);
        let promise = dot(&self.slope, &self.direction);
        self.reach = promise / em_promise.max(f64::MIN_POSITIVE);

        // Small gains alone may be slow progress, so the quadratic model must agree, repeatedly.
        let negligible = self.negligible();
        self.quiet = if gain.max(promise) < negligible {
            self.quiet + 1
        } else {
            0
        };
        let settled = self.quiet >= 2 || em_promise.max(promise) < 1e-3 * negligible;
        if settled {
            return self.last_resort();
        }
        if self.iterations <= PLAIN_STEPS {
            return Some(Trial::Em);
        }
        if self.trial != Trial::Revival
            && self.revival_promise() > negligible.max(promise).max(gain)
        {
            return Some(Trial::Revival);
        }
        let is_plain = self.curvature.is_empty() && self.momentum == 1.0;
        Some(if is_plain {
            Trial::Em
        } else {
            Trial::Leap(self.momentum)
        })
    }

    fn after_failure(&mut self) -> Option<Trial> {
        self.momentum = 1.0;
        match self.trial {
            Trial::Leap(length) if SHORTEN * length * self.reach > 1.0 => {
                Some(Trial::Leap(SHORTEN * length))
            }
            Trial::Leap(_) => {
                self.curvature.forget();
                Some(Trial::Em)
            }
            Trial::Revival => {
                self.revival_size /= 10.0;
                Some(Trial::Em)
            }
            // The fall was no more than rounding.
            Trial::Em => self.last_resort(),
        }
    }

    fn last_resort(&self) -> Option<Trial> {
        (self.revival_promise() > self.negligible()).then_some(Trial::Revival)
    }

    /// Takes the M-step from the best point, learns from the step that led there, and returns
    /// about twice the gain that EM is sure of.
    #[inline(always)]
    fn survey(&mut self) -> f64 {
        let Evaluation { point, tally } = &self.best;
        let rates = self.rules.rates.len();
        self.image.copy_from_slice(point);
        (self.rules).maximise(
            &tally.rates,
            &mut self.image[..rates],
            &mut self.evidence[..rates],
        );
        let students: f64 = tally.weights.iter().sum();
        self.evidence[rates..].fill(students);
        for (weight, count) in self.image[rates..].iter_mut().zip(&tally.weights) {
            *weight = (count / students).max(LEAST_WEIGHT);
        }

        // One simple loop for each step, so that each runs in vectors.
        let size = point.len();
        let (position, step) = (&mut self.position[..size], &mut self.last_step[..size]);
        let (slope, fall) = (&mut self.slope[..size], &mut self.fall[..size]);
        let (inverse, em_step) = (
            &mut self.inverse_information[..size],
            &mut self.direction[..size],
        );
        step.copy_from_slice(position);
        let (image, evidence) = (&self.image[..size], &self.evidence[..size]);
        for at in 0..rates.min(size) {
            (position[at], inverse[at]) = to_root(point[at]);
            em_step[at] = to_root(image[at]).0;
        }
        for at in rates..size {
            (position[at], inverse[at], em_step[at]) = (point[at].sqrt(), 1.0, image[at].sqrt());
        }
        for at in 0..size {
            let information = 4.0 * inverse[at] * evidence[at];
            em_step[at] -= position[at];
            let now = information * em_step[at];
            (step[at], fall[at], slope[at]) = (position[at] - step[at], slope[at] - now, now);
            inverse[at] = if now == 0.0 {
                0.0
            } else {
                1.0 / information.max(1e-100)
            };
        }
        let em_promise = dot(slope, em_step);
        if self.iterations > 1 && self.trial != Trial::Revival {
            let is_concave =
                self.curvature
                    .learn(&self.last_step, &self.fall, &self.inverse_information);
            self.momentum = if is_concave { 1.0 } else { 2.0 * self.momentum };
        }
        em_promise
    }

    fn leap(&self, length: f64, point: &mut [f64]) {
        let rates = self.rules.rates.len();
        for (index, value) in point.iter_mut().enumerate() {
            let here = self.position[index];
            let there = (here + length * self.direction[index]).max(KEEP * here);
            *value = if self.slope[index] == 0.0 {
                self.image[index]
            } else if index < rates {
                from_root(there.min(1.0 - KEEP * (1.0 - here)))
            } else {
                there * there
            };
        }
        self.make_feasible(point);
    }

    fn make_feasible(&self, point: &mut [f64]) {
        let (rates, weights) = point.split_at_mut(self.rules.rates.len());
        self.rules.constrain(rates, &self.evidence);
        let scale = 1.0 / weights.iter().sum::<f64>();
        for weight in weights {
            *weight = (*weight * scale).max(LEAST_WEIGHT);
        }
    }

    /// The change that would revive each value, and the gain to first order.
    fn revivals(&self) -> impl Iterator<Item = (f64, f64)> {
        (self.best.point.iter().zip(&self.image).zip(&self.evidence)).map(
            |((&here, &there), &evidence)| {
                let (here, there, sign) = if here < 0.5 {
                    (here, there, 1.0)
                } else {
                    (1.0 - here, 1.0 - there, -1.0)
                };
                // Only a value below `revival_size * growth` is lifted; this tests that without dividing.
                if self.revival_size * (there - here) <= here * there {
                    return (0.0, 0.0);
                }
                let growth = 1.0 - here / there;
                (
                    sign * self.revival_size * growth,
                    evidence * self.revival_size * growth * growth,
                )
            },
        )
    }

    fn revival_promise(&self) -> f64 {
        self.revivals().map(|(_, gain)| gain).sum()
    }

    fn revive(&self, point: &mut [f64]) {
        for ((value, there), (change, _)) in point.iter_mut().zip(&self.image).zip(self.revivals())
        {
            *value = there + change;
        }
        self.make_feasible(point);
    }
}
