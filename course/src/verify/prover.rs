//! The proofs about one week. Later weeks are unwritten in all of them.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Error, Result};
use forge_harness::runner::{Outcome, Runner, Verdict, in_parallel};
use forge_harness::syllabus::{Syllabus, Test, Week, account_for};
use forge_harness::variant;

use super::catalogue::Entry;
use super::switch::{Choice, Switch};
use super::{Proof, Tally};
use crate::cargo::{self, Build};
use crate::stage::Stage;

const EXAMPLE_TIME: Duration = Duration::from_secs(600);

/// A test, and what it does with the reference.
pub struct Baseline<'a> {
    pub test: Test<'a>,
    outcome: Outcome,
    /// The exercises that it calls. No change to any other can alter its result.
    reached: BTreeSet<&'a str>,
    pub cpu_time: Duration,
}

pub struct Prover<'a> {
    syllabus: &'a Syllabus,
    week: &'a Week,
    stage: &'a Stage,
    switch: &'a Switch<'a>,
    build: &'a Build,
    suite: &'a Path,
    /// In the order of the syllabus.
    baselines: Vec<Baseline<'a>>,
}

impl<'a> Prover<'a> {
    /// Runs the week's suite once, with the reference.
    pub fn new(
        syllabus: &'a Syllabus,
        week: &'a Week,
        stage: &'a Stage,
        switch: &'a Switch<'a>,
        build: &'a Build,
    ) -> Result<Self> {
        let suite = build.program(&week.suite())?;
        let mut prover =
            Self { syllabus, week, stage, switch, build, suite, baselines: Vec::new() };
        let (tests, reference) = (week.tests(), prover.runner(Choice::Reference));
        let names = String::from_utf8(reference.command().arg("--names").output()?.stdout)?;
        account_for(&tests, &names.lines().collect::<Vec<_>>()).map_err(Error::msg)?;
        prover.baselines = in_parallel(&tests, |&test| {
            let (outcome, trace) = reference.trace(test.name);
            let reached = trace.reached.iter().map(|&position| switch.exercise(position)).collect();
            Baseline { test, outcome, reached, cpu_time: trace.cpu_time }
        });
        Ok(prover)
    }

    /// Proves the claims about these entries, and with `everything` those about the suite too.
    pub fn prove(&self, entries: &[&Entry], everything: bool, tally: &mut Tally) -> Result<()> {
        if !self.reference_passes(tally) {
            return Ok(());
        }
        tally.all(
            "an exercise's tests call no other but those that it needs",
            self.week.exercises.iter().map(|exercise| self.calls_only_its_needs(&exercise.name)),
        );
        if everything {
            self.prove_suite(self.build.program(&self.week.example[0])?, tally);
        }

        let (bugs, solutions): (Vec<&Entry>, Vec<&Entry>) =
            entries.iter().partition(|entry| entry.says.is_some());
        let claim = format!(
            "{} bugs fail their own exercise first, with a message that points at the cause",
            bugs.len()
        );
        tally.all(&claim, in_parallel(&bugs, |bug| self.is_caught(bug)));
        let runs: Vec<(&Entry, &Baseline)> = solutions
            .iter()
            .flat_map(|&entry| self.affected_by(entry).map(move |baseline| (entry, baseline)))
            .collect();
        let proofs = in_parallel(&runs, |(entry, Baseline { test, .. })| {
            let outcome = self.runner(Choice::Entry(entry)).run(test.name);
            passes(test, &outcome).map_err(|why| format!("{entry}: {why}"))
        });
        tally.all(&format!("{} other solutions pass", solutions.len()), proofs);
        Ok(())
    }

    pub fn reference_passes(&self, tally: &mut Tally) -> bool {
        let count = self.baselines.len();
        tally.all(
            &format!("the reference passes all {count} tests, with later weeks unwritten"),
            self.baselines.iter().map(|baseline| passes(&baseline.test, &baseline.outcome)),
        )
    }

    fn prove_suite(&self, example: &Path, tally: &mut Tally) {
        let (exercises, untouched) = (&self.week.exercises, self.runner(Choice::Untouched));
        tally.all("so does the example", [self.run_example(example, Choice::Reference)]);
        tally.all(
            "an untouched copy scores 0",
            in_parallel(&self.week.tests(), |test| scores_nothing(&untouched, test)),
        );
        tally.all(
            &format!(
                "each of {} exercises is called by its tests and by a network",
                exercises.len()
            ),
            in_parallel(exercises, |exercise| self.is_called(example, &exercise.name)),
        );
    }

    /// The tests that call an exercise which this entry changes.
    pub fn affected_by(&self, entry: &Entry) -> impl Iterator<Item = &Baseline<'a>> {
        self.baselines
            .iter()
            .filter(|baseline| baseline.reached.iter().any(|name| entry.changes(name)))
    }

    /// Runs the suite's tests with the week's exercises written in this way.
    pub fn runner(&self, choice: Choice) -> Runner {
        let mut runner =
            Runner::new(self.suite.to_owned(), self.stage.root.clone(), self.week.seconds.into());
        runner.env.push((variant::VARIABLE, self.switch.setting(self.week.number, choice).into()));
        runner
    }

    /// Runs the example; `Err` has what it printed as it failed.
    fn run_example(&self, example: &Path, choice: Choice) -> Proof {
        let mut command = Runner { program: example.to_owned(), ..self.runner(choice) }.command();
        let run = cargo::run(command.args(&self.week.example[1..]), Instant::now() + EXAMPLE_TIME);
        match run.map_err(|error| format!("{error:#}"))? {
            cargo::Run { succeeded: Some(true), .. } => Ok(()),
            cargo::Run { succeeded: None, .. } => {
                Err("the example did not finish in time".to_owned())
            }
            cargo::Run { stderr, .. } => Err(stderr.trim().to_owned()),
        }
    }

    /// The tests that grade this exercise, or the networks for `None`.
    fn tests_of(&self, exercise: Option<&str>) -> impl Iterator<Item = &Baseline<'a>> {
        self.baselines.iter().filter(move |baseline| baseline.test.exercise == exercise)
    }

    /// Each of the exercise's tests calls it, and so does a network or the example.
    fn is_called(&self, example: &Path, name: &str) -> Proof {
        if let Some(idle) = self.tests_of(Some(name)).find(|own| !own.reached.contains(name)) {
            return Err(format!(
                "`{}` gives points for `{name}` without calling it",
                idle.test.name
            ));
        }
        let names_it = |stderr: String| {
            stderr
                .lines()
                .any(|line| line.ends_with(&format!("not yet implemented: exercise {name}")))
        };
        if self.tests_of(None).any(|network| network.reached.contains(name))
            || self.run_example(example, Choice::Without(name)).is_err_and(names_it)
        {
            return Ok(());
        }
        Err(format!(
            "neither a network nor the example calls `{name}`: does a fast path go round it?"
        ))
    }

    /// This is what lets a suite tell a wrong exercise from one that waits for another.
    fn calls_only_its_needs(&self, name: &str) -> Proof {
        let needs = self.syllabus.needs_of(name);
        let (mut faults, mut is_earlier) = (Vec::new(), true);
        for other in self.syllabus.exercises().map(|(_, exercise)| exercise.name.as_str()) {
            if other == name {
                is_earlier = false;
            } else if !needs.contains(other)
                && let Some(own) = self.tests_of(Some(name)).find(|own| own.reached.contains(other))
            {
                let remedy = if is_earlier { "add it to `needs`" } else { "that comes later" };
                faults.push(format!("`{}`, of `{name}`, calls `{other}`: {remedy}", own.test.name));
            }
        }
        if faults.is_empty() { Ok(()) } else { Err(faults.join("\n")) }
    }

    /// A test of the bug's own exercise fails with the bug's words, and no other exercise fails first.
    fn is_caught(&self, bug: &Entry) -> Proof {
        let (runner, says) =
            (self.runner(Choice::Entry(bug)), bug.says.clone().unwrap_or_default());
        let plain =
            |text: &str| text.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ");
        let mut failures = Vec::new();
        for Baseline { test, .. } in self.affected_by(bug) {
            let Some(exercise) = test.exercise else { continue };
            if !bug.changes(exercise) && !failures.is_empty() {
                continue;
            }
            let Verdict::Failed(why) = runner.run(test.name).verdict else { continue };
            if !bug.changes(exercise) {
                return Err(format!("{bug} is charged to `{exercise}`, by `{}`", test.name));
            }
            if plain(&why).contains(&plain(&says)) {
                return Ok(());
            }
            failures.push(format!("{}: {why}", test.name));
        }
        Err(match failures.len() {
            0 => format!("{bug} fails no graded test"),
            count => format!(
                "{bug} fails {count} of its tests, but none says \"{says}\":\n{}",
                failures[..count.min(2)].join("\n")
            ),
        })
    }
}

fn passes(test: &Test, outcome: &Outcome) -> Proof {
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
