//! Says what is in a photo, with a published ResNet.

#[path = "../common/mod.rs"]
mod common;
#[path = "../hub/mod.rs"]
mod hub;
#[path = "../sequences/mod.rs"]
mod sequences;

mod photo;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use common::cli;
use forge::dict;
use forge::models::ResNet;
use forge::prelude::*;
use hub::published::Published;

/// The first WordNet name of each of ImageNet's classes, in the order that models use.
const IMAGENET: &str = include_str!("imagenet.txt");

/// Prints the five likeliest classes of a photo.
#[derive(clap::Parser)]
#[command(name = "classify")]
struct Flags {
    /// A JPEG or PNG file
    photo: PathBuf,
    /// A ResNet-18 or ResNet-34 from timm, as a hub name or a folder
    #[arg(long, default_value = "timm/resnet18.a1_in1k")]
    model: String,
    /// Save the network's input and logits, to compare them with another program's
    #[arg(long, value_name = "FILE")]
    logits: Option<PathBuf>,
}

/// The parts of timm's `config.json` that the weights do not show.
#[derive(serde::Deserialize)]
struct Config {
    pretrained_cfg: photo::Preparation,
    label_names: Option<Vec<String>>,
}

fn main() -> ExitCode {
    cli::run(|flags: Flags| {
        let photo = photo::open(&flags.photo)
            .with_context(|| format!("cannot read {}", flags.photo.display()))?;
        let published = Published::open(&flags.model)?;
        let config = published.config(|json| serde_json::from_str::<Config>(json))?;
        let input = config.pretrained_cfg.apply(photo)?.unsqueeze(0); // [1, 3, size, size]

        let model = ResNet::from_pretrained(published.weights()?)?;
        let logits = no_grad(|| model.forward(&input)); // [1, classes]
        if let Some(path) = &flags.logits {
            forge::save(dict! { "input" => input.value(), "logits" => logits.value() }, path)?;
        }

        let classes = logits.size(1);
        let names = config.label_names.unwrap_or(IMAGENET.lines().map(String::from).collect());
        let (chances, best) = logits.softmax(1).topk(classes.min(5), 1);
        for (chance, class) in chances.to_vec::<f64>().into_iter().zip(best.to_vec::<i64>()) {
            let name = names.get(class as usize).filter(|_| names.len() == classes);
            println!("{:5.1}%  {}", 100.0 * chance, name.unwrap_or(&format!("class {class}")));
        }
        Ok(())
    })
}
