//! Cutting a table's text into rows and cells.

use std::collections::BTreeMap;

/// The delimiters that we try. Of two that fit equally well the later wins, since commas turn up
/// inside cells more often than tabs do.
const DELIMITERS: [u8; 4] = *b",|;\t";
/// How many rows we look at to work out a table's layout.
pub(super) const SAMPLE_LEN: usize = 1000;

#[derive(Clone, Debug)]
pub(super) struct Row {
    /// The line of the file on which it starts, counted from 1.
    pub(super) line: usize,
    cells: csv::StringRecord,
}

impl Row {
    /// A cell without the spaces round it.
    pub(super) fn cell(&self, column: usize) -> &str {
        self.cells.get(column).unwrap_or_default().trim()
    }

    pub(super) fn cells(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(str::trim)
    }

    /// The number of cells, empty ones included.
    pub(super) fn len(&self) -> usize {
        self.cells.len()
    }

    /// The number of cells up to the last that is not empty.
    pub(super) fn filled_len(&self) -> usize {
        (1..=self.len()).rfind(|&len| !self.cell(len - 1).is_empty()).unwrap_or(0)
    }
}

/// The rows of `text` that are not blank. Its lines must end in `\n`.
pub(super) fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = Result<Row, String>> {
    let mut builder = csv::ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(delimiter);
    let rows = builder.from_reader(text.as_bytes()).into_records().map(move |record| {
        let cells = record.map_err(|error| error.to_string())?;
        let position = cells.position().expect("a reader gives each record a position");
        // The position is where the last record ended, before any empty lines.
        let rest = text.get(position.byte() as usize..).unwrap_or_default();
        let line =
            position.line() as usize + rest.bytes().take_while(|&byte| byte == b'\n').count();
        // The reader takes a quote that is never closed to run on through the rows below it.
        let is_closed = |cell: &str| rest.contains(&format!("\"{}\"", cell.replace('"', "\"\"")));
        if cells.iter().any(|cell| cell.contains('\n') && !is_closed(cell)) {
            return Err(format!(
                "line {line} opens a quote (\") that is not closed: put the whole cell in quotes, \
                 and double those inside it"
            ));
        }
        Ok(Row { line, cells })
    });
    rows.filter(|row| !row.as_ref().is_ok_and(|row| row.filled_len() == 0))
}

/// The delimiter that cuts the most rows into the same number of cells.
pub(super) fn detect_delimiter(text: &str) -> u8 {
    let fit = |&delimiter: &u8| {
        let sample = rows(text, delimiter).take(SAMPLE_LEN).map_while(Result::ok);
        match commonest(sample.map(|row| row.len())) {
            Some((2.., count)) => Some((count, delimiter)),
            _ => None,
        }
    };
    DELIMITERS.iter().filter_map(fit).max_by_key(|&(count, _)| count).map_or(b',', |(_, best)| best)
}

/// The value that comes most often, and how often. The larger wins a tie.
pub(super) fn commonest(values: impl Iterator<Item = usize>) -> Option<(usize, usize)> {
    let mut counts = BTreeMap::new();
    for value in values {
        *counts.entry(value).or_insert(0) += 1;
    }
    counts.into_iter().max_by_key(|&(_, count)| count)
}
