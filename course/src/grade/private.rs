//! An instructor's private tests: a second suite, with its points in a file beside it.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail};
use forge_harness::syllabus::{Points, Test, Week};

use crate::manifest;
use crate::tree::{Links, Tree};

pub struct Private {
    /// `weekN.rs`, `weekN.toml` and whatever is in `weekN/`.
    pub files: Tree,
    suite: String,
    /// The tests of each exercise.
    points: BTreeMap<String, Points>,
}

impl Private {
    pub fn read(dir: &Path, week: &Week) -> Result<Self> {
        let suite = week.suite();
        let (code, table) = (format!("{suite}.rs"), format!("{suite}.toml"));
        let files = Tree::read(dir, [&code, &table, &suite], Links::Follow)?;
        let context = || format!("cannot read the private tests in {}", dir.display());
        files.text(&code).with_context(context)?;
        let points: BTreeMap<String, Points> =
            toml_edit::de::from_str(files.text(&table).with_context(context)?)
                .context(table.clone())?;
        if let Some(name) =
            points.keys().find(|name| week.exercises.iter().all(|exercise| exercise.name != **name))
        {
            bail!("{table}: `{name}` is not an exercise of week {}", week.number);
        }
        Ok(Self { files, suite, points })
    }

    /// Adds the suite to the instructor's files, and returns its target's name.
    pub fn install(&self, files: &mut Tree) -> Result<String> {
        let target = format!("private_{}", self.suite);
        files.add("tests/private/", &self.files);
        manifest::with_suite(files, &target, &format!("tests/private/{}.rs", self.suite))?;
        Ok(target)
    }

    pub fn tests(&self) -> Vec<Test<'_>> {
        self.points.iter().flat_map(|(exercise, points)| points.of(exercise)).collect()
    }
}
