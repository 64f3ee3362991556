//! Remembers results between runs, so that a submission is not graded twice.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::Result;
use forge_harness::runner::{Outcome, Verdict};
use serde::{Deserialize, Serialize};

use crate::cargo;
use crate::stage::Stage;
use crate::tree::{Tree, is_under, parent_of};

/// What a failure says if it may be the machine's fault rather than the code's.
const BY_CHANCE: [&str; 3] = ["did not finish", "cannot run", "SIGKILL"];

/// How a submission did: why it did not compile, or else the outcome of each test.
#[derive(Default, Serialize, Deserialize)]
pub struct Results {
    pub note: String,
    pub outcomes: Vec<(Verdict, String)>,
    /// Whether the build was cut short, or failed without an error in the code.
    #[serde(skip)]
    pub is_by_chance: bool,
}

impl Results {
    pub fn outcomes(self) -> impl Iterator<Item = Outcome> {
        self.outcomes.into_iter().map(|(verdict, printed)| Outcome { verdict, printed })
    }
}

pub struct Cache {
    dir: PathBuf,
    /// A hash of all that decides how the dependencies are built.
    dependencies: u64,
    /// A hash of all that decides a result, but for the submission.
    conditions: u64,
}

impl Cache {
    /// `files` are the instructor's, and `settings` whatever else can change a result.
    pub fn open(stage: &Stage, root: &Path, files: &Tree, settings: impl Hash) -> Result<Self> {
        let toolchain = cargo::cargo(root).arg("-vV").output()?.stdout;
        let matters = |name: &str| {
            ["CARGO_PROFILE_", "FORGE_"].iter().any(|start| name.starts_with(start))
                || name.ends_with("RUSTFLAGS")
        };
        let mut variables: Vec<_> =
            env::vars_os().filter(|(name, _)| name.to_str().is_some_and(matters)).collect();
        variables.sort();
        let mut manifests = files.clone();
        manifests.retain(|path| {
            !path.contains('/') || is_under(path, "course/harness") || is_under(path, ".cargo")
        });
        let dependencies = hash((toolchain, variables, manifests));
        let conditions = hash((dependencies, files, settings));
        Ok(Self { dir: stage.output.with_file_name("results"), dependencies, conditions })
    }

    /// Where the results for the instructor's files with these sources are kept.
    pub fn entry(&self, files: &Tree) -> PathBuf {
        let sources = hash((self.conditions, files.strip_prefix("src/")));
        self.dir.join(format!("{sources:016x}.json"))
    }

    pub fn get(entry: &Path) -> Option<Results> {
        serde_json::from_slice(&fs::read(entry).ok()?).ok()
    }

    pub fn keep(entry: &Path, results: &Results) -> Result<()> {
        let is_by_chance = |(verdict, _): &(Verdict, String)| matches!(verdict, Verdict::Failed(why) if BY_CHANCE.iter().any(|words| why.contains(words)));
        if !results.is_by_chance && !results.outcomes.iter().any(is_by_chance) {
            // A temporary file is closed to other users, such as the one who runs the tests.
            let file = tempfile::NamedTempFile::new_in(parent_of(entry)?)?;
            fs::write(&file, serde_json::to_vec(results)?)?;
            file.persist(entry)?;
        }
        Ok(())
    }

    /// Whether a build with these dependencies has finished, and has not been cleaned away.
    pub fn has_dependencies(&self) -> bool {
        fs::read_to_string(self.stamp()).is_ok_and(|program| Path::new(&program).exists())
    }

    pub fn note_dependencies(&self, program: &Path) -> Result<()> {
        parent_of(&self.stamp())?;
        Ok(fs::write(self.stamp(), program.as_os_str().as_encoded_bytes())?)
    }

    fn stamp(&self) -> PathBuf {
        self.dir.join(format!("{:016x}.built", self.dependencies))
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
