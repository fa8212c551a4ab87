//! A structure, its rules for items and its population, as Python describes them.
//!
//! Python's points are untied: every slip, every guess, any partial chances, and then the rest.

use knowstate_core::blim::{self, HigherOrder, Method, Population};
use knowstate_core::rates::{Count, Pair, Rule, Rules};
use knowstate_core::structure::{Budget, steps_to};
use pyo3::exceptions::PyOverflowError;
use pyo3::prelude::*;

use crate::InputError;

use crate::convert::{self, In, Out2, PackedSets, Search, indices, matrix};
use crate::jobs::run;

/// The most partial decisions behind a higher-order distribution; each takes 200 bytes per thread.
const MOST_DECISIONS: usize = 1_000_000;

#[derive(FromPyObject)]
pub struct Layout<'py> {
    states: PackedSets<'py>,
    /// Per item under G-DINA: its position, and which of its skills each state has, as bits.
    graded: Vec<(usize, In<'py, u32>)>,
}

impl Layout<'_> {
    /// `slots` has the parameter that each slip is, then each guess.
    fn tied(&self, slots: &[usize], parameters: usize) -> blim::Blim {
        let (slips, guesses) = slots.split_at(slots.len() / 2);
        let items = slips
            .iter()
            .zip(guesses)
            .map(|(&slip, &guess)| Pair { slip, guess });
        let mut blim = blim::Blim::new(self.states.unpack(), items.collect());
        for (item, held) in &self.graded {
            blim.grade(*item, held.values(), parameters + blim.partials.len());
        }
        blim
    }

    pub fn unpack(&self) -> blim::Blim {
        let rates = 2 * self.states.universe();
        self.tied(&(0..rates).collect::<Vec<_>>(), rates)
    }
}

/// A skill table, and the states that it gives.
#[derive(FromPyObject)]
pub struct Recipe<'py> {
    states: PackedSets<'py>,
    ways: PackedSets<'py>,
    owners: In<'py, u32>,
    needs: PackedSets<'py>,
}

impl Recipe<'_> {
    fn unpack(&self, py: Python<'_>) -> PyResult<HigherOrder> {
        let ([states, ways, needs], owners) = (
            [&self.states, &self.ways, &self.needs].map(PackedSets::unpack),
            indices(&self.owners),
        );
        run(py, |watch| {
            steps_to(
                &states,
                &ways,
                &owners,
                &needs,
                Budget {
                    states: MOST_DECISIONS,
                    watch,
                },
            )
            .map(HigherOrder)
        })
        .map_err(|error| match error.is_instance_of::<PyOverflowError>(py) {
            true => InputError::new_err("a higher-order distribution takes about 18 unrelated skills at most; add prerequisites, or merge skills"),
            false => error,
        })
    }
}

/// Skills x states: the share of the state's students who have the skill.
#[pyfunction]
pub fn skills_in_states<'py>(
    py: Python<'py>,
    recipe: Recipe<'py>,
    curves: Option<In<'py, f64>>,
) -> PyResult<Out2<'py, f64>> {
    let (model, curves) = (recipe.unpack(py)?, curves.as_ref().map(In::values));
    let shares = run(py, |watch| model.skills_in_states(curves, watch))?;
    let states = shares.len() / model.skills();
    matrix(py, shares, states)
}

/// A structure with everything that says how to fit it.
#[derive(FromPyObject)]
pub struct Candidate<'py> {
    layout: Layout<'py>,
    /// The parameter that each item's slip is, then each item's guess.
    slots: In<'py, u32>,
    /// Per parameter.
    rules: convert::Rules<'py>,
    method: String,
    solver: String,
    warm: Option<In<'py, f64>>,
    search: Search,
    groups: usize,
    /// For a higher-order distribution.
    recipe: Option<Recipe<'py>>,
}

impl Candidate<'_> {
    pub fn unpack(&self, py: Python<'_>) -> PyResult<blim::Candidate> {
        let (mut rules, search) = (self.rules.unpack(), self.search.unpack());
        let blim = self.layout.tied(&indices(&self.slots), rules.len());
        rules.extend(vec![
            Rule::new(0.0, 1.0, Count::default());
            blim.partials.len()
        ]);
        Ok(blim::Candidate {
            warm: self
                .warm
                .as_ref()
                .map(|warm| self.tied(warm.values(), |_, rate| rate)),
            rules: Rules::ordered(
                rules,
                if search.monotone {
                    blim.orders()
                } else {
                    Vec::new()
                },
            ),
            population: Population {
                states: blim.states.len(),
                groups: self.groups,
                higher_order: self
                    .recipe
                    .as_ref()
                    .map(|recipe| recipe.unpack(py))
                    .transpose()?,
            },
            blim,
            method: match self.method.as_str() {
                "md" => Method::MinimumDiscrepancy,
                "mdml" => Method::Confined,
                _ => Method::MaximumLikelihood,
            },
            barrier: self.solver == "barrier",
            search,
        })
    }

    pub fn tied<T: Copy + Default>(&self, untied: &[T], pool: impl Fn(T, T) -> T) -> Vec<T> {
        let (rates, rest) = untied.split_at(self.slots.values().len());
        let mut tied = vec![T::default(); self.rules.len()];
        for (&slot, &rate) in self.slots.values().iter().zip(rates) {
            tied[slot as usize] = pool(tied[slot as usize], rate);
        }
        [&tied, rest].concat()
    }

    pub fn untied<T: Copy>(&self, tied: &[T]) -> Vec<T> {
        let rates = self.slots.values().iter().map(|&slot| tied[slot as usize]);
        rates
            .chain(tied[self.rules.len()..].iter().copied())
            .collect()
    }

    /// A row for each point.
    pub fn rows<'py>(
        &self,
        py: Python<'py>,
        tied: &[f64],
        width: usize,
    ) -> PyResult<Out2<'py, f64>> {
        let rows = tied.chunks(width).flat_map(|point| self.untied(point));
        matrix(
            py,
            rows.collect(),
            width + self.slots.values().len() - self.rules.len(),
        )
    }
}
