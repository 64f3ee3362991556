//! A student's copy on disk, and changes to it that lose nothing if they are interrupted.
//!
//! A change first saves the files that it will replace, then puts the new ones in
//! `.forge/pending/`, and only then renames them into place. Whoever finds that folder finishes
//! the job.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use forge_harness::Ledger;
use forge_harness::{say, syllabus};
use serde::{Deserialize, Serialize};

use crate::course;
use crate::tree::{Links, Tree, ensure_inside, is_source, parent_of};

/// The version of everything under `.forge/`.
const FORMAT: u64 = 1;
const PENDING: &str = ".forge/pending";
const SCRATCH: &str = ".forge/scratch";
const BACKUPS: &str = ".forge/backups";
/// In a backup, the list of the exercises that the change replaced.
const REPLACED: &str = "replaced.txt";

/// What a copy was handed out as.
#[derive(Serialize, Deserialize)]
pub struct Record {
    format: u64,
    /// The first week that was not solved.
    pub first_open: u32,
    /// Each file as it was handed out: see [`Record::summary`].
    pub provided: BTreeMap<String, String>,
}

impl Record {
    pub const PATH: &str = ".forge/workspace.json";

    pub fn new(first_open: u32, files: &Tree) -> Self {
        let provided = files
            .iter()
            .map(|(path, bytes)| (path.to_owned(), Self::summary(path, bytes)))
            .collect();
        Self { format: FORMAT, first_open, provided }
    }

    /// The text of a source file, which a merge needs, or a checksum of any other.
    pub fn summary(path: &str, bytes: &[u8]) -> String {
        match is_source(path).then(|| str::from_utf8(bytes)) {
            Some(Ok(text)) => text.to_owned(),
            _ => format!("{} bytes, CRC-32 {:08x}", bytes.len(), crc32fast::hash(bytes)),
        }
    }

    pub fn read(root: &Path) -> Result<Self> {
        let files = Tree::read(root, [Self::PATH], Links::Skip)?;
        Self::parse(files.text(Self::PATH).with_context(|| {
            format!("{} is not a student's copy (`cargo course new DIR` makes one)", root.display())
        })?)
    }

    pub fn parse(text: &str) -> Result<Self> {
        let damaged = || format!("{} is damaged: take it from git, or from a new copy", Self::PATH);
        let json: serde_json::Value = serde_json::from_str(text).with_context(damaged)?;
        let format = json["format"].as_u64().with_context(damaged)?;
        ensure!(
            format <= FORMAT,
            "this copy has format {format}, and this tool reads up to {FORMAT}: use the copy's own `cargo course`"
        );
        serde_json::from_value(json).with_context(damaged)
    }

    pub fn to_json(&self) -> Result<String> {
        Ok(serde_json::to_string_pretty(self)? + "\n")
    }

    /// The format of the course that the copy was last made or updated from.
    pub fn course_format(&self) -> u32 {
        self.provided.get(syllabus::PATH).map_or(1, |text| course::format_of(text))
    }

    /// The source files as they were handed out.
    pub fn sources(&self) -> Tree {
        let mut files = Tree::default();
        for (path, text) in self.provided.iter().filter(|(path, _)| is_source(path)) {
            files.insert(path, text.as_str());
        }
        files
    }
}

/// A change in progress. The new contents of step `i` are in the file `i` beside it.
#[derive(Serialize, Deserialize)]
struct Plan {
    backup: String,
    /// Each path, and whether it is written rather than removed.
    steps: Vec<(String, bool)>,
}

/// A student's copy, locked against other commands.
pub struct Workspace<'a> {
    root: &'a Path,
    pub record: Record,
    _lock: File,
}

impl<'a> Workspace<'a> {
    /// Opens the copy, and finishes a change that was interrupted.
    pub fn open(root: &'a Path) -> Result<Self> {
        Record::read(root)?;
        let lock = File::create(root.join(Ledger::FOLDER).join("lock"))?;
        lock.lock()?;
        if root.join(PENDING).exists() {
            say!("Finishing a change that was interrupted.");
            finish(root)?;
        }
        Ok(Self { root, record: Record::read(root)?, _lock: lock })
    }

    /// Changes the files `before` into `after`, and returns the folder where the old ones are kept.
    pub fn change(
        &self,
        command: &str,
        before: &Tree,
        after: &Tree,
        replaced: &BTreeSet<String>,
    ) -> Result<String> {
        let written = after.iter().filter(|(path, bytes)| before.get(path) != Some(bytes));
        let removed = before.iter().filter(|(path, _)| after.get(path).is_none());
        let mut steps: Vec<_> = written
            .map(|(path, _)| (path.to_owned(), true))
            .chain(removed.map(|(path, _)| (path.to_owned(), false)))
            .collect();
        // The record says that the rest is done, so it goes last.
        steps.sort_by_key(|(path, _)| path == Record::PATH);
        let number = self.backups().first().map_or(1, |(number, _)| number + 1);
        let plan = Plan { backup: format!("{BACKUPS}/{number}-{command}"), steps };

        let (mut old, mut new) = (Tree::default(), Tree::default());
        for (index, (path, _)) in plan.steps.iter().enumerate() {
            let on_disk = fs::read(self.root.join(path)).ok();
            let has_crlf = is_source(path)
                && on_disk
                    .as_ref()
                    .is_some_and(|bytes| bytes.windows(2).any(|pair| pair == b"\r\n"));
            match (after.text(path), after.get(path)) {
                (Ok(text), _) if has_crlf => {
                    new.insert(index.to_string(), text.replace('\n', "\r\n"))
                }
                (_, Some(bytes)) => new.insert(index.to_string(), bytes),
                _ => {}
            }
            on_disk.into_iter().for_each(|bytes| old.insert(path, bytes));
        }
        old.insert(REPLACED, replaced.iter().map(|name| format!("{name}\n")).collect::<String>());
        new.insert("plan.json", serde_json::to_vec(&plan)?);
        self.create_durably(&plan.backup, &old)?;
        self.create_durably(PENDING, &new)?;
        finish(self.root)?;
        Ok(plan.backup)
    }

    /// What `command` has saved, newest first: the exercises that it replaced, and the old files.
    pub fn saved_by(&self, command: &str) -> Result<Vec<(BTreeSet<String>, Tree)>> {
        let backups =
            self.backups().into_iter().filter(|(_, dir)| dir.to_string_lossy().ends_with(command));
        let read = |(_, dir): (u64, PathBuf)| {
            let files = Tree::read(&dir, ["src", REPLACED], Links::Follow)?;
            Ok((
                files.text(REPLACED).unwrap_or_default().lines().map(str::to_owned).collect(),
                files,
            ))
        };
        backups.map(read).collect()
    }

    /// The numbers and folders of the backups, newest first.
    fn backups(&self) -> Vec<(u64, PathBuf)> {
        let entries = fs::read_dir(self.root.join(BACKUPS)).into_iter().flatten().flatten();
        let numbered = |entry: fs::DirEntry| {
            Some((entry.file_name().to_str()?.split_once('-')?.0.parse().ok()?, entry.path()))
        };
        let mut backups: Vec<_> = entries.filter_map(numbered).collect();
        backups.sort_by(|a, b| b.cmp(a));
        backups
    }

    /// Creates a folder whole or not at all, and waits until its files are on the disk.
    fn create_durably(&self, folder: &str, files: &Tree) -> Result<()> {
        let (scratch, folder) = (self.root.join(SCRATCH), self.root.join(folder));
        let _ = fs::remove_dir_all(&scratch);
        for (path, bytes) in files.iter() {
            let path = scratch.join(path);
            parent_of(&path)?;
            let written = File::create(&path)
                .and_then(|mut file| file.write_all(bytes).and_then(|()| file.sync_all()));
            written.with_context(|| {
                format!("cannot write {}, so nothing was changed", path.display())
            })?;
        }
        parent_of(&folder)?;
        Ok(fs::rename(scratch, folder)?)
    }
}

/// Carries out what is left of the pending plan. A file that was edited meanwhile is left alone,
/// and then so is the record, so that running the command again takes that file up.
fn finish(root: &Path) -> Result<()> {
    let pending = root.join(PENDING);
    let plan: Plan = serde_json::from_slice(&fs::read(pending.join("plan.json"))?)?;
    let (mut ready, mut complete) = (Vec::new(), true);
    for (index, (path, written)) in plan.steps.iter().enumerate() {
        ensure_inside(path)?;
        let (new, target) = (written.then(|| pending.join(index.to_string())), root.join(path));
        if !new.as_ref().unwrap_or(&target).exists() {
            continue;
        }
        if fs::read(&target).ok() != fs::read(root.join(&plan.backup).join(path)).ok() {
            say!("{path} was edited meanwhile, and is left as it is: run the command again.");
            complete = false;
        } else if complete || path != Record::PATH {
            parent_of(&target)?;
            ready.push((new, target));
        }
    }
    // Nothing slow stands between the renames, so the files are out of step only for a moment.
    for (new, target) in ready {
        let done = new.map_or_else(|| fs::remove_file(&target), |new| fs::rename(new, &target));
        done.with_context(|| format!("cannot replace {}", target.display()))?;
    }
    let _ = fs::remove_dir_all(root.join(SCRATCH));
    fs::rename(pending, root.join(SCRATCH))?;
    Ok(fs::remove_dir_all(root.join(SCRATCH))?)
}
