//! Times published models, and prints the same JSON lines as `benches/torch_published.py`.

use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use clap::Parser;
use forge::hub::Repo;
use forge::models::decode::{Sampler, generate};
use forge::models::{BertForTokenClassification, Gpt};
use forge::prelude::*;

#[derive(Parser)]
struct Flags {
    /// Which workloads to run
    #[arg(value_parser = ["generate", "tag"], default_values = ["generate", "tag"])]
    names: Vec<String>,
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
        for name in &flags.names {
            let (tokens, step) = if name == "generate" { generation()? } else { tagging()? };
            step();
            let time = || median_ms(&step, flags.seconds);
            let median = if flags.profile { forge::autograd::profile(time) } else { time() };
            let line = serde_json::json!({
                "workload": name,
                "threads": rayon::current_num_threads(),
                "median_ms": median,
                "tokens_per_second": (tokens as f64 * 1e3 / median).round(),
            });
            println!("{line}");
        }
        anyhow::Ok(())
    })
}

/// How many tokens a step deals with, and the step.
type Workload = (usize, Box<dyn Fn()>);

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
