//! A suite's command line: the flags of Rust's own test runner that make sense here, and ours.

use crate::syllabus::Test;

pub(crate) const USAGE: &str = "\
cargo test --test weekN -- [FLAGS] [NAME...]

  NAME          run the tests whose name, or whose exercise's name, contains this
  --exact       match whole names only
  --skip NAME   leave these out
  --list        list the tests
  --nocapture   show what passing tests print, too
  --brief       print the table alone
  --waiting     show the failures of exercises that wait for another, too
  --next        stop at the first failure, and show only that
  --debug       run in this process and without a time limit, for a debugger or RUST_BACKTRACE=1";

#[derive(Default)]
pub(crate) struct Options {
    filters: Vec<String>,
    skipped: Vec<String>,
    flags: Vec<String>,
}

impl Options {
    /// `cargo test` hands its flags to every test target, so those meant for others are ignored.
    pub(crate) fn parse(args: Vec<String>) -> Self {
        let (mut options, mut args) = (Self::default(), args.into_iter());
        while let Some(arg) = args.next() {
            match arg.as_str() {
                "--skip" => options.skipped.extend(args.next()),
                "--color" | "--format" | "--logfile" | "--test-threads" | "-Z" => drop(args.next()),
                _ if arg.starts_with("--skip=") => {
                    options.skipped.push(arg.replacen("--skip=", "", 1))
                }
                _ if arg.starts_with('-') => options.flags.push(arg),
                _ => options.filters.push(arg),
            }
        }
        options
    }

    pub(crate) fn has(&self, flag: &str) -> bool {
        self.flags.iter().any(|given| given == flag)
    }

    pub(crate) fn selects(&self, test: &Test) -> bool {
        let matches = |filter: &String| {
            let fits = |name: &str| {
                if self.has("--exact") { name == filter } else { name.contains(filter.as_str()) }
            };
            fits(test.name) || test.exercise.is_some_and(fits)
        };
        let wanted = self.filters.is_empty() || self.filters.iter().any(matches);
        wanted
            && !self.skipped.iter().any(matches)
            && !self.has("--ignored")
            && !self.has("--bench")
    }
}
