//! Finds the names in a text, with a published BERT.

use std::ops::Range;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use clap::Parser;
use forge::hub::{Repo, Token};
use forge::models::{BertConfig, BertForTokenClassification};
use forge::prelude::*;
use forge::{dict, program};

/// Prints each entity in a text and its type, with a tab between them.
#[derive(Parser)]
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
    program::main(Flags::try_parse(), run)
}

fn run(flags: Flags) -> Result<()> {
    let repo = Repo::open(&flags.model)?;
    let config = repo.config(BertConfig::from_json)?;
    ensure!(config.max_position_embeddings > 2, "max_position_embeddings must be at least 3");
    let (model, tokenizer): (BertForTokenClassification, _) = (repo.model()?, repo.tokenizer()?);
    program::Files::new()
        .inputs("--model", repo.files())
        .output("--logits", &flags.logits)
        .check()?;
    let [first, last] = tokenizer.encode("")?[..] else {
        bail!("the tokenizer does not put [CLS] and [SEP] round a text, as BERT's does");
    };

    let pieces = tokenizer.tokenize(&flags.text)?;
    let (mut inputs, mut outputs, mut labels) = (Vec::new(), Vec::new(), Vec::new());
    for window in windows(&flags.text, &pieces, config.max_position_embeddings - 2) {
        let ids: Vec<i64> = pieces[window].iter().map(|piece| piece.id).collect();
        let ids = Tensor::new([vec![first], ids, vec![last]].concat()).unsqueeze(0);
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
}

/// Cuts the pieces into one or more runs of at most `most`: after a sentence if possible, so that
/// no name is cut, or else between words.
fn windows(text: &str, pieces: &[Token], most: usize) -> Vec<Range<usize>> {
    let (mut windows, mut start) = (Vec::new(), 0);
    while pieces.len() - start > most {
        let last_cut =
            |good: &dyn Fn(usize) -> bool| (start + 1..=start + most).rfind(|&i| good(i));
        let end = last_cut(&|i| matches!(&text[pieces[i - 1].span.clone()], "." | "!" | "?"))
            .or_else(|| last_cut(&|i| pieces[i].starts_word))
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
fn entities<'a>(pieces: &[Token], labels: &[&'a str]) -> Vec<(Range<usize>, &'a str)> {
    let mut spans: Vec<(Range<usize>, &str)> = Vec::new();
    for (piece, label) in pieces.iter().zip(labels) {
        let begun = label.strip_prefix("B-");
        let kind = begun.or(label.strip_prefix("I-")).unwrap_or(label);
        match spans.last_mut() {
            Some((span, open)) if !piece.starts_word || (begun.is_none() && *open == kind) => {
                span.end = piece.span.end;
            }
            _ => spans.push((piece.span.clone(), kind)),
        }
    }
    spans.retain(|(_, kind)| *kind != "O");
    spans
}
