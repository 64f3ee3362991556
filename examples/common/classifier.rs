//! Training a classifier on MNIST: the flags and the loop of `mnist` and `mnist_cnn`.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, ensure};
use forge::autograd::profile;
use forge::data::mnist;
use forge::dict;
use forge::prelude::*;
use forge::train::{Metrics, evaluate, train_epoch};
use indicatif::ProgressIterator;

use super::cli;
use super::resume::{Resume, Run};

#[derive(clap::Args)]
pub struct Training {
    /// How many times to go through the training set
    #[arg(long, default_value_t = 5, value_parser = cli::count)]
    pub epochs: usize,
    /// Examples in each step
    #[arg(long, default_value_t = 128, value_parser = cli::count)]
    pub batch_size: usize,
    /// Adam's first learning rate, which falls to 0 along a cosine
    #[arg(long, default_value_t = 3e-3, value_parser = cli::positive, allow_negative_numbers = true)]
    pub lr: f64,
    /// Decides the starting weights and the order of the examples
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// The folder that holds the four MNIST files [default: the checkout's data/mnist]
    #[arg(long, value_name = "DIR", default_value_os_t = cli::default_data(), hide_default_value = true)]
    pub data: PathBuf,
    /// Use only the first N training and test images, for a quick try
    #[arg(long, value_name = "N", value_parser = cli::count)]
    pub limit: Option<usize>,
    /// Print the time, calls and bytes of each op
    #[arg(long)]
    pub profile: bool,
    #[command(flatten)]
    pub resume: Resume,
}

/// Trains the model that `build` makes, saves its weights, and prints how well it does.
pub fn run<M: Layer>(flags: &Training, checkpoint: &Path, build: impl FnOnce() -> M) -> Result<()> {
    cli::check_writable(checkpoint)?;
    let distinct = flags.resume.state.as_deref() != Some(checkpoint);
    ensure!(distinct, "--state and --checkpoint must be different files");
    let train = digits(mnist::train(&flags.data)?, flags.limit)?;
    let test = digits(mnist::test(&flags.data)?, flags.limit)?;

    manual_seed(flags.seed);
    let model = build();
    let fit = || fit(flags, &model, train, &test);
    if flags.profile {
        profile(fit)?
    } else {
        fit()?
    };

    match cli::if_written(|| forge::save(&model.state_dict(), checkpoint)).transpose()? {
        Some(()) => println!("saved {}", checkpoint.display()),
        None => println!("not saved: saving comes next week, in week 5"),
    }
    println!("{}", score(&model, &test));
    Ok(())
}

fn fit(
    flags: &Training,
    model: &impl Layer,
    train: TensorDataset,
    test: &TensorDataset,
) -> Result<()> {
    let loader = DataLoader::new(train, flags.batch_size).shuffle(true);
    let mut optimizer = Adam::new(model.parameters()).lr(flags.lr);
    let scheduler = CosineAnnealingLR::new(&mut optimizer, flags.epochs, 0.0);
    let fixed = dict! {
        "epochs" => flags.epochs,
        "batch-size" => flags.batch_size,
        "lr" => flags.lr,
        "seed" => flags.seed,
        "limit" => flags.limit,
    };
    let mut run = Run { model, optimizer, scheduler, flags: fixed };
    for epoch in flags.resume.start(&mut run, flags.epochs)? {
        let (label, start) = (format!("epoch {epoch}/{}", flags.epochs), Instant::now());
        let bar = cli::progress_bar(label.clone(), loader.len());
        let loss = train_epoch(model, &mut run.optimizer, loader.iter().progress_with(bar));
        run.scheduler.step(&mut run.optimizer);
        flags.resume.keep(&run, epoch)?;
        let metrics = score(model, test);
        println!(
            "{label}  train loss {loss:.4}  {metrics}  {:.1} s",
            start.elapsed().as_secs_f64()
        );
    }
    Ok(())
}

/// The loss and accuracy on a test set.
pub fn score(model: &dyn Layer, test: &TensorDataset) -> Metrics {
    evaluate(model, &DataLoader::new(test.clone(), 250))
}

/// The first `limit` examples of a set, whose images must be of MNIST's size.
pub fn digits(all: TensorDataset, limit: Option<usize>) -> Result<TensorDataset> {
    let size = &all.inputs().shape()[2..];
    ensure!(size == [28, 28], "the images in --data are {size:?}, but the network takes [28, 28]");
    let rows = ..limit.unwrap_or(all.len());
    Ok(TensorDataset::new(all.inputs().slice(0, rows), all.labels().slice(0, rows)))
}
