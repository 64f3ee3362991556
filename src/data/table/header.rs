//! Finding the row that names the columns.

use super::number::is_number;
use super::records::{Row, SAMPLE_LEN, commonest};

/// The index of the header: the first row that is as wide as the table. Those above it are titles.
pub(super) fn find(rows: &[Row]) -> Result<usize, String> {
    let sample = &rows[..rows.len().min(SAMPLE_LEN)];
    let Some((usual_len, _)) = commonest(sample.iter().map(Row::filled_len)) else {
        return Err("it is empty".into());
    };
    // A title is padded with empty cells, and so may most rows be if their last column is sparse.
    let is_wide = |row: &Row| row.filled_len() >= usual_len.max(row.len().min(2));
    let index = sample.iter().position(is_wide).unwrap_or(0);
    match rows.get(index + 1) {
        Some(below) if is_data(&rows[index], below) => Err(format!(
            "line {} holds numbers where the columns' names should be: add a header, or say what it \
             is with `CsvOptions::names` or `CsvOptions::header_line`",
            rows[index].line
        )),
        _ => Ok(index),
    }
}

/// Whether `row` has numbers wherever the row `below` has. Names that count up, as pixels and years
/// do, are still names.
fn is_data(row: &Row, below: &Row) -> bool {
    let numeric_columns = (0..below.len()).filter(|&column| is_number(below.cell(column)));
    let cells: Vec<&str> = numeric_columns.map(|column| row.cell(column)).collect();
    let integers: Vec<u32> = cells.iter().map_while(|cell| cell.parse().ok()).collect();
    let counts_up = integers.len() >= cells.len().max(3)
        && integers.windows(2).all(|pair| pair[0].checked_add(1) == Some(pair[1]));
    !cells.is_empty() && cells.iter().all(|cell| is_number(cell)) && !counts_up
}

/// The columns' names. One that has values and no name is called what pandas calls it, and one that
/// has neither, `""`.
pub(super) fn names(header: &Row, rows: &[Row]) -> Vec<String> {
    let name = |column: usize| match header.cell(column) {
        "" if rows.iter().any(|row| !row.cell(column).is_empty()) => format!("Unnamed: {column}"),
        name => name.into(),
    };
    (0..header.filled_len()).map(name).collect()
}
