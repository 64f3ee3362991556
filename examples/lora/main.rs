//! Tunes a chat model on your own conversations, by training a small LoRA adapter.

mod conversations;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use conversations::Conversation;
use forge::hub::Repo;
use forge::models::{Llama, save_adapter};
use forge::nn::{LoraConfig, add_lora};
use forge::prelude::*;
use forge::program::{self, Files, count, positive};
use forge::train::Run;

/// Tunes a chat model on conversations, and writes an adapter for `chat --lora` and for peft.
#[derive(Parser)]
#[command(name = "lora")]
struct Flags {
    /// JSON Lines: {"messages": [{"role": "user", "content": ..}, {"role": "assistant", ..}]}
    #[arg(long, value_name = "FILE.jsonl")]
    data: PathBuf,
    /// More conversations, which are scored after each epoch but not learned
    #[arg(long, value_name = "FILE.jsonl")]
    validation: Option<PathBuf>,
    /// A Llama-style model's name on the hub, or its folder
    #[arg(long, value_name = "NAME", default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    model: String,
    /// The folder to write the adapter to
    #[arg(long, value_name = "DIR", default_value = "adapter")]
    out: PathBuf,

    /// The rank of each layer's adapter
    #[arg(long, default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..=1024))]
    rank: u16,
    /// An adapter's output is scaled by alpha / rank
    #[arg(long, default_value_t = 16.0, value_parser = positive)]
    alpha: f64,
    /// The layers to adapt
    #[arg(long, value_name = "NAMES", value_delimiter = ',', default_value = EVERY_PROJECTION)]
    targets: Vec<String>,
    /// How many times to go through the conversations
    #[arg(long, default_value_t = 3, value_parser = count)]
    epochs: usize,
    /// Conversations in each step
    #[arg(long, default_value_t = 4, value_parser = count)]
    batch_size: usize,
    /// AdamW's first learning rate, which falls to 0 along a cosine
    #[arg(long, default_value_t = 1e-3, value_parser = positive, allow_negative_numbers = true)]
    lr: f64,
    /// Longer conversations are cut to this many tokens
    #[arg(long, value_name = "N", default_value_t = 512, value_parser = count)]
    max_tokens: usize,
    /// Decides the adapter's first weights and the order of the conversations
    #[arg(long, default_value_t = 0)]
    seed: u64,

    /// Keep a training checkpoint here after each epoch, and continue from it if it exists
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    /// End the run early, after epoch N
    #[arg(long, value_name = "N", value_parser = count)]
    stop_after: Option<usize>,
    /// Write the run's numbers as they come
    #[arg(long, value_name = "FILE.csv")]
    log: Option<PathBuf>,
    /// Write a page with the run's curves
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
}

const EVERY_PROJECTION: &str = "q_proj,k_proj,v_proj,o_proj,gate_proj,up_proj,down_proj";

fn main() -> ExitCode {
    program::main(Flags::try_parse(), tune)
}

fn tune(flags: Flags) -> Result<()> {
    let repo = Repo::open(&flags.model)?;
    let (tokenizer, template) = (repo.tokenizer()?, repo.chat_template()?);
    let read = |path: &PathBuf| conversations::read(path, &tokenizer, &template, flags.max_tokens);
    let (train, validation) =
        (read(&flags.data)?, flags.validation.as_ref().map(read).transpose()?);
    let mut run = plan(&flags, &train)?;
    println!("{} conversations, {} tokens to learn", train.len(), answer_tokens(&train));

    manual_seed(flags.seed);
    let mut model: Llama = repo.model()?;
    let config = LoraConfig::new(flags.rank.into()).alpha(flags.alpha);
    add_lora(&mut model, &config.target_modules(&flags.targets))?;
    let mut trained = model.named_parameters();
    trained.retain(|(_, parameter)| parameter.requires_grad());
    let parameters: Vec<_> = trained.iter().map(|(_, parameter)| parameter.clone()).collect();
    let mut optimizer = AdamW::new(parameters.clone()).lr(flags.lr);
    let steps = flags.epochs * train.len().div_ceil(flags.batch_size);
    let mut schedule = CosineAnnealingLR::new(&mut optimizer, steps, 0.0);

    // The frozen weights are on the hub, so a training checkpoint holds only the adapter.
    let epochs = run.resume_with(|saved| {
        model.load_state_dict_non_strict(&saved.get("adapter")?);
        optimizer.load_state_dict(saved.get("optimizer")?)?;
        Ok(schedule.load_state_dict(saved.get("scheduler")?)?)
    })?;
    for epoch in epochs {
        let order = Array::randperm(train.len()).to_vec::<i64>();
        let shuffled: Vec<_> = order.iter().map(|&i| train[i as usize].clone()).collect();
        let mut total = 0.0;
        model.train();
        for batch in epoch.progress(shuffled.chunks(flags.batch_size)) {
            // One at a time, adding up the gradients: no padding, and the memory of one.
            optimizer.zero_grad();
            for conversation in batch {
                let loss = answer_loss(&model, conversation);
                (&loss / answer_tokens(batch)).backward();
                total += loss.item::<f64>();
            }
            clip_grad_norm(&parameters, 1.0);
            optimizer.step();
            schedule.step(&mut optimizer);
        }

        let mut figures = vec![("train loss", total / answer_tokens(&train) as f64)];
        figures.extend(validation.as_ref().map(|held| ("validation loss", evaluate(&model, held))));
        let losses: String = figures.iter().map(|(name, x)| format!("  {name} {x:.4}")).collect();
        println!("{epoch}{losses}  {:.1} s", epoch.seconds());
        run.record(epoch, &figures)?;
        run.keep_with(epoch, || {
            forge::dict! {
                "adapter" => StateDict::from_iter(trained.iter().map(|(k, x)| (k, x.value()))),
                "optimizer" => optimizer.state_dict(),
                "scheduler" => schedule.state_dict(),
            }
        })?;
    }

    save_adapter(&model, &flags.out, &flags.model)?;
    println!("saved {}", flags.out.display());
    let size: usize = parameters.iter().map(|parameter| parameter.numel()).sum();
    let about = format!("{size} parameters, beside those of {}", flags.model);
    Ok(run.write_report("Tuning with LoRA", |page| page.text("Adapter", &about))?)
}

/// The cross-entropy of the assistant's tokens, summed. The others are read but not predicted.
fn answer_loss(model: &Llama, conversation: &Conversation) -> Tensor {
    let (ids, answers) = (&conversation.ids, &conversation.answers);
    let logits = model.forward(&ids.slice(0, ..-1).unsqueeze(0)).squeeze(0); // [time - 1, vocab]
    let predictions = logits.index_select(0, &(answers - 1));
    cross_entropy(&predictions, &ids.index_select(0, answers)) * answers.numel()
}

fn answer_tokens(conversations: &[Conversation]) -> usize {
    conversations.iter().map(|conversation| conversation.answers.numel()).sum()
}

/// The mean loss on the assistant's tokens.
fn evaluate(model: &Llama, conversations: &[Conversation]) -> f64 {
    let loss = |conversation| no_grad(|| answer_loss(model.eval(), conversation)).item::<f64>();
    conversations.iter().map(loss).sum::<f64>() / answer_tokens(conversations) as f64
}

/// The files that the run writes, and what must not change if it is to resume.
fn plan(flags: &Flags, train: &[Conversation]) -> Result<Run> {
    let out = &flags.out;
    std::fs::create_dir_all(out).with_context(|| format!("cannot make {}", out.display()))?;
    let files = Files::new()
        .input("--data", &flags.data)
        .input("--validation", &flags.validation)
        .input("--model", &flags.model)
        .output("--out", out.join("adapter_config.json"))
        .output("--out", out.join("adapter_model.safetensors"));
    let run = Run::new(flags.epochs)
        .state(&flags.state)
        .log(&flags.log)
        .report(&flags.report)
        .files(files)
        .settings(forge::dict! {
            "--model" => flags.model.clone(),
            "--rank" => usize::from(flags.rank),
            "--alpha" => flags.alpha,
            "--targets" => flags.targets.join(","),
            "--epochs" => flags.epochs,
            "--batch-size" => flags.batch_size,
            "--lr" => flags.lr,
            "--max-tokens" => flags.max_tokens,
            "--seed" => flags.seed,
        })
        .data(train.iter().map(|conversation| conversation.ids.value()).collect::<Vec<_>>())
        .stop_after(flags.stop_after);
    run.check_files()?;
    Ok(run)
}
