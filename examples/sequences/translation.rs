//! Training a translator and testing it: the loop of `numbers` and `translate`.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::time::Instant;

use anyhow::{Result, ensure};
use forge::data::{PaddedDataset, pad_sequence};
use forge::models::{Translator, decode};
use forge::prelude::*;

use super::trainer::Trainer;
use super::{Tokenizer, add_attention};
use crate::common::report::Outputs;

/// A sentence and its translation.
pub type Pair = (String, String);

/// The first tokens of every vocabulary. Their ids are the defaults of `TranslatorConfig`.
pub const SPECIAL_TOKENS: [&str; 4] = ["<pad>", "<start>", "<end>", "<unk>"];
const PAD: i64 = 0;
const START: i64 = 1;
const END: i64 = 2;
pub const UNKNOWN: i64 = 3;

/// Pairs to learn from, and pairs to test on: a tenth of the sources, or 500 if that is fewer.
///
/// A source with several translations falls wholly on one side, so no test has been seen.
pub fn split(pairs: Vec<Pair>) -> Result<[Vec<Pair>; 2]> {
    let mut sources: Vec<_> = pairs.iter().map(|pair| pair.0.clone()).collect();
    sources.sort();
    sources.dedup();
    let count = sources.len();
    ensure!(count >= 2, "training needs at least 2 different sentences, but there are {count}");
    let order = Generator::new(0).randperm(count).to_vec::<i64>();
    let held_out: HashSet<_> =
        order[..(count / 10).clamp(1, 500)].iter().map(|&i| &sources[i as usize]).collect();
    let (test, train) = pairs.into_iter().partition(|pair| held_out.contains(&pair.0));
    Ok([train, test])
}

/// A model with its two tokenizers.
pub struct Translation<T> {
    pub model: Translator,
    pub source: T,
    pub target: T,
}

impl<T: Tokenizer> Translation<T> {
    fn source_ids(&self, text: &str) -> Result<Vec<i64>> {
        Ok([self.source.encode(text)?, vec![END]].concat())
    }

    fn ids(&self, (source, target): &Pair) -> Result<(Vec<i64>, Vec<i64>)> {
        Ok((
            self.source_ids(source)?,
            [vec![START], self.target.encode(target)?, vec![END]].concat(),
        ))
    }

    pub fn batches(&self, pairs: &[Pair], size: usize) -> Result<DataLoader<PaddedDataset>> {
        let ids = pairs.iter().map(|pair| self.ids(pair)).collect::<Result<_>>()?;
        Ok(DataLoader::new(PaddedDataset::new(ids, PAD), size))
    }

    /// The best translation that a beam of this width finds.
    pub fn translate(&self, text: &str, width: usize) -> Result<String> {
        let source = Tensor::new(self.source_ids(text)?).unsqueeze(0);
        let decoder = self.model.decoder(&source);
        let found = decode::beam_search(decoder, &[START], END, width, longest_output(&source));
        self.target.decode(&found[0].tokens)
    }

    /// Trains through `epochs`, calling `keep` after each, and prints how well the model does.
    pub fn fit(
        &self,
        trainer: &mut Trainer,
        epochs: RangeInclusive<usize>,
        (train, test): (DataLoader<PaddedDataset>, &[Pair]),
        outputs: &Outputs,
        keep: impl Fn(&Trainer, usize) -> Result<()>,
    ) -> Result<()> {
        let (mut recorder, train) = (outputs.start("epoch")?, train.shuffle(true));
        recorder.resume_at(*epochs.start());
        for epoch in epochs.clone() {
            let (label, start) = (format!("epoch {epoch}/{}", epochs.end()), Instant::now());
            let loss = trainer.run(&label, train.iter(), |(x, y)| self.model.loss(&x, &y))?;
            keep(trainer, epoch)?;
            let (test_loss, exact) = (self.loss(test)?, exact_share(&self.answers(test)?, test));
            println!(
                "{label}  train loss {loss:.4}  test loss {test_loss:.4}  exact {exact:.4}  {:.1} s",
                start.elapsed().as_secs_f64()
            );
            let figures =
                [("train loss", loss), ("test loss", test_loss), ("test accuracy", exact)];
            recorder.record(epoch, &figures)?;
        }

        self.model.eval();
        let answers = self.answers(test)?;
        let line = |i: usize| format!("{} -> {}\n", test[i].0, answers[i]);
        let samples: String = (0..test.len()).step_by(test.len().div_ceil(5)).map(line).collect();
        let (source, mut target) = self.ids(&test[test.len() / 2])?;
        recorder.finish("A translator", |report| {
            let keys: Vec<_> = source.iter().map(|&id| self.source.label(id)).collect();
            let queries: Vec<_> = target[1..].iter().map(|&id| self.target.label(id)).collect();
            target.pop();
            let [source, target] = [source, target].map(|ids| Tensor::new(ids).unsqueeze(0));
            let (_, maps) = record_attention(|| no_grad(|| self.model.forward(&source, &target)));
            // The encoder's come first. Then each decoder layer looks back, and then across.
            let across = maps[self.model.config().num_layers..].iter().skip(1).step_by(2);
            let caption = "Each row is a token being written. It is darkest at the words it reads.";
            add_attention(
                report.text("Unseen sentences", &samples),
                caption,
                across,
                [&queries, &keys],
            )
        })?;
        let exact = exact_share(&answers, test);
        println!("{samples}exactly right {exact:.4} of {} unseen sentences", test.len());
        Ok(())
    }

    /// The mean loss of a target token.
    fn loss(&self, pairs: &[Pair]) -> Result<f64> {
        let (mut total, mut tokens) = (0.0, 0.0);
        for (source, target) in &self.batches(pairs, 100)? {
            let count = target.slice(1, 1..).ne(PAD).sum().item::<f64>();
            total += no_grad(|| self.model.loss(&source, &target)).item::<f64>() * count;
            tokens += count;
        }
        Ok(total / tokens)
    }

    /// The greedy translation of each pair's source.
    fn answers(&self, pairs: &[Pair]) -> Result<Vec<String>> {
        let mut answers = Vec::new();
        for batch in pairs.chunks(100) {
            let ids = batch.iter().map(|pair| self.source_ids(&pair.0));
            let source = pad_sequence(&ids.collect::<Result<Vec<_>>>()?, PAD).into();
            for ids in self.model.translate(&source, longest_output(&source)) {
                answers.push(self.target.decode(&ids)?);
            }
        }
        Ok(answers)
    }
}

/// Where to cut off a model that rambles.
fn longest_output(source: &Tensor) -> usize {
    3 * source.size(1) + 10
}

fn exact_share(answers: &[String], pairs: &[Pair]) -> f64 {
    let right = answers.iter().zip(pairs).filter(|(answer, pair)| **answer == pair.1);
    right.count() as f64 / pairs.len() as f64
}
