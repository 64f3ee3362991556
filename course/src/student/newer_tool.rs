//! Lets the tool that comes with a newer course do the work, as only it knows that course's markers.

use std::env;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use toml_edit::DocumentMut;

use crate::course::{self, FORMAT, format_of};
use crate::handout::remove_unit_tests;
use crate::stage::Stage;
use crate::tree::{Links, Tree, is_under};
use crate::{cargo, manifest};

/// Set for the newer tool, so that it does not hand over in its turn.
const HANDED_OVER: &str = "FORGE_COURSE_HANDED_OVER";
const BUILD_TIME: Duration = Duration::from_secs(3600);

/// Runs this command line with the tool of the course at `from`, unless this one is as new.
/// Returns the status with which that tool ended.
pub fn hand_over(root: &Path, from: &Path) -> Result<Option<u8>> {
    let own_course = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").canonicalize().ok();
    if env::var_os(HANDED_OVER).is_some() || own_course == from.canonicalize().ok() {
        return Ok(None);
    }
    super::Record::read(root)?;
    // Whatever is wrong with the course is reported when it is opened.
    let Ok(Some(files)) = newer_tool(root, from) else { return Ok(None) };

    eprintln!("Building the newer `cargo course` that comes with {}...", from.display());
    let program = build(root, files).with_context(|| {
        format!(
            "nothing was changed: the newer tool does not build here. Run the same command in {} \
             (unpack it, if it is a zip), with `--root \"{}\" --from .`",
            from.display(),
            root.display()
        )
    })?;
    let mut command = Command::new(program);
    let status = command.args(env::args_os().skip(1)).env(HANDED_OVER, "1").status()?;
    Ok(Some(status.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(2)))
}

/// The files of the course's tool, if it may be newer than the copy's. They hold no answer.
fn newer_tool(root: &Path, from: &Path) -> Result<Option<Tree>> {
    let read = course::reader(from)?;
    let syllabus = read(&[forge_harness::syllabus::PATH.to_owned()])?;
    let syllabus = syllabus.text(forge_harness::syllabus::PATH)?;
    let keys: DocumentMut = syllabus.parse()?;
    let handout = keys.get("handout").and_then(|list| list.as_array()).into_iter().flatten();
    let is_tool = |path: &&str| is_under(path, "course") && *path != forge_harness::syllabus::PATH;
    let parts: Vec<String> =
        handout.filter_map(|path| path.as_str()).filter(is_tool).map(str::to_owned).collect();

    let mut files = read(&parts)?;
    remove_unit_tests(&mut files)?;
    let differs = files != Tree::read(root, &parts, Links::Follow)?;
    let format = format_of(syllabus);
    let is_newer = format > FORMAT || (format == FORMAT && differs);
    files.add("", &read(&["Cargo.toml".to_owned(), "Cargo.lock".to_owned()])?);
    Ok(is_newer.then_some(files))
}

fn build(root: &Path, mut files: Tree) -> Result<std::path::PathBuf> {
    ensure!(files.get("course/Cargo.toml").is_some(), "its source is missing");
    manifest::for_tool_alone(&mut files)?;
    let stage = Stage::open(root, "newer-tool")?;
    stage.set(files)?;
    let mut command = stage.cargo("build");
    command.args(["--package", "forge-course"]);
    cargo::build(&mut command, Instant::now() + BUILD_TIME)?.program("forge-course").cloned()
}
