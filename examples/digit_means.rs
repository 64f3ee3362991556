//! Week 1: the mean of each digit, and a classifier that picks the nearest one.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::Parser;
use forge::data::mnist;
use forge::program::{self, Files, count};
use forge::{Array, DType, viz};

/// Averages MNIST's images of each digit, and reads the test images by the nearest mean.
#[derive(Parser)]
#[command(name = "digit_means")]
struct Flags {
    /// The folder that holds the four MNIST files
    #[arg(long, value_name = "DIR", default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/data/mnist"))]
    data: PathBuf,
    /// Use only the first N training and test images, for a quick try
    #[arg(long, value_name = "N", value_parser = count)]
    limit: Option<usize>,
    /// Where to save a picture of the means
    #[arg(long, value_name = "FILE", default_value = "digit_means.svg")]
    picture: PathBuf,
}

// ANCHOR: classifier
/// The mean of the images, `[count, 784]`, that have this label.
fn mean_of(digit: i64, images: &Array, labels: &Array) -> Array {
    let rows = Array::arange(0, labels.size(0)).masked_select(&labels.eq(digit));
    images.index_select(0, &rows).mean_dim(0, false) // [784]
}

/// The digit whose mean is nearest to each image.
fn nearest(images: &Array, means: &[Array]) -> Array {
    // [count, 784] - [784] broadcasts, and each row is then summed.
    let distance = |mean| (images - mean).square().sum_dim(1, false);
    let distances: Vec<Array> = means.iter().map(distance).collect();
    Array::stack(&distances, 1).argmin_dim(1, false) // [count, 10] -> [count]
}

/// How often each digit (row) was read as each digit (column).
fn confusion(labels: &Array, guesses: &Array) -> Array {
    let one_hot = |digits: &Array| digits.unsqueeze(1).eq(Array::arange(0, 10)).to(DType::I64);
    one_hot(labels).t().matmul(&one_hot(guesses)) // [10, count] x [count, 10]
}
// ANCHOR_END: classifier

/// Prints `[10, 784]` as two rows of five pictures, at half size.
fn draw(means: &Array) {
    let halved = means.reshape(&[2, 5, 14, 2, 14, 2]).mean_dim([3, 5], false);
    let lines = halved.permute(&[0, 2, 1, 3]).reshape(&[28, -1]);
    for line in lines.to_vec::<f32>().chunks(lines.size(1)) {
        let shade = |ink: &f32| [' ', '.', ':', '+', '#', '@'][((ink * 7.0) as usize).min(5)];
        println!("{}", line.iter().map(shade).collect::<String>().trim_end());
    }
}

fn run(flags: Flags) -> Result<()> {
    let files = Files::new().inputs("--data", mnist::paths(&flags.data)?);
    files.output("--picture", &flags.picture).check()?;
    let (train, test) = mnist::digits(&flags.data, flags.limit)?;
    if let Some(digit) = (0..10).find(|&digit| !train.labels().eq(digit).any()) {
        bail!("there is no training image of a {digit}: use more images (see --limit)");
    }

    let images = train.inputs().flatten(1, -1);
    let means: Vec<Array> = (0..10).map(|digit| mean_of(digit, &images, train.labels())).collect();
    let stacked = Array::stack(&means, 0);
    draw(&stacked);
    viz::filters(&stacked.reshape(&[10, 1, 28, 28]).into())
        .save(&flags.picture)
        .with_context(|| format!("cannot write {}", flags.picture.display()))?;
    println!("saved {}", flags.picture.display());

    let guesses = nearest(&test.inputs().flatten(1, -1), &means);
    println!("each digit (row) was read as (column):\n{}", confusion(test.labels(), &guesses));
    let accuracy = guesses.eq(test.labels()).to(DType::F64).mean();
    println!("test acc {:.4}", accuracy.item::<f64>());
    Ok(())
}

fn main() -> ExitCode {
    program::main(Flags::try_parse(), run)
}
