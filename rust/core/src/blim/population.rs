//! How students are spread over the states: freely or by a trait, in one group or several.
//!
//! A candidate's point ends with each group's parameters: its states' probabilities, or its curves.

use super::higher_order::{self, HigherOrder, RANGES};
use crate::em::{self, Evaluation, Model};
use crate::rates::{Count, EDGE, Rule, Rules};
use crate::{Result, Watch};

pub struct Population {
    pub states: usize,
    pub groups: usize,
    pub higher_order: Option<HigherOrder>,
}

impl Population {
    pub fn free(states: usize) -> Self {
        Self {
            states,
            groups: 1,
            higher_order: None,
        }
    }

    pub fn is_plain(&self) -> bool {
        self.groups == 1 && self.higher_order.is_none()
    }

    /// The parameters of each group.
    pub fn width(&self) -> usize {
        (self.higher_order.as_ref()).map_or(self.states, |model| 2 * model.skills())
    }

    /// The rates, and each group's parameters.
    pub fn split<'a>(&self, point: &'a [f64]) -> (&'a [f64], std::slice::Chunks<'a, f64>) {
        let (rates, rest) = point.split_at(point.len() - self.groups * self.width());
        (rates, rest.chunks(self.width()))
    }

    pub fn probabilities(&self, own: &[f64]) -> Vec<f64> {
        (self.higher_order.as_ref())
            .map_or_else(|| own.to_vec(), |model| model.flow(own).probabilities())
    }

    /// The rates, then each group's probabilities.
    pub fn by_group(&self, point: &[f64]) -> Vec<f64> {
        let (rates, groups) = self.split(point);
        rates
            .iter()
            .copied()
            .chain(groups.flat_map(|own| self.probabilities(own)))
            .collect()
    }

    /// The rates, then the probabilities among all students.
    pub fn pooled(&self, point: &[f64], shares: &[f64]) -> Vec<f64> {
        let ((rates, groups), mut all) = (self.split(point), vec![0.0; self.states]);
        for (own, share) in groups.zip(shares) {
            (all.iter_mut().zip(self.probabilities(own)))
                .for_each(|(sum, own)| *sum += share * own);
        }
        [rates, &all].concat()
    }

    /// How each of a group's parameters moves its probabilities; `None` if they are those.
    pub fn directions(&self, own: &[f64]) -> Option<Vec<Vec<f64>>> {
        const STEP: f64 = 1e-5;
        let of = |parameter: usize| {
            let [below, above] = [-STEP, STEP].map(|step| {
                let mut moved = own.to_vec();
                moved[parameter] += step;
                self.probabilities(&moved)
            });
            above
                .iter()
                .zip(below)
                .map(|(above, below)| (above - below) / (2.0 * STEP))
                .collect()
        };
        (self.higher_order.is_some()).then(|| (0..own.len()).map(of).collect())
    }
}

/// A population as the EM driver takes it, with an E-step for each group.
///
/// Free groups are one distribution over groups and states. A curve's parameters become rates
/// between their limits, whose counts are made up so that the M-step is a safe step uphill.
pub struct Mixture<'a, M> {
    pub population: &'a Population,
    pub groups: Vec<M>,
    pub shares: Vec<f64>,
}

impl<M> Mixture<'_, M> {
    pub fn rules(&self, mut rules: Rules) -> Rules {
        if self.population.higher_order.is_some() {
            let free = Rule::new(0.0, 1.0, Count::default());
            rules
                .rates
                .extend(vec![free; self.groups.len() * self.population.width()]);
        }
        rules
    }

    /// Converts each group's parameters, given the value's own offset and scale.
    fn convert(&self, point: &mut [f64], by: impl Fn(f64, f64, f64) -> f64) {
        let (width, first) = (
            self.population.width(),
            self.population.split(point).0.len(),
        );
        for (own, share) in point[first..].chunks_mut(width).zip(&self.shares) {
            for (value, (low, high)) in own.iter_mut().zip(RANGES.into_iter().cycle()) {
                *value = match self.population.higher_order {
                    Some(_) => by(*value, low, high - low),
                    None => by(*value, 0.0, 1.0 / share),
                };
            }
        }
    }

    pub fn for_driver(&self, mut point: Vec<f64>) -> Vec<f64> {
        if !self.population.is_plain() {
            self.convert(&mut point, |value, offset, scale| {
                ((value - offset) / scale).clamp(EDGE, 1.0 - EDGE)
            });
        }
        point
    }

    pub fn of_driver(&self, mut point: Vec<f64>) -> Vec<f64> {
        self.convert(&mut point, |value, offset, scale| offset + scale * value);
        point
    }
}

impl<M: Model> Model for Mixture<'_, M> {
    fn shards(&self) -> usize {
        1
    }

    fn narrowed(&self, kept: &[usize]) -> Option<Self> {
        let only = self
            .population
            .is_plain()
            .then(|| self.groups[0].narrowed(kept))??;
        Some(Self {
            population: self.population,
            groups: vec![only],
            shares: vec![1.0],
        })
    }

    fn expect(&self, _: usize, evaluations: &mut [Evaluation], watch: &Watch) -> Result<()> {
        if self.population.is_plain() {
            return em::expect(&self.groups[0], evaluations, watch);
        }
        for Evaluation { point, tally } in evaluations {
            let natural = self.of_driver(point.clone());
            let (rates, groups) = self.population.split(&natural);
            for (group, (own, model)) in groups.zip(&self.groups).enumerate() {
                let flow = self
                    .population
                    .higher_order
                    .as_ref()
                    .map(|model| model.flow(own));
                let probabilities = flow
                    .as_ref()
                    .map_or_else(|| own.to_vec(), |flow| flow.probabilities());
                let mut part = [Evaluation::new(
                    [rates, &probabilities].concat(),
                    rates.len(),
                )];
                em::expect(model, &mut part, watch)?;
                let found = &part[0].tally;
                tally.log_likelihood += found.log_likelihood;
                (tally.rates.iter_mut().zip(&found.rates))
                    .for_each(|(sum, &more)| *sum = *sum + more);
                let Some(flow) = flow else {
                    tally.weights[group * own.len()..][..own.len()].copy_from_slice(&found.weights);
                    continue;
                };
                let holders = flow.expected(&found.weights);
                let steps = (own.chunks(2).zip(&holders)).flat_map(|(curve, own)| {
                    higher_order::climb(curve, own).into_iter().zip(RANGES)
                });
                for (at, ((gradient, curvature), (low, high))) in
                    (rates.len() + group * own.len()..).zip(steps)
                {
                    let (here, range, curvature) = (point[at], high - low, curvature.max(1e-12));
                    let there = (here + gradient / curvature / range).clamp(0.0, 1.0);
                    let total = curvature * range * range * here * (1.0 - here);
                    tally.rates[at] = Count {
                        yes: total * there,
                        no: total * (1.0 - there),
                    };
                }
            }
        }
        Ok(())
    }
}
