//! One skill's posterior as weighted points, which can be weighed again under any prior.

use nalgebra::{SMatrix, SVector};
use rand::RngExt;
use rand_distr::StandardNormal;

use super::expect::Likelihood;
use super::layout::RATES;
use crate::em::{self, Evaluation};
use crate::rates::Rule;
use crate::replicates::Random;
use crate::{Result, Watch};

/// Logits of the rates.
pub type Vector = SVector<f64, RATES>;
pub type Matrix = SMatrix<f64, RATES, RATES>;

const POINTS: usize = 64;
/// Points are drawn this much wider than the posterior seems to be, so that they cover it.
const WIDENING: f64 = 1.2;
/// The covariance that points were drawn with weighs as this many of them.
const INERTIA: f64 = 8.0;
/// Points are kept while they are worth this many equal ones, and while the posterior has no more
/// than this share of the prior's variance.
const FEWEST_EFFECTIVE: f64 = 20.0;
const MOST_LEANING: f64 = 0.2;

/// The posterior under one prior.
pub struct Weighed {
    pub mean: Vector,
    pub covariance: Matrix,
    /// Of the skill's answers with its rates integrated out, up to a constant.
    pub log_likelihood: f64,
    /// How many equally weighted points would be as good.
    effective: f64,
}

pub struct Particles<'a> {
    model: Likelihood<'a>,
    /// The rule of each rate that is learned. The others stay at `start`.
    free: [Option<Rule>; RATES],
    start: Vec<f64>,
    mean: Vector,
    covariance: Matrix,
    /// Each point, and its log-likelihood less the logarithm of the density that it was drawn from.
    points: Vec<(Vector, f64)>,
    random: Random,
}

impl<'a> Particles<'a> {
    /// Draws around the fit `start`, as widely as its curvature and the prior's variances allow.
    pub fn new(
        model: Likelihood<'a>,
        free: [Option<Rule>; RATES],
        start: Vec<f64>,
        (variances, random): (&Vector, Random),
        watch: &Watch,
    ) -> Result<Self> {
        const NUDGE: f64 = 1e-3;
        let mean =
            Vector::from_fn(|rate, _| free[rate].map_or(0.0, |rule| rule.logit_of(start[rate])));
        let mut particles = Self {
            model,
            free,
            start,
            mean,
            covariance: Matrix::zeros(),
            points: Vec::new(),
            random,
        };
        let learned: Vec<usize> = (0..RATES).filter(|&rate| free[rate].is_some()).collect();
        let nudged = learned
            .iter()
            .flat_map(|&rate| [-NUDGE, NUDGE].map(|by| mean + Vector::ith(rate, by)));
        let evaluations = particles.evaluate(nudged, watch)?;
        let mut curvature = Matrix::zeros();
        for (&rate, [below, above]) in learned.iter().zip(evaluations.as_chunks().0) {
            curvature.set_column(
                rate,
                &((particles.slope(below) - particles.slope(above)) / (2.0 * NUDGE)),
            );
        }
        let mut parts = ((curvature + curvature.transpose()) / 2.0).symmetric_eigen();
        parts.eigenvalues.apply(|value| *value = value.max(0.0));
        let precision = parts.recompose() + Matrix::from_diagonal(&variances.map(f64::recip));
        particles.covariance = precision.try_inverse().unwrap_or(Matrix::identity());
        particles.draw(watch)?;
        Ok(particles)
    }

    /// 1 for each rate that is learned, and 0 for the others.
    pub fn is_free(&self) -> Vector {
        Vector::from_fn(|rate, _| f64::from(self.free[rate].is_some()))
    }

    fn evaluate(
        &self,
        logits: impl Iterator<Item = Vector>,
        watch: &Watch,
    ) -> Result<Vec<Evaluation>> {
        let evaluation = |logits: Vector| {
            let mut point = self.start.clone();
            for ((value, rule), &logit) in point.iter_mut().zip(&self.free).zip(&logits) {
                rule.inspect(|rule| *value = rule.at_logit(logit));
            }
            Evaluation::new(point, self.start.len())
        };
        let mut evaluations: Vec<Evaluation> = logits.map(evaluation).collect();
        if !evaluations.is_empty() {
            em::expect(&self.model, &mut evaluations, watch)?;
        }
        Ok(evaluations)
    }

    fn slope(&self, Evaluation { point, tally }: &Evaluation) -> Vector {
        Vector::from_fn(|rate, _| {
            self.free[rate].map_or(0.0, |rule| rule.logit_slope(point[rate], tally.rates[rate]))
        })
    }

    /// In opposite pairs, which makes the mean exact where the likelihood is flat.
    fn draw(&mut self, watch: &Watch) -> Result<()> {
        let is_free = self.is_free();
        let padded = self.covariance + Matrix::from_diagonal(&is_free.map(|is| 1.0 - is));
        let root = padded
            .cholesky()
            .map_or(Matrix::identity(), |factor| factor.unpack())
            * WIDENING;
        self.points.clear();
        for _ in 0..POINTS / 2 {
            let normal = is_free.map(|is| is * self.random.sample::<f64, _>(StandardNormal));
            let (step, surprise) = (root * normal, normal.norm_squared() / 2.0);
            self.points
                .extend([(self.mean + step, surprise), (self.mean - step, surprise)]);
        }
        let evaluations = self.evaluate(self.points.iter().map(|(logits, _)| *logits), watch)?;
        for ((_, weight), evaluation) in self.points.iter_mut().zip(evaluations) {
            *weight += evaluation.tally.log_likelihood.max(-1e300);
        }
        Ok(())
    }

    /// Under independent normal priors on the logits.
    pub fn weigh(&self, centre: &Vector, variances: &Vector) -> Weighed {
        let precisions = self.is_free().component_div(variances);
        let log_weight = |(logits, own): &(Vector, f64)| {
            own - (logits - centre).map(|gap| gap * gap).dot(&precisions) / 2.0
        };
        let peak = self.points.iter().map(log_weight).fold(f64::MIN, f64::max);
        let (mut total, mut squares, mut sum, mut outer) =
            (0.0, 0.0, Vector::zeros(), Matrix::zeros());
        for point in &self.points {
            let (weight, offset) = ((log_weight(point) - peak).exp(), point.0 - self.mean);
            total += weight;
            squares += weight * weight;
            sum += offset * weight;
            outer += offset * (offset.transpose() * weight);
        }
        let shift = sum / total;
        Weighed {
            mean: self.mean + shift,
            covariance: outer / total - shift * shift.transpose(),
            log_likelihood: peak + total.ln() - self.is_free().dot(&variances.map(f64::ln)) / 2.0,
            effective: total * total / squares,
        }
    }

    /// Draws new points, unless the skill's own data hold its posterior where these already are.
    ///
    /// Old points would hold back a prior that has far to go.
    pub fn renew(&mut self, weighed: &Weighed, variances: &Vector, watch: &Watch) -> Result<()> {
        let leaning = weighed.covariance.diagonal().component_div(variances).max();
        if weighed.effective >= FEWEST_EFFECTIVE && leaning < MOST_LEANING {
            return Ok(());
        }
        self.mean = weighed.mean;
        self.covariance = (weighed.covariance * weighed.effective + self.covariance * INERTIA)
            / (weighed.effective + INERTIA);
        self.draw(watch)
    }
}
