//! Looks inside the file that `mnist` saved, loads it, and tests it without any training.

mod common;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use common::{classifier, cli};
use forge::checkpoint;
use forge::data::mnist;
use forge::models::Mlp;
use forge::prelude::*;

/// Lists a saved MNIST network, loads it strictly, and measures it on the test set.
#[derive(clap::Parser)]
#[command(name = "reload_mnist")]
struct Flags {
    /// The weights, from the mnist example or from PyTorch
    #[arg(long, value_name = "FILE", default_value = "mnist_mlp.pt")]
    checkpoint: PathBuf,
    /// The width of the hidden layer
    #[arg(long, default_value_t = 256, value_parser = cli::count)]
    hidden: usize,
    /// The folder that holds the four MNIST files [default: the checkout's data/mnist]
    #[arg(long, value_name = "DIR", default_value_os_t = cli::default_data(), hide_default_value = true)]
    data: PathBuf,
}

fn main() -> ExitCode {
    cli::run(reload)
}

fn reload(Flags { checkpoint: path, hidden, data }: Flags) -> Result<()> {
    let file = path.display();
    match checkpoint::inspect(&path) {
        Err(error) if error.is_not_found() => {
            bail!("{file} does not exist; train first, with `cargo run --release --example mnist`")
        }
        summary => println!("{file}: {}", summary?),
    }

    let weights = checkpoint::load_state_dict(&path)?;
    if let Some(&[saved, 784]) = weights.get("layers.0.weight").map(|weight| weight.shape())
        && saved != hidden
    {
        bail!(
            "--hidden is {hidden}, but {file} has {saved} hidden units; run with --hidden {saved}"
        );
    }
    let model = Mlp::new(&[784, hidden, 10]);
    let mismatch = model.load_state_dict(&weights).err().unwrap_or_default();
    println!("missing keys: {:?}\nunexpected keys: {:?}", mismatch.missing, mismatch.unexpected);
    if !mismatch.is_empty() {
        return Err(mismatch).context(file.to_string());
    }
    println!("{}", classifier::score(&model, &classifier::digits(mnist::test(&data)?, None)?));

    let other = if hidden == 128 { 64 } else { 128 };
    if let Err(error) = Mlp::new(&[784, other, 10]).load_state_dict(&weights) {
        println!("\nthe same file does not fit a network with {other} hidden units:\n{error}");
    }
    Ok(())
}
