//! What `numbers` and `translate` share: batches of sentences, a step for each, and the test.

pub mod numbers;

use std::collections::HashSet;

use anyhow::{Result, ensure};
use forge::data::{PaddedDataset, pad_sequence};
use forge::models::{Translator, decode};
use forge::prelude::*;
use forge::train::{Epoch, Run};
use forge::viz::attention_maps;

/// A sentence and its translation.
pub type Pair = (String, String);

/// The first tokens of every vocabulary. Their ids are the defaults of `TranslatorConfig`.
pub const SPECIAL_TOKENS: [&str; 4] = ["<pad>", "<start>", "<end>", "<unk>"];
const PAD: i64 = 0;
const START: i64 = 1;
const END: i64 = 2;

/// Turns text into token ids, and back.
pub trait Tokenizer {
    fn vocab_size(&self) -> usize;
    fn encode(&self, text: &str) -> Result<Vec<i64>>;
    fn decode(&self, ids: &[i64]) -> Result<String>;
    /// One token as it stands in the vocabulary, to label a picture.
    fn label(&self, id: i64) -> String;
}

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

/// The learning rate of a step, as Transformers like it: up in a line to `peak` over the first
/// twentieth of the run, and down in a line to 0 at its end.
pub fn learning_rate(peak: f64, step: usize, steps: usize) -> f64 {
    let progress = (step as f64 + 0.5) / steps as f64;
    peak * (progress / 0.05).min((1.0 - progress) / 0.95)
}

/// Takes a clipped step on each batch, and returns the mean loss. `rate` gives the learning rate of
/// each step of the whole run.
pub fn train_epoch(
    model: &Translator,
    optimizer: &mut AdamW,
    batches: &DataLoader<PaddedDataset>,
    epoch: Epoch,
    rate: impl Fn(usize) -> f64,
) -> Result<f64> {
    let (first_step, mut total) = ((epoch.number() - 1) * batches.len(), 0.0);
    model.train();
    for (step, (source, target)) in (first_step..).zip(epoch.progress(batches)) {
        let loss = model.loss(&source, &target);
        total += loss.item::<f64>();
        ensure!(total.is_finite(), "the loss is {total} at {epoch}: lower the learning rate");
        optimizer.zero_grad();
        loss.backward();
        clip_grad_norm(&model.parameters(), 1.0);
        optimizer.set_lrs(&[rate(step)]);
        optimizer.step();
    }
    Ok(total / batches.len() as f64)
}

/// How a model does on pairs that it has not seen.
pub struct Score {
    /// The mean loss of a target token.
    pub loss: f64,
    /// The share of translations that are right to the letter.
    pub exact: f64,
    /// A few sources with the model's translations, a line for each.
    pub samples: String,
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
        let target = [vec![START], self.target.encode(target)?, vec![END]].concat();
        Ok((self.source_ids(source)?, target))
    }

    pub fn batches(&self, pairs: &[Pair], size: usize) -> Result<DataLoader<PaddedDataset>> {
        let ids = pairs.iter().map(|pair| self.ids(pair)).collect::<Result<_>>()?;
        Ok(DataLoader::new(PaddedDataset::new(ids, PAD), size))
    }

    /// The best translation that a beam of this width finds.
    pub fn translate(&self, text: &str, width: usize) -> Result<String> {
        let source = Tensor::new(self.source_ids(text)?).unsqueeze(0);
        let decoder = self.model.eval().decoder(&source);
        let found = decode::beam_search(decoder, &[START], END, width, longest_output(&source));
        self.target.decode(&found[0].tokens)
    }

    /// Tests the model, with greedy decoding.
    pub fn evaluate(&self, pairs: &[Pair], batch_size: usize) -> Result<Score> {
        self.model.eval();
        let (mut total, mut tokens) = (0.0, 0.0);
        for (source, target) in &self.batches(pairs, batch_size)? {
            let count = target.slice(1, 1..).ne(PAD).sum().item::<f64>();
            total += no_grad(|| self.model.loss(&source, &target)).item::<f64>() * count;
            tokens += count;
        }

        let mut answers = Vec::new();
        for batch in pairs.chunks(batch_size) {
            let ids = batch.iter().map(|pair| self.source_ids(&pair.0));
            let source = pad_sequence(&ids.collect::<Result<Vec<_>>>()?, PAD).into();
            for ids in self.model.translate(&source, longest_output(&source)) {
                answers.push(self.target.decode(&ids)?);
            }
        }
        let answered = || pairs.iter().zip(&answers);
        let right = answered().filter(|((_, target), answer)| target == *answer).count();
        let samples = answered().step_by(pairs.len().div_ceil(5));
        Ok(Score {
            loss: total / tokens,
            exact: right as f64 / pairs.len() as f64,
            samples: samples
                .map(|((source, _), answer)| format!("{source} -> {answer}\n"))
                .collect(),
        })
    }

    /// Writes the run's report, with what the decoder reads as it translates one of the pairs.
    pub fn write_report(&self, run: &Run, pairs: &[Pair], score: &Score) -> Result<()> {
        let (source, mut target) = self.ids(&pairs[pairs.len() / 2])?;
        let keys: Vec<_> = source.iter().map(|&id| self.source.label(id)).collect();
        let queries: Vec<_> = target[1..].iter().map(|&id| self.target.label(id)).collect();
        target.pop();
        let [source, target] = [source, target].map(|ids| Tensor::new(ids).unsqueeze(0));

        Ok(run.write_report("A translator", |page| {
            let (_, maps) = record_attention(|| no_grad(|| self.model.forward(&source, &target)));
            // The encoder's come first. Then each decoder layer looks back, and then across.
            let across = maps[self.model.config().num_layers..].iter().skip(1).step_by(2);
            let mut page = page.text("Unseen sentences", &score.samples);
            for (layer, weights) in (1..).zip(across) {
                page = page.picture(
                    &format!("Attention in layer {layer}"),
                    "Each row is a token being written. It is darkest at the words it reads.",
                    &attention_maps(&weights.squeeze(0), &queries, &keys),
                );
            }
            page
        })?)
    }
}

/// Where to cut off a model that rambles.
fn longest_output(source: &Tensor) -> usize {
    3 * source.size(1) + 10
}
