//! Training a classifier on MNIST: the flags and the loop of `mnist` and `mnist_cnn`.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use forge::autograd::{detect_anomaly, profile};
use forge::data::mnist;
use forge::dict;
use forge::prelude::*;
use forge::train::{Metrics, evaluate, train_epoch};
use forge::viz::{self, Graph, Report};
use indicatif::ProgressIterator;

use super::cli;
use super::report::{Outputs, Recorder};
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
    /// Stop at the first NaN or infinity, and name the op and the line that made it
    #[arg(long)]
    pub detect_anomaly: bool,
    /// Draw the trained model's graph, as DOT if the name ends in .dot
    #[arg(long, value_name = "FILE.svg")]
    pub graph: Option<PathBuf>,
    #[command(flatten)]
    pub outputs: Outputs,
    #[command(flatten)]
    pub resume: Resume,
}

/// Trains the model that `build` makes, saves its weights, and prints how well it does.
pub fn run<M: Layer>(flags: &Training, checkpoint: &Path, build: impl FnOnce() -> M) -> Result<()> {
    cli::check_writable(checkpoint)?;
    flags.graph.as_deref().map_or(Ok(()), cli::check_writable)?;
    check_distinct(flags, checkpoint)?;
    let mut recorder = flags.outputs.start("epoch")?;
    let train = digits(mnist::train(&flags.data)?, flags.limit)?;
    let test = digits(mnist::test(&flags.data)?, flags.limit)?;

    manual_seed(flags.seed);
    let model = build();
    let fit = || fit(flags, &model, train, &test, &mut recorder);
    let fit = || if flags.detect_anomaly { detect_anomaly(fit) } else { fit() };
    if flags.profile {
        profile(fit)?
    } else {
        fit()?
    };

    match cli::if_written(|| forge::save(model.state_dict(), checkpoint)).transpose()? {
        Some(()) => println!("saved {}", checkpoint.display()),
        None => println!("not saved: saving comes next week, in week 5"),
    }
    let metrics = score(&model, &test);
    recorder.finish("Reading handwritten digits", |report| {
        add_pictures(report, &model, &test)
            .text("Model", &format!("{}\n{metrics}", model.summary()))
    })?;
    if let Some(path) = &flags.graph {
        let images = Tensor::new(test.inputs().slice(0, ..flags.batch_size));
        let graph = Graph::trace(|| model.forward(&images)).name(&images, "images").module(&model);
        graph.save(path).with_context(|| format!("cannot write {}", path.display()))?;
        println!("wrote {}", path.display());
    }
    println!("{metrics}");
    Ok(())
}

/// Fails if one file would be written over another.
fn check_distinct(flags: &Training, checkpoint: &Path) -> Result<()> {
    let files = [
        ("--state", flags.resume.state.as_deref()),
        ("--checkpoint", Some(checkpoint)),
        ("--report", flags.outputs.report.as_deref()),
        ("--log", flags.outputs.log.as_deref()),
        ("--graph", flags.graph.as_deref()),
    ];
    let files = files.map(|(flag, path)| (flag, path.and_then(|p| std::path::absolute(p).ok())));
    for (i, (flag, path)) in files.iter().enumerate() {
        for (other, same) in &files[i + 1..] {
            ensure!(path.is_none() || path != same, "{flag} and {other} must be different files");
        }
    }
    Ok(())
}

fn fit(
    flags: &Training,
    model: &impl Layer,
    train: TensorDataset,
    test: &TensorDataset,
    recorder: &mut Recorder,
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
    let epochs = flags.resume.start(&mut run, flags.epochs)?;
    recorder.resume_at(*epochs.start());
    for epoch in epochs {
        let (label, start) = (format!("epoch {epoch}/{}", flags.epochs), Instant::now());
        let bar = cli::progress_bar(label.clone(), loader.len());
        let loss = train_epoch(model, &mut run.optimizer, loader.iter().progress_with(bar));
        run.scheduler.step(&mut run.optimizer);
        flags.resume.keep(&run, epoch)?;
        let metrics = score(model, test);
        let seconds = start.elapsed().as_secs_f64();
        println!("{label}  train loss {loss:.4}  {metrics}  {seconds:.1} s");
        let figures = [
            ("train loss", loss),
            ("test loss", metrics.loss),
            ("test accuracy", metrics.accuracy),
            ("seconds", seconds),
        ];
        recorder.record(epoch, &figures)?;
    }
    Ok(())
}

fn add_pictures(report: Report, model: &dyn Layer, test: &TensorDataset) -> Report {
    let (images, labels) = (Tensor::new(test.inputs().clone()), Tensor::new(test.labels().clone()));
    let answer = |images: &Tensor| no_grad(|| model.forward(images));
    let logits = Tensor::cat(&images.split(250, 0).iter().map(answer).collect::<Vec<_>>(), 0);
    let digits: Vec<_> = (0..10).map(|digit| digit.to_string()).collect();
    // A Linear's filter has a weight for each pixel, so it is an image too.
    let first = model.parameters()[0].slice(0, ..32);
    let filters = if first.ndim() == 2 { first.reshape(&[-1, 1, 28, 28]) } else { first };
    report
        .picture(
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
            &viz::filters(&filters),
        )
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
