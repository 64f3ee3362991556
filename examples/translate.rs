//! Trains a translator on any pair of languages, as a YAML config describes it.

mod translate {
    pub mod config;
    pub mod pairs;
    pub mod vocabulary;
    pub mod weights;
}
mod translation;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use forge::checkpoint::SaveOptions;
use forge::dict;
use forge::models::Translator;
use forge::prelude::*;
use forge::program::{self, Files};
use forge::train::{Run, check_memory};
use tokenizers::Tokenizer;
use translate::config::{self, Config};
use translate::pairs;
use translate::vocabulary::{UNKNOWN, Vocabulary};
use translate::weights::{self, Preloaded};
use translation::{Pair, Score, Tokenizer as _, Translation, learning_rate, train_epoch};

const DEFAULT_CONFIG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/translate/config.yaml");

/// Trains, exports and runs an encoder-decoder Transformer.
#[derive(Parser)]
#[command(name = "translate", arg_required_else_help = false)]
struct Flags {
    /// The YAML config
    #[arg(long, global = true, value_name = "FILE", default_value = DEFAULT_CONFIG)]
    config: PathBuf,
    /// Use this in place of the config's model.preload
    #[arg(long, global = true, value_name = "NAME")]
    preload: Option<String>,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Train, from the preloaded checkpoint if there is one, and save a checkpoint each epoch
    Train(Outputs),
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

#[derive(clap::Args)]
struct Outputs {
    /// Print the time, calls and bytes of each op
    #[arg(long)]
    profile: bool,
    /// Write a page with the run's curves and pictures of what the model has learned
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Write the run's numbers as they come
    #[arg(long, value_name = "FILE.csv")]
    log: Option<PathBuf>,
}

fn main() -> ExitCode {
    program::main(Flags::try_parse(), |flags| {
        let mut config = Config::read(&flags.config)?;
        config.model.preload = flags.preload.or(config.model.preload);
        match flags.command {
            Command::Train(outputs) => train(&config, plan(&config, &flags.config, &outputs)?),
            Command::Export { name } => export(&config, &name),
            Command::Run { text, beam } => run(&config, &pairs::tidy(&text), beam.into()),
        }
    })
}

fn train(config: &Config, run: Run) -> Result<()> {
    let Config { model: config::Model { folder, .. }, training, dataset } = config;
    let preloaded = Preloaded::find(&config.model)?;
    let [train, test] = translation::split(pairs::load(dataset)?)?;
    println!("{}: {:?}  {}: {:?}", dataset.src_lang, train[0].0, dataset.tgt_lang, train[0].1);

    let [source, target] = vocabularies(config);
    let (sources, targets) = train.iter().map(|(a, b)| (a.as_str(), b.as_str())).unzip();
    let source = source.load_or_build(sources, dataset.vocab_size)?;
    let target = target.load_or_build(targets, dataset.vocab_size)?;
    let parameters = config.model.parameters(source.vocab_size() + target.vocab_size());
    // The logits of the shortest sentences that there could be.
    check_memory(parameters, &[training.batch_size.min(train.len()), 2, target.vocab_size()])?;

    manual_seed(training.seed);
    let translation = assemble(config, [source, target], preloaded.as_ref())?;
    let train = short_enough("training", train, &translation, dataset.max_tokens)?;
    let test = short_enough("test", test, &translation, dataset.max_tokens)?;
    let batches = translation.batches(&train, training.batch_size)?.shuffle(true);
    let model = &translation.model;
    let mut optimizer = AdamW::new(model.parameters()).betas(0.9, 0.98);
    let rate = |step| learning_rate(training.lr, step, training.epochs * batches.len());

    let mut run = run.data(train);
    let done = resume(config, preloaded.as_ref(), &run, &mut optimizer, batches.len())?;
    println!("{} parameters", model.num_parameters());

    for epoch in run.start_after(done)? {
        let loss = train_epoch(model, &mut optimizer, &batches, epoch, rate)?;
        let Score { loss: unseen, exact, .. } = translation.evaluate(&test, training.batch_size)?;

        let figures = format!("train loss {loss:.4}  test loss {unseen:.4}  exact {exact:.4}");
        println!("{epoch}  {figures}  {:.1} s", epoch.seconds());
        run.record(
            epoch,
            &[("train loss", loss), ("test loss", unseen), ("test accuracy", exact)],
        )?;
        let parts = dict! {
            "model_state_dict" => model.state_dict(),
            "optimizer_state_dict" => optimizer.state_dict(),
            "heads" => config.model.heads,
        };
        weights::keep(run.snapshot(epoch, parts)?, folder, epoch.number())?;
    }

    let score = translation.evaluate(&test, training.batch_size)?;
    translation.write_report(&run, &test, &score)?;
    println!(
        "{}exactly right {:.4} of {} unseen sentences",
        score.samples,
        score.exact,
        test.len()
    );
    Ok(())
}

/// The files that the run reads and writes, and the settings that each checkpoint notes.
fn plan(config: &Config, config_path: &Path, outputs: &Outputs) -> Result<Run> {
    let Config { model, training, dataset } = config;
    let folder = &model.folder;
    std::fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    Files::new().output("model.folder", weights::epoch_path(folder, 1)).check()?;

    let stored = weights::checkpoints(folder, training.epochs);
    let files = Files::new()
        .input("--config", config_path)
        .input("dataset.path", &dataset.path)
        .input("model.preload", model.preload.as_ref().map(|name| weights::path(folder, name)))
        .inputs("a tokenizer", vocabularies(config).map(|vocabulary| vocabulary.path))
        .inputs("a checkpoint", stored);
    let run = Run::new(training.epochs)
        .files(files)
        .log(&outputs.log)
        .report(&outputs.report)
        .profile(outputs.profile)
        .settings(dict! {
            "training.epochs" => training.epochs,
            "training.batch_size" => training.batch_size,
            "training.lr" => training.lr,
            "model.dropout" => model.dropout,
        });
    run.check_files()?;
    Ok(run)
}

/// Goes back to the preloaded checkpoint, if there is one, and returns the epochs done by then.
fn resume(
    config: &Config,
    preloaded: Option<&Preloaded>,
    run: &Run,
    optimizer: &mut AdamW,
    batches: usize,
) -> Result<usize> {
    let folder = config.model.folder.display();
    let latest = weights::latest(&config.model.folder).unwrap_or(0);
    let done = preloaded.map_or(Ok(0), |preloaded| preloaded.resume(optimizer))?;
    ensure!(
        done > 0 || latest == 0,
        "{folder} holds another run's checkpoints: go on with --preload latest, or change model.folder"
    );
    let Some(preloaded) = preloaded else { return Ok(0) };

    let mut changes = run.changes_since(&preloaded.contents);
    changes.extend(preloaded.unnoted_change(&config.training, batches));
    if !changes.is_empty() {
        let changed =
            format!("the run of {} has {}", preloaded.path.display(), changes.join(", and "));
        // From its end a run may go on in a new way, but from its middle that would be a second run.
        ensure!(
            latest <= done,
            "{changed}, and its later epochs would be lost: copy this checkpoint and the tokenizers \
             to a new model.folder"
        );
        eprintln!("warning: {changed}");
    }
    println!("resuming from {} after epoch {done}", preloaded.path.display());
    Ok(done)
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
