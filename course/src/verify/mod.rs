//! `verify`: proves that the suites fail wrong code and pass right code.
//!
//! All the variants of every exercise go into one build, and an environment variable picks among
//! them. Reaching an unwritten exercise fails a test, so a week that passes with all later weeks
//! unwritten also passes in every later copy and in the full repository: one run proves all three.

mod catalogue;
mod leaks;
mod switch;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Error, Result, ensure};
use forge_harness::locate::Sources;
use forge_harness::runner::{Runner, Verdict, in_parallel};
use forge_harness::say;
use forge_harness::syllabus::{Test, Week, account_for};

use self::catalogue::Entry;
use self::switch::{Choice, Switch};
use crate::cargo::{self, Build};
use crate::course::Course;
use crate::handout::handout;
use crate::stage::Stage;

const BUILD_TIME: Duration = Duration::from_secs(3600);
const EXAMPLE_TIME: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
pub struct Args {
    /// Only this week
    #[arg(long, value_name = "N")]
    week: Option<u32>,
    /// Only the catalogue's entries whose name, or whose exercise's name, contains this
    filter: Option<String>,
}

/// `Err` holds the reason why a claim is false.
type Proof = Result<(), String>;

/// Prints each claim with its result, and returns whether all of them hold.
pub fn run(root: &Path, args: &Args) -> Result<bool> {
    let course = Course::open(root)?;
    course.ensure_solved(..)?;
    let weeks: Vec<&Week> = match args.week {
        Some(number) => vec![course.week(number)?],
        None => course.syllabus.weeks.iter().collect(),
    };
    ensure!(!weeks.is_empty(), "the syllabus has no weeks");
    let entries = catalogue::read(root, &course, &weeks)?;
    let selected =
        |entry: &&Entry| args.filter.as_deref().is_none_or(|filter| entry.matches(filter));
    ensure!(
        args.filter.is_none() || entries.iter().any(|entry| selected(&entry)),
        "no entry of the catalogue matches"
    );

    eprintln!("Building the suites with {} variants...", entries.len());
    let (stage, switch) = (Stage::open(root, "verify")?, Switch::new(&course, &weeks, &entries));
    stage.set(switch.files(&course)?)?;
    let mut command = stage.cargo("build");
    for week in &weeks {
        command.args(["--test", &week.suite(), "--example", &week.example[0]]);
    }
    let build = cargo::build(&mut command, Instant::now() + BUILD_TIME)?;
    if let Some(failure) = &build.failure {
        anyhow::bail!("the variants do not compile, in {}:\n{failure}", stage.root.display());
    }

    let mut tally = Tally::default();
    for week in &weeks {
        say!("Week {}: {}", week.number, week.title);
        let prover = Prover { week, stage: &stage, switch: &switch, build: &build };
        let entries: Vec<&Entry> =
            entries.iter().filter(|entry| entry.week == week.number).filter(selected).collect();
        prover.prove(&entries, args.filter.is_none(), &mut tally)?;
    }
    if args.filter.is_none() {
        say!("The student's copy");
        prove_copies(root, &course, &weeks, &mut tally)?;
    }
    if args.filter.is_none() && args.week.is_none() {
        let sources = Sources::read(root);
        let marked = sources.0.iter().flat_map(|file| &file.exercises).map(|(name, _)| name);
        let unlisted = marked.filter(|name| course.syllabus.week_of(name).is_none());
        tally.all(
            "every marked function is in the syllabus",
            unlisted.map(|name| Err(format!("`{name}` is not"))),
        );
    }
    let bugs = entries.iter().filter(selected).filter(|entry| entry.says.is_some()).count();
    let solutions = entries.iter().filter(selected).count() - bugs;
    match tally.failed {
        0 => say!("Everything holds, with {bugs} bugs and {solutions} other solutions."),
        failed => say!("{failed} failed, with {bugs} bugs and {solutions} other solutions."),
    }
    Ok(tally.failed == 0)
}

#[derive(Default)]
struct Tally {
    failed: usize,
}

impl Tally {
    /// Prints a claim that holds if all its proofs do, and returns whether it does.
    fn all(&mut self, claim: &str, proofs: impl IntoIterator<Item = Proof>) -> bool {
        let failures: Vec<String> = proofs.into_iter().filter_map(Result::err).collect();
        say!("  {}  {claim}", if failures.is_empty() { "ok    " } else { "FAILED" });
        for failure in &failures {
            say!("          - {}", failure.replace('\n', "\n            "));
        }
        self.failed += failures.len();
        failures.is_empty()
    }
}

/// Checks the copies as students get them, without the switch.
fn prove_copies(root: &Path, course: &Course, weeks: &[&Week], tally: &mut Tally) -> Result<()> {
    let leaks = leaks::find(course, weeks)?;
    tally.all(
        "it holds no answer to an open exercise, and its book is whole",
        leaks.into_iter().map(Err),
    );
    let (stage, mut proofs) = (Stage::open(root, "copy")?, Vec::new());
    for week in weeks {
        stage.set(handout(course, week.number)?)?;
        // Bodies do not change how other targets compile, so those are checked once.
        let mut command = stage.cargo("check");
        match weeks {
            [only] => command.args(["--test", &only.suite(), "--example", &only.example[0]]),
            _ if proofs.is_empty() => command.arg("--all-targets"),
            _ => command.arg("--lib"),
        };
        let build = cargo::build(&mut command, Instant::now() + BUILD_TIME)?;
        let trouble = build.failure.unwrap_or(build.warnings.concat());
        proofs.push(if trouble.is_empty() {
            Ok(())
        } else {
            Err(format!("for week {}:\n{trouble}", week.number))
        });
    }
    tally.all("it builds without warnings", proofs);
    Ok(())
}

/// The proofs about one week. Later weeks are unwritten in all of them.
struct Prover<'a> {
    week: &'a Week,
    stage: &'a Stage,
    switch: &'a Switch<'a>,
    build: &'a Build,
}

impl Prover<'_> {
    fn prove(&self, entries: &[&Entry], everything: bool, tally: &mut Tally) -> Result<()> {
        let (suite, example) =
            (self.build.program(&self.week.suite())?, self.build.program(&self.week.example[0])?);
        let tests = self.week.tests();
        let reference = self.runner(suite, Choice::Reference);
        let names = String::from_utf8(reference.command().arg("--names").output()?.stdout)?;
        account_for(&tests, &names.lines().collect::<Vec<_>>()).map_err(Error::msg)?;

        if everything {
            let claim = format!(
                "the reference passes all {} tests, with later weeks unwritten",
                tests.len()
            );
            if !tally.all(&claim, in_parallel(&tests, |test| passes(&reference, test))) {
                return Ok(());
            }
            tally.all("so does the example", [self.run_example(example, Choice::Reference)]);
            let untouched = self.runner(suite, Choice::Untouched);
            tally.all(
                "an untouched copy scores 0",
                in_parallel(&tests, |test| scores_nothing(&untouched, test)),
            );
            let claim = format!(
                "each of {} exercises, unwritten, stops its tests and a network",
                self.week.exercises.len()
            );
            tally.all(
                &claim,
                in_parallel(&self.week.exercises, |exercise| {
                    self.is_needed(suite, example, &exercise.name)
                }),
            );
        }

        let (bugs, solutions): (Vec<&Entry>, Vec<&Entry>) =
            entries.iter().partition(|entry| entry.says.is_some());
        let claim = format!("{} bugs fail with a message that points at the cause", bugs.len());
        tally.all(&claim, in_parallel(&bugs, |bug| self.is_caught(suite, bug)));
        let runs: Vec<(&Entry, &Test)> = solutions
            .iter()
            .flat_map(|&entry| tests.iter().map(move |test| (entry, test)))
            .collect();
        let proofs = in_parallel(&runs, |(entry, test)| {
            passes(&self.runner(suite, Choice::Entry(entry)), test)
                .map_err(|why| format!("{entry}: {why}"))
        });
        tally.all(&format!("{} other solutions pass", solutions.len()), proofs);
        Ok(())
    }

    fn runner(&self, program: &Path, choice: Choice) -> Runner {
        let mut runner =
            Runner::new(program.to_owned(), self.stage.root.clone(), self.week.seconds.into());
        runner.env.push((
            forge_harness::variant::VARIABLE,
            self.switch.setting(self.week.number, choice).into(),
        ));
        runner
    }

    /// Runs the example; `Err` has what it printed as it failed.
    fn run_example(&self, example: &Path, choice: Choice) -> Proof {
        let mut command = self.runner(example, choice).command();
        let run = cargo::run(command.args(&self.week.example[1..]), Instant::now() + EXAMPLE_TIME);
        match run.map_err(|error| format!("{error:#}"))? {
            cargo::Run { succeeded: Some(true), .. } => Ok(()),
            cargo::Run { succeeded: None, .. } => {
                Err("the example did not finish in time".to_owned())
            }
            cargo::Run { stderr, .. } => Err(stderr.trim().to_owned()),
        }
    }

    /// With this exercise alone unwritten, its tests earn nothing, and a network or the example stops at it.
    fn is_needed(&self, suite: &Path, example: &Path, name: &str) -> Proof {
        let runner = self.runner(suite, Choice::Without(name));
        let stops = |test: &str| matches!(runner.run(test).verdict, Verdict::NotStarted { exercise, .. } if exercise == name);
        if let Some(test) =
            self.week.tests().iter().find(|test| test.exercise == Some(name) && !stops(test.name))
        {
            return Err(format!("`{}` gives points for `{name}` without calling it", test.name));
        }
        let names_it = |stderr: String| {
            stderr
                .lines()
                .any(|line| line.ends_with(&format!("not yet implemented: exercise {name}")))
        };
        if self.week.networks.iter().any(|network| stops(network))
            || self.run_example(example, Choice::Without(name)).is_err_and(names_it)
        {
            return Ok(());
        }
        Err(format!(
            "neither a network nor the example calls `{name}`: does a fast path go round it?"
        ))
    }

    /// Some graded test fails with the bug's words. Those of its own exercise are tried first.
    fn is_caught(&self, suite: &Path, bug: &Entry) -> Proof {
        let (runner, says) =
            (self.runner(suite, Choice::Entry(bug)), bug.says.clone().unwrap_or_default());
        let plain =
            |text: &str| text.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ");
        let mut tests = self.week.tests();
        tests.retain(|test| test.exercise.is_some());
        tests.sort_by_key(|test| {
            !bug.bodies.iter().any(|(exercise, _)| test.exercise == Some(exercise))
        });
        let mut failures = Vec::new();
        for test in tests {
            match runner.run(test.name).verdict {
                Verdict::Failed(why) if plain(&why).contains(&plain(&says)) => return Ok(()),
                Verdict::Failed(why) => failures.push(format!("{}: {why}", test.name)),
                _ => {}
            }
        }
        Err(match failures.len() {
            0 => format!("{bug} fails no graded test"),
            count => format!(
                "{bug} fails {count} tests, but none says \"{says}\":\n{}",
                failures[..count.min(2)].join("\n")
            ),
        })
    }
}

fn passes(runner: &Runner, test: &Test) -> Proof {
    let outcome = runner.run(test.name);
    if outcome.passed() { Ok(()) } else { Err(format!("{}: {}", test.name, outcome.explain())) }
}

fn scores_nothing(runner: &Runner, test: &Test) -> Proof {
    match runner.run(test.name).verdict {
        Verdict::NotStarted { .. } => Ok(()),
        Verdict::Passed => Err(format!("`{}` passes", test.name)),
        Verdict::Failed(why) => {
            Err(format!("`{}` should read \"not started\", but says: {why}", test.name))
        }
    }
}
