//! Fitting every skill of a log, and drawing from the posterior.

use rand::{RngExt, seq::SliceRandom};
use rayon::prelude::*;

use super::Log;
use super::expect::Likelihood;
use super::sequences::{Sequences, Step};
use crate::em::{self, Probe, Stopping, Summit};
use crate::phrases::Phrases;
use crate::posterior::{self, Draws};
use crate::rates::{Count, Pair, Rule, Rules};
use crate::replicates::stream;
use crate::{Result, Watch};

/// Initial, learn, guess, slip and forget, in that order.
pub const RATES: usize = 5;

/// The parameter that each cell's rates are.
#[derive(Clone)]
pub struct Slots {
    pub initial: Vec<usize>,
    /// Guess and slip.
    pub answer: Vec<[usize; 2]>,
    pub learn: Vec<usize>,
    /// Empty without forgetting.
    pub forget: Vec<usize>,
}

impl Slots {
    /// A skill's rates, where every cell is a skill.
    pub(super) fn of_skill(&self, skill: usize) -> [Option<usize>; RATES] {
        let [guess, slip] = self.answer[skill].map(Some);
        let forget = self.forget.get(skill).copied();
        [
            Some(self.initial[skill]),
            Some(self.learn[skill]),
            guess,
            slip,
            forget,
        ]
    }

    /// The rates of becoming known and of becoming unknown before a step's answer.
    #[inline(always)]
    pub(super) fn change(&self, step: Step) -> (usize, Option<usize>) {
        if step.is_first {
            (self.initial[step.change_cell], None)
        } else {
            (
                self.learn[step.change_cell],
                self.forget.get(step.change_cell).copied(),
            )
        }
    }
}

#[derive(Clone, Copy)]
enum Kind {
    Initial,
    Learn,
    Guess,
    Slip,
    Forget,
}

/// A skill, or several that share a tied rate: one problem for the EM driver.
#[derive(Default)]
pub(super) struct Unit {
    pub skills: Vec<usize>,
    /// Each of the unit's parameters, as an index among all.
    pub parameters: Vec<usize>,
    pairs: Vec<Pair>,
    pub shards: Vec<Phrases>,
}

impl Unit {
    fn rules(&self, search: Search) -> Rules {
        let pairs = if search.monotone {
            self.pairs.clone()
        } else {
            Vec::new()
        };
        Rules::new(
            self.parameters.iter().map(|&at| search.rules[at]).collect(),
            pairs,
        )
    }
}

pub struct Tracing {
    /// In terms of each unit's own parameters.
    pub(super) slots: Slots,
    kinds: Vec<Kind>,
    pub(super) units: Vec<Unit>,
}

#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub rules: &'a [Rule],
    pub monotone: bool,
    /// All parameters' values, to take the place of the first start.
    pub warm: Option<&'a [f64]>,
    pub starts: usize,
    pub seed: u64,
    pub stopping: Stopping,
}

/// Parameters of units without rows are left at 0.
pub struct Fitted {
    pub rates: Vec<f64>,
    pub counts: Vec<Count>,
    pub units: Vec<Option<Summit>>,
}

impl Tracing {
    /// Prepares a log for any number of fits. Every skill and parameter names its unit.
    pub fn new(
        log: Log,
        mut slots: Slots,
        unit_of_skill: &[u32],
        unit_of_parameter: &[u32],
        watch: &Watch,
    ) -> Result<Self> {
        let count = unit_of_skill
            .iter()
            .max()
            .map_or(0, |&last| last as usize + 1);
        let mut units: Vec<Unit> = std::iter::repeat_with(Unit::default).take(count).collect();
        for (skill, &unit) in unit_of_skill.iter().enumerate() {
            units[unit as usize].skills.push(skill);
        }
        let mut within_unit = Vec::new();
        for (parameter, &unit) in unit_of_parameter.iter().enumerate() {
            within_unit.push(units[unit as usize].parameters.len());
            units[unit as usize].parameters.push(parameter);
        }
        let mut kinds = vec![Kind::Initial; within_unit.len()];
        let mut localise = |slot: &mut usize, kind| {
            kinds[*slot] = kind;
            *slot = within_unit[*slot];
        };
        slots
            .initial
            .iter_mut()
            .for_each(|slot| localise(slot, Kind::Initial));
        slots
            .learn
            .iter_mut()
            .for_each(|slot| localise(slot, Kind::Learn));
        slots
            .forget
            .iter_mut()
            .for_each(|slot| localise(slot, Kind::Forget));
        for [guess, slip] in &mut slots.answer {
            let unit = unit_of_parameter[*guess] as usize;
            localise(guess, Kind::Guess);
            localise(slip, Kind::Slip);
            units[unit].pairs.push(Pair {
                guess: *guess,
                slip: *slip,
            });
        }
        units.par_iter_mut().with_max_len(1).try_for_each(|unit| {
            unit.shards = Sequences::new(log, &unit.skills).shards();
            watch.check()
        })?;
        Ok(Self {
            slots,
            kinds,
            units,
        })
    }

    pub fn fit(&self, search: Search, watch: &Watch) -> Result<Fitted> {
        let shares = start_shares(search.starts, search.seed);
        let units: Vec<Option<Summit>> = (self.units.par_iter().with_max_len(1))
            .map(|unit| {
                let climb = || self.climb(unit, search, &shares, watch);
                (!unit.shards.is_empty()).then(climb).transpose()
            })
            .collect::<Result<_>>()?;
        let mut rates = vec![0.0; self.kinds.len()];
        let mut counts = vec![Count::default(); self.kinds.len()];
        for (unit, summit) in self.units.iter().zip(&units) {
            let Some(Summit { best, .. }) = summit else {
                continue;
            };
            for (own, &parameter) in unit.parameters.iter().enumerate() {
                rates[parameter] = best.probe.point[own];
                counts[parameter] = best.probe.tally.rates[own];
            }
        }
        Ok(Fitted {
            rates,
            counts,
            units,
        })
    }

    fn climb(
        &self,
        unit: &Unit,
        search: Search,
        shares: &[[f64; RATES]],
        watch: &Watch,
    ) -> Result<Summit> {
        let parameters = || unit.parameters.iter().copied();
        let rules = unit.rules(search);
        let start = |number: usize| match search.warm {
            Some(warm) if number == 0 => rules.start_at(parameters().map(|at| warm[at])),
            _ => rules.start_across(parameters().map(|at| shares[number][self.kinds[at] as usize])),
        };
        let model = Likelihood {
            slots: &self.slots,
            shards: &unit.shards,
        };
        em::fit(&model, &rules, search.starts, start, search.stopping, watch)
    }

    /// The log-likelihood of one unit at each row of `points`, in the unit's own parameters.
    pub fn log_likelihoods(&self, unit: usize, points: &[f64], watch: &Watch) -> Result<Vec<f64>> {
        let Unit {
            parameters, shards, ..
        } = &self.units[unit];
        let mut probes: Vec<_> = (points.chunks(parameters.len()))
            .map(|point| Probe::new(point.to_vec(), point.len()))
            .collect();
        em::expect(
            &Likelihood {
                slots: &self.slots,
                shards,
            },
            &mut probes,
            watch,
        )?;
        let finite_or_impossible =
            |probe: &Probe| probe.tally.log_likelihood.max(f64::NEG_INFINITY);
        Ok(probes.iter().map(finite_or_impossible).collect())
    }

    /// Draws of every parameter from its posterior, around the fit `search.warm`.
    ///
    /// A unit's stream depends on its number alone. Parameters of units without rows are left at 0.
    pub fn sample(&self, search: Search, draws: usize, watch: &Watch) -> Result<Draws> {
        let fit = search.warm.expect("the chains start from a fit");
        let parts: Vec<Draws> = (self.units.par_iter().enumerate().with_max_len(1))
            .map(|(number, unit)| {
                if unit.shards.is_empty() {
                    return Ok(Draws::default());
                }
                let model = Likelihood {
                    slots: &self.slots,
                    shards: &unit.shards,
                };
                let own: Vec<f64> = unit.parameters.iter().map(|&at| fit[at]).collect();
                let random = &mut stream(search.seed, number as u64);
                let drawn =
                    posterior::sample(&model, &unit.rules(search), &own, draws, random, watch);
                watch.finish_one();
                drawn
            })
            .collect::<Result<_>>()?;
        let mut all = Draws {
            values: vec![0.0; draws * fit.len()],
            independent: vec![0.0; fit.len()],
        };
        for (Unit { parameters, .. }, part) in self.units.iter().zip(parts) {
            let rows = all
                .values
                .chunks_mut(fit.len())
                .zip(part.values.chunks(parameters.len()));
            for (row, own) in rows.chain([(&mut all.independent[..], &part.independent[..])]) {
                parameters
                    .iter()
                    .zip(own)
                    .for_each(|(&at, &value)| row[at] = value);
            }
        }
        Ok(all)
    }
}

/// Where each start lies between the bounds of each [`Kind`]. All skills share these, so a skill's
/// estimate does not depend on which others are fitted.
fn start_shares(starts: usize, seed: u64) -> Vec<[f64; RATES]> {
    let mut random = stream(seed, 0);
    let mut shares = vec![[0.4, 0.15, 0.2, 0.1, 0.02]; starts];
    // After the plausible first start, a Latin hypercube: each rate visits every part of its range.
    let mut strata: Vec<usize> = (0..starts - 1).collect();
    for kind in 0..RATES {
        strata.shuffle(&mut random);
        for (share, &stratum) in shares[1..].iter_mut().zip(&strata) {
            share[kind] = (stratum as f64 + random.random::<f64>()) / strata.len() as f64;
        }
    }
    shares
}
