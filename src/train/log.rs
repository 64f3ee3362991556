//! A run's figures: back from its log when it resumes, and into the charts of its report.

use std::path::Path;

use super::RunError;
use crate::program::read_text;
use crate::viz::{History, Report, curves};

/// The rows that the log at `path` has up to the time `done`. Later ones are about to be redone.
pub(super) fn read_until(path: &Path, unit: &str, done: usize) -> Result<History, RunError> {
    let (text, mut history) = (read_text(path)?, History::new(unit));
    let mut rows = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    let Some((number, header)) = rows.next() else { return Ok(history) };
    let not_ours = |line: usize| {
        let cause = format!("line {line} is not as this run's log has it; name another log file");
        RunError::resume(path, cause)
    };

    let header = cells(header);
    if header[0] != unit {
        return Err(not_ours(number));
    }
    for (number, line) in rows {
        let row = cells(line);
        let time = row[0].parse().ok().filter(|_| row.len() == header.len());
        let filled = header.iter().zip(&row).skip(1).filter(|(_, cell)| !cell.is_empty());
        let figures: Option<Vec<_>> =
            filled.map(|(name, cell)| Some((name.as_str(), cell.parse().ok()?))).collect();
        let (time, figures) = time.zip(figures).ok_or_else(|| not_ours(number))?;
        if time <= done {
            history.record(time, &figures);
        }
    }
    Ok(history)
}

/// The cells of a line that [`History::to_csv`] wrote, as they were before it protected them.
fn cells(line: &str) -> Vec<String> {
    let mut in_quotes = false;
    let ends_cell = |c| {
        in_quotes ^= c == '"';
        c == ',' && !in_quotes
    };
    let unprotected = |cell: &str| {
        let cell = cell.trim();
        let cell = cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell);
        let formula = cell.strip_prefix('\'').filter(|rest| rest.starts_with(['=', '+', '-', '@']));
        formula.unwrap_or(cell).replace("\"\"", "\"")
    };
    line.split(ends_cell).map(unprotected).collect()
}

/// A page with a chart of the losses, one of the accuracies, and one for each other figure.
pub(super) fn charts(title: &str, history: &History) -> Report {
    let mut page = Report::new(title);
    let mut rest: Vec<_> = history.names().filter(|&name| name != "seconds").collect();
    for (heading, caption) in
        [("Loss", "Lower is better."), ("Accuracy", "The share of answers that are right.")]
    {
        let ending = heading.to_lowercase();
        let names: Vec<_> = rest.extract_if(.., |name| name.ends_with(&ending)).collect();
        if !names.is_empty() {
            page = page.picture(heading, caption, &curves(history, &names));
        }
    }
    rest.iter().fold(page, |page, name| page.picture(name, "", &curves(history, &[name])))
}
