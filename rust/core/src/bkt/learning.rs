//! What is learned from all skills together, before the last fit: first the skills' priors, then
//! how hard classes are pulled towards their skill.

use super::fit::{Fitted, Task, Tracing};
use super::layout::{ByRate, Layout};
use super::{Log, Strata};
use crate::em::Stop;
use crate::rates::Count;
use crate::{Result, Watch};

const ROUNDS: usize = 3;
const FEWEST_CLASSES: usize = 10;
/// How many answers' worth of pull a class has before there is evidence on that.
const FIRST_STRENGTH: f64 = 5.0;
/// Expected counts vary less than real ones, so with little data a pull would feed on itself.
const STRENGTHS: (f64, f64) = (2.0, 10.0);

pub struct Learning<'a> {
    /// A row per skill of the terms that priors follow; `None` keeps the priors that are given.
    pub design: Option<&'a [f64]>,
    /// The classes' pull; `None` learns it.
    pub shrinkage: Option<f64>,
    /// Per skill, to start from before classes are told apart.
    pub warm: Option<ByRate<f64>>,
}

impl Task {
    /// Fits that only inform a prior may stop early.
    pub(super) fn roughly(&self, starts: usize) -> Self {
        let mut rough = self.clone();
        rough.search.stopping.tolerance = self.search.stopping.tolerance.max(1e-2);
        (rough.search.starts, rough.more_starts) = (starts, 0);
        rough
    }
}

impl Tracing {
    /// The task of the last fit, which each unit can do by itself.
    pub fn learn(
        &self,
        log: Log,
        mut task: Task,
        learning: Learning,
        watch: &Watch,
    ) -> Result<Task> {
        let Layout { leaders, classes } = &self.layout;
        let has_classes = classes.iter().any(Option::is_some);
        let by_skill = |leaders: ByRate<usize>| {
            let layout = Layout {
                leaders,
                classes: vec![None; classes.len()],
            };
            Tracing::new(
                Log {
                    strata: Strata::default(),
                    ..log
                },
                layout,
                watch,
            )
        };
        let own_plain = has_classes.then(|| by_skill(leaders.clone())).transpose()?;
        let plain = own_plain.as_ref().unwrap_or(self);
        let warm_classes = std::mem::replace(&mut task.warm, learning.warm);

        if let Some(design) = learning.design {
            // Each skill is taken by itself, whatever the ties. A tied rate keeps its prior.
            let alone = vec![(0..self.layout.skills()).collect::<Vec<_>>(); leaders.len()];
            let untied = (alone != *leaders).then(|| by_skill(alone)).transpose()?;
            let (mut rules, start) = untied
                .as_ref()
                .unwrap_or(plain)
                .learn_priors(&task, design, watch)?;
            for ((rules, given), leaders) in rules.iter_mut().zip(&task.rules).zip(leaders) {
                for (skill, &leader) in leaders
                    .iter()
                    .enumerate()
                    .filter(|(skill, leader)| skill != *leader)
                {
                    (rules[skill], rules[leader]) = (given[skill], given[leader]);
                }
            }
            (task.rules, task.warm) = (rules, Some(start));
        }
        if !has_classes {
            return Ok(task);
        }

        let fitted = plain.fit(&task, watch)?;
        let is_possible = fitted
            .maxima
            .iter()
            .flatten()
            .all(|maximum| maximum.best.stop != Stop::Impossible);
        let expand = |(rate, own): (usize, &Vec<usize>)| {
            (0..own.len())
                .map(|stratum| fitted.rates[rate][self.layout.skill_of(rate, stratum)])
                .collect()
        };
        task.warm = warm_classes.or_else(|| {
            Some(
                self.parameters
                    .slots
                    .iter()
                    .enumerate()
                    .map(expand)
                    .collect(),
            )
        });
        task.centres = fitted.rates;
        if is_possible && learning.shrinkage != Some(0.0) {
            self.pull_classes(&mut task, learning.shrinkage, watch)?;
        }
        Ok(task)
    }

    /// Alternates between fitting the classes and pooling them into their skill's rate.
    fn pull_classes(&self, task: &mut Task, shrinkage: Option<f64>, watch: &Watch) -> Result<()> {
        let varying =
            || (0..self.layout.classes.len()).filter(|&rate| self.layout.classes[rate].is_some());
        varying().for_each(|rate| task.strengths[rate] = shrinkage.unwrap_or(FIRST_STRENGTH));
        for _ in 0..ROUNDS {
            let fitted = self.fit(&task.roughly(1), watch)?;
            task.centres = self.pooled(task, &fitted);
            for rate in varying().filter(|_| shrinkage.is_none()) {
                task.strengths[rate] = self.strength(rate, task, &fitted);
            }
            task.warm = Some(fitted.rates);
        }
        // A prior that is centred on one maximum has chosen it, so other starts would add nothing.
        task.search.starts = 1;
        Ok(())
    }

    /// A beta-binomial's strength, by moments. Each class weighs by how well its own data tell.
    fn strength(&self, rate: usize, task: &Task, fitted: &Fitted) -> f64 {
        let skills = self.layout.classes[rate].as_deref().unwrap_or_default();
        let mut classes = vec![0; self.layout.skills()];
        skills.iter().for_each(|&skill| classes[skill] += 1);
        let tells = |(count, skill): &(&Count, &usize)| {
            count.total() > 1.5 && classes[**skill] > 1 && !task.rules[rate][**skill].is_fixed()
        };
        let (mut telling, mut excess, mut possible) = (0, 0.0, 0.0);
        for (count, &skill) in fitted.counts[rate].iter().zip(skills).filter(tells) {
            let (trials, mean) = (count.total(), task.centres[rate][skill]);
            let (weight, variance) = (
                (trials / (trials + task.strengths[rate])).powi(2),
                (mean * (1.0 - mean)).max(1e-9),
            );
            telling += 1;
            excess += weight * ((count.yes / trials - mean).powi(2) - variance / trials);
            possible += weight * variance * (1.0 - 1.0 / trials);
        }
        if telling < FEWEST_CLASSES {
            return task.strengths[rate];
        }
        (1.0 / (excess / possible).max(1e-9) - 1.0).clamp(STRENGTHS.0, STRENGTHS.1)
    }
}
