//! The `main` of every suite.

use std::path::Path;
use std::process::{Command, ExitCode};
use std::{env, io};

use crate::blame::Blame;
use crate::child;
use crate::earlier::Ledger;
use crate::markers::Sources;
use crate::options::{Options, USAGE};
use crate::report::{Report, way_out};
use crate::runner::{CHILD_FLAG, CONDITIONS, Outcome, Runner, Verdict, in_parallel};
use crate::say;
use crate::syllabus::{self, Syllabus, Test, Week};

type Function<'a> = (&'a str, fn());

/// Runs the suite `name` of the crate at `root`.
pub fn main(root: &str, name: &str, tests: &[Function]) -> ExitCode {
    let tests: Vec<Function> = tests
        .iter()
        .map(|&(path, test)| (path.rsplit(':').next().unwrap_or(path).trim(), test))
        .collect();
    match dispatch(Path::new(root), name, &tests) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {name}: {error}");
            ExitCode::from(2)
        }
    }
}

fn dispatch(root: &Path, name: &str, functions: &[Function]) -> Result<bool, String> {
    let function = |name: &str| {
        let found = functions.iter().find(|(other, _)| *other == name);
        found.map(|&(_, test)| test).ok_or(format!("there is no test `{name}`"))
    };
    let names: Vec<&str> = functions.iter().map(|&(name, _)| name).collect();
    let args: Vec<String> = env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [CHILD_FLAG, test, seconds] => {
            child::run(function(test)?, seconds.parse().map_err(|_| "bad seconds")?)
        }
        // For the grader, which has its own list of points.
        ["--names"] => return Ok(print_all(names)),
        ["--help" | "-h"] => return Ok(print_all([USAGE])),
        _ => {}
    }

    let options = Options::parse(args);
    let syllabus = Syllabus::read(root)?;
    let number = name.strip_prefix("week").and_then(|number| number.parse().ok());
    let week = syllabus.week(number.ok_or("a suite's file must be named weekN.rs")?)?;
    syllabus::account_for(&week.tests(), &names)
        .map_err(|error| format!("{error} (see {})", syllabus::PATH))?;
    let selected: Vec<Test> =
        week.tests().into_iter().filter(|test| options.selects(test)).collect();
    if options.has("--list") {
        return Ok(print_all(selected.iter().map(|test| format!("{}: test", test.name))));
    }
    if selected.is_empty() {
        return Ok(print_all([format!("Week {}: no test matches", week.number)]));
    }
    let program = env::current_exe().map_err(|error| error.to_string())?;
    if options.has("--debug") {
        if CONDITIONS.iter().any(|(name, _)| env::var_os(name).is_none()) {
            return restart(&program).map_err(|error| error.to_string());
        }
        selected.iter().try_for_each(|test| function(test.name).map(|test| test()))?;
        return Ok(true);
    }

    let runner = Runner::new(program, root.to_owned(), week.seconds.into());
    let sources = Sources::read(root);
    let outcomes = run(&runner, &selected, options.has("--next"));
    let results: Vec<(Test, Outcome)> = selected.into_iter().zip(outcomes).collect();
    let blame = blame(&runner, &syllabus, week, &results);
    let mut report = Report { syllabus: &syllabus, week, sources: &sources, results, blame };
    present(&mut report, &options, Ledger::open(root, &syllabus, &sources));
    if !options.has("--brief") {
        crate::provided::warn_of_changes(root, week);
    }
    Ok(report.all_passed())
}

/// Runs this command again under the tests' conditions: on Unix as the same process, so that a
/// debugger stays attached.
fn restart(program: &Path) -> io::Result<bool> {
    let mut command = Command::new(program);
    command.args(env::args_os().skip(1)).envs(CONDITIONS);
    #[cfg(unix)]
    return Err(std::os::unix::process::CommandExt::exec(&mut command));
    #[cfg(not(unix))]
    Ok(command.status()?.success())
}

fn run(runner: &Runner, tests: &[Test], stop_at_failure: bool) -> Vec<Outcome> {
    if !stop_at_failure {
        return in_parallel(tests, |test| runner.run(test.name));
    }
    let mut outcomes: Vec<Outcome> = Vec::new();
    for test in tests {
        if outcomes.last().is_none_or(Outcome::passed) {
            outcomes.push(runner.run(test.name));
        }
    }
    outcomes
}

/// Finds who is to blame. If a filter left out what a failing exercise needs, that is run now.
fn blame<'a>(
    runner: &Runner,
    syllabus: &'a Syllabus,
    week: &Week,
    results: &[(Test, Outcome)],
) -> Blame<'a> {
    let failed =
        results.iter().filter(|(_, outcome)| matches!(outcome.verdict, Verdict::Failed(_)));
    let needed: Vec<&str> = failed
        .filter_map(|(test, _)| test.exercise)
        .flat_map(|name| syllabus.needs_of(name))
        .collect();
    let mut left_out = week.tests();
    left_out.retain(|test| {
        test.exercise.is_some_and(|name| needed.contains(&name))
            && results.iter().all(|(done, _)| done.name != test.name)
    });
    let outcomes = run(runner, &left_out, false);
    let known = results.iter().map(|(test, outcome)| (*test, outcome));
    Blame::new(syllabus, known.chain(left_out.into_iter().zip(&outcomes)))
}

fn present(report: &mut Report, options: &Options, ledger: Option<Ledger>) {
    let week = report.week;
    let mut earlier_failure = None;
    if let Some(ledger) = &ledger {
        if report.has_failures() && !options.has("--brief") {
            earlier_failure = ledger.first_failing_before(week.number);
        }
        ledger.culprits_before(week.number).iter().for_each(|name| report.blame.add(name));
        if report.results.len() == week.tests().len() || !report.all_passed() {
            ledger.record_run(week.number, report.all_passed(), &report.culprits());
        }
    }
    if options.has("--brief") {
        return report.print_table();
    }
    say!("");
    report.print_details(
        ["--nocapture", "--no-capture", "--show-output"].iter().any(|flag| options.has(flag)),
        options.has("--waiting"),
    );
    if options.has("--next") && !report.all_passed() {
        say!(
            "Week {}: the first {} of {} tests pass.",
            week.number,
            report.results.len() - 1,
            week.tests().len()
        );
    } else {
        report.print_table();
    }
    report.print_next_step();
    if let Some((earlier, failing)) = earlier_failure {
        say!(
            "The likely cause is in week {earlier}, whose own tests fail:\n{failing}\n{}",
            way_out(earlier)
        );
    }
    say!("");
}

fn print_all(lines: impl IntoIterator<Item = impl AsRef<str>>) -> bool {
    lines.into_iter().for_each(|line| say!("{}", line.as_ref()));
    true
}
