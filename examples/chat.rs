//! Talks with a published chat model, such as SmolLM2.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;
use forge::hub::{ChatTemplate, Generation, Message, Repo, Tokenizer};
use forge::models::decode::{Decoder, Sampler};
use forge::models::{Llama, load_adapter};
use forge::prelude::*;
use forge::{dict, nn, program};

/// Answers a prompt, or holds a conversation with a turn on each line of standard input.
#[derive(Parser)]
#[command(name = "chat")]
struct Flags {
    /// A Llama-style chat model, as a hub name or a folder
    #[arg(long, value_name = "NAME", default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    model: String,
    /// Answer this and stop
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// Instructions for the model, in place of its template's own
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    system: Option<String>,
    /// The most tokens in an answer
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = program::count)]
    tokens: usize,
    /// Always take the likeliest token
    #[arg(long, conflicts_with_all = ["temperature", "top_p"])]
    greedy: bool,
    /// Below 1 favours the likely tokens more [default: the model's, or 0.6]
    #[arg(long, value_parser = program::positive, allow_negative_numbers = true)]
    temperature: Option<f64>,
    /// Sample among the likeliest tokens that add up to P [default: the model's, or 0.9]
    #[arg(long, value_name = "P", value_parser = program::positive, allow_negative_numbers = true)]
    top_p: Option<f64>,
    /// Decides the sampling
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Keep the weights as int8, in a quarter of the memory
    #[arg(long)]
    int8: bool,
    /// Apply an adapter from the lora example, or from peft
    #[arg(long, value_name = "DIR")]
    lora: Option<PathBuf>,
    /// Save the prompt's ids and logits, to compare them with another program's
    #[arg(long, value_name = "FILE", requires = "prompt")]
    logits: Option<PathBuf>,
}

fn main() -> ExitCode {
    program::main(Flags::try_parse(), run)
}

fn run(flags: Flags) -> Result<()> {
    manual_seed(flags.seed);
    let repo = Repo::open(&flags.model)?;
    let (template, tokenizer) = (repo.chat_template()?, repo.tokenizer()?);
    let generation = repo.generation()?;
    let sampler = sampler(&flags, &generation)?;
    let model = load_model(&repo, &flags)?;
    let inputs = program::Files::new().inputs("--model", repo.files()).input("--lora", &flags.lora);
    inputs.output("--logits", &flags.logits).check()?;
    let context = model.config().max_position_embeddings;

    let mut messages = Vec::from_iter(flags.system.iter().map(Message::system));
    // The decoder's cache holds the tokens in `seen`, so a turn costs only what it adds.
    let (mut decoder, mut seen) = (model.decoder(), Vec::new());
    for question in questions(flags.prompt.clone()) {
        messages.push(Message::user(question?.trim_start_matches('\u{feff}')));
        let mut tokens = encode(&mut messages, &template, &tokenizer, context, flags.tokens)?;
        if let Some(path) = &flags.logits {
            let logits = no_grad(|| model.forward(&row(&tokens)));
            forge::save(
                dict! { "input" => row(&tokens).value(), "logits" => logits.value() },
                path,
            )?;
        }
        if !tokens[..tokens.len() - 1].starts_with(&seen) {
            (decoder, seen) = (model.decoder(), Vec::new());
        }

        let (mut text, mut answer) = (tokenizer.stream(), String::new());
        let mut say = |words: String| {
            program::print_now(&words);
            answer += &words;
        };
        for _ in 0..flags.tokens.min(context - tokens.len()) {
            let logits = decoder.feed(&row(&tokens[seen.len()..])); // [1, vocab]
            seen.clone_from(&tokens);
            let token = sampler.sample(&logits.squeeze(0));
            if generation.end_tokens.contains(&token) {
                break;
            }
            tokens.push(token);
            if !tokenizer.is_special(token) {
                say(text.push(token)?);
            }
        }
        say(text.finish()?);
        program::print_now("\n");
        messages.push(Message::assistant(answer));
    }
    Ok(())
}

fn load_model(repo: &Repo, flags: &Flags) -> Result<Llama> {
    let mut model = if flags.int8 { repo.llama_int8()? } else { repo.model()? };
    if let Some(folder) = &flags.lora {
        load_adapter(&mut model, folder)?;
        // Merged into f32 weights it costs nothing, but int8 would round its small changes away.
        if !flags.int8 {
            nn::merge_lora(&mut model)?;
        }
    }
    model.eval();
    Ok(model)
}

fn sampler(flags: &Flags, generation: &Generation) -> Result<Sampler> {
    if flags.greedy {
        return Ok(Sampler::greedy());
    }
    let top_p = flags.top_p.or(generation.top_p).unwrap_or(0.9);
    ensure!(top_p <= 1.0, "--top-p must be at most 1");
    Ok(Sampler::new()
        .temperature(flags.temperature.or(generation.temperature).unwrap_or(0.6))
        .top_k(generation.top_k.filter(|&k| k > 0).unwrap_or(usize::MAX))
        .top_p(top_p))
}

/// The prompt, or else each line that the user types.
fn questions(prompt: Option<String>) -> Box<dyn Iterator<Item = io::Result<String>>> {
    if let Some(prompt) = prompt {
        return Box::new([Ok(prompt)].into_iter());
    }
    let lines = std::iter::from_fn(|| {
        if io::stdin().is_terminal() {
            eprint!("> ");
        }
        io::stdin().lines().next()
    });
    Box::new(lines.filter(|line| !line.as_ref().is_ok_and(|line| line.trim().is_empty())))
}

/// The conversation's tokens. Its oldest turns are forgotten until the context has room to answer.
fn encode(
    messages: &mut Vec<Message>,
    template: &ChatTemplate,
    tokenizer: &Tokenizer,
    context: usize,
    answer_tokens: usize,
) -> Result<Vec<i64>> {
    let oldest = usize::from(messages[0].role == "system");
    loop {
        let tokens = tokenizer.encode_bare(&template.render(messages, true)?)?;
        let (count, is_last_turn) = (tokens.len(), messages.len() == oldest + 1);
        if is_last_turn || count + answer_tokens.min(context / 2) <= context {
            ensure!(
                (1..context).contains(&count),
                "the prompt has {count} tokens, but the model takes from 1 to {}",
                context - 1
            );
            return Ok(tokens);
        }
        messages.drain(oldest..oldest + 2);
    }
}

/// A batch of one sequence.
fn row(tokens: &[i64]) -> Tensor {
    Tensor::new(tokens.to_vec()).unsqueeze(0)
}
