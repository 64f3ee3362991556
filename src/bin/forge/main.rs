//! The `forge` command: look inside checkpoints, strip them, grow them and compare them.

mod convert;
mod diff;
mod export;
mod grow;
mod inspect;
mod output;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use output::Failure;

/// Works on PyTorch, safetensors, ONNX and NumPy files, without Python and without running anything
/// in them.
#[derive(Parser)]
#[command(
    name = "forge",
    version,
    after_help = "Exit status: 0 on success, 1 if `diff` finds a difference, 2 on an error."
)]
enum Command {
    /// List a checkpoint's entries, tensors and other values
    Inspect(inspect::Inspect),
    /// Save the weights alone, as .pt, .safetensors, .npz or .npy
    Export(export::Export),
    /// Copy a smaller model's checkpoint into a larger one's
    Grow(grow::Grow),
    /// Compare two checkpoints, of any formats
    Diff(diff::Diff),
    /// Recover a PyTorch state dict from a BERT-style ONNX model
    Convert(convert::Convert),
    /// Print a script that completes forge's commands and flags
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    // The report is printed after the work is done, so a closed pipe cannot leave it half done.
    let mut report = String::new();
    let status = run(Command::parse(), &mut report).and_then(|status| {
        match io::stdout().write_all(report.as_bytes()).and_then(|()| io::stdout().flush()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(status),
        }
    });
    status.unwrap_or_else(|failure| {
        let _ = writeln!(io::stderr(), "error: {}", output::printable(&failure.to_string()));
        ExitCode::from(2)
    })
}

fn run(command: Command, report: &mut String) -> Result<ExitCode, Failure> {
    match command {
        Command::Inspect(inspect) => inspect.run(report)?,
        Command::Export(export) => export.run(report)?,
        Command::Grow(grow) => grow.run(report)?,
        Command::Diff(diff) => return diff.run(report),
        Command::Convert(convert) => convert.run(report)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "forge", &mut script);
            *report = String::from_utf8(script)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
