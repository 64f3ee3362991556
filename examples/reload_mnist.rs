//! Looks inside the file that `mnist` saved, loads it, and tests it without any training.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use forge::checkpoint;
use forge::data::mnist;
use forge::models::Mlp;
use forge::prelude::*;
use forge::program;
use forge::train::evaluate;

/// Lists a saved MNIST network, loads it strictly, and measures it on the test set.
#[derive(Parser)]
#[command(name = "reload_mnist")]
struct Flags {
    /// The weights, from the mnist example or from PyTorch
    #[arg(long, value_name = "FILE", default_value = "mnist_mlp.pt")]
    checkpoint: PathBuf,
    /// The width of the hidden layer
    #[arg(long, default_value_t = 256, value_parser = program::count)]
    hidden: usize,
    /// The folder that holds the four MNIST files
    #[arg(long, value_name = "DIR", default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/data/mnist"))]
    data: PathBuf,
}

fn main() -> ExitCode {
    program::main(Flags::try_parse(), reload)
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
    program::check_memory((784 * hidden * size_of::<f32>()) as f64)?;
    let model = Mlp::new(&[784, hidden, 10]);
    let mismatch = model.load_state_dict(&weights).err().unwrap_or_default();
    println!("missing keys: {:?}\nunexpected keys: {:?}", mismatch.missing, mismatch.unexpected);
    if !mismatch.is_empty() {
        return Err(mismatch).context(file.to_string());
    }
    let test = mnist::test(&data)?;
    let size = &test.inputs().shape()[2..];
    ensure!(size == [28, 28], "the images in --data are {size:?}, but the network takes [28, 28]");
    println!("{}", evaluate(&model, &DataLoader::new(test, 250)));

    let other = if hidden == 128 { 64 } else { 128 };
    if let Err(error) = Mlp::new(&[784, other, 10]).load_state_dict(&weights) {
        println!("\nthe same file does not fit a network with {other} hidden units:\n{error}");
    }
    Ok(())
}
