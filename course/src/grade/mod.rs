//! `grade`: scores students' exercises against the instructor's tests.

mod formats;
mod private;
mod submissions;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs};

use anyhow::{Context, Error, Result, bail, ensure};
use forge_harness::runner::{Outcome, Runner, in_parallel};
use forge_harness::syllabus::{Test, Week, account_for};

use self::formats::Format;
pub use self::private::Private;
use crate::course::Course;
use crate::graft::Graft;
use crate::handout::handout;
use crate::stage::Stage;
use crate::student::Record;
use crate::tree::{Links, Tree};
use crate::{cargo, library_only, manifest};

/// For one submission to compile.
const BUILD_TIME: Duration = Duration::from_secs(900);

/// Words with which code could read the instructor's files while it compiles, or run before a test.
const REFUSED: [&str; 10] = [
    "asm !",
    "export_name",
    "global_asm",
    "include !",
    "include_bytes",
    "include_str",
    "link_section",
    "naked_asm",
    "no_mangle",
    "# [ path",
];

#[derive(clap::Args)]
pub struct Args {
    /// The week to grade
    #[arg(long, value_name = "N")]
    week: u32,
    /// Students' copies, or one folder that holds them all. By default, this copy
    #[arg(value_name = "DIR")]
    dirs: Vec<PathBuf>,
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Take the student's earlier weeks too, instead of the reference
    #[arg(long)]
    cumulative: bool,
    /// A folder with more tests: weekN.rs, and their points in weekN.toml
    #[arg(long, value_name = "DIR")]
    private: Option<PathBuf>,
    /// Finish each submission within this time, and run its tests one by one
    #[arg(long, value_name = "SECONDS")]
    time_limit: Option<u32>,
    /// Run the tests as the Unix user with this number (needs root)
    #[arg(long, value_name = "UID")]
    user: Option<u32>,
}

/// One submission's result.
pub struct Grade<'a> {
    name: String,
    /// Why no test could run, or what else the grader should know.
    note: String,
    marks: Vec<Mark<'a>>,
    seconds: u64,
}

/// One test's result.
struct Mark<'a> {
    test: Test<'a>,
    private: bool,
    /// `None` if it did not run.
    outcome: Option<Outcome>,
}

pub fn run(root: &Path, args: &Args) -> Result<()> {
    ensure!(args.user.is_none() || cfg!(unix), "--user works only on Unix");
    let course = Course::open(root)?;
    let week = course.week(args.week)?;
    let first_taken = if args.cumulative { 0 } else { args.week };
    course.ensure_solved(..first_taken)?;
    let dirs = if args.dirs.is_empty() { vec![root.to_owned()] } else { args.dirs.clone() };
    let (submissions, is_class) = submissions::list(&dirs, args.format.takes_a_class())?;
    ensure!(
        !is_class || args.format.takes_a_class(),
        "this format holds one submission: use text, json or csv for a class"
    );

    let mut files = handout(&course, first_taken)?;
    manifest::without_binaries(&mut files)?;
    let mut suites = vec![Suite { target: week.suite(), tests: week.tests(), private: false }];
    let private = args.private.as_deref().map(|dir| Private::read(dir, week)).transpose()?;
    if let Some(private) = &private {
        suites.push(Suite {
            target: private.install(&mut files)?,
            tests: private.tests(),
            private: true,
        });
    }
    let exercises = course.exercises(first_taken..=args.week);
    let grader =
        Grader { args, week, stage: Stage::open(root, "grade")?, files, exercises, suites };

    let mut grades = Vec::new();
    for (number, (name, dir)) in (1..).zip(&submissions) {
        if is_class {
            eprintln!("[{number}/{}] {}", submissions.len(), name.escape_debug());
        }
        grades.push(grader.grade(name, dir)?);
    }
    let text = formats::write(args.format, week, &grades, is_class)?;
    Ok(forge_harness::write_out(format_args!("{text}"))?)
}

struct Suite<'a> {
    target: String,
    tests: Vec<Test<'a>>,
    private: bool,
}

struct Grader<'a> {
    args: &'a Args,
    week: &'a Week,
    stage: Stage,
    /// The instructor's files, with the exercises to take unwritten.
    files: Tree,
    exercises: BTreeSet<String>,
    suites: Vec<Suite<'a>>,
}

impl<'a> Grader<'a> {
    /// Whatever is wrong with the submission ends up in its grade. An error is the instructor's.
    fn grade(&self, name: &str, dir: &Path) -> Result<Grade<'a>> {
        let started = Instant::now();
        let deadline =
            self.args.time_limit.map(|seconds| started + Duration::from_secs(seconds.into()));
        let mut marks = Vec::new();
        for suite in &self.suites {
            let graded = suite.tests.iter().filter(|test| test.exercise.is_some());
            marks.extend(graded.map(|&test| Mark { test, private: suite.private, outcome: None }));
        }
        let mut note = String::new();
        match self.build(dir, deadline.unwrap_or(started + BUILD_TIME), &mut note)? {
            Some(runners) => run_tests(&mut marks, &runners, deadline),
            None => note = note.trim().to_owned(),
        }
        Ok(Grade { name: name.to_owned(), note, marks, seconds: started.elapsed().as_secs() })
    }

    /// The runner of each suite, or `None` with the reason in `note`.
    fn build(
        &self,
        dir: &Path,
        deadline: Instant,
        note: &mut String,
    ) -> Result<Option<Vec<Runner>>> {
        let (files, usable) = match self.take(dir, note) {
            Ok(taken) => taken,
            Err(error) => {
                *note = format!("{error:#}");
                return Ok(None);
            }
        };
        let build = self.compile(files, deadline)?;
        if let Some(failure) = &build.failure {
            // A missing crate or a broken private test must not give a whole class 0. Under a time
            // limit there may be no time to ask, and the bundle's set-up has asked already.
            if self.args.time_limit.is_none()
                && let Some(failure) =
                    self.compile(self.files.clone(), Instant::now() + BUILD_TIME)?.failure
            {
                bail!("the tests do not compile even without a submission:\n{failure}");
            }
            *note = format!(
                "The code does not compile. Only exercises and the helpers added for them are taken.\n{failure}"
            );
        }
        if build.failure.is_some() || !usable {
            return Ok(None);
        }
        self.suites
            .iter()
            .map(|suite| self.runner(suite, build.program(&suite.target)?))
            .collect::<Result<_>>()
            .map(Some)
    }

    /// The instructor's files with the submission's exercises in them, and whether they may be run.
    fn take(&self, dir: &Path, note: &mut String) -> Result<(Tree, bool)> {
        let root = submissions::find_crate(dir)?;
        let mut from = Tree::read(&root, ["src"], Links::Skip)?;
        if root.join("course/catalogue").is_dir() {
            // The full repository, which an instructor grades to try their tests.
            library_only::strip(&mut from)?;
        }
        let provided = Record::read(&root).map(|record| record.sources()).unwrap_or_default();
        let from = crate::graft::rename_clashes(&from, &provided, &self.files);
        let mut files = self.files.clone();
        match (Graft {
            from: &from,
            provided: Some(&provided),
            exercises: &self.exercises,
            all_helpers: false,
        })
        .apply(&mut files)
        {
            Ok(moved) => {
                if let Some(word) =
                    REFUSED.iter().find(|word| moved.code.contains(&format!(" {word} ")))
                {
                    bail!(
                        "The exercises use `{}`, which graded code may not.",
                        word.replace(' ', "")
                    );
                }
                let missing: Vec<&str> = self
                    .exercises
                    .iter()
                    .filter(|name| !moved.found.contains_key(*name))
                    .map(String::as_str)
                    .collect();
                if !missing.is_empty() {
                    *note = format!("Not found in the submission: {}.", missing.join(", "));
                }
                Ok((files, true))
            }
            Err(error) => {
                // The compiler explains an unbalanced bracket better. It stops there, before any macro runs.
                *note = format!("The code does not compile: {error:#}");
                let broken = |path: &String| {
                    from.text(path).is_ok_and(|text| crate::source::tokens_of(text).is_empty())
                };
                for path in files.rust_files("src").into_iter().filter(broken) {
                    files.insert(&path, from.text(&path)?);
                }
                Ok((files, false))
            }
        }
    }

    fn compile(&self, files: Tree, deadline: Instant) -> Result<cargo::Build> {
        self.stage.set(files)?;
        let mut command = self.stage.cargo("build");
        for suite in &self.suites {
            command.args(["--test", &suite.target]);
        }
        cargo::build(cargo::own_group(&mut command), deadline)
    }

    fn runner(&self, suite: &Suite, built: &Path) -> Result<Runner> {
        // A copy outside cargo's folders, which can then be closed to the user who runs the tests.
        let program =
            self.stage.output.join(&suite.target).with_extension(env::consts::EXE_EXTENSION);
        let _ = fs::remove_file(&program);
        fs::copy(built, &program)?;
        let mut runner = Runner::new(program, self.stage.root.clone(), self.week.seconds.into());
        runner.user = self.args.user;
        let names = runner
            .command()
            .arg("--names")
            .output()
            .with_context(|| format!("cannot run {}", runner.program.display()))?;
        let names = String::from_utf8_lossy(&names.stdout);
        account_for(&suite.tests, &names.lines().collect::<Vec<_>>())
            .map_err(Error::msg)
            .context(suite.target.clone())?;
        Ok(runner)
    }
}

/// `runners` has the week's own suite, then the private one.
fn run_tests(marks: &mut [Mark], runners: &[Runner], deadline: Option<Instant>) {
    let Some(deadline) = deadline else {
        let outcomes =
            in_parallel(marks, |mark| runners[usize::from(mark.private)].run(mark.test.name));
        return marks
            .iter_mut()
            .zip(outcomes)
            .for_each(|(mark, outcome)| mark.outcome = Some(outcome));
    };
    for (left, mark) in (1..=marks.len() as u32).rev().zip(marks) {
        // However many tests hang, each later one still gets a share of the time.
        let remaining = deadline.saturating_duration_since(Instant::now());
        let share = (remaining * 4 / left).min(if left == 1 { remaining } else { remaining / 2 });
        let runner = Runner {
            deadline: Some(Instant::now() + share),
            ..runners[usize::from(mark.private)].clone()
        };
        mark.outcome = Some(runner.run(mark.test.name));
    }
}
