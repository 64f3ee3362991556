//! `catch-up`: the reference in place of a student's own exercises, and back.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Error, Result, bail};
use forge_harness::say;
use forge_harness::syllabus::Syllabus;

use super::workspace::Workspace;
use crate::course::Course;
use crate::graft::Graft;
use crate::handout::handout;
use crate::tree::{Links, Tree};

const COMMAND: &str = "catch-up";

/// Puts in the reference for the weeks up to `week`.
pub fn catch_up(root: &Path, week: u32, from: &Path) -> Result<()> {
    let (workspace, course) = (Workspace::open(root)?, Course::open(from)?);
    course.week(week)?;
    course.ensure_solved(..=week).with_context(|| from.display().to_string())?;
    let before = Tree::read(root, ["src"], Links::Follow)?;
    let (mut after, exercises) = (before.clone(), course.exercises(..=week));

    let reference = handout(&course, week + 1)?;
    let graft =
        Graft { from: &reference, provided: None, exercises: &exercises, all_helpers: false };
    let moved = graft.apply(&mut after).context("nothing was changed: mend this first")?;
    if let Some(name) = exercises.difference(&moved.found).next() {
        bail!(
            "nothing was changed: your copy has no function for `{name}`. Run `cargo course update` with the same \
             --from; if you deleted the function, first move its file out of src/"
        );
    }
    if moved.changed.is_empty() {
        say!("Up to week {week}, your copy already has the reference.");
        return Ok(());
    }
    let backup = workspace.change(COMMAND, &before, &after, &moved.changed)?;
    say!("Put in the reference for {}.", list(&moved.changed));
    say!("Your versions are in {backup}. `cargo course catch-up {week} --restore` puts them back.");
    Ok(())
}

/// Puts back the student's latest own version of each exercise up to `week`.
pub fn restore(root: &Path, week: u32) -> Result<()> {
    let (workspace, syllabus) = (Workspace::open(root)?, Syllabus::read(root).map_err(Error::msg)?);
    let before = Tree::read(root, ["src"], Links::Follow)?;
    let (mut after, mut seen, mut changed) = (before.clone(), BTreeSet::new(), BTreeSet::new());
    for (mut exercises, saved) in workspace.saved_by(COMMAND)? {
        exercises.retain(|name| {
            syllabus.week_of(name).is_some_and(|own| own <= week) && seen.insert(name.clone())
        });
        let graft =
            Graft { from: &saved, provided: None, exercises: &exercises, all_helpers: false };
        changed.extend(
            graft.apply(&mut after).context("nothing was changed: mend this first")?.changed,
        );
    }
    if changed.is_empty() {
        say!("Up to week {week}, there is nothing to put back.");
        return Ok(());
    }
    let backup = workspace.change("restore", &before, &after, &changed)?;
    say!("Put back your versions of {}. What they replaced is in {backup}.", list(&changed));
    Ok(())
}

fn list(names: &BTreeSet<String>) -> String {
    names.iter().map(String::as_str).collect::<Vec<_>>().join(", ")
}
