//! What a command-line program needs round its model: errors as one line, flags that are checked,
//! and refusals that come before the work and not after it.
//!
//! ```no_run
//! use clap::Parser;
//! use forge::program;
//!
//! #[derive(Parser)]
//! struct Flags {
//!     #[arg(long, default_value_t = 5, value_parser = program::count)]
//!     epochs: usize,
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     program::main(Flags::try_parse(), |flags| {
//!         let text = program::read_text("plays.txt")?;
//!         println!("{} epochs over {} bytes", flags.epochs, text.len());
//!         Ok::<(), std::io::Error>(())
//!     })
//! }
//! ```

mod files;
mod memory;

use std::error::Error;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use std::process::{self, ExitCode};
use std::{fs, iter, panic};

pub use files::{Files, OptionalPath};
pub use memory::check_memory;

/// The status of a program that a closed pipe has ended, as shells report it.
const CLOSED_PIPE: i32 = 141;

/// Calls `run` with the flags. Any error becomes one line on standard error, and exit status 2.
///
/// `flags` is what a parser such as clap's `try_parse` returned. A message from it that does not
/// start with "error" is the help that was asked for. When the reader of standard output goes
/// away, as `head` does, the program ends quietly.
pub fn main<Flags, E: Into<Box<dyn Error>>>(
    flags: Result<Flags, impl Display>,
    run: impl FnOnce(Flags) -> Result<(), E>,
) -> ExitCode {
    exit_when_output_closes();
    let message = match flags.map(run).map_err(|message| message.to_string()) {
        Ok(Ok(())) => return ExitCode::SUCCESS,
        Ok(Err(error)) => format!("error: {}", with_causes(&*error.into())),
        Err(usage) if usage.starts_with("error") => {
            format!("{} (see --help)", first_paragraph(&usage))
        }
        Err(help) => {
            print_now(&help);
            return ExitCode::SUCCESS;
        }
    };
    // If standard error is closed too, the status is all that is left to say it with.
    let _ = writeln!(io::stderr(), "{message}");
    ExitCode::from(2)
}

fn with_causes(error: &dyn Error) -> String {
    let chain = iter::successors(Some(error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

fn first_paragraph(text: &str) -> String {
    let lines = text.lines().take_while(|line| !line.is_empty());
    lines.map(str::trim).collect::<Vec<_>>().join(" ")
}

/// `println!` panics once its reader has seen enough, which is no fault of the program's.
fn exit_when_output_closes() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| match panic.payload_as_str() {
        Some(text) if text.starts_with("failed printing to stdout") && text.contains("pipe") => {
            process::exit(CLOSED_PIPE)
        }
        _ => report(panic),
    }));
}

/// Prints `text` without waiting for the end of its line, as for a model that writes token by token.
///
/// If the reader has gone, the program ends quietly.
pub fn print_now(text: &str) {
    print!("{text}");
    if io::stdout().flush().is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        process::exit(CLOSED_PIPE);
    }
}

/// Parses a flag that counts something: a whole number from 1 to 2²⁰.
pub fn count(text: &str) -> Result<usize, String> {
    const MOST: usize = 1 << 20;
    let count = text.parse().ok().filter(|count| (1..=MOST).contains(count));
    count.ok_or(format!("it must be a whole number from 1 to {MOST}"))
}

/// Parses a flag such as a learning rate: a finite number above 0.
pub fn positive(text: &str) -> Result<f64, String> {
    let number = text.parse().ok().filter(|x: &f64| x.is_finite() && *x > 0.0);
    number.ok_or("it must be a number above 0".into())
}

/// A UTF-8 file's text, without the byte-order mark that Windows may put first. An error names the
/// file, and the line if the text is in another encoding.
pub fn read_text(path: impl AsRef<Path>) -> io::Result<String> {
    let path = path.as_ref();
    let bytes = fs::read(path).map_err(|error| cannot("read", path, &error))?;
    let text = str::from_utf8(&bytes).map_err(|error| {
        let line = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
        let message =
            format!("{}, line {line}: the text is not UTF-8: save it as that", path.display());
        io::Error::new(io::ErrorKind::InvalidData, message)
    })?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

/// `error`, with the file that it is about.
pub(crate) fn cannot(verb: &str, path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot {verb} {}: {error}", path.display()))
}
