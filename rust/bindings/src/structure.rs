use knowstate_core::sets::{Distinct, Sets};
use knowstate_core::structure::{self, Budget};
use knowstate_core::{Result, Watch};
use pyo3::prelude::*;

use crate::convert::{In, Out2, PackedSets, indices, pack};
use crate::jobs::run;

type Packed<'py> = PyResult<Out2<'py, u64>>;

fn ask<T: Send>(
    py: Python<'_>,
    sets: &PackedSets<'_>,
    job: impl FnOnce(&Sets, &Watch) -> Result<T> + Send,
) -> PyResult<T> {
    let sets = sets.unpack();
    run(py, |watch| job(&sets, watch))
}

#[pyfunction]
pub fn distinct_states<'py>(py: Python<'py>, states: PackedSets<'py>) -> Packed<'py> {
    pack(
        py,
        ask(py, &states, |states, _| Ok(Distinct::of(states).sets))?,
    )
}

#[pyfunction]
pub fn closure<'py>(py: Python<'py>, generators: PackedSets<'py>, limit: usize) -> Packed<'py> {
    pack(
        py,
        ask(py, &generators, |generators, watch| {
            structure::closure(
                generators,
                Budget {
                    states: limit,
                    watch,
                },
            )
        })?,
    )
}

#[pyfunction]
pub fn from_order<'py>(py: Python<'py>, needs: PackedSets<'py>, limit: usize) -> Packed<'py> {
    pack(
        py,
        ask(py, &needs, |needs, watch| {
            structure::from_order(
                needs,
                Budget {
                    states: limit,
                    watch,
                },
            )
        })?,
    )
}

#[pyfunction]
pub fn transitive_closure<'py>(py: Python<'py>, needs: PackedSets<'py>) -> Packed<'py> {
    pack(
        py,
        ask(py, &needs, |needs, _| {
            Ok(structure::transitive_closure(needs.clone()))
        })?,
    )
}

#[pyfunction]
pub fn from_clauses<'py>(
    py: Python<'py>,
    clauses: PackedSets<'py>,
    owners: In<'py, u32>,
    limit: usize,
) -> Packed<'py> {
    let owners = indices(&owners);
    pack(
        py,
        ask(py, &clauses, |clauses, watch| {
            structure::from_clauses(
                clauses,
                &owners,
                Budget {
                    states: limit,
                    watch,
                },
            )
        })?,
    )
}

/// The states, the skills certain in each, and those possible in each.
#[pyfunction]
pub fn from_skills<'py>(
    py: Python<'py>,
    ways: PackedSets<'py>,
    owners: In<'py, u32>,
    items: usize,
    needs: PackedSets<'py>,
    limit: usize,
) -> PyResult<[Out2<'py, u64>; 3]> {
    let (owners, needs) = (indices(&owners), needs.unpack());
    let built = ask(py, &ways, |ways, watch| {
        structure::from_skills(
            ways,
            &owners,
            items,
            &needs,
            Budget {
                states: limit,
                watch,
            },
        )
    })?;
    Ok([
        pack(py, built.states)?,
        pack(py, built.certain)?,
        pack(py, built.possible)?,
    ])
}

#[pyfunction]
pub fn basis<'py>(py: Python<'py>, states: PackedSets<'py>) -> Packed<'py> {
    pack(py, ask(py, &states, structure::basis)?)
}

#[pyfunction]
pub fn fringes<'py>(py: Python<'py>, states: PackedSets<'py>) -> Packed<'py> {
    pack(py, ask(py, &states, structure::fringes)?)
}

#[pyfunction]
pub fn next_steps<'py>(py: Python<'py>, states: PackedSets<'py>) -> Packed<'py> {
    pack(py, ask(py, &states, structure::next_steps)?)
}

#[pyfunction]
pub fn precedence<'py>(py: Python<'py>, states: PackedSets<'py>) -> Packed<'py> {
    pack(py, ask(py, &states, structure::precedence)?)
}

#[pyfunction]
pub fn is_space(py: Python<'_>, states: PackedSets<'_>) -> PyResult<bool> {
    ask(py, &states, structure::is_space)
}

#[pyfunction]
pub fn is_well_graded(py: Python<'_>, states: PackedSets<'_>) -> PyResult<bool> {
    ask(py, &states, structure::is_well_graded)
}
