//! The list of the mutants that no fair test can kill, each with the reason.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use forge_harness::syllabus::Syllabus;
use serde::Deserialize;

pub const PATH: &str = "course/catalogue/equivalents.toml";

/// For each exercise, its groups of mutants.
pub struct Equivalents(BTreeMap<String, Vec<Group>>);

/// Mutants that do what the doc comment asks, for one and the same reason.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Group {
    why: String,
    mutants: Vec<String>,
}

impl Equivalents {
    /// Reads the list of the course at `root`, which need not have one.
    pub fn read(root: &Path, syllabus: &Syllabus) -> Result<Self> {
        let path = root.join(PATH);
        let text =
            if path.exists() { fs::read_to_string(path).context(PATH)? } else { String::new() };
        let list = Self(toml_edit::de::from_str(&text).context(PATH)?);
        for (name, groups) in &list.0 {
            ensure!(syllabus.week_of(name).is_some(), "{PATH}: there is no exercise `{name}`");
            let explained = groups.iter().all(|group| !group.why.trim().is_empty());
            ensure!(explained, "{PATH}: a `why` of `{name}` is empty");
        }
        Ok(list)
    }

    /// The names of an exercise's equivalent mutants.
    pub fn of(&self, exercise: &str) -> Vec<&str> {
        let groups = self.0.get(exercise).into_iter().flatten();
        groups.flat_map(|group| &group.mutants).map(String::as_str).collect()
    }
}
