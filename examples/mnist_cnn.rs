//! Trains a convolutional network to read handwritten digits.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use forge::data::mnist;
use forge::models::Cnn;
use forge::prelude::*;
use forge::program::{self, Files, count, positive};
use forge::train::{Run, check_memory, evaluate, predict, train_epoch};
use forge::viz::{self, Graph, Report};

/// Trains a convolutional network on MNIST, and saves weights that PyTorch can load.
#[derive(Parser)]
#[command(name = "mnist_cnn")]
struct Flags {
    /// The width of the hidden Linear layer
    #[arg(long, default_value_t = 256, value_parser = count)]
    hidden: usize,
    /// How many times to go through the training set
    #[arg(long, default_value_t = 5, value_parser = count)]
    epochs: usize,
    /// Examples in each step
    #[arg(long, default_value_t = 128, value_parser = count)]
    batch_size: usize,
    /// Adam's first learning rate, which falls to 0 along a cosine
    #[arg(long, default_value_t = 3e-3, value_parser = positive, allow_negative_numbers = true)]
    lr: f64,
    /// Decides the starting weights and the order of the examples
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The folder that holds the four MNIST files
    #[arg(long, value_name = "DIR", default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/data/mnist"))]
    data: PathBuf,
    /// Use only the first N training and test images, for a quick try
    #[arg(long, value_name = "N", value_parser = count)]
    limit: Option<usize>,

    /// Where to save the weights
    #[arg(long, value_name = "FILE", default_value = "mnist_cnn.pt")]
    checkpoint: PathBuf,
    /// Keep a training checkpoint here after each epoch, and continue from it if it exists
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    /// End the run early, after epoch N
    #[arg(long, value_name = "N", value_parser = count)]
    stop_after: Option<usize>,

    /// Write the run's numbers as they come
    #[arg(long, value_name = "FILE.csv")]
    log: Option<PathBuf>,
    /// Write a page with the run's curves and pictures of what the model has learned
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Draw the trained model's graph, as DOT if the name ends in .dot
    #[arg(long, value_name = "FILE.svg")]
    graph: Option<PathBuf>,
    /// Print the time, calls and bytes of each op
    #[arg(long)]
    profile: bool,
    /// Stop at the first NaN or infinity, and name the op and the line that made it
    #[arg(long)]
    detect_anomaly: bool,
}

fn main() -> ExitCode {
    program::main(Flags::try_parse(), train)
}

fn train(flags: Flags) -> Result<()> {
    // Images [count, 1, 28, 28], and the digit that each one shows.
    let (train, test) = mnist::digits(&flags.data, flags.limit)?;
    let mut run = plan(&flags, &train, &test)?;
    let train = DataLoader::new(train, flags.batch_size).shuffle(true);
    let test = DataLoader::new(test, flags.batch_size);

    manual_seed(flags.seed);
    let model = Cnn::new(flags.hidden, 10);
    let mut optimizer = Adam::new(model.parameters()).lr(flags.lr);
    let mut schedule = CosineAnnealingLR::new(&mut optimizer, flags.epochs, 0.0);

    for epoch in run.resume(&model, &mut optimizer, &mut schedule)? {
        let loss = train_epoch(&model, &mut optimizer, epoch.progress(&train));
        schedule.step(&mut optimizer);
        let metrics = evaluate(&model, &test);

        println!("{epoch}  train loss {loss:.4}  {metrics}  {:.1} s", epoch.seconds());
        run.record(epoch, &metrics.figures(loss, epoch.seconds()))?;
        run.keep(epoch, &model, &optimizer, &schedule)?;
    }

    run.save(model.state_dict())?;
    let metrics = evaluate(&model, &test);
    run.write_report("Reading handwritten digits", |page| {
        pictures(page, &model, &test).text("Model", &format!("{}\n{metrics}", model.summary()))
    })?;
    if let Some(path) = &flags.graph {
        let images = Tensor::new(test.dataset().inputs().slice(0, ..flags.batch_size));
        Graph::trace(|| model.forward(&images))
            .name(&images, "images")
            .module(&model)
            .save(path)?;
        println!("wrote {}", path.display());
    }
    println!("{metrics}");
    Ok(())
}

/// The files that the run writes, and what must not change if it is to resume.
fn plan(flags: &Flags, train: &TensorDataset, test: &TensorDataset) -> Result<Run> {
    // The first convolution makes 16 maps of 28 × 28, and the hidden layer reads 32 of 7 × 7.
    let activations = [flags.batch_size.min(train.len()), 2 * 16 * 28 * 28 + flags.hidden];
    check_memory(32 * 7 * 7 * flags.hidden, &activations)?;
    let files = Files::new().inputs("--data", mnist::paths(&flags.data)?);
    Ok(Run::new(flags.epochs)
        .checkpoint(&flags.checkpoint)
        .state(&flags.state)
        .log(&flags.log)
        .report(&flags.report)
        .files(files.output("--graph", &flags.graph))
        .settings(forge::dict! {
            "--hidden" => flags.hidden,
            "--epochs" => flags.epochs,
            "--batch-size" => flags.batch_size,
            "--lr" => flags.lr,
            "--seed" => flags.seed,
            "--limit" => flags.limit,
        })
        .dataset(train)
        .dataset(test)
        .stop_after(flags.stop_after)
        .profile(flags.profile)
        .detect_anomaly(flags.detect_anomaly))
}

/// Adds to a report where the model goes wrong, and what it looks for.
fn pictures(page: Report, model: &Cnn, test: &DataLoader) -> Report {
    let images = Tensor::new(test.dataset().inputs().clone());
    let (logits, labels) = predict(model, test);
    let digits = ["0", "1", "2", "3", "4", "5", "6", "7", "8", "9"];
    page.picture(
        "Confusion matrix",
        "How often each digit of the test set was taken for each other.",
        &viz::confusion_matrix(&logits, &labels, &digits),
    )
    .picture(
        "Worst mistakes",
        "The test images whose own label got the least chance.",
        &viz::worst_mistakes(&images, &logits, &labels, &digits, 12),
    )
    .picture(
        "First-layer filters",
        "What the first units look for: ink on blue excites them, and ink on red quiets them.",
        &viz::filters(&model.parameters()[0]),
    )
}
