//! Trains a Transformer to translate numbers from English to French.

mod common;
mod sequences;

use std::collections::BTreeSet;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use common::{cli, report};
use forge::models::{Translator, TranslatorConfig};
use sequences::trainer::{Trainer, profiled};
use sequences::translation::{self, SPECIAL_TOKENS, Translation};
use sequences::{Tokenizer, numbers};

/// Trains a Transformer to turn "ninety-seven" into "quatre-vingt-dix-sept".
#[derive(clap::Parser)]
#[command(name = "numbers")]
struct Flags {
    /// A number below a million in English words, to translate at the end
    #[arg(default_value = "two thousand ninety-seven")]
    text: String,
    /// How many numbers to generate. Up to 500 of them are kept for the test
    #[arg(long, default_value_t = 10_000, value_parser = cli::count)]
    pairs: usize,
    /// How many times to go through them
    #[arg(long, default_value_t = 3, value_parser = cli::count)]
    epochs: usize,
    /// Decides the starting weights and the order of the examples
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Print the time, calls and bytes of each op
    #[arg(long)]
    profile: bool,
    #[command(flatten)]
    outputs: report::Outputs,
}

fn main() -> ExitCode {
    cli::run(|flags: Flags| {
        let most = numbers::MOST_PAIRS;
        ensure!(flags.pairs <= most, "--pairs can be at most {most}");
        let [train, test] = translation::split(numbers::pairs(flags.pairs))?;
        // A thousand numbers use every word.
        let (english, french): (Vec<_>, Vec<_>) = numbers::pairs(1000).into_iter().unzip();
        let (source, target) = (Words::of(&english), Words::of(&french));
        // Finds a wrong word now, rather than after the training.
        source.encode(&flags.text)?;

        forge::manual_seed(flags.seed);
        let model =
            Translator::new(&TranslatorConfig::new(source.vocab_size(), target.vocab_size()))?;
        let translation = Translation { model, source, target };
        let batches = translation.batches(&train, 32)?;
        let mut trainer = Trainer::new(&translation.model, 3e-3, flags.epochs * batches.len());
        profiled(flags.profile, || {
            let (epochs, keep_nothing) = (1..=flags.epochs, |_: &Trainer, _| Ok(()));
            translation.fit(&mut trainer, epochs, (batches, &test), &flags.outputs, keep_nothing)
        })?;
        println!("{} -> {}", flags.text, translation.translate(&flags.text, 4)?);
        Ok(())
    })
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
