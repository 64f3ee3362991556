//! Trains a network, puts a new layer into the middle of it, and trains on from where it was.

mod common;

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use common::resume::Run;
use common::{classifier, cli};
use forge::checkpoint::{GrowOptions, grow};
use forge::data::mnist;
use forge::dict;
use forge::models::Mlp;
use forge::optim::CosineSchedule;
use forge::prelude::*;
use forge::train::train_epoch;

const HIDDEN: usize = 128;

/// Trains on MNIST with one hidden layer, and then with two, keeping the weights and Adam's moments.
#[derive(clap::Parser)]
#[command(name = "grow")]
struct Flags {
    /// The epochs before growing, and again after it
    #[arg(long, default_value_t = 2, value_parser = cli::count)]
    epochs: usize,
    /// The folder that holds the four MNIST files [default: the checkout's data/mnist]
    #[arg(long, value_name = "DIR", default_value_os_t = cli::default_data(), hide_default_value = true)]
    data: PathBuf,
    /// Use only the first N training and test images, for a quick try
    #[arg(long, value_name = "N", value_parser = cli::count)]
    limit: Option<usize>,
}

fn main() -> ExitCode {
    cli::run(train_and_grow)
}

fn train_and_grow(Flags { epochs, data, limit }: Flags) -> Result<()> {
    let loader =
        DataLoader::new(classifier::digits(mnist::train(&data)?, limit)?, 128).shuffle(true);
    let test = classifier::digits(mnist::test(&data)?, limit)?;
    let train = |model: &Mlp, run: &mut Run<CosineSchedule>, done: usize| {
        for epoch in done + 1..=done + epochs {
            let loss = train_epoch(model, &mut run.optimizer, &loader);
            run.scheduler.step(&mut run.optimizer);
            println!("epoch {epoch}  train loss {loss:.4}  {}", classifier::score(model, &test));
        }
    };
    let start = |model, mut optimizer: Adam| {
        let scheduler = CosineAnnealingLR::new(&mut optimizer, 2 * epochs, 0.0);
        Run { model, optimizer, scheduler, flags: dict! {} }
    };

    manual_seed(0);
    let small = Mlp::new(&[784, HIDDEN, 10]);
    let mut run = start(&small, Adam::new(small.parameters()).lr(3e-3));
    train(&small, &mut run, 0);

    // The new layer starts as the identity, so the larger network begins with the same answers.
    let large = Mlp::new(&[784, HIDDEN, HIDDEN, 10]);
    let identity =
        [("layers.2.weight", Array::eye(HIDDEN)), ("layers.2.bias", Array::zeros(&[HIDDEN]))];
    large.load_state_dict_non_strict(&StateDict::from_iter(identity));
    let fresh = start(&large, Adam::new(large.parameters()).lr(1e-3)).state(0);

    // ANCHOR: grow
    // The output layer was number 2 in its Sequential, and is now number 4.
    let options = GrowOptions::new().rename("layers.2", "layers.4");
    let grown = grow(&run.state(epochs), &fresh, &options)?;

    // The optimizer that loads the result needs the same groups: old parameters, then new ones.
    let parameters: HashMap<_, _> = large.named_parameters().into_iter().collect();
    let group = |index: usize| {
        let paths = grown.groups[index].parameters.iter();
        paths.map(|path| parameters[path.trim_start_matches("model_state_dict.")].clone())
    };
    let mut optimizer = Adam::new(group(0));
    optimizer.add_param_group(group(1));
    let mut run = start(&large, optimizer);
    let done = run.restore(&grown.tree)?;
    // ANCHOR_END: grow

    println!("copied {} tensors; new: {}", grown.copied.len(), grown.fresh.join(", "));
    println!("after growing               {}", classifier::score(&large, &test));
    train(&large, &mut run, done);
    Ok(())
}
