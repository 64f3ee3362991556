//! `update`: merges corrected files into a student's copy.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use forge_harness::Ledger;
use forge_harness::say;

use super::workspace::{Record, Workspace};
use crate::course::Course;
use crate::graft::Graft;
use crate::handout::handout;
use crate::source::Source;
use crate::tree::{Links, Tree, is_source, is_under};

/// Brings in whatever has changed in the course since the copy was handed out.
pub fn update(root: &Path, from: &Path) -> Result<()> {
    let (workspace, course) = (Workspace::open(root)?, Course::open(from)?);
    let (record, handed_out) = (&workspace.record, workspace.record.sources());
    let mut theirs = handout(&course, record.first_open)?;
    // The source may lack the reference for weeks that this copy was given solved.
    let mut lacking = course.exercises(..record.first_open);
    lacking.retain(|name| !course.bodies.contains_key(name));
    Graft { from: &handed_out, provided: None, exercises: &lacking, all_helpers: false }
        .apply(&mut theirs)?;
    let new_record = Record::new(record.first_open, &theirs);

    let paths: BTreeSet<&str> =
        record.provided.keys().chain(new_record.provided.keys()).map(String::as_str).collect();
    let before = Tree::read(root, paths.iter().copied().chain([Record::PATH]), Links::Follow)?;
    let (mut after, mut report) = (before.clone(), Vec::new());
    for path in paths {
        let (old, new) = (record.provided.get(path), new_record.provided.get(path));
        let own = before.get(path).map(|bytes| Record::summary(path, bytes));
        if own.as_ref() == new || (own.is_some() && old == new) {
            continue;
        }
        // Cargo rewrites the lock file by itself, so a difference there is not the student's work.
        let is_lock = path == "Cargo.lock";
        let untouched = own.is_none() || own.as_ref() == old || is_lock;
        let what = match theirs.get(path) {
            None if untouched => {
                after.retain(|other| other != path);
                "removed"
            }
            None => "kept, as you changed it, but no longer part of the course",
            Some(bytes) if untouched || !is_source(path) => {
                after.insert(path, bytes);
                if untouched { "updated" } else { "replaced; yours is in the backup" }
            }
            Some(_) => {
                let merged = merge(
                    path,
                    old.map_or("", String::as_str),
                    before.text(path)?,
                    theirs.text(path)?,
                );
                let (text, what) = merged.context("nothing was changed: mend this first")?;
                after.insert(path, text);
                what
            }
        };
        if !is_lock {
            report.push(format!("  {path}: {what}"));
        }
    }

    after.insert(Record::PATH, new_record.to_json()?);
    if report.is_empty() {
        if after != before {
            workspace.change("update", &before, &after, &BTreeSet::new())?;
        }
        say!("Your copy is up to date.");
        return Ok(());
    }
    // The tests may have changed, so what passed before says nothing.
    let _ = fs::remove_dir_all(root.join(Ledger::FOLDER).join("passed"));
    let backup = workspace.change("update", &before, &after, &BTreeSet::new())?;
    say!("{}\nThe files as they were are in {backup}.", report.join("\n"));
    Ok(())
}

/// Merges the student's changes to a file with the course's, and says how that went.
fn merge(path: &str, old: &str, own: &str, new: &str) -> Result<(String, &'static str)> {
    const MERGED: &str = "updated around your work";
    let by_lines = diffy::merge(old, own, new).ok();
    let text = if is_under(path, "src") && path.ends_with(".rs") {
        match (merge_by_items(path, old, own, new), by_lines) {
            // Lines keep more of the layout, but must not blend two versions of one exercise.
            (Ok(by_items), Some(by_lines)) if bodies(&by_items) != bodies(&by_lines) => by_items,
            (_, Some(by_lines)) => return Ok((by_lines, MERGED)),
            (by_items, None) => by_items?,
        }
    } else if let Some(by_lines) = by_lines {
        return Ok((by_lines, MERGED));
    } else {
        new.to_owned()
    };

    let known: BTreeSet<&str> = old.lines().chain(text.lines()).map(str::trim).collect();
    let is_placed = |line: &str| known.contains(line.trim()) || line.trim().is_empty();
    let comment = if path.ends_with(".rs") {
        "//"
    } else if path.ends_with(".md") {
        ">"
    } else {
        "#"
    };
    let unplaced: String = own
        .lines()
        .filter(|line| !is_placed(line))
        .map(|line| format!("{comment} {line}\n"))
        .collect();
    if unplaced.is_empty() {
        return Ok((text, MERGED));
    }
    let heading = format!("{comment} Your lines for which `cargo course update` found no place:");
    Ok((
        format!("{text}\n{heading}\n{unplaced}"),
        "updated; some of your lines are now in a comment at its end",
    ))
}

/// The new file, with the exercises that the student has changed and all their helpers.
fn merge_by_items(path: &str, old: &str, own: &str, new: &str) -> Result<String> {
    let [provided, from, mut into] = [old, own, new].map(|text| {
        let mut tree = Tree::default();
        tree.insert(path, text);
        tree
    });
    Source::parse_leniently(own).context(path.to_owned())?;
    let all = bodies(old).into_iter().chain(bodies(new)).map(|(name, _)| name).collect();
    let graft =
        Graft { from: &from, provided: Some(&provided), exercises: &all, all_helpers: true };
    let exercises = graft.apply(&mut provided.clone())?.changed;
    Graft { exercises: &exercises, ..graft }.apply(&mut into)?;
    Ok(into.text(path)?.to_owned())
}

/// Each exercise of a file with its body.
fn bodies(text: &str) -> Vec<(String, &str)> {
    let Ok(source) = Source::parse_leniently(text) else { return Vec::new() };
    source
        .exercises()
        .map(|function| (function.marker.clone().unwrap_or_default(), &text[function.body.clone()]))
        .collect()
}
