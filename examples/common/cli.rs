//! Flags, errors and progress, as every example shows them.

use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use indicatif::{ProgressBar, ProgressStyle};

/// Parses the flags and runs `main`. Any error becomes one line and exit status 2.
pub fn run<Flags: Parser>(main: impl FnOnce(Flags) -> Result<()>) -> ExitCode {
    exit_when_output_closes();
    let message = match Flags::try_parse().map(main) {
        Ok(Ok(())) => return ExitCode::SUCCESS,
        Ok(Err(error)) => format!("error: {error:#}"),
        Err(help) if !help.use_stderr() => help.exit(),
        Err(error) => {
            let text = error.to_string();
            let cause: Vec<_> =
                text.lines().take_while(|line| !line.is_empty()).map(str::trim).collect();
            format!("{} (see --help)", cause.join(" "))
        }
    };
    eprintln!("{message}");
    ExitCode::from(2)
}

/// `println!` panics once a reader such as `head` has seen enough, which is no fault of ours.
fn exit_when_output_closes() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| match panic.payload_as_str() {
        Some(text) if text.starts_with("failed printing to stdout") && text.contains("pipe") => {
            std::process::exit(141)
        }
        _ => report(panic),
    }));
}

/// The copy of MNIST that comes with the checkout.
pub fn default_data() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("data").join("mnist")
}

/// Parses a flag that counts something.
pub fn count(text: &str) -> Result<usize, String> {
    const MOST: usize = 1 << 20;
    let count = text.parse().ok().filter(|count| (1..=MOST).contains(count));
    count.ok_or(format!("it must be a whole number from 1 to {MOST}"))
}

/// Parses a flag such as a learning rate.
pub fn positive(text: &str) -> Result<f64, String> {
    let number = text.parse().ok().filter(|x: &f64| x.is_finite() && *x > 0.0);
    number.ok_or("it must be a number above 0".into())
}

/// Fails now if `path` cannot be written, rather than after all the training.
pub fn check_writable(path: &Path) -> Result<()> {
    ensure!(!path.is_dir(), "cannot write {}: it is a folder", path.display());
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    tempfile::tempfile_in(folder.unwrap_or(Path::new(".")))
        .map(drop)
        .map_err(|error| error.kind())
        .map_err(std::io::Error::from)
        .with_context(|| format!("cannot write {}", path.display()))
}

/// A bar that shows only on a terminal, and leaves nothing behind.
pub fn progress_bar(label: String, steps: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {bar:40} {pos}/{len} ({eta})");
    ProgressBar::new(steps as u64)
        .with_style(style.expect("the template is valid"))
        .with_message(label)
}

/// Runs `body`, or returns `None` if it reaches an exercise that a student has yet to write.
pub fn if_written<R>(body: impl FnOnce() -> R) -> Option<R> {
    fn is_unwritten(payload: &(dyn std::any::Any + Send)) -> bool {
        let text = payload.downcast_ref::<&str>().copied();
        let text = text.or(payload.downcast_ref::<String>().map(String::as_str));
        text.is_some_and(|text| text.starts_with("not yet implemented"))
    }

    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if !is_unwritten(panic.payload()) {
            report(panic);
        }
    }));
    let outcome = panic::catch_unwind(AssertUnwindSafe(body));
    drop(panic::take_hook());
    match outcome {
        Err(payload) if !is_unwritten(&*payload) => panic::resume_unwind(payload),
        outcome => outcome.ok(),
    }
}
