//! Finds the names in a text, with a published BERT.

#[path = "../common/mod.rs"]
mod common;
#[path = "../hub/mod.rs"]
mod hub;
#[path = "../sequences/mod.rs"]
mod sequences;

mod word_pieces;

use std::ops::Range;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Error, ensure};
use common::cli;
use forge::dict;
use forge::models::{BertConfig, BertForTokenClassification};
use forge::prelude::*;
use hub::published::Published;
use tokenizers::Encoding;

/// Prints each entity in a text and its type, with a tab between them.
#[derive(clap::Parser)]
#[command(name = "ner")]
struct Flags {
    /// The text, of any length
    text: String,
    /// A BertForTokenClassification, as a hub name or a folder
    #[arg(long, default_value = "dslim/bert-base-NER")]
    model: String,
    /// Save the tokens' ids and logits, to compare them with another program's
    #[arg(long, value_name = "FILE")]
    logits: Option<PathBuf>,
}

fn main() -> ExitCode {
    cli::run(|flags: Flags| {
        let published = Published::open(&flags.model)?;
        let config = published.config(BertConfig::from_json)?;
        ensure!(config.max_position_embeddings > 2, "max_position_embeddings must be at least 3");
        let model = BertForTokenClassification::from_pretrained(&config, published.weights()?)?;
        let tokenizer = word_pieces::load(&published)?;
        hub::tokenizer::check_fits(&tokenizer, config.vocab_size)?;
        let id =
            |token| tokenizer.token_to_id(token).context(format!("the vocabulary lacks {token}"));
        let (first, last) = ([id("[CLS]")?], [id("[SEP]")?]);

        let pieces = tokenizer.encode(&*flags.text, false).map_err(Error::from_boxed)?;
        let (mut inputs, mut outputs, mut labels) = (Vec::new(), Vec::new(), Vec::new());
        for window in windows(&pieces, config.max_position_embeddings - 2) {
            let ids = [&first, &pieces.get_ids()[window], &last].concat();
            let ids = Tensor::new(Vec::from_iter(ids.into_iter().map(i64::from))).unsqueeze(0);
            let logits = no_grad(|| model.forward(&ids)); // [1, time, labels]
            let best = logits.slice(1, 1..logits.size(1) - 1).argmax_dim(2, false).to_vec::<i64>();
            labels.extend(best.into_iter().map(|label| config.id2label[label as usize].as_str()));
            inputs.push(ids.value());
            outputs.push(logits.value());
        }
        if let Some(path) = &flags.logits {
            let (input, logits) = (Array::cat(&inputs, 1), Array::cat(&outputs, 1));
            forge::save(dict! { "input" => input, "logits" => logits }, path)?;
        }

        for (span, kind) in entities(&pieces, &labels) {
            let words: Vec<_> = flags.text[span].split_whitespace().collect();
            println!("{}\t{kind}", words.join(" "));
        }
        Ok(())
    })
}

fn starts_word(pieces: &Encoding, i: usize) -> bool {
    i == 0 || pieces.get_word_ids().get(i) != pieces.get_word_ids().get(i - 1)
}

/// Cuts the pieces into one or more runs of at most `most`: after a sentence if possible, so that
/// no name is cut, or else between words.
fn windows(pieces: &Encoding, most: usize) -> Vec<Range<usize>> {
    let (mut windows, mut start) = (Vec::new(), 0);
    while pieces.len() - start > most {
        let last_cut =
            |good: &dyn Fn(usize) -> bool| (start + 1..=start + most).rfind(|&i| good(i));
        let end = last_cut(&|i| matches!(&*pieces.get_tokens()[i - 1], "." | "!" | "?"))
            .or_else(|| last_cut(&|i| starts_word(pieces, i)))
            .unwrap_or(start + most);
        windows.push(start..end);
        start = end;
    }
    windows.push(start..pieces.len());
    windows
}

/// Where each entity lies in the text, and its type.
///
/// A word has the label of its first piece. `B-PER` begins a person, `I-PER` goes on with one, and
/// `O` is outside any entity.
fn entities<'a>(pieces: &Encoding, labels: &[&'a str]) -> Vec<(Range<usize>, &'a str)> {
    let mut spans: Vec<(Range<usize>, &str)> = Vec::new();
    for (i, (&(start, end), label)) in pieces.get_offsets().iter().zip(labels).enumerate() {
        let begun = label.strip_prefix("B-");
        let kind = begun.or(label.strip_prefix("I-")).unwrap_or(label);
        match spans.last_mut() {
            Some((span, open)) if !starts_word(pieces, i) || (begun.is_none() && *open == kind) => {
                span.end = end;
            }
            _ => spans.push((start..end, kind)),
        }
    }
    spans.retain(|(_, kind)| *kind != "O");
    spans
}
