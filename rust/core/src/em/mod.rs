//! The one EM driver: several starts, acceleration, stopping and cancelling.
//!
//! A point is a model's rates followed by its mixing weights (the probabilities of knowledge
//! states; tracing has none).

mod climb;
mod curvature;
mod gradient;
mod narrowing;
#[cfg(test)]
mod tests;

use std::ops::Range;

use rayon::prelude::*;

use crate::rates::{Count, Rules};
use crate::{Result, Watch};
use climb::Climb;

pub(crate) use curvature::{add_multiple, dot};
pub use gradient::{Ascent, Slope, ascend};

/// What an E-step finds at one point.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub log_likelihood: f64,
    pub rates: Vec<Count>,
    pub weights: Vec<f64>,
}

impl Tally {
    pub fn new(rates: usize, weights: usize) -> Self {
        Self {
            log_likelihood: 0.0,
            rates: vec![Count::default(); rates],
            weights: vec![0.0; weights],
        }
    }

    fn clear(&mut self) {
        self.log_likelihood = 0.0;
        self.rates.fill(Count::default());
        self.weights.fill(0.0);
    }

    fn absorb(&mut self, other: &Self) {
        self.log_likelihood += other.log_likelihood;
        for (count, more) in self.rates.iter_mut().zip(&other.rates) {
            *count = *count + *more;
        }
        for (weight, more) in self.weights.iter_mut().zip(&other.weights) {
            *weight += more;
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Evaluation {
    pub point: Vec<f64>,
    pub tally: Tally,
}

impl Evaluation {
    pub fn new(point: Vec<f64>, rates: usize) -> Self {
        let tally = Tally::new(rates, point.len() - rates);
        Self { point, tally }
    }
}

/// Data, cut into shards by their size alone, with the E-step over one shard.
pub trait Model: Sync + Sized {
    /// How many starts climb side by side, for a kernel that holds one in each vector lane.
    const SIDE_BY_SIDE: usize = 1;

    fn shards(&self) -> usize;

    /// The same model with only these of its weights, if it can be had.
    fn narrowed(&self, _kept: &[usize]) -> Option<Self> {
        None
    }

    /// Adds the shard's expected counts and log-likelihood to each evaluation's tally.
    fn expect(&self, shard: usize, evaluations: &mut [Evaluation], watch: &Watch) -> Result<()>;
}

/// The E-step over all shards. Sums run in shard order, whatever the number of threads.
pub fn expect(model: &impl Model, evaluations: &mut [Evaluation], watch: &Watch) -> Result<()> {
    const VALUES_IN_MEMORY: usize = 1 << 22;
    watch.check()?;
    evaluations
        .iter_mut()
        .for_each(|evaluation| evaluation.tally.clear());
    if model.shards() == 1 {
        return model.expect(0, evaluations, watch);
    }
    let blank = evaluations.to_vec();
    let values: usize = blank.iter().map(|evaluation| evaluation.point.len()).sum();
    let batch = (VALUES_IN_MEMORY / values).clamp(8, 256);
    for first in (0..model.shards()).step_by(batch) {
        let parts: Vec<_> = (first..model.shards().min(first + batch))
            .into_par_iter()
            .with_max_len(1)
            .map(|shard| {
                let mut part = blank.clone();
                model.expect(shard, &mut part, watch).map(|()| part)
            })
            .collect::<Result<_>>()?;
        for part in &parts {
            for (evaluation, share) in evaluations.iter_mut().zip(part) {
                evaluation.tally.absorb(&share.tally);
            }
        }
    }
    Ok(())
}

#[derive(Clone, Copy, Debug)]
pub struct Stopping {
    /// The gain in the objective that may be left on the table.
    pub tolerance: f64,
    /// The most E-steps that one start may take.
    pub max_iterations: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Search {
    /// Keep guess + slip <= 1.
    pub monotone: bool,
    pub starts: usize,
    pub seed: u64,
    pub stopping: Stopping,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    Converged,
    IterationLimit,
    /// Fixed rates give some answer no chance at all.
    Impossible,
    /// An EM step lowered the objective or made it NaN, which a correct E-step cannot do.
    StepFailed,
}

#[derive(Clone, Debug)]
pub struct Estimate {
    /// The point, and the E-step at that very point.
    pub evaluation: Evaluation,
    pub objective: f64,
    pub iterations: usize,
    pub stop: Stop,
}

/// The best of several climbs, and how the others compare.
#[derive(Clone, Debug)]
pub struct Maximum {
    pub best: Estimate,
    /// How many starts reached the best objective.
    pub agreeing: usize,
    /// The widest gap in a rate between the best start and one that the data cannot reject.
    pub disagreement: f64,
}

/// Half the 95% point of chi-square with one degree of freedom.
const NOT_REJECTED: f64 = 1.92;
const SAME_MAXIMUM: f64 = 0.005;

fn highest_of(estimates: &[Estimate]) -> f64 {
    (estimates.iter().map(|estimate| estimate.objective)).fold(f64::MIN, f64::max)
}

/// Climbs from `starts` points, made as they are needed, and keeps the highest.
pub fn fit<M: Model>(
    model: &M,
    rules: &Rules,
    starts: usize,
    start: impl Fn(usize) -> Vec<f64> + Sync,
    stopping: Stopping,
    watch: &Watch,
) -> Result<Maximum> {
    fit_warily(model, rules, (starts, 0), start, stopping, watch)
}

/// The same, with `more` starts if the first ones end at different maxima.
pub fn fit_warily<M: Model>(
    model: &M,
    rules: &Rules,
    (starts, more): (usize, usize),
    start: impl Fn(usize) -> Vec<f64> + Sync,
    stopping: Stopping,
    watch: &Watch,
) -> Result<Maximum> {
    let climb_group = |numbers: Range<usize>, known: f64| {
        let mut points: Vec<_> = numbers.map(&start).collect();
        if points.len() == 1 && points[0].len() >= rules.rates.len() + narrowing::FEWEST {
            return Ok(vec![narrowing::climb(
                model,
                rules,
                points.remove(0),
                stopping,
                watch,
            )?]);
        }
        climb_together(model, rules, points.into_iter(), known, stopping, watch)
    };
    let mut estimates = if starts <= M::SIDE_BY_SIDE {
        climb_group(0..starts, f64::MIN)?
    } else {
        let firsts = (0..starts).into_par_iter().step_by(M::SIDE_BY_SIDE);
        let groups: Vec<_> = (firsts.with_max_len(1))
            .map(|first| climb_group(first..starts.min(first + M::SIDE_BY_SIDE), f64::MIN))
            .collect::<Result<_>>()?;
        groups.into_iter().flatten().collect()
    };
    if more > 0
        && (estimates.iter())
            .any(|each| (each.objective - estimates[0].objective).abs() > SAME_MAXIMUM)
    {
        estimates.extend(climb_group(starts..starts + more, highest_of(&estimates))?);
    }

    // Among equals the earliest start wins, so a rate that the data leave open comes from the
    // plausible first start and not from a random one.
    let highest = highest_of(&estimates);
    let within = |margin: f64| move |estimate: &&Estimate| estimate.objective >= highest - margin;
    let is_best = within(SAME_MAXIMUM.min(10.0 * stopping.tolerance));
    let winner = (estimates.iter().position(|estimate| is_best(&estimate))).unwrap_or(0);
    let best = &estimates[winner].evaluation;
    let disagreement = (estimates.iter().filter(within(NOT_REJECTED)))
        .flat_map(|rival| {
            rival
                .evaluation
                .point
                .iter()
                .zip(&best.point)
                .zip(&best.tally.rates)
        })
        .filter(|(_, count)| count.total() > 0.0)
        .fold(0.0, |widest, ((theirs, ours), _)| {
            f64::max(widest, (theirs - ours).abs())
        });
    let agreeing = estimates.iter().filter(within(SAME_MAXIMUM)).count();
    Ok(Maximum {
        best: estimates.swap_remove(winner),
        agreeing,
        disagreement,
    })
}

/// `known` is the highest objective that earlier starts reached.
fn climb_together(
    model: &impl Model,
    rules: &Rules,
    points: impl Iterator<Item = Vec<f64>>,
    known: f64,
    stopping: Stopping,
    watch: &Watch,
) -> Result<Vec<Estimate>> {
    let mut evaluations: Vec<_> = points
        .map(|point| Evaluation::new(point, rules.rates.len()))
        .collect();
    let mut climbs: Vec<_> = evaluations
        .iter()
        .map(|start| Climb::new(rules, stopping, start))
        .collect();
    // Each lane's start; how each start ended; and the start that it joined, which may be itself.
    let mut lanes: Vec<usize> = (0..climbs.len()).collect();
    let (mut stops, mut leaders) = (vec![Stop::Converged; climbs.len()], lanes.clone());
    while !lanes.is_empty() {
        expect(model, &mut evaluations, watch)?;
        let highest = climbs.iter().map(Climb::objective).fold(known, f64::max);
        for lane in (0..lanes.len()).rev() {
            let own = lanes[lane];
            let leads = |other: &usize, climbs: &[Climb]| {
                *other != own && leaders[*other] == *other && climbs[own].follows(&climbs[*other])
            };
            if let Some(stop) = climbs[own].advance(&mut evaluations[lane], highest) {
                stops[own] = stop;
            } else if let Some(leader) = (0..climbs.len()).find(|other| leads(other, &climbs)) {
                leaders
                    .iter_mut()
                    .filter(|follows| **follows == own)
                    .for_each(|follows| *follows = leader);
            } else {
                continue;
            }
            evaluations.swap_remove(lane);
            lanes.swap_remove(lane);
        }
    }
    let ends: Vec<_> = climbs
        .into_iter()
        .zip(stops)
        .map(|(climb, stop)| climb.finish(stop))
        .collect();
    Ok(leaders
        .into_iter()
        .map(|leader| ends[leader].clone())
        .collect())
}
