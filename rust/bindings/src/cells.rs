use knowstate_text::cells::{self, Dialect, Ragged};
use numpy::IntoPyArray;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::convert::Out;
use crate::jobs::run;

#[derive(IntoPyObject)]
pub enum Column<'py> {
    Integers(Out<'py, i64>),
    Coded(Out<'py, u32>, Vec<String>),
}

#[derive(IntoPyObject)]
pub struct Cells<'py> {
    columns: Vec<Column<'py>>,
    offsets: Out<'py, u64>,
    too_long: Option<(usize, usize)>,
    too_short: Option<(usize, usize)>,
    swallowing: Option<usize>,
    empty_rows: usize,
}

#[pyfunction]
pub fn read_head(text: &[u8], delimiter: u8, quoted: bool, rows: usize) -> Vec<Vec<String>> {
    cells::head(text, Dialect { delimiter, quoted }, rows)
}

#[pyfunction]
pub fn read_cells<'py>(
    py: Python<'py>,
    text: &[u8],
    delimiter: u8,
    quoted: bool,
    header: (usize, usize),
    wanted: Vec<(usize, bool)>,
) -> PyResult<Cells<'py>> {
    let cells = run(py, |watch| {
        cells::read(text, Dialect { delimiter, quoted }, header, &wanted, watch)
    })?;
    let column = |column: cells::Column| match column.integers {
        Some(integers) => Column::Integers(integers.into_pyarray(py)),
        None => {
            let labels = column
                .labels
                .iter()
                .map(|label| String::from_utf8_lossy(label).into_owned());
            Column::Coded(column.codes.into_pyarray(py), labels.collect())
        }
    };
    let place = |ragged: Ragged| (ragged.row, ragged.cells);
    Ok(Cells {
        columns: cells.columns.into_iter().map(column).collect(),
        offsets: cells.offsets.into_pyarray(py),
        too_long: cells.too_long.map(place),
        too_short: cells.too_short.map(place),
        swallowing: cells.swallowing,
        empty_rows: cells.empty_rows,
    })
}

#[pyfunction]
pub fn find_delimiter(py: Python<'_>, text: &[u8]) -> PyResult<char> {
    run(py, |_| Ok(cells::delimiter(text).into()))
}

#[pyfunction]
pub fn read_sheets(py: Python<'_>, workbook: &[u8]) -> PyResult<Vec<(String, Vec<u8>)>> {
    run(py, |_| Ok(knowstate_text::sheets(workbook)))?
        .map_err(|error| PyValueError::new_err(error.to_string()))
}

/// The texts by which labels are matched.
#[pyfunction]
pub fn canonical(mut labels: Vec<Bound<'_, PyString>>) -> Vec<Bound<'_, PyString>> {
    for label in &mut labels {
        let text = label.to_string_lossy();
        let plain = knowstate_text::canonical(&text);
        if plain != text {
            *label = PyString::new(label.py(), &plain);
        }
    }
    labels
}
