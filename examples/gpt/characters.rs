//! Training a GPT whose tokens are single characters.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use forge::dict;
use forge::models::{Gpt, GptConfig};
use forge::prelude::*;
use forge::viz::Report;

use crate::common::cli;
use crate::common::report::Outputs;
use crate::sequences::trainer::Trainer;
use crate::sequences::{Tokenizer, add_attention, read_text};
use crate::writing::Writing;

#[derive(clap::Args)]
pub struct Training {
    /// The text to learn from [default: the book's pages]
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,
    /// How many batches to learn from
    #[arg(long, default_value_t = 2000, value_parser = cli::count)]
    steps: usize,
    /// Passages in each batch
    #[arg(long, default_value_t = 12, value_parser = cli::count)]
    batch_size: usize,
    /// How many characters the model sees at once
    #[arg(long, default_value_t = 64, value_parser = cli::count)]
    context: usize,
    /// The width of each character's vector
    #[arg(long, default_value_t = 128, value_parser = cli::count)]
    width: usize,
    /// The number of blocks
    #[arg(long, default_value_t = 4, value_parser = cli::count)]
    layers: usize,
    /// The number of attention heads
    #[arg(long, default_value_t = 4, value_parser = cli::count)]
    heads: usize,
    /// The chance that dropout zeroes a value
    #[arg(long, default_value_t = 0.0, allow_negative_numbers = true)]
    dropout: f64,
    /// AdamW's highest learning rate
    #[arg(long, default_value_t = 3e-3, value_parser = cli::positive, allow_negative_numbers = true)]
    lr: f64,
    /// Save the model here, for --load
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
}

/// Trains on nine tenths of the text, measures on the rest, and writes.
pub fn train(flags: &Training, writing: &Writing, outputs: &Outputs) -> Result<()> {
    flags.checkpoint.as_deref().map_or(Ok(()), cli::check_writable)?;
    let mut recorder = outputs.start("step")?;
    let text = flags.data.as_deref().map_or_else(book, read_text)?.replace("\r\n", "\n");
    let alphabet = Alphabet::of(&text);
    // Finds a character that the text lacks now, rather than after the training.
    alphabet.encode(&writing.prompt)?;

    let ids = Tensor::new(alphabet.encode(&text)?);
    let (length, window) = (ids.numel(), flags.context + 1);
    ensure!(
        length >= 2 * window,
        "the text has {length} characters, but --context {} needs at least {}",
        flags.context,
        2 * window,
    );
    let cut = length - (length / 10).max(window);
    let (train, rest) = (ids.slice(0, ..cut), ids.slice(0, cut..));
    let validation = passages(&rest, 64, window, &Generator::new(0));

    let config = serde_json::json!({
        "vocab_size": alphabet.vocab_size(),
        "n_positions": flags.context,
        "n_embd": flags.width,
        "n_layer": flags.layers,
        "n_head": flags.heads,
        "resid_pdrop": flags.dropout,
    });
    let model =
        build(&config.to_string()).context("check --width, --heads, --layers and --dropout")?;
    println!("{length} characters, {} parameters", model.num_parameters());

    let mut trainer = Trainer::new(&model, flags.lr, flags.steps);
    let generator = forge::array::default_generator();
    while trainer.steps < flags.steps {
        let until = (trainer.steps + flags.steps.div_ceil(10)).min(flags.steps);
        let (label, start) = (format!("step {until}/{}", flags.steps), Instant::now());
        let batch_loss = |_| model.loss(&passages(&train, flags.batch_size, window, &generator));
        let loss = trainer.run(&label, trainer.steps..until, batch_loss)?;
        let unseen = no_grad(|| model.loss(&validation)).item();
        let seconds = start.elapsed().as_secs_f64();
        println!("{label}  train loss {loss:.4}  validation loss {unseen:.4}  {seconds:.1} s");
        recorder.record(until, &[("train loss", loss), ("validation loss", unseen)])?;
    }

    if let Some(path) = &flags.checkpoint {
        let saved = dict! {
            "model_state_dict" => model.state_dict(),
            "config" => config.to_string(),
            "alphabet" => String::from_iter(&alphabet.0),
        };
        forge::save(saved, path)?;
        println!("saved {}", path.display());
    }
    println!();
    let sample = writing.write(&model, &alphabet, alphabet.start(), None)?;
    recorder.finish("A character GPT", |report| {
        let passage = train.slice(0, ..flags.context.min(24));
        with_attention(report.text("Sample", &sample), &model, &alphabet, &passage)
    })
}

/// Writes with a model that `train` saved.
pub fn run_saved(path: &Path, writing: &Writing) -> Result<()> {
    let saved = forge::load(path)?;
    let restore = || {
        let (model, alphabet) =
            (build(saved.get("config")?)?, Alphabet::of(saved.get("alphabet")?));
        ensure!(alphabet.vocab_size() == model.tokens.weight.size(0), "its alphabet does not fit");
        model.eval().load_state_dict(&saved.get("model_state_dict")?)?;
        Ok((model, alphabet))
    };
    let (model, alphabet) =
        restore().with_context(|| format!("{} is not from gpt --checkpoint", path.display()))?;
    writing.write(&model, &alphabet, alphabet.start(), None).map(drop)
}

fn build(config: &str) -> Result<Gpt> {
    Ok(Gpt::new(&GptConfig::from_json(config)?)?)
}

/// `count` passages from random places in `ids`: `[count, length]`.
fn passages(ids: &Tensor, count: usize, length: usize, generator: &Generator) -> Tensor {
    let starts = generator.randint(0, (ids.numel() - length + 1) as i64, &[count, 1]);
    let places = (starts + Array::arange(0, length)).flatten(0, 1);
    ids.index_select(0, &places.into()).reshape(&[count, length])
}

fn with_attention(report: Report, model: &Gpt, alphabet: &Alphabet, ids: &Tensor) -> Report {
    let (_, maps) = record_attention(|| no_grad(|| model.forward(&ids.unsqueeze(0))));
    let labels: Vec<_> = ids.to_vec().into_iter().map(|id| alphabet.label(id)).collect();
    let caption = "Each row is a character. It is darkest at the earlier ones that it reads.";
    add_attention(report, caption, &maps, [&labels, &labels])
}

/// The book's pages, one after another.
fn book() -> Result<String> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("book").join("src");
    let entries = folder.read_dir().context("cannot find the book: name a text with --data")?;
    let paths: BTreeSet<_> = entries.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    let pages = paths.iter().filter(|path| path.extension().is_some_and(|ending| ending == "md"));
    pages.map(|path| read_text(path)).collect()
}

/// The different characters of a text, in order. A character's id is its place.
struct Alphabet(Vec<char>);

impl Alphabet {
    fn of(text: &str) -> Alphabet {
        let mut characters = BTreeSet::new();
        characters.extend(text.chars());
        Alphabet(Vec::from_iter(characters))
    }

    /// What to write after when there is no prompt: the start of a line.
    fn start(&self) -> i64 {
        self.0.binary_search(&'\n').unwrap_or(0) as i64
    }
}

impl Tokenizer for Alphabet {
    fn vocab_size(&self) -> usize {
        self.0.len()
    }

    fn encode(&self, text: &str) -> Result<Vec<i64>> {
        let id = |c| {
            let place = self.0.binary_search(&c).ok().map(|place| place as i64);
            place.with_context(|| format!("the prompt has {c:?}, which the training text lacks"))
        };
        text.chars().map(id).collect()
    }

    fn decode(&self, ids: &[i64]) -> Result<String> {
        Ok(ids.iter().map(|&id| self.0[id as usize]).collect())
    }

    fn label(&self, id: i64) -> String {
        self.0[id as usize].into()
    }
}
