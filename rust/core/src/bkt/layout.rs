//! Which parameter each rate of each stratum is, and which skills must be fitted together.

use super::sequences::Step;
use crate::rates::Pair;
use crate::sets::components;

/// The rates, in the order of every table that is indexed by rate.
pub const INITIAL: usize = 0;
pub const LEARN: usize = 1;
pub const GUESS: usize = 2;
pub const SLIP: usize = 3;
pub const FORGET: usize = 4;
pub const RATES: usize = 5;

/// Indexed by rate, without `FORGET` unless that is fitted; then by skill or by stratum.
pub type ByRate<T> = Vec<Vec<T>>;

#[derive(Clone)]
pub struct Layout {
    /// Per skill, the first skill that it is tied to, which may be itself.
    pub leaders: ByRate<usize>,
    /// For a rate that varies by class, each stratum's skill.
    pub classes: Vec<Option<Vec<usize>>>,
}

/// A skill, or several that share a tied rate: one problem for the EM driver.
#[derive(Default)]
pub(super) struct Unit {
    pub skills: Vec<usize>,
    /// Each of the unit's parameters, as an index among all.
    pub parameters: Vec<usize>,
    pub pairs: Vec<Pair>,
}

pub(super) struct Parameters {
    /// Each stratum's parameter: among all, and within its unit.
    pub of_stratum: ByRate<usize>,
    pub slots: ByRate<usize>,
    /// Each parameter's rate and skill.
    pub owners: Vec<(usize, usize)>,
    pub units: Vec<Unit>,
}

impl Layout {
    pub(super) fn skills(&self) -> usize {
        self.leaders[0].len()
    }

    pub(super) fn skill_of(&self, rate: usize, stratum: usize) -> usize {
        self.classes[rate]
            .as_ref()
            .map_or(stratum, |skills| skills[stratum])
    }

    pub fn unit_of_skill(&self) -> Vec<usize> {
        let ties = self
            .leaders
            .iter()
            .flat_map(|leaders| leaders.iter().copied().enumerate());
        components(self.skills(), ties)
    }

    pub(super) fn parameters(&self) -> Parameters {
        let (mut owners, mut of_stratum) = (Vec::new(), ByRate::new());
        for (rate, (leaders, classes)) in self.leaders.iter().zip(&self.classes).enumerate() {
            let mut own = Vec::new();
            for stratum in 0..classes.as_ref().map_or(leaders.len(), Vec::len) {
                if classes.is_some() || leaders[stratum] == stratum {
                    own.push(owners.len());
                    owners.push((rate, self.skill_of(rate, stratum)));
                } else {
                    own.push(own[leaders[stratum]]);
                }
            }
            of_stratum.push(own);
        }

        let unit_of_skill = self.unit_of_skill();
        let mut units = Vec::new();
        units.resize_with(
            unit_of_skill.iter().max().map_or(0, |last| last + 1),
            Unit::default,
        );
        unit_of_skill
            .iter()
            .enumerate()
            .for_each(|(skill, &unit)| units[unit].skills.push(skill));
        let mut within_unit = Vec::new();
        for (parameter, &(_, skill)) in owners.iter().enumerate() {
            let unit = &mut units[unit_of_skill[skill]];
            within_unit.push(unit.parameters.len());
            unit.parameters.push(parameter);
        }
        let slots: ByRate<usize> = of_stratum
            .iter()
            .map(|own| own.iter().map(|&at| within_unit[at]).collect())
            .collect();
        for (stratum, (&guess, &slip)) in slots[GUESS].iter().zip(&slots[SLIP]).enumerate() {
            units[unit_of_skill[self.skill_of(GUESS, stratum)]]
                .pairs
                .push(Pair { guess, slip });
        }
        Parameters {
            of_stratum,
            slots,
            owners,
            units,
        }
    }
}

/// The rates of becoming known and of becoming unknown before a step's answer.
#[inline(always)]
pub(super) fn change(slots: &ByRate<usize>, step: Step) -> (usize, Option<usize>) {
    if step.is_first {
        (slots[INITIAL][step.change_stratum], None)
    } else {
        (
            slots[LEARN][step.change_stratum],
            slots.get(FORGET).map(|forget| forget[step.change_stratum]),
        )
    }
}
