//! Trains a network, puts a new layer into the middle of it, and trains on from where it was.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use forge::checkpoint::{GrowOptions, grow};
use forge::data::mnist;
use forge::models::Mlp;
use forge::prelude::*;
use forge::program::{self, count};
use forge::train::{evaluate, restore, train_epoch, training_state};

const HIDDEN: usize = 128;

/// Trains on MNIST with one hidden layer, and then with two, keeping the weights and Adam's moments.
#[derive(Parser)]
#[command(name = "grow")]
struct Flags {
    /// The epochs before growing, and again after it
    #[arg(long, default_value_t = 2, value_parser = count)]
    epochs: usize,
    /// The folder that holds the four MNIST files
    #[arg(long, value_name = "DIR", default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/data/mnist"))]
    data: PathBuf,
    /// Use only the first N training and test images, for a quick try
    #[arg(long, value_name = "N", value_parser = count)]
    limit: Option<usize>,
}

fn main() -> ExitCode {
    program::main(Flags::try_parse(), train_and_grow)
}

fn train_and_grow(Flags { epochs, data, limit }: Flags) -> Result<()> {
    let (train, test) = mnist::digits(&data, limit)?;
    let (train, test) = (DataLoader::new(train, 128).shuffle(true), DataLoader::new(test, 250));
    let cosine = |optimizer: &mut Adam| CosineAnnealingLR::new(optimizer, 2 * epochs, 0.0);

    manual_seed(0);
    let small = Mlp::new(&[784, HIDDEN, 10]);
    let mut optimizer = Adam::new(small.parameters()).lr(3e-3);
    let mut schedule = cosine(&mut optimizer);
    for epoch in 1..=epochs {
        let loss = train_epoch(&small, &mut optimizer, &train);
        schedule.step(&mut optimizer);
        println!("epoch {epoch}  train loss {loss:.4}  {}", evaluate(&small, &test));
    }

    // The new layer starts as the identity, so the larger network begins with the same answers.
    let large = Mlp::new(&[784, HIDDEN, HIDDEN, 10]);
    let identity =
        [("layers.2.weight", Array::eye(HIDDEN)), ("layers.2.bias", Array::zeros(&[HIDDEN]))];
    large.load_state_dict_non_strict(&StateDict::from_iter(identity));
    let mut fresh_optimizer = Adam::new(large.parameters()).lr(1e-3);
    let fresh_schedule = cosine(&mut fresh_optimizer);

    // ANCHOR: grow
    let trained = training_state(&small, &optimizer, &schedule, epochs);
    let fresh = training_state(&large, &fresh_optimizer, &fresh_schedule, 0);
    // The output layer was number 2 in its Sequential, and is now number 4.
    let grown = grow(&trained, &fresh, &GrowOptions::new().rename("layers.2", "layers.4"))?;

    // The optimizer that loads the result needs the same groups: old parameters, then new ones.
    let parameters: HashMap<_, _> = large.named_parameters().into_iter().collect();
    let group = |index: usize| {
        let paths = grown.groups[index].parameters.iter();
        paths.map(|path| parameters[path.trim_start_matches("model_state_dict.")].clone())
    };
    let mut optimizer = Adam::new(group(0));
    optimizer.add_param_group(group(1));
    let mut schedule = cosine(&mut optimizer);
    let done = restore(&grown.tree, &large, &mut optimizer, &mut schedule)?;
    // ANCHOR_END: grow

    println!("copied {} tensors; new: {}", grown.copied.len(), grown.fresh.join(", "));
    println!("after growing               {}", evaluate(&large, &test));
    for epoch in done + 1..=done + epochs {
        let loss = train_epoch(&large, &mut optimizer, &train);
        schedule.step(&mut optimizer);
        println!("epoch {epoch}  train loss {loss:.4}  {}", evaluate(&large, &test));
    }
    Ok(())
}
