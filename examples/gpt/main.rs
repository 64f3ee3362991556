//! A GPT that writes: a small one trained here on characters, or a published GPT-2.

#[path = "../common/mod.rs"]
mod common;
#[cfg(feature = "hub")]
#[path = "../hub/mod.rs"]
mod hub;
#[path = "../sequences/mod.rs"]
mod sequences;

mod characters;
mod writing;

use std::process::ExitCode;

use anyhow::Result;
use common::cli;
use writing::Writing;

/// Trains a character-level GPT on a text file, or loads a GPT-2, and lets it write.
#[derive(clap::Parser)]
#[command(name = "gpt")]
struct Flags {
    /// Run a published GPT-2, given as a hub name or a folder (needs --features hub)
    #[arg(long, value_name = "MODEL", conflicts_with_all = ["Training", "Outputs", "load"])]
    pretrained: Option<String>,
    /// Run a character model that --checkpoint saved
    #[arg(long, value_name = "FILE", conflicts_with_all = ["Training", "Outputs"])]
    load: Option<std::path::PathBuf>,
    /// Decides the starting weights, the batches and the sampling
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Print the time, calls and bytes of each op
    #[arg(long)]
    profile: bool,
    #[command(flatten, next_help_heading = "Writing")]
    writing: Writing,
    #[command(flatten, next_help_heading = "Training")]
    training: characters::Training,
    #[command(flatten)]
    outputs: common::report::Outputs,
}

fn main() -> ExitCode {
    cli::run(|flags: Flags| {
        forge::manual_seed(flags.seed);
        sequences::trainer::profiled(flags.profile, || match (&flags.pretrained, &flags.load) {
            (Some(name), _) => run_pretrained(name, &flags.writing),
            (_, Some(path)) => characters::run_saved(path, &flags.writing),
            _ => characters::train(&flags.training, &flags.writing, &flags.outputs),
        })
    })
}

#[cfg(feature = "hub")]
fn run_pretrained(name: &str, writing: &Writing) -> Result<()> {
    use forge::models::{Gpt, GptConfig};

    let published = hub::published::Published::open(name)?;
    let config = published.config(GptConfig::from_json)?;
    let model = Gpt::from_pretrained(&config, published.weights()?)?;
    let tokenizer = hub::tokenizer::load(&published.get(&["tokenizer.json"])?)?;
    hub::tokenizer::check_fits(&tokenizer, config.vocab_size)?;
    // GPT-2 saw its end token before each text, too.
    let end = config.eos_token_id.filter(|end| (0..config.vocab_size as i64).contains(end));
    writing.write(&model, &tokenizer, end.unwrap_or(0), end).map(drop)
}

#[cfg(not(feature = "hub"))]
fn run_pretrained(_: &str, _: &Writing) -> Result<()> {
    anyhow::bail!(
        "--pretrained needs the hub feature: cargo run --release --features hub --example gpt"
    )
}
