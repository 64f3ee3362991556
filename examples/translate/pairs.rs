//! The sentences to learn from.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use forge::program::read_text;

use super::config::Dataset;
use crate::translation::{Pair, numbers};

pub fn load(dataset: &Dataset) -> Result<Vec<Pair>> {
    let Some(path) = &dataset.path else {
        let turn = |(en, fr)| if dataset.src_lang == "en" { (en, fr) } else { (fr, en) };
        return Ok(numbers::pairs(10_000).into_iter().map(turn).collect());
    };
    parse(&read_text(path)?, dataset).with_context(|| format!("cannot use {}", path.display()))
}

/// A line that is not blank, cut at its tabs.
struct Row {
    number: usize,
    cells: Vec<String>,
}

impl Row {
    /// How many columns it has, less empty ones at the end, and Tatoeba's credit.
    fn filled(&self) -> usize {
        let is_content = |cell: &String| !cell.is_empty() && !cell.starts_with("CC-BY");
        self.cells.iter().rposition(is_content).map_or(0, |last| last + 1)
    }

    /// The column that this row, as a header, gives that name.
    fn column(&self, name: &str) -> Option<usize> {
        self.cells.iter().position(|cell| cell.trim_matches('"').eq_ignore_ascii_case(name))
    }
}

/// Each line is a source, a tab and a target, and perhaps another tab and a credit. A first line
/// that names the two languages says which columns they are, among any number.
fn parse(text: &str, dataset: &Dataset) -> Result<Vec<Pair>> {
    let text = text.replace("\r\n", "\n");
    let row =
        |(number, line): (_, &str)| Row { number, cells: line.split('\t').map(tidy).collect() };
    let mut rows: Vec<_> = (1..).zip(text.split(['\n', '\r'])).map(row).collect();
    rows.retain(|row| row.cells.iter().any(|cell| !cell.is_empty()));
    let Some(first) = rows.first() else { return Ok(Vec::new()) };
    check_widths(&rows)?;

    let named = first.column(&dataset.src_lang).zip(first.column(&dataset.tgt_lang));
    let ((source, target), body) = match named {
        Some(columns) => (columns, &rows[1..]),
        None => {
            check_needs_no_header(&rows, dataset)?;
            ((0, 1), &rows[..])
        }
    };
    let mut pairs = Vec::new();
    for Row { number, cells } in body {
        let sentence = |column: usize| cells.get(column).filter(|cell| !cell.is_empty()).cloned();
        let pair = sentence(source).zip(sentence(target));
        pairs.push(pair.with_context(|| format!("line {number} has an empty sentence"))?);
    }
    unquote(&mut pairs);
    Ok(pairs)
}

/// A stray tab would move a line's sentences into other columns, so all lines must be alike.
fn check_widths(rows: &[Row]) -> Result<()> {
    if let Some(row) = rows.iter().find(|row| row.cells.len() == 1) {
        bail!("line {} needs a sentence, a tab and its translation", row.number);
    }
    let width = commonest(rows.iter().map(|row| row.cells.len()));
    let filled = commonest(rows.iter().map(Row::filled));
    if let Some(row) = rows.iter().find(|row| row.cells.len() != width && row.filled() != filled) {
        let (number, count) = (row.number, row.cells.len());
        bail!("line {number} has {count} columns, but most have {width}: check its tabs");
    }
    Ok(())
}

/// Of equally common counts, the smallest.
fn commonest(counts: impl Iterator<Item = usize>) -> usize {
    let mut tally = BTreeMap::new();
    counts.for_each(|count| *tally.entry(count).or_insert(0) += 1);
    tally.into_iter().rev().max_by_key(|&(_, times)| times).map_or(0, |(count, _)| count)
}

/// Fails unless it is safe to take the first two columns for the sentences.
fn check_needs_no_header(rows: &[Row], dataset: &Dataset) -> Result<()> {
    let Dataset { src_lang, tgt_lang, .. } = dataset;
    let (first, columns) = (&rows[0], commonest(rows.iter().map(Row::filled)));
    // An id has a digit and no space. The first row may be a header of other words.
    let is_id = |cell: &str| cell.contains(|c: char| c.is_ascii_digit()) && !cell.contains(' ');
    let holds_ids = |column: usize| rows[1..].iter().all(|row| is_id(&row.cells[column]));
    let is_other_header =
        ["id", src_lang, tgt_lang].iter().any(|name| first.column(name).is_some());
    let is_clear = match columns {
        ..=2 => first.column("id").is_none(),
        3 => !is_other_header && !holds_ids(0) && !holds_ids(1),
        _ => false,
    };
    ensure!(
        is_clear,
        "line {} has {columns} columns, and it is unclear which are the sentences: start the file \
         with a header that calls them {src_lang} and {tgt_lang}",
        first.number
    );
    Ok(())
}

/// Takes off a spreadsheet's quotes, which are around every sentence, or around those whose own
/// quotes it doubled. Any others are part of the sentence.
fn unquote(pairs: &mut [Pair]) {
    fn inside(cell: &str) -> Option<&str> {
        cell.strip_prefix('"')?.strip_suffix('"')
    }
    let all = pairs.iter().all(|(a, b)| inside(a).and(inside(b)).is_some());
    for cell in pairs.iter_mut().flat_map(|(a, b)| [a, b]) {
        if let Some(text) = inside(cell).filter(|text| all || text.contains("\"\"")) {
            *cell = tidy(&text.replace("\"\"", "\""));
        }
    }
}

/// One plain space between words, and none around them.
pub fn tidy(sentence: &str) -> String {
    sentence.split_whitespace().collect::<Vec<_>>().join(" ")
}
