//! The sentences to learn from.

use anyhow::{Result, bail, ensure};

use crate::config::Dataset;
use crate::hub::published;
use crate::sequences::numbers;
use crate::sequences::translation::Pair;

pub fn load(dataset: &Dataset) -> Result<Vec<Pair>> {
    let Some(path) = &dataset.path else {
        let turn = |(en, fr)| if dataset.src_lang == "en" { (en, fr) } else { (fr, en) };
        return Ok(numbers::pairs(10_000).into_iter().map(turn).collect());
    };
    published::read(path, |text| parse(text, dataset))
}

/// Each line is a source, a tab and a target, and perhaps another tab and a credit.
///
/// A first line that names the two languages says which is which.
fn parse(text: &str, dataset: &Dataset) -> Result<Vec<Pair>> {
    let mut pairs = Vec::new();
    for (number, line) in (1..).zip(text.replace("\r\n", "\n").split(['\n', '\r'])) {
        let cells: Vec<_> = line.trim_end().split('\t').map(tidy).collect();
        match &cells[..] {
            [blank] if blank.is_empty() => {}
            [_] => bail!("line {number} needs a sentence, a tab and its translation"),
            [source, target] | [source, target, _] => {
                let whole = !source.is_empty() && !target.is_empty();
                ensure!(whole, "line {number} has an empty sentence");
                pairs.push((source.clone(), target.clone()));
            }
            _ => bail!("line {number} has {} columns, but there may be 2 or 3", cells.len()),
        }
    }
    unquote(&mut pairs);
    let is_header = |pairs: &[Pair], left: &str, right: &str| {
        pairs
            .first()
            .is_some_and(|(a, b)| a.eq_ignore_ascii_case(left) && b.eq_ignore_ascii_case(right))
    };
    if is_header(&pairs, &dataset.tgt_lang, &dataset.src_lang) {
        pairs.iter_mut().for_each(|(a, b)| std::mem::swap(a, b));
    }
    if is_header(&pairs, &dataset.src_lang, &dataset.tgt_lang) {
        pairs.remove(0);
    }
    Ok(pairs)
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
