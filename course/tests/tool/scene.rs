//! The fixture course in a temporary folder, and ways to work on it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use tempfile::TempDir;

pub const TOTAL: &str = "values.iter().fold(0.0, |so_far, &x| so_far + x.into())";
pub const MEAN: &str = "total(&self.0) / self.0.len() as f64";
pub const VARIANCE: &str = "let m = self.sample().mean(); let all = &self.sample().0;
    all.iter().map(|x| (x - m).powi(2)).sum::<f64>() / all.len() as f64";

pub struct Scene {
    dir: TempDir,
    /// The full course.
    pub course: PathBuf,
}

impl Scene {
    pub fn new() -> Self {
        let dir = tempfile::Builder::new().prefix("a class é ").tempdir().unwrap();
        let (course, tool) = (dir.path().join("course"), Path::new(env!("CARGO_MANIFEST_DIR")));
        copy(&tool.join("tests/fixture"), &course);
        for part in ["Cargo.toml", "harness", "released", "src", "templates"] {
            copy(&tool.join(part), &course.join("course").join(part));
        }
        for part in [".cargo", "Cargo.lock"] {
            copy(&tool.join("..").join(part), &course.join(part));
        }
        Self { dir, course }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// A new student's copy, with these bodies written.
    pub fn student(&self, name: &str, week: u32, bodies: &[(&str, &str)]) -> PathBuf {
        let dir = self.path(name);
        succeeds(tool(&self.course).args(["new", "--week", &week.to_string()]).arg(&dir));
        for (exercise, body) in bodies {
            let file = if *exercise == "total" { "src/lib.rs" } else { "src/sample.rs" };
            edit(&dir.join(file), &format!("todo!(\"exercise {exercise}\")"), body);
        }
        dir
    }
}

/// A command in `dir`. All tests share one target folder, so the harness's dependencies build once.
pub fn command(program: &str, dir: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(dir).env("CARGO_NET_OFFLINE", "true").env_remove("FORGE_TEST_SECONDS");
    command.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("fixture"));
    command
}

pub fn tool(dir: &Path) -> Command {
    command(env!("CARGO_BIN_EXE_forge-course"), dir)
}

/// The standard output of a command that must succeed.
#[track_caller]
pub fn succeeds(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", printed(&output));
    String::from_utf8(output.stdout).unwrap()
}

/// All that a command prints, which must end with this status.
#[track_caller]
pub fn ends_with(status: i32, command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(status), "{}", printed(&output));
    printed(&output)
}

fn printed(output: &Output) -> String {
    format!(
        "{}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    )
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
}

pub fn read(file: &Path) -> String {
    fs::read_to_string(file).unwrap()
}

#[track_caller]
pub fn edit(file: &Path, old: &str, new: &str) {
    let text = read(file);
    assert_has(&text, &[old]);
    fs::write(file, text.replacen(old, new, 1)).unwrap();
}

pub fn append(file: &Path, text: &str) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, fs::read_to_string(file).unwrap_or_default() + text).unwrap();
}

pub fn copy(from: &Path, to: &Path) {
    if from.is_dir() {
        fs::read_dir(from)
            .unwrap()
            .flatten()
            .for_each(|entry| copy(&entry.path(), &to.join(entry.file_name())));
    } else {
        fs::create_dir_all(to.parent().unwrap()).unwrap();
        match String::from_utf8(fs::read(from).unwrap()) {
            Ok(text) => fs::write(to, text.replace("\r\n", "\n")).unwrap(),
            Err(binary) => fs::write(to, binary.as_bytes()).unwrap(),
        }
    }
}

/// Every file under `dir`, by its path from there.
pub fn files(dir: &Path) -> BTreeMap<PathBuf, String> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(dir).unwrap().flatten() {
        let name = PathBuf::from(entry.file_name());
        if entry.path().is_dir() {
            found.extend(
                files(&entry.path()).into_iter().map(|(path, text)| (name.join(path), text)),
            );
        } else {
            found.insert(name, String::from_utf8_lossy(&fs::read(entry.path()).unwrap()).into());
        }
    }
    found
}
