//! A GPT that writes: a small one trained here on characters, or a published GPT-2.

mod alphabet;
mod trained;
mod writing;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use alphabet::Alphabet;
use anyhow::{Context, Result, ensure};
use clap::Parser;
use forge::array::default_generator;
use forge::models::{Gpt, GptConfig};
use forge::prelude::*;
use forge::program::{self, Files, count, positive};
use forge::train::{Run, check_memory};
use forge::viz::{Report, attention_maps};
use forge::{autograd, dict};
use writing::{Tokenizer, Writing};

/// Trains a character-level GPT on a text file, or loads a GPT-2, and lets it write.
#[derive(Parser)]
#[command(name = "gpt")]
struct Flags {
    /// Run a published GPT-2, given as a hub name or a folder (needs --features hub)
    #[arg(long, value_name = "MODEL", conflicts_with_all = ["Training", "load"])]
    pretrained: Option<String>,
    /// Run a character model that --checkpoint saved
    #[arg(long, value_name = "FILE", conflicts_with = "Training")]
    load: Option<PathBuf>,
    /// Decides the starting weights, the batches and the sampling
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Print the time, calls and bytes of each op
    #[arg(long)]
    profile: bool,
    #[command(flatten, next_help_heading = "Writing")]
    writing: Writing,
    #[command(flatten, next_help_heading = "Training")]
    training: Training,
}

#[derive(clap::Args)]
struct Training {
    /// The text to learn from [default: the book's pages]
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,
    /// How many batches to learn from
    #[arg(long, default_value_t = 2000, value_parser = count)]
    steps: usize,
    /// Passages in each batch
    #[arg(long, default_value_t = 12, value_parser = count)]
    batch_size: usize,
    /// How many characters the model sees at once
    #[arg(long, default_value_t = 64, value_parser = count)]
    context: usize,
    /// The width of each character's vector
    #[arg(long, default_value_t = 128, value_parser = count)]
    width: usize,
    /// The number of blocks
    #[arg(long, default_value_t = 4, value_parser = count)]
    layers: usize,
    /// The number of attention heads
    #[arg(long, default_value_t = 4, value_parser = count)]
    heads: usize,
    /// The chance that dropout zeroes a value
    #[arg(long, default_value_t = 0.0, allow_negative_numbers = true)]
    dropout: f64,
    /// AdamW's highest learning rate
    #[arg(long, default_value_t = 3e-3, value_parser = positive, allow_negative_numbers = true)]
    lr: f64,
    /// Save the model here, for --load
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// Keep a training checkpoint here after each tenth of the run, and continue from it if it exists
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    /// Write a page with the run's curves and pictures of what the model has learned
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Write the run's numbers as they come
    #[arg(long, value_name = "FILE.csv")]
    log: Option<PathBuf>,
}

fn main() -> ExitCode {
    program::main(Flags::try_parse(), |flags| {
        manual_seed(flags.seed);
        let work = || match (&flags.pretrained, &flags.load) {
            (Some(name), _) => trained::run_published(name, &flags.writing),
            (_, Some(path)) => trained::run_saved(path, &flags.writing),
            _ => train(&flags.training, &flags.writing, flags.seed),
        };
        if flags.profile { autograd::profile(work) } else { work() }
    })
}

/// Trains on nine tenths of the text, measures on the rest, and writes.
fn train(flags: &Training, writing: &Writing, seed: u64) -> Result<()> {
    let paths = flags.data.clone().map_or_else(book_pages, |path| Ok(vec![path]))?;
    let text = paths.iter().map(program::read_text).collect::<Result<String, _>>()?;
    let text = text.replace("\r\n", "\n");
    let alphabet = Alphabet::of(&text);
    // Finds a character that the text lacks now, rather than after the training.
    alphabet.encode(&writing.prompt)?;

    let ids = Tensor::new(alphabet.encode(&text)?);
    let (length, window) = (ids.numel(), flags.context + 1);
    let least = 2 * window;
    ensure!(
        length >= least,
        "the text has {length} characters, but --context {} needs at least {least}",
        flags.context
    );
    let cut = length - (length / 10).max(window);
    let (train, rest) = (ids.slice(0, ..cut), ids.slice(0, cut..));
    let validation = passages(&rest, 64, window, &Generator::new(0));

    let (json, config) = configure(flags, alphabet.0.len())?;
    let files = Files::new().inputs("--data", paths).output("--logits", &writing.logits);
    let mut run = plan(flags).settings(dict! { "--seed" => seed }).files(files).data(text);
    run.check_files()?;
    let model = Gpt::new(&config)?;
    let mut optimizer = AdamW::new(model.parameters()).betas(0.9, 0.98);
    println!("{length} characters, {} parameters", model.num_parameters());

    for stretch in run.resume(&model, &mut optimizer, &mut ())? {
        model.train();
        let mut total = 0.0;
        for step in stretch.progress(stretch.steps()) {
            let loss =
                model.loss(&passages(&train, flags.batch_size, window, &default_generator()));
            total += loss.item::<f64>();
            ensure!(total.is_finite(), "the loss is {total} at {stretch}: lower the learning rate");
            optimizer.zero_grad();
            loss.backward();
            clip_grad_norm(&model.parameters(), 1.0);
            optimizer.set_lrs(&[flags.lr * rise_and_fall(step, flags.steps)]);
            optimizer.step();
        }
        let loss = total / stretch.steps().len() as f64;
        let unseen = mean_loss(model.eval(), &validation, flags.batch_size);

        let seconds = stretch.seconds();
        println!("{stretch}  train loss {loss:.4}  validation loss {unseen:.4}  {seconds:.1} s");
        run.record(stretch, &[("train loss", loss), ("validation loss", unseen)])?;
        run.keep(stretch, &model, &optimizer, &())?;
    }

    run.save(dict! {
        "model_state_dict" => model.state_dict(),
        "config" => json,
        "alphabet" => String::from_iter(&alphabet.0),
    })?;
    println!();
    let sample = writing.write(model.eval(), &alphabet, alphabet.start(), &[])?;
    Ok(run.write_report("A character GPT", |page| {
        let passage = train.slice(0, ..flags.context.min(24));
        add_attention(page.text("Sample", &sample), &model, &alphabet, &passage)
    })?)
}

/// `count` passages from random places in `ids`: `[count, length]`.
fn passages(ids: &Tensor, count: usize, length: usize, generator: &Generator) -> Tensor {
    let starts = generator.randint(0, (ids.numel() - length + 1) as i64, &[count, 1]);
    let places = (starts + Array::arange(0, length)).flatten(0, 1);
    ids.index_select(0, &places.into()).reshape(&[count, length])
}

/// The share of the highest learning rate that a step gets, as Transformers like it: up in a line
/// over the first twentieth of the run, and down in a line to 0 at its end.
fn rise_and_fall(step: usize, steps: usize) -> f64 {
    let progress = (step as f64 + 0.5) / steps as f64;
    (progress / 0.05).min((1.0 - progress) / 0.95)
}

/// The loss on `passages`, which needs no more memory than a training step on a batch does.
fn mean_loss(model: &Gpt, passages: &Tensor, batch_size: usize) -> f64 {
    let total = |batch: &Tensor| no_grad(|| model.loss(batch)).item::<f64>() * batch.size(0) as f64;
    passages.split(batch_size, 0).iter().map(total).sum::<f64>() / passages.size(0) as f64
}

/// The model's `config.json`, as text and as read, if a model of that size can be trained here.
fn configure(flags: &Training, vocab_size: usize) -> Result<(String, GptConfig)> {
    let &Training { batch_size, context, width, layers, .. } = flags;
    let json = serde_json::json!({
        "vocab_size": vocab_size,
        "n_positions": context,
        "n_embd": width,
        "n_layer": layers,
        "n_head": flags.heads,
        "resid_pdrop": flags.dropout,
    });
    // For each position, a block keeps about a dozen vectors of the model's width.
    let parameters = 12 * layers * width * width + (vocab_size + context) * width;
    check_memory(parameters, &[batch_size, context, 12 * layers * width + vocab_size])?;
    let config = GptConfig::from_json(&json.to_string());
    Ok((json.to_string(), config.context("check --width, --heads, --layers and --dropout")?))
}

/// The files that the run writes, and what must not change if it is to resume.
fn plan(flags: &Training) -> Run {
    Run::steps(flags.steps, flags.steps.div_ceil(10))
        .checkpoint(&flags.checkpoint)
        .state(&flags.state)
        .log(&flags.log)
        .report(&flags.report)
        .settings(dict! {
            "--steps" => flags.steps,
            "--batch-size" => flags.batch_size,
            "--context" => flags.context,
            "--width" => flags.width,
            "--layers" => flags.layers,
            "--heads" => flags.heads,
            "--dropout" => flags.dropout,
            "--lr" => flags.lr,
        })
}

/// Adds to a report what each layer reads as it goes through a passage.
fn add_attention(mut page: Report, model: &Gpt, alphabet: &Alphabet, ids: &Tensor) -> Report {
    let (_, maps) = record_attention(|| no_grad(|| model.forward(&ids.unsqueeze(0))));
    let label = |id: i64| alphabet.0[id as usize].to_string();
    let labels: Vec<_> = ids.to_vec().into_iter().map(label).collect();
    for (layer, weights) in (1..).zip(maps) {
        page = page.picture(
            &format!("Attention in layer {layer}"),
            "Each row is a character. It is darkest at the earlier ones that it reads.",
            &attention_maps(&weights.squeeze(0), &labels, &labels),
        );
    }
    page
}

/// The book's pages, in the order of their names.
fn book_pages() -> Result<Vec<PathBuf>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("book").join("src");
    let entries = folder.read_dir().context("cannot find the book: name a text with --data")?;
    let mut pages = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    pages.retain(|path| path.extension().is_some_and(|ending| ending == "md"));
    pages.sort();
    Ok(pages)
}
