//! Delimited text as columns of coded cells. `007` and `NA` stay as written, except in a column
//! that is asked for as integers.

use csv_nose::{Quote, Sniffer};
use hashbrown::DefaultHashBuilder;
use indexmap::IndexSet;

use knowstate_core::{Result, Watch};

#[derive(Clone, Copy)]
pub struct Dialect {
    pub delimiter: u8,
    pub quoted: bool,
}

/// A row with fewer cells than the header, or with a filled one beyond it.
pub struct Ragged {
    pub row: usize,
    pub cells: usize,
}

#[derive(Default)]
pub struct Column {
    pub codes: Vec<u32>,
    pub labels: IndexSet<Box<[u8]>, DefaultHashBuilder>,
    /// In place of the others, for a column that was wanted as integers and holds nothing else.
    pub integers: Option<Vec<i64>>,
}

#[derive(Default)]
pub struct Cells {
    pub columns: Vec<Column>,
    /// The byte at which each row starts, or at the line end just before.
    pub offsets: Vec<u64>,
    pub too_long: Option<Ragged>,
    pub too_short: Option<Ragged>,
    /// The first row with a cell that looks like whole rows behind a stray quote.
    pub swallowing: Option<usize>,
    /// The rows among the others that had delimiters but only empty cells.
    pub empty_rows: usize,
}

/// The sign that splits the first lines into a table; a space, if no usual one does.
pub fn delimiter(text: &[u8]) -> u8 {
    let lines = text.split_inclusive(|byte| b"\r\n".contains(byte)).take(60);
    let sample = &text[..lines.map(<[u8]>::len).sum::<usize>().min(1 << 20)];
    let found = Sniffer::new().quote(Quote::Some(b'"')).sniff_bytes(sample);
    (found.ok().map(|table| table.dialect.delimiter))
        .filter(|sign| b",;\t|".contains(sign) && sample.contains(sign))
        .unwrap_or(b' ')
}

fn reader(text: &[u8], dialect: Dialect) -> csv::Reader<&[u8]> {
    (csv::ReaderBuilder::new().has_headers(false).flexible(true))
        .delimiter(dialect.delimiter)
        .quoting(dialect.quoted)
        .buffer_capacity(1 << 16)
        .from_reader(text)
}

/// Reads the next row that is not blank.
fn next_row(
    reader: &mut csv::Reader<&[u8]>,
    row: &mut csv::ByteRecord,
    skipped: &mut usize,
) -> bool {
    // Reading bytes from memory with any row length allowed cannot fail.
    while reader.read_byte_record(row).unwrap_or(false) {
        if !row.as_slice().trim_ascii().is_empty() {
            return true;
        }
        *skipped += usize::from(row.len() > 1);
    }
    false
}

/// The first rows that are not blank.
pub fn head(text: &[u8], dialect: Dialect, rows: usize) -> Vec<Vec<String>> {
    let (mut reader, mut row) = (reader(text, dialect), csv::ByteRecord::new());
    let to_text = |cell: &[u8]| String::from_utf8_lossy(cell.trim_ascii()).into_owned();
    let next =
        || next_row(&mut reader, &mut row, &mut 0).then(|| row.iter().map(to_text).collect());
    std::iter::from_fn(next).take(rows).collect()
}

impl Column {
    #[inline]
    fn push(&mut self, cell: &[u8]) {
        if let Some(integers) = &mut self.integers {
            if let Some(integer) = str::from_utf8(cell).ok().and_then(|text| text.parse().ok()) {
                return integers.push(integer);
            }
            for integer in self.integers.take().unwrap_or_default() {
                self.push(integer.to_string().as_bytes());
            }
        }
        // Logs repeat the row above far more often than not.
        let above = self
            .codes
            .last()
            .filter(|&&code| *self.labels[code as usize] == *cell);
        let known = above
            .map(|&code| code as usize)
            .or_else(|| self.labels.get_index_of(cell));
        let code = known.unwrap_or_else(|| self.labels.insert_full(cell.into()).0);
        self.codes.push(code as u32);
    }
}

/// Reads the `wanted` columns, each with whether to try it as integers, after `skip` filled rows.
pub fn read(
    text: &[u8],
    dialect: Dialect,
    (skip, width): (usize, usize),
    wanted: &[(usize, bool)],
    watch: &Watch,
) -> Result<Cells> {
    let (mut reader, mut row) = (reader(text, dialect), csv::ByteRecord::new());
    let column = |&(_, as_integers): &(usize, bool)| Column {
        integers: as_integers.then(Vec::new),
        ..Column::default()
    };
    let mut cells = Cells {
        columns: wanted.iter().map(column).collect(),
        ..Cells::default()
    };
    let has_quotes = dialect.quoted && text.contains(&b'"');
    let holds_rows = |cell: &[u8]| {
        let delimiters = || {
            cell.iter()
                .filter(|&&byte| byte == dialect.delimiter)
                .count()
        };
        cell.len() >= width && cell.contains(&b'\n') && delimiters() + 1 >= width.max(2)
    };
    for _ in 0..skip {
        next_row(&mut reader, &mut row, &mut 0);
    }
    while next_row(&mut reader, &mut row, &mut cells.empty_rows) {
        watch.check()?;
        if has_quotes && row.iter().any(holds_rows) {
            cells.swallowing.get_or_insert(cells.offsets.len());
        }
        if row.len() != width {
            let ragged = Ragged {
                row: cells.offsets.len(),
                cells: row.len(),
            };
            if row.len() < width {
                cells.too_short.get_or_insert(ragged);
            } else if row
                .iter()
                .skip(width)
                .any(|cell| !cell.trim_ascii().is_empty())
            {
                cells.too_long.get_or_insert(ragged);
            }
        }
        cells
            .offsets
            .push(row.position().map_or(0, csv::Position::byte));
        for (column, &(place, _)) in cells.columns.iter_mut().zip(wanted) {
            column.push(row.get(place).unwrap_or_default().trim_ascii());
        }
    }
    Ok(cells)
}
