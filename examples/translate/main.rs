//! Trains a translator on any pair of languages, as a YAML config describes it.

#[path = "../common/mod.rs"]
mod common;
#[path = "../hub/mod.rs"]
mod hub;
#[path = "../sequences/mod.rs"]
mod sequences;

mod config;
mod pairs;
mod vocabulary;
mod weights;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use common::cli;
use common::report::Outputs;
use config::Config;
use forge::checkpoint::SaveOptions;
use forge::models::Translator;
use forge::prelude::*;
use sequences::Tokenizer as _;
use sequences::trainer::{Trainer, profiled};
use sequences::translation::{self, Pair, Translation, UNKNOWN};
use tokenizers::Tokenizer;
use vocabulary::Vocabulary;
use weights::Preloaded;

/// Trains, exports and runs an encoder-decoder Transformer.
#[derive(clap::Parser)]
#[command(name = "translate", arg_required_else_help = false)]
struct Flags {
    /// The YAML config [default: the checkout's examples/translate/config.yaml]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Use this in place of the config's model.preload
    #[arg(long, global = true, value_name = "NAME")]
    preload: Option<String>,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Train, from the preloaded checkpoint if there is one, and save a checkpoint each epoch
    Train {
        /// Print the time, calls and bytes of each op
        #[arg(long)]
        profile: bool,
        #[command(flatten)]
        outputs: Outputs,
    },
    /// Save the preloaded checkpoint's weights alone, in the weights folder
    Export {
        /// The new file's name. It gets .pt unless it ends in that or in .safetensors
        name: String,
    },
    /// Translate with the preloaded checkpoint or weights
    Run {
        /// One sentence
        text: String,
        /// The width of the beam search, where 1 is greedy
        #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u8).range(1..=64))]
        beam: u8,
    },
}

fn main() -> ExitCode {
    cli::run(|flags: Flags| {
        let default = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/translate/config.yaml");
        let mut config = Config::read(&flags.config.unwrap_or(default))?;
        config.model.preload = flags.preload.or(config.model.preload);
        match flags.command {
            Command::Train { profile, outputs } => profiled(profile, || train(&config, &outputs)),
            Command::Export { name } => export(&config, &name),
            Command::Run { text, beam } => run(&config, &pairs::tidy(&text), beam.into()),
        }
    })
}

fn train(config: &Config, outputs: &Outputs) -> Result<()> {
    let Config { model: config::Model { folder, .. }, training, dataset } = config;
    let preloaded = Preloaded::find(&config.model)?;
    let [train, test] = translation::split(pairs::load(dataset)?)?;
    println!("{}: {:?}  {}: {:?}", dataset.src_lang, train[0].0, dataset.tgt_lang, train[0].1);
    std::fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    cli::check_writable(&weights::epoch_path(folder, 1))?;

    let [source, target] = vocabularies(config);
    let (sources, targets) = train.iter().map(|(a, b)| (a.as_str(), b.as_str())).unzip();
    let source = source.load_or_build(sources, dataset.vocab_size)?;
    let target = target.load_or_build(targets, dataset.vocab_size)?;
    manual_seed(training.seed);
    let translation = assemble(config, [source, target], preloaded.as_ref())?;
    let train = short_enough("training", train, &translation, dataset.max_tokens)?;
    let test = short_enough("test", test, &translation, dataset.max_tokens)?;

    let (model, batches) = (&translation.model, translation.batches(&train, training.batch_size)?);
    let mut trainer = Trainer::new(model, training.lr, training.epochs * batches.len());
    let done = preloaded.as_ref().map_or(Ok(0), |preloaded| preloaded.resume(&mut trainer))?;
    ensure!(
        done > 0 || weights::latest(folder).is_none(),
        "{} holds another run's checkpoints: go on with --preload latest, or change model.folder",
        folder.display()
    );
    if let Some(preloaded) = &preloaded {
        println!("resuming from {} after epoch {done}", preloaded.path.display());
    }
    let done = done.min(training.epochs);
    trainer.steps = done * batches.len();
    println!("{} parameters", model.num_parameters());

    let keep = |trainer: &Trainer, epoch| {
        let state = weights::training_state(model, trainer, epoch);
        Ok(forge::save(state, weights::epoch_path(folder, epoch))?)
    };
    translation.fit(&mut trainer, done + 1..=training.epochs, (batches, &test), outputs, keep)
}

fn export(config: &Config, name: &str) -> Result<()> {
    let weights = Preloaded::require(&config.model)?.weights()?;
    let taken = name == "latest" || name.starts_with("epoch-");
    ensure!(!taken, "{name} would be taken for a training checkpoint: choose another name");
    let path = weights::path(&config.model.folder, name);
    SaveOptions::new().overwrite(false).save(&weights, &path)?;
    println!("saved {}", path.display());
    Ok(())
}

fn run(config: &Config, text: &str, beam: usize) -> Result<()> {
    let preloaded = Preloaded::require(&config.model)?;
    let [source, target] = vocabularies(config);
    let translation = assemble(config, [source.load()?, target.load()?], Some(&preloaded))?;
    let (ids, most) = (translation.source.encode(text)?, config.dataset.max_tokens);
    ensure!(!ids.is_empty(), "the text is empty");
    ensure!(
        ids.len() <= most,
        "the text has {} tokens, but dataset.max_tokens is {most}",
        ids.len()
    );
    if ids.contains(&UNKNOWN) {
        eprintln!("warning: the model reads this as {:?}", translation.source.decode(&ids)?);
    }
    translation.model.eval();
    println!("{}", translation.translate(text, beam)?);
    Ok(())
}

fn vocabularies(Config { model, dataset, .. }: &Config) -> [Vocabulary; 2] {
    [(&dataset.src_lang, dataset.src_tokenizer), (&dataset.tgt_lang, dataset.tgt_tokenizer)]
        .map(|(language, kind)| Vocabulary::new(&model.folder, language, kind))
}

fn assemble(
    config: &Config,
    [source, target]: [Tokenizer; 2],
    preloaded: Option<&Preloaded>,
) -> Result<Translation<Tokenizer>> {
    let model = Translator::new(&config.model.sizes(source.vocab_size(), target.vocab_size()))?;
    preloaded.map_or(Ok(()), |preloaded| preloaded.load_into(&model))?;
    Ok(Translation { model, source, target })
}

/// The pairs with at most `most` tokens on each side. Says how well the tokenizers cover them.
fn short_enough(
    purpose: &str,
    pairs: Vec<Pair>,
    translation: &Translation<Tokenizer>,
    most: usize,
) -> Result<Vec<Pair>> {
    let (all, mut kept, mut with_unknown) = (pairs.len(), Vec::new(), 0);
    for pair in pairs {
        let sides = [translation.source.encode(&pair.0)?, translation.target.encode(&pair.1)?];
        if sides.iter().all(|ids| ids.len() <= most) {
            with_unknown += usize::from(sides.iter().any(|ids| ids.contains(&UNKNOWN)));
            kept.push(pair);
        }
    }
    let (count, long) = (kept.len(), all - kept.len());
    ensure!(count > 0, "every {purpose} pair is longer than dataset.max_tokens, which is {most}");
    println!("{count} {purpose} pairs ({with_unknown} with unknown tokens; {long} more too long)");
    Ok(kept)
}
