use std::error::Error;
use std::io::Cursor;

use calamine::{Data, Reader, open_workbook_auto_from_rs};

fn text_of(cell: &Data) -> String {
    match cell {
        Data::DateTime(time) if time.is_datetime() => {
            time.as_datetime().map(|time| time.to_string())
        }
        _ => None,
    }
    .unwrap_or_else(|| cell.to_string())
}

/// Its name, and its cells as comma-separated text with a line per row.
type Sheet = (String, Vec<u8>);

/// Those that are filled. An error such as `#DIV/0!` stays in its cell.
pub fn sheets(workbook: &[u8]) -> Result<Vec<Sheet>, Box<dyn Error + Send + Sync>> {
    let mut workbook = open_workbook_auto_from_rs(Cursor::new(workbook))?;
    let mut found = Vec::new();
    for name in workbook.sheet_names() {
        let cells = workbook.worksheet_range(&name)?;
        if let Some((first_row, _)) = cells.start() {
            let mut writer = csv::Writer::from_writer(vec![b'\n'; first_row as usize]);
            for row in cells.rows() {
                writer.write_record(row.iter().map(text_of))?;
            }
            found.push((name, writer.into_inner()?));
        }
    }
    Ok(found)
}
