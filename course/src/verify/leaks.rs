//! Looks for the reference's code in what students are given.
//!
//! It finds copied code, in any file and however it is laid out. It cannot find the same idea in
//! other words: that takes a reader.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use forge_harness::syllabus::Week;

use crate::course::Course;
use crate::handout::handout;
use crate::source::tokens_of;
use crate::tree::{Tree, is_under};

/// A run of the same words is a leak if it is three quarters of a body, within these bounds.
const SHORTEST: usize = 12;
const LONGEST: usize = 80;

/// Describes each leak of an exercise of `weeks`, and each include that is wrong in a student's book.
pub fn find(course: &Course, weeks: &[&Week]) -> Result<Vec<String>> {
    let copy = handout(course, 0)?;
    let bodies: Vec<(u32, &str, String)> = (course.syllabus.exercises())
        .map(|(week, exercise)| {
            let body = &course.bodies[&exercise.name];
            (week, exercise.name.as_str(), tokens_of(&body[1..body.len() - 1]).join(" "))
        })
        .collect();
    let open = bodies.iter().filter(|(number, ..)| weeks.iter().any(|week| week.number == *number));
    let open: Vec<(u32, &str, Vec<&str>)> =
        open.map(|(week, name, body)| (*week, *name, words(body))).collect();
    let mut starts: HashMap<&[&str], Vec<(usize, usize)>> = HashMap::new();
    for (index, (.., body)) in open.iter().enumerate() {
        for (at, window) in body.windows(SHORTEST).enumerate() {
            starts.entry(window).or_default().push((index, at));
        }
    }

    // A student has every file, and the reference for the weeks before an exercise's own.
    let files = copy
        .iter()
        .filter_map(|(path, bytes)| Some((0, path.to_owned(), str::from_utf8(bytes).ok()?)));
    let solved = bodies
        .iter()
        .map(|(week, name, body)| (*week, format!("the reference for `{name}`"), body.as_str()));
    let mut found = BTreeSet::new();
    for (known_from, place, text) in files.chain(solved) {
        let text = words(text);
        for (at, window) in text.windows(SHORTEST).enumerate() {
            for &(index, from) in starts.get(window).into_iter().flatten() {
                let (week, name, body) = &open[index];
                let run = text[at..].iter().zip(&body[from..]).take_while(|(a, b)| a == b).count();
                if known_from < *week && run >= (body.len() * 3 / 4).clamp(SHORTEST, LONGEST) {
                    found.insert(format!("{place} has the answer to `{name}`"));
                }
            }
        }
    }

    let chapters: Vec<String> = weeks.iter().map(|week| format!("/{}.md", week.suite())).collect();
    let in_scope = |page: &str| {
        weeks.len() == course.syllabus.weeks.len()
            || chapters.iter().any(|name| page.ends_with(name))
    };
    for (page, _) in copy
        .iter()
        .filter(|(page, _)| is_under(page, "book") && page.ends_with(".md") && in_scope(page))
    {
        for target in includes(copy.text(page)?) {
            match included(&copy, page, target) {
                None => found.insert(format!(
                    "{page} includes `{target}`, which a student's copy does not have"
                )),
                text if text != included(&course.files, page, target) => found.insert(format!(
                    "{page} includes `{target}`, which holds an exercise's body or a unit test"
                )),
                _ => false,
            };
        }
    }
    Ok(found.into_iter().collect())
}

/// Names, numbers and single signs. Slashes go, so that code reads the same inside a comment.
fn words(text: &str) -> Vec<&str> {
    let is_sign = |c: char| !c.is_alphanumeric() && c != '_';
    let mut words = Vec::new();
    for piece in text.split_inclusive(is_sign) {
        let (name, sign) = piece.split_at(piece.trim_end_matches(is_sign).len());
        words.extend(
            [name, sign].into_iter().filter(|word| !word.trim().is_empty() && *word != "/"),
        );
    }
    words
}

/// The targets of a page's `{{#include ...}}` and `{{#rustdoc_include ...}}` lines, unless escaped.
fn includes(page: &str) -> impl Iterator<Item = &str> {
    page.match_indices("{{#").filter(|(at, _)| !page[..*at].ends_with('\\')).filter_map(
        |(at, _)| {
            let (kind, target) = page[at + 3..].split_once("}}")?.0.split_once(' ')?;
            match kind {
                "include" => Some(target.trim()),
                // This one puts the whole file in the page, and only folds the rest away.
                "rustdoc_include" => target.trim().split(':').next(),
                _ => None,
            }
        },
    )
}

/// The lines that mdBook would put in `page` for `path`, `path:anchor` or `path:first:last`.
fn included<'t>(files: &'t Tree, page: &str, target: &str) -> Option<Vec<&'t str>> {
    let (relative, part) = target.split_once(':').unwrap_or((target, ":"));
    let mut path: Vec<&str> = page.split('/').collect();
    path.pop();
    for step in relative.split('/').filter(|step| *step != ".") {
        if step == ".." {
            path.pop()?;
        } else {
            path.push(step);
        }
    }
    let lines = files.text(&path.join("/")).ok()?.lines();
    if part.starts_with(|c: char| c.is_ascii_digit() || c == ':') {
        let (first, last) = part.split_once(':').unwrap_or((part, part));
        return Some(
            lines
                .take(last.parse().unwrap_or(usize::MAX))
                .skip(first.parse().unwrap_or(1_usize).saturating_sub(1))
                .collect(),
        );
    }
    let has = |line: &str, label: &str| {
        line.split_once(label).is_some_and(|(_, rest)| rest.split_whitespace().next() == Some(part))
    };
    let from_anchor = lines.skip_while(|line| !has(line, "ANCHOR:"));
    Some(from_anchor.take_while(|line| !has(line, "ANCHOR_END:")).collect::<Vec<_>>())
        .filter(|lines| !lines.is_empty())
}
