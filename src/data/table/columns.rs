//! A table's columns, as text, numbers or classes.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::number::{self, DecimalMark};
use super::records::Row;
use crate::array::Array;
use crate::data::Error;

/// The rows of a CSV file, under its columns' names. Needs the feature `csv`.
///
/// ```
/// use forge::data::{CsvOptions, TensorDataset};
///
/// let file = "Flowers, 2024\n\nlength;width;kind\n5,1;3,5;setosa\n6,3;3,3;virginica\n";
/// let table = CsvOptions::new().parse(file.as_bytes())?; // or Table::open(path)?
/// let inputs = table.numbers(&table.columns_except(&["kind"])?)?;
/// let (labels, classes) = table.classes("kind")?;
/// assert_eq!(inputs.to_vec::<f32>(), [5.1, 3.5, 6.3, 3.3]);
/// assert_eq!(classes, ["setosa", "virginica"]);
/// let dataset = TensorDataset::new(inputs, labels);
/// # Ok::<(), forge::data::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Table {
    path: PathBuf,
    /// Empty for a column that has no name and no values.
    names: Vec<String>,
    rows: Vec<Row>,
    delimiter: u8,
    given_mark: Option<DecimalMark>,
    /// The decimal mark that the table as a whole shows, once a column has needed it.
    shown_mark: OnceLock<Option<DecimalMark>>,
}

impl Table {
    pub(super) fn new(
        path: &Path,
        names: Vec<String>,
        rows: Vec<Row>,
        delimiter: u8,
        given_mark: Option<DecimalMark>,
    ) -> Table {
        Table { path: path.into(), names, rows, delimiter, given_mark, shown_mark: OnceLock::new() }
    }

    /// The number of rows, without the header and blank ones.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The line of the file on which a row starts, counted from 1.
    pub fn line(&self, row: usize) -> usize {
        self.rows[row].line
    }

    /// The columns' names. The other methods take them in any case, unless two then clash.
    pub fn columns(&self) -> Vec<&str> {
        self.names.iter().map(String::as_str).filter(|name| !name.is_empty()).collect()
    }

    /// The names of all the other columns.
    pub fn columns_except(&self, columns: &[impl AsRef<str>]) -> Result<Vec<&str>, Error> {
        let unwanted = self.find_all(columns)?;
        let is_wanted = |name: &&str| !unwanted.iter().any(|&column| self.names[column] == *name);
        Ok(self.columns().into_iter().filter(is_wanted).collect())
    }

    /// The table without the rows in which one of `columns` is empty, or says `NA` or the like.
    pub fn drop_missing(mut self, columns: &[impl AsRef<str>]) -> Result<Table, Error> {
        let columns = self.find_all(columns)?;
        self.rows.retain(|row| !columns.iter().any(|&column| number::is_missing(row.cell(column))));
        if self.rows.is_empty() {
            return Err(self.invalid("every row has an empty cell in those columns".into()));
        }
        Ok(self)
    }

    /// A column's cells, without the spaces round them. An empty one is an error.
    pub fn text(&self, column: &str) -> Result<Vec<&str>, Error> {
        let column = self.find(column)?;
        match self.rows.iter().find(|row| row.cell(column).is_empty()) {
            Some(row) => Err(self.missing(row, column)),
            None => Ok(self.cells(column).collect()),
        }
    }

    /// The numbers in `columns`, as `f32` `[rows, columns]`. `true` is 1 and `false` is 0. A cell
    /// that is empty, or says `NA` or the like, is an error.
    pub fn numbers(&self, columns: &[impl AsRef<str>]) -> Result<Array, Error> {
        self.read_numbers(&self.find_all(columns)?, None)
    }

    /// [`numbers`](Self::numbers), with `fill` for those that are missing.
    pub fn numbers_or(&self, columns: &[impl AsRef<str>], fill: f32) -> Result<Array, Error> {
        self.read_numbers(&self.find_all(columns)?, Some(fill))
    }

    /// A column as `i64` labels `[rows]`, and the name of each class by its label. Classes are in
    /// the order of their names, or of their values if they are all numbers.
    pub fn classes(&self, column: &str) -> Result<(Array, Vec<String>), Error> {
        let cells = self.text(column)?;
        let column = self.find(column)?;
        let mark = self.decimal_mark(column);
        let values: Option<Vec<f64>> =
            cells.iter().map(|cell| number::read(cell, mark).ok()).collect();
        if values.is_none() {
            self.check_spelling(column)?;
        }
        let compare = |a: usize, b: usize| match &values {
            Some(values) => values[a].total_cmp(&values[b]),
            None => cells[a].cmp(cells[b]),
        };
        let mut order: Vec<usize> = (0..self.len()).collect();
        order.sort_by(|&a, &b| compare(a, b));

        let (mut labels, mut classes) = (vec![0; self.len()], Vec::new());
        for class in order.chunk_by(|&a, &b| compare(a, b).is_eq()) {
            class.iter().for_each(|&row| labels[row] = classes.len() as i64);
            classes.push(cells[class[0]].to_string());
        }
        Ok((labels.into(), classes))
    }

    /// `Spam`, `spam` and `spam.` are likely one class, though `A` and `a` are not. `NA` is none.
    fn check_spelling(&self, column: usize) -> Result<(), Error> {
        let mut spellings = HashMap::new();
        for row in &self.rows {
            let cell = row.cell(column);
            if number::is_missing(cell) {
                return Err(self.missing(row, column));
            }
            let first = *spellings.entry(simplified(cell)).or_insert(cell);
            if first != cell && cell.chars().count() > 1 {
                let cause = format!(
                    "differs from {first:?} only in how it is typed: spell each class one way"
                );
                return Err(self.bad_cell(row, column, &cause));
            }
        }
        Ok(())
    }

    fn read_numbers(&self, columns: &[usize], fill: Option<f32>) -> Result<Array, Error> {
        let marks: Vec<_> = columns.iter().map(|&column| self.decimal_mark(column)).collect();
        let mut values = Vec::new();
        for row in &self.rows {
            for (&column, &mark) in columns.iter().zip(&marks) {
                let cell = row.cell(column);
                values.push(if number::is_missing(cell) {
                    fill.ok_or_else(|| self.missing(row, column))?
                } else {
                    number::read(cell, mark).map_err(|cause| self.bad_cell(row, column, &cause))?
                        as f32
                });
            }
        }
        Ok(Array::from_vec(values, &[self.len(), columns.len()]))
    }

    /// The mark that was given, or that the column shows, or the table. Failing those, `1.234` is a
    /// fraction unless there are semicolons, which come with decimal commas.
    fn decimal_mark(&self, column: usize) -> Option<DecimalMark> {
        let of_table = || number::detect_mark(self.rows.iter().flat_map(Row::cells));
        let has_commas = || self.cells(column).any(|cell| cell.contains(','));
        self.given_mark
            .or_else(|| number::detect_mark(self.cells(column)))
            .or_else(|| *self.shown_mark.get_or_init(of_table))
            .or_else(|| (self.delimiter != b';' && !has_commas()).then_some(DecimalMark::Point))
    }

    fn cells(&self, column: usize) -> impl Iterator<Item = &str> {
        self.rows.iter().map(move |row| row.cell(column))
    }

    fn find_all(&self, names: &[impl AsRef<str>]) -> Result<Vec<usize>, Error> {
        names.iter().map(|name| self.find(name.as_ref())).collect()
    }

    fn find(&self, name: &str) -> Result<usize, Error> {
        let all = || 0..self.names.len();
        let mut found: Vec<_> = all().filter(|&column| self.names[column] == name).collect();
        if found.is_empty() {
            found.extend(
                all().filter(|&column| self.names[column].to_lowercase() == name.to_lowercase()),
            );
        }
        match found[..] {
            [column] => Ok(column),
            [] => {
                Err(self.invalid(format!("it has no column {name:?}, only {:?}", self.columns())))
            }
            _ => {
                Err(self
                    .invalid(format!("{} columns are called {name:?}: rename one", found.len())))
            }
        }
    }

    fn missing(&self, row: &Row, column: usize) -> Error {
        self.invalid(format!(
            "line {} has no value in the column {:?}: fill it in, or leave such rows out",
            row.line, self.names[column]
        ))
    }

    fn bad_cell(&self, row: &Row, column: usize, cause: &str) -> Error {
        let (line, name, cell) = (row.line, &self.names[column], row.cell(column));
        self.invalid(format!("line {line}, column {name:?}: {cell:?} {cause}"))
    }

    fn invalid(&self, cause: String) -> Error {
        Error::Invalid { path: self.path.clone(), cause }
    }
}

/// `text` without the differences that typing makes: case, spacing, a final full stop, and which
/// of Unicode's forms a letter has.
fn simplified(text: &str) -> String {
    let text: String = unicode_normalization::UnicodeNormalization::nfkc(text).collect();
    text.trim_end_matches('.').to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ")
}
