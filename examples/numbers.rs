//! Trains a Transformer to translate numbers from English to French.

mod translation;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use forge::models::{Translator, TranslatorConfig};
use forge::prelude::*;
use forge::program::{self, count};
use forge::train::Run;
use translation::{
    SPECIAL_TOKENS, Score, Tokenizer, Translation, learning_rate, numbers, train_epoch,
};

const BATCH_SIZE: usize = 32;

/// Trains a Transformer to turn "ninety-seven" into "quatre-vingt-dix-sept".
#[derive(Parser)]
#[command(name = "numbers")]
struct Flags {
    /// A number below a million in English words, to translate at the end
    #[arg(default_value = "two thousand ninety-seven")]
    text: String,
    /// How many numbers to generate. Up to 500 of them are kept for the test
    #[arg(long, default_value_t = 10_000, value_parser = count)]
    pairs: usize,
    /// How many times to go through them
    #[arg(long, default_value_t = 3, value_parser = count)]
    epochs: usize,
    /// Decides the starting weights and the order of the examples
    #[arg(long, default_value_t = 0)]
    seed: u64,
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
    program::main(Flags::try_parse(), train)
}

fn train(flags: Flags) -> Result<()> {
    let most = numbers::MOST_PAIRS;
    ensure!(flags.pairs <= most, "--pairs can be at most {most}");
    let [train, test] = translation::split(numbers::pairs(flags.pairs))?;
    // A thousand numbers use every word.
    let (english, french): (Vec<_>, Vec<_>) = numbers::pairs(1000).into_iter().unzip();
    let (source, target) = (Words::of(&english), Words::of(&french));
    // Finds a wrong word now, rather than after the training.
    source.encode(&flags.text)?;

    manual_seed(flags.seed);
    let model = Translator::new(&TranslatorConfig::new(source.vocab_size(), target.vocab_size()))?;
    let mut optimizer = AdamW::new(model.parameters()).betas(0.9, 0.98);
    let translation = Translation { model, source, target };
    let batches = translation.batches(&train, BATCH_SIZE)?.shuffle(true);
    let rate = |step| learning_rate(3e-3, step, flags.epochs * batches.len());

    let mut run = Run::new(flags.epochs).log(flags.log).report(flags.report).profile(flags.profile);
    for epoch in run.start()? {
        let loss = train_epoch(&translation.model, &mut optimizer, &batches, epoch, rate)?;
        let Score { loss: unseen, exact, .. } = translation.evaluate(&test, BATCH_SIZE)?;

        let figures = format!("train loss {loss:.4}  test loss {unseen:.4}  exact {exact:.4}");
        println!("{epoch}  {figures}  {:.1} s", epoch.seconds());
        run.record(
            epoch,
            &[("train loss", loss), ("test loss", unseen), ("test accuracy", exact)],
        )?;
    }

    let score = translation.evaluate(&test, BATCH_SIZE)?;
    translation.write_report(&run, &test, &score)?;
    println!(
        "{}exactly right {:.4} of {} unseen sentences",
        score.samples,
        score.exact,
        test.len()
    );
    println!("{} -> {}", flags.text, translation.translate(&flags.text, 4)?);
    Ok(())
}

/// A vocabulary in which each word, and the hyphen, is a token.
struct Words(Vec<String>);

impl Words {
    fn of(sentences: &[String]) -> Words {
        let words: BTreeSet<_> = sentences.iter().flat_map(|text| Words::split(text)).collect();
        Words(SPECIAL_TOKENS.map(String::from).into_iter().chain(words).collect())
    }

    fn split(text: &str) -> Vec<String> {
        text.to_lowercase().replace('-', " - ").split_whitespace().map(String::from).collect()
    }
}

impl Tokenizer for Words {
    fn vocab_size(&self) -> usize {
        self.0.len()
    }

    fn encode(&self, text: &str) -> Result<Vec<i64>> {
        let id = |word: String| {
            let place = self.0.iter().position(|known| *known == word).map(|place| place as i64);
            place.with_context(|| format!("{word:?} is not a word of a number below a million"))
        };
        Words::split(text).into_iter().map(id).collect()
    }

    fn decode(&self, ids: &[i64]) -> Result<String> {
        Ok(ids.iter().map(|&id| self.label(id)).collect::<Vec<_>>().join(" ").replace(" - ", "-"))
    }

    fn label(&self, id: i64) -> String {
        self.0[id as usize].clone()
    }
}
