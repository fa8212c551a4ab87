use knowstate_core::scores::{self, Prediction};
use pyo3::prelude::*;

use crate::convert::{In, In2, Out2, matrix};
use crate::jobs::run;

#[derive(FromPyObject)]
pub struct Predictions<'py> {
    /// Of a wrong answer and of a right one.
    chances: In2<'py, f64>,
    right: In<'py, bool>,
    student: In<'py, u32>,
    fold: In<'py, u32>,
}

/// A column per metric. The influence has a row per student of the first group.
#[derive(IntoPyObject)]
pub struct Scores<'py> {
    values: Out2<'py, f64>,
    errors: Out2<'py, f64>,
    influence: Out2<'py, f64>,
}

#[pyfunction]
pub fn score<'py>(
    py: Python<'py>,
    predictions: Predictions<'py>,
    groups: Option<In<'py, u32>>,
) -> PyResult<Scores<'py>> {
    let Predictions {
        chances,
        right,
        student,
        fold,
    } = &predictions;
    let (right, student, fold) = (right.values(), student.values(), fold.values());
    let groups = groups.as_ref().map(In::values);
    let predictions = (chances.values().as_chunks::<2>().0.iter().enumerate())
        .map(|(at, chances)| Prediction {
            p_right: chances[1],
            p_given: chances[usize::from(right[at])],
            right: right[at],
            student: student[at],
            fold: fold[at],
            group: groups.map_or(0, |groups| groups[at]),
        })
        .collect();
    let scores = run(py, |watch| scores::score(predictions, watch))?;
    Ok(Scores {
        values: matrix(
            py,
            scores.iter().flat_map(|group| group.values).collect(),
            4,
        )?,
        errors: matrix(
            py,
            scores.iter().flat_map(|group| group.errors).collect(),
            4,
        )?,
        influence: matrix(py, scores[0].influence.as_flattened().to_vec(), 4)?,
    })
}
