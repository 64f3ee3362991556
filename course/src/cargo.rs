//! Runs cargo, and reads what it built or why it could not.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use forge_harness::runner::wait_until;
use serde::Deserialize;
use serde_json::Value;

/// How many of the compiler's messages are shown.
const SHOWN: usize = 5;

/// The cargo that started this tool.
pub fn program() -> OsString {
    env::var_os("CARGO").unwrap_or_else(|| "cargo".into())
}

/// A cargo command for the crate at `root`.
pub fn cargo(root: &Path) -> Command {
    let mut command = Command::new(program());
    // `cargo run` describes this tool in variables that some build scripts watch: left set, they
    // would make cargo build those dependencies again each time that the caller changes.
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| {
            name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")
        }) {
            command.env_remove(name);
        }
    }
    command.current_dir(root);
    command
}

/// Where cargo keeps the builds of a crate.
#[derive(Deserialize)]
pub struct Folders {
    pub target_directory: PathBuf,
    pub build_directory: PathBuf,
}

pub fn folders(root: &Path) -> Result<Folders> {
    let output = cargo(root)
        .args(["metadata", "--no-deps", "--format-version=1"])
        .output()
        .context("cannot run cargo")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// The result of a build.
#[derive(Default)]
pub struct Build {
    /// The executables, by their target's name.
    pub programs: BTreeMap<String, PathBuf>,
    /// Why it failed, if it did.
    pub failure: Option<String>,
    /// The file and line of each of the compiler's errors.
    pub errors: Vec<(String, usize)>,
    pub timed_out: bool,
    pub warnings: Vec<String>,
}

impl Build {
    /// The executable of a target, or the reason why there is none.
    pub fn program(&self, target: &str) -> Result<&PathBuf> {
        self.programs.get(target).with_context(|| {
            self.failure.clone().unwrap_or(format!("cargo did not build `{target}`"))
        })
    }
}

/// Runs a `cargo build` or `cargo check` command.
pub fn build(command: &mut Command, deadline: Instant) -> Result<Build> {
    let run = run(command.args(["--quiet", "--message-format=json"]), deadline)?;
    let (mut build, mut errors) = (Build::default(), Vec::new());
    for line in run.stdout.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
        if let (Some(name), Some(program)) =
            (line["target"]["name"].as_str(), line["executable"].as_str())
        {
            build.programs.insert(name.to_owned(), program.into());
        }
        let list = match line["message"]["level"].as_str() {
            Some("error") => {
                build.errors.extend(place_of(&line["message"]));
                &mut errors
            }
            Some("warning") => &mut build.warnings,
            _ => continue,
        };
        list.extend(line["message"]["rendered"].as_str().map(str::to_owned));
    }
    errors.truncate(SHOWN);
    build.warnings.truncate(SHOWN);
    build.timed_out = run.succeeded.is_none();
    build.failure = match run.succeeded {
        Some(true) => None,
        Some(false) if errors.is_empty() => Some(run.stderr.trim().to_owned()),
        Some(false) => Some(errors.concat().trim().to_owned()),
        None => Some("the compiler did not finish in time".to_owned()),
    };
    Ok(build)
}

/// The file and line that a message is about. For code from a macro, that is the call.
fn place_of(message: &Value) -> Option<(String, usize)> {
    let mut span = message["spans"].as_array()?.iter().find(|span| span["is_primary"] == true)?;
    while span["expansion"].is_object() {
        span = &span["expansion"]["span"];
    }
    Some((span["file_name"].as_str()?.replace('\\', "/"), span["line_start"].as_u64()? as usize))
}

/// What a program did.
pub struct Run {
    /// `None` if it was stopped at the deadline.
    pub succeeded: Option<bool>,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a program up to a deadline, and keeps what it prints.
pub fn run(command: &mut Command, deadline: Instant) -> Result<Run> {
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let mut child = command
        .spawn()
        .with_context(|| format!("cannot run {}", command.get_program().display()))?;
    let status = wait_until(&mut child, deadline)?;
    #[cfg(unix)]
    if status.is_none() {
        // If it leads a group (see `own_group`), this ends the compilers that it started.
        let _ = rustix::process::kill_process_group(
            rustix::process::Pid::from_child(&child),
            rustix::process::Signal::KILL,
        );
    }
    let text = |mut file: File| -> Result<String> {
        let mut bytes = Vec::new();
        file.rewind()?;
        file.take(32 << 20).read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    };
    Ok(Run {
        succeeded: status.map(|status| status.success()),
        stdout: text(stdout)?,
        stderr: text(stderr)?,
    })
}

/// Makes a command lead a process group, so that a deadline stops its children too.
pub fn own_group(command: &mut Command) -> &mut Command {
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(command, 0);
    command
}
