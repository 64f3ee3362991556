//! Says what is in a photo, with a published ResNet.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use forge::hub::Repo;
use forge::models::ResNet;
use forge::prelude::*;
use forge::{dict, program};

/// The first WordNet name of each of ImageNet's classes, in the order that models use.
const IMAGENET: &str = include_str!("imagenet.txt");

/// Prints the five likeliest classes of a photo.
#[derive(Parser)]
#[command(name = "classify")]
struct Flags {
    /// A JPEG or PNG file
    photo: PathBuf,
    /// A ResNet from timm, as a hub name or a folder
    #[arg(long, default_value = "timm/resnet18.a1_in1k")]
    model: String,
    /// Save the network's input and logits, to compare them with another program's
    #[arg(long, value_name = "FILE")]
    logits: Option<PathBuf>,
}

fn main() -> ExitCode {
    program::main(Flags::try_parse(), run)
}

fn run(flags: Flags) -> Result<()> {
    let photo = forge::data::read_image(&flags.photo)?;
    let repo = Repo::open(&flags.model)?;
    let input = Tensor::new(repo.image_preparation()?.apply(&photo)).unsqueeze(0); // [1, 3, h, w]
    let model: ResNet = repo.model()?;
    let inputs =
        program::Files::new().inputs("--model", repo.files()).input("the photo", &flags.photo);
    inputs.output("--logits", &flags.logits).check()?;

    let logits = no_grad(|| model.forward(&input)); // [1, classes]
    if let Some(path) = &flags.logits {
        forge::save(dict! { "input" => input.value(), "logits" => logits.value() }, path)?;
    }

    let classes = logits.size(1);
    let names = repo.image_labels()?.unwrap_or(IMAGENET.lines().map(String::from).collect());
    let (chances, best) = logits.softmax(1).topk(classes.min(5), 1);
    for (chance, class) in chances.to_vec::<f64>().into_iter().zip(best.to_vec::<i64>()) {
        let name = names.get(class as usize).filter(|_| names.len() == classes);
        println!("{:5.1}%  {}", 100.0 * chance, name.unwrap_or(&format!("class {class}")));
    }
    Ok(())
}
