//! Times published models, and prints the same JSON lines as `benches/torch_published.py`.

use std::collections::hash_map::{Entry, HashMap};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use clap::Parser;
use forge::hub::Repo;
use forge::models::decode::{Sampler, generate};
use forge::models::{BertForTokenClassification, Gpt, Llama};
use forge::prelude::*;

const NAMES: [&str; 4] = ["generate", "tag", "chat", "chat_int8"];
const SMOL_LM: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

#[derive(Parser)]
struct Flags {
    /// Which workloads to run
    #[arg(value_parser = NAMES, default_values = NAMES)]
    names: Vec<String>,
    /// Read the names from standard input, a line at a time
    #[arg(long)]
    stdin: bool,
    /// How long to time each workload
    #[arg(long, default_value_t = 10.0)]
    seconds: f64,
    /// Print the time of each op, too
    #[arg(long)]
    profile: bool,
    /// Cargo passes this to every benchmark
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> ExitCode {
    forge::program::main(Flags::try_parse(), |flags| {
        let names: Box<dyn Iterator<Item = String>> = match flags.stdin {
            true => Box::new(std::io::stdin().lines().map_while(Result::ok)),
            false => Box::new(flags.names.iter().cloned()),
        };
        let mut loaded = HashMap::new();
        for name in names {
            let (tokens, step) = match loaded.entry(name.clone()) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(warmed_up(&name)?),
            };
            let time = || median_ms(step, flags.seconds);
            let median = if flags.profile { forge::autograd::profile(time) } else { time() };
            let line = serde_json::json!({
                "workload": name,
                "threads": rayon::current_num_threads(),
                "median_ms": median,
                "tokens_per_second": (*tokens as f64 * 1e3 / median).round(),
            });
            println!("{line}");
        }
        anyhow::Ok(())
    })
}

/// How many tokens a step deals with, and the step.
type Workload = (usize, Box<dyn Fn()>);

fn warmed_up(name: &str) -> Result<Workload> {
    let (tokens, step) = match name {
        "generate" => generation()?,
        "tag" => tagging()?,
        "chat" => chat(Repo::open(SMOL_LM)?.model()?),
        "chat_int8" => chat(Repo::open(SMOL_LM)?.llama_int8()?),
        _ => anyhow::bail!("no workload is called {name}: choose from {}", NAMES.join(", ")),
    };
    step();
    Ok((tokens, step))
}

/// SmolLM2 adds 32 greedy tokens to a prompt of 8.
fn chat(model: Llama) -> Workload {
    let prompt: Vec<_> = (1000..1008).collect();
    let step =
        move || generate(model.decoder(), &prompt, Sampler::greedy()).take(32).for_each(drop);
    (32, Box::new(step))
}

/// distilgpt2 adds 32 greedy tokens to a prompt of 8.
fn generation() -> Result<Workload> {
    let model: Gpt = Repo::open("distilbert/distilgpt2")?.model()?;
    let prompt: Vec<_> = (1000..1008).collect();
    let step =
        move || generate(model.decoder(), &prompt, Sampler::greedy()).take(32).for_each(drop);
    Ok((32, Box::new(step)))
}

/// BERT-base labels 128 tokens.
fn tagging() -> Result<Workload> {
    let model: BertForTokenClassification = Repo::open("dslim/bert-base-NER")?.model()?;
    let ids = Tensor::arange(1000, 1128).unsqueeze(0);
    Ok((128, Box::new(move || drop(no_grad(|| model.forward(&ids))))))
}

fn median_ms(step: &dyn Fn(), seconds: f64) -> f64 {
    let (mut times, mut spent) = (Vec::new(), 0.0);
    while times.is_empty() || spent < seconds {
        let start = Instant::now();
        step();
        times.push(start.elapsed().as_micros() as f64 / 1e3);
        spent += start.elapsed().as_secs_f64();
    }
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}
