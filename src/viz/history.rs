//! The numbers of a training run.

use std::io;
use std::path::Path;

use indexmap::IndexMap;

use super::svg::save_text;
use crate::files::check_extension;

/// Named figures, such as losses, recorded as training goes on. [`curves`](super::curves) draws them.
///
/// ```
/// let mut history = forge::viz::History::new("epoch");
/// history.record(1, &[("loss", 0.5)]);
/// history.record(2, &[("loss", 0.25), ("accuracy", 0.9)]);
/// assert_eq!(history.to_csv(), "epoch,loss,accuracy\n1,0.5,\n2,0.25,0.9\n");
/// ```
#[derive(Clone, Debug)]
pub struct History {
    pub(super) unit: String,
    times: Vec<usize>,
    /// Each column has a place for each of `times`.
    columns: IndexMap<String, Vec<Option<f64>>>,
}

impl History {
    /// An empty history whose time is counted in `unit`, such as "epoch" or "step".
    pub fn new(unit: &str) -> History {
        History { unit: unit.into(), times: Vec::new(), columns: IndexMap::new() }
    }

    /// Adds a row. It need not have the same names as the others.
    pub fn record(&mut self, time: usize, figures: &[(&str, f64)]) {
        let row = self.times.len();
        self.times.push(time);
        self.columns.values_mut().for_each(|column| column.push(None));
        for &(name, value) in figures {
            let column = self.columns.entry(name.into()).or_insert_with(|| vec![None; row + 1]);
            column[row] = Some(value);
        }
    }

    /// The names of the figures, in the order in which they first came.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.columns.keys().map(String::as_str)
    }

    /// The times and values of one figure.
    pub(super) fn points(&self, name: &str) -> Vec<[f64; 2]> {
        let column = self.columns.get(name).into_iter().flatten();
        self.times.iter().zip(column).filter_map(|(&x, &y)| Some([x as f64, y?])).collect()
    }

    /// A header, and then a line for each row, with every digit of each number.
    pub fn to_csv(&self) -> String {
        let header: Vec<_> =
            [self.unit.as_str()].into_iter().chain(self.names()).map(cell).collect();
        let mut csv = header.join(",") + "\n";
        for (row, time) in self.times.iter().enumerate() {
            csv += &time.to_string();
            for column in self.columns.values() {
                csv += &column[row].map_or(",".into(), |value| format!(",{value}"));
            }
            csv.push('\n');
        }
        csv
    }

    /// Writes a `.csv` file.
    pub fn save(&self, path: impl AsRef<Path>) -> io::Result<()> {
        check_extension(&path, &["csv"])?;
        save_text(path, &self.to_csv())
    }
}

/// `text` as one cell, which a spreadsheet will not take for a formula.
fn cell(text: &str) -> String {
    let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    match text.contains([',', ';', '"', '\t', '\n', '\r']) {
        true => format!("\"{guard}{}\"", text.replace('"', "\"\"")),
        false => format!("{guard}{text}"),
    }
}
