//! Trains a convolutional network to read handwritten digits.

mod common;

use std::path::PathBuf;
use std::process::ExitCode;

use common::{classifier, cli};
use forge::models::Cnn;

/// Trains a convolutional network on MNIST, and saves weights that PyTorch can load.
#[derive(clap::Parser)]
#[command(name = "mnist_cnn")]
struct Flags {
    /// The width of the hidden Linear layer
    #[arg(long, default_value_t = 256, value_parser = cli::count)]
    hidden: usize,
    /// Where to save the weights
    #[arg(long, value_name = "FILE", default_value = "mnist_cnn.pt")]
    checkpoint: PathBuf,
    #[command(flatten)]
    training: classifier::Training,
}

fn main() -> ExitCode {
    cli::run(|flags: Flags| {
        classifier::run(&flags.training, &flags.checkpoint, || Cnn::new(flags.hidden, 10))
    })
}
