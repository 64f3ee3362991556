//! Looking for the likeliest continuation.

use super::{Decoder, single};
use crate::autograd::Tensor;

/// Continues each row of `prompts`, `[batch, time]`, with its likeliest token at every step.
///
/// Feed the prompts, and from then on only the newest token of each row, as `[batch, 1]`. A row's
/// result is its new tokens before its first `end`, or its first `max_tokens` if that is fewer.
/// Rows end at different steps, and those that have ended may be fed anything. Stop feeding as
/// soon as all have ended, and feed at most `max_tokens` times. Of equal logits the first wins, as
/// in `argmax_dim`.
// EXERCISE greedy_decode
pub fn greedy(
    mut decoder: impl Decoder,
    prompts: &Tensor,
    end: i64,
    max_tokens: usize,
) -> Vec<Vec<i64>> {
    let (mut rows, mut ended) = (vec![Vec::new(); prompts.size(0)], vec![false; prompts.size(0)]);
    let mut unread = prompts.clone();
    for _ in 0..max_tokens {
        if !ended.contains(&false) {
            break;
        }
        unread = decoder.feed(&unread).argmax_dim(1, true); // [batch, 1]
        for (i, token) in unread.to_vec::<i64>().into_iter().enumerate() {
            ended[i] |= token == end;
            if !ended[i] {
                rows[i].push(token);
            }
        }
    }
    rows
}

/// One continuation that [`beam_search`] found.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Hypothesis {
    /// The new tokens, without the end token.
    pub tokens: Vec<i64>,
    /// The sum of their log-probabilities, and of the end token's if it came.
    pub log_probability: f64,
    /// Whether the end token came within `max_tokens`.
    pub ended: bool,
}

impl Hypothesis {
    /// The mean log-probability of a token. The sum would always favour short sequences.
    pub fn score(&self) -> f64 {
        self.log_probability / (self.tokens.len() + usize::from(self.ended)).max(1) as f64
    }
}

/// Up to `width` continuations of one prompt, the best [`score`](Hypothesis::score) first.
///
/// Each step keeps the likeliest extensions of the sequences so far. A sequence that ends keeps its
/// place among the `width`, so the beam narrows. A width of 1 is [`greedy`].
#[track_caller]
pub fn beam_search(
    mut decoder: impl Decoder,
    prompt: &[i64],
    end: i64,
    width: usize,
    max_tokens: usize,
) -> Vec<Hypothesis> {
    assert!(width > 0, "beam_search: the width must be at least 1");
    let (mut beams, mut found) = (vec![Hypothesis::default()], Vec::new());
    let mut unread = single(prompt);
    for _ in 0..max_tokens {
        let so_far: Vec<f64> = beams.iter().map(|beam| beam.log_probability).collect();
        let extensions = best_extensions(&so_far, &decoder.feed(&unread), width - found.len());
        let (parents, mut rows, mut newest) = (std::mem::take(&mut beams), Vec::new(), Vec::new());
        for Extension { beam, token, log_probability } in extensions {
            let mut tokens = parents[beam].tokens.clone();
            if token == end {
                found.push(Hypothesis { tokens, log_probability, ended: true });
            } else {
                tokens.push(token);
                beams.push(Hypothesis { tokens, log_probability, ended: false });
                rows.push(beam as i64);
                newest.push(token);
            }
        }
        if beams.is_empty() {
            break;
        }
        decoder.select(&Tensor::new(rows));
        unread = Tensor::new(newest).unsqueeze(1);
    }
    found.append(&mut beams);
    found.sort_by(|a, b| b.score().total_cmp(&a.score()));
    found
}

/// A beam with one more token.
#[derive(Debug)]
struct Extension {
    beam: usize,
    token: i64,
    /// Of the whole sequence.
    log_probability: f64,
}

/// The `count` likeliest ways to extend any beam by one token, or all if there are fewer.
///
/// `so_far[b]` is the log-probability of beam `b`, and row `b` of `logits`, `[beams, vocab]`, scores
/// its next token. Those are not log-probabilities yet: see [`Tensor::log_softmax`]. All beams
/// compete, so one may be extended several times and another not at all. The order of the result is
/// free. The vocabulary may have 250,000 tokens, so it must cost no more than sorting the totals.
// EXERCISE beam_step
fn best_extensions(so_far: &[f64], logits: &Tensor, count: usize) -> Vec<Extension> {
    let totals = logits.log_softmax(1) + Tensor::new(so_far.to_vec()).unsqueeze(1);
    let (best, places) = totals.flatten(0, 1).topk(count.min(totals.numel()), 0);
    let vocab = logits.size(1) as i64;
    let extension = |(place, log_probability): (i64, f64)| Extension {
        beam: (place / vocab) as usize,
        token: place % vocab,
        log_probability,
    };
    places.to_vec().into_iter().zip(best.to_vec()).map(extension).collect()
}
