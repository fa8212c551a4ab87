//! Fitting every skill of a log, and bootstrapping the fit.

use std::ops::Range;

use rand::{RngExt, seq::SliceRandom};
use rayon::prelude::*;

use super::Log;
use super::expect::Likelihood;
use super::sequences::{Sequences, Step};
use crate::em::{self, Probe, Stop, Stopping, Summit};
use crate::phrases::Phrases;
use crate::rates::{Count, Pair, Rule, Rules};
use crate::replicates::{self, Random, stream};
use crate::{NO_ANSWER, Result, Watch};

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
struct Unit {
    skills: Vec<usize>,
    /// Each of the unit's parameters, as an index among all.
    parameters: Vec<usize>,
    pairs: Vec<Pair>,
    shards: Vec<Phrases>,
}

pub struct Tracing {
    /// In terms of each unit's own parameters.
    slots: Slots,
    kinds: Vec<Kind>,
    units: Vec<Unit>,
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
                let climb = || self.climb(unit, &unit.shards, search, &shares, watch);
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
        shards: &[Phrases],
        search: Search,
        shares: &[[f64; 5]],
        watch: &Watch,
    ) -> Result<Summit> {
        let parameters = || unit.parameters.iter().copied();
        let pairs = if search.monotone {
            unit.pairs.clone()
        } else {
            Vec::new()
        };
        let rules = Rules::new(parameters().map(|at| search.rules[at]).collect(), pairs);
        let start = |number: usize| match search.warm {
            Some(warm) if number == 0 => rules.start_at(parameters().map(|at| warm[at])),
            _ => rules.start_across(parameters().map(|at| shares[number][self.kinds[at] as usize])),
        };
        let model = Likelihood {
            slots: &self.slots,
            shards,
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

    /// Simulates the log again from `search.warm` and refits it, once per replicate.
    ///
    /// A row holds every parameter, then whether each unit converged.
    pub fn bootstrap(
        &self,
        log: Log,
        search: Search,
        (numbers, seed): (Range<u64>, u64),
        watch: &Watch,
    ) -> Result<Vec<f64>> {
        let truth = search.warm.expect("a bootstrap starts from a fit");
        let shares = start_shares(search.starts, search.seed);
        replicates::run(
            numbers,
            seed,
            truth.len() + self.units.len(),
            watch,
            |_, random, row| {
                let rules: Vec<Rule> = (search.rules.iter().zip(truth))
                    .map(|(rule, &rate)| redraw_prior(*rule, rate, random))
                    .collect();
                for (number, unit) in self.units.iter().enumerate() {
                    let mut sequences = Sequences::new(log, &unit.skills);
                    self.redraw_answers(&mut sequences, |own| truth[unit.parameters[own]], random);
                    let search = Search {
                        rules: &rules,
                        ..search
                    };
                    let best = self
                        .climb(unit, &sequences.shards(), search, &shares, watch)?
                        .best;
                    for (&parameter, rate) in unit.parameters.iter().zip(best.probe.point) {
                        row[parameter] = rate;
                    }
                    row[truth.len() + number] = f64::from(best.stop == Stop::Converged);
                }
                Ok(())
            },
        )
    }

    fn redraw_answers(
        &self,
        sequences: &mut Sequences,
        rate: impl Fn(usize) -> f64,
        random: &mut Random,
    ) {
        let mut known = false;
        for symbol in &mut sequences.steps {
            let mut step = Step::unpack(*symbol);
            let (learn, forget) = self.slots.change(step);
            let change = [rate(learn), forget.map_or(0.0, &rate)];
            known = super::trace::draw_known(known && !step.is_first, change, random);
            if step.answer != NO_ANSWER {
                step.answer = super::trace::draw_answer(
                    known,
                    self.slots.answer[step.answer_cell].map(&rate),
                    random,
                );
            }
            *symbol = step.pack();
        }
    }
}

/// A prior counts as so many more observations, so a replicate draws those again too. Otherwise a
/// skill with no data would seem to be known exactly.
fn redraw_prior(rule: Rule, rate: f64, random: &mut Random) -> Rule {
    let strength = rule.prior.total();
    let spread = (strength - 1.0).max(1.0);
    let Ok(beta) = rand_distr::Beta::new(spread * rate, spread * (1.0 - rate)) else {
        return rule;
    };
    let yes = strength * random.sample::<f64, _>(beta);
    Rule {
        prior: Count {
            yes,
            no: strength - yes,
        },
        ..rule
    }
}

/// Where each start lies between the bounds of each [`Kind`]. All skills share these, so a skill's
/// estimate does not depend on which others are fitted.
fn start_shares(starts: usize, seed: u64) -> Vec<[f64; 5]> {
    let mut random = stream(seed, 0);
    let mut shares = vec![[0.4, 0.15, 0.2, 0.1, 0.02]; starts];
    // After the plausible first start, a Latin hypercube: each rate visits every part of its range.
    let mut strata: Vec<usize> = (0..starts - 1).collect();
    for kind in 0..5 {
        strata.shuffle(&mut random);
        for (share, &stratum) in shares[1..].iter_mut().zip(&strata) {
            share[kind] = (stratum as f64 + random.random::<f64>()) / strata.len() as f64;
        }
    }
    shares
}
