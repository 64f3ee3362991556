//! Choosing each next token at random.

use std::iter;

use super::{Decoder, single};
use crate::array::{Generator, default_generator};
use crate::autograd::Tensor;

/// The endless continuation of `prompt`, each token worked out when it is asked for.
#[track_caller]
pub fn generate<D: Decoder>(
    mut decoder: D,
    prompt: &[i64],
    sampler: Sampler,
) -> impl Iterator<Item = i64> + use<D> {
    let mut unread = single(prompt);
    iter::repeat_with(move || {
        let token = sampler.sample(&decoder.feed(&unread).squeeze(0));
        unread = single(&[token]);
        token
    })
}

/// A rule for picking a token, given the logits of all.
///
/// ```
/// use forge::Tensor;
/// use forge::models::decode::Sampler;
///
/// let logits = Tensor::new([0.1, 2.0, 1.5, -1.0]);
/// assert_eq!(Sampler::greedy().sample(&logits), 1);
/// assert!([1, 2].contains(&Sampler::new().temperature(0.8).top_k(2).sample(&logits)));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Sampler {
    temperature: f64,
    top_k: Option<usize>,
    top_p: f64,
    generator: Option<Generator>,
}

impl Default for Sampler {
    fn default() -> Self {
        Sampler { temperature: 1.0, top_k: None, top_p: 1.0, generator: None }
    }
}

impl Sampler {
    /// Picks each token with the probability that the model gives it.
    pub fn new() -> Sampler {
        Sampler::default()
    }

    /// Always picks the likeliest token: a temperature of 0.
    pub fn greedy() -> Sampler {
        Sampler::new().temperature(0.0)
    }

    /// Below 1 favours the likely tokens more, and above 1 less.
    #[track_caller]
    pub fn temperature(self, temperature: f64) -> Sampler {
        let valid = temperature >= 0.0 && temperature.is_finite();
        assert!(valid, "Sampler: the temperature must be 0 or more, not {temperature}");
        Sampler { temperature, ..self }
    }

    /// Picks among the `k` likeliest tokens only.
    #[track_caller]
    pub fn top_k(self, k: usize) -> Sampler {
        assert!(k > 0, "Sampler: top_k must be at least 1");
        Sampler { top_k: Some(k), ..self }
    }

    /// Picks among the fewest likeliest tokens whose probabilities add up to `p`: nucleus sampling.
    /// As in `transformers`, it comes after the temperature and [`top_k`](Self::top_k).
    #[track_caller]
    pub fn top_p(self, p: f64) -> Sampler {
        assert!((0.0..=1.0).contains(&p), "Sampler: top_p must be from 0 to 1, not {p}");
        Sampler { top_p: p, ..self }
    }

    /// Draws from `generator`, rather than from the running thread's default one.
    pub fn generator(self, generator: &Generator) -> Sampler {
        Sampler { generator: Some(generator.clone()), ..self }
    }

    /// The chance with which [`sample`](Self::sample) picks each token, for logits of `[vocab]`.
    #[track_caller]
    pub fn probabilities(&self, logits: &Tensor) -> Vec<f64> {
        check_logits(logits);
        if self.temperature == 0.0 {
            return Tensor::arange(0, logits.numel()).eq(logits.argmax()).to_vec();
        }
        let probabilities = token_probabilities(&logits.to_vec(), self.temperature, self.top_k);
        if self.top_p < 1.0 { nucleus(&probabilities, self.top_p) } else { probabilities }
    }

    /// Picks a token, for logits of `[vocab]`.
    #[track_caller]
    pub fn sample(&self, logits: &Tensor) -> i64 {
        check_logits(logits);
        if self.temperature == 0.0 {
            return logits.argmax().item();
        }
        let generator = self.generator.clone().unwrap_or_else(default_generator);
        draw(&self.probabilities(logits), generator.rand(&[]).item()) as i64
    }
}

#[track_caller]
fn check_logits(logits: &Tensor) {
    let shape = logits.shape();
    assert!(matches!(shape, [(1..)]), "Sampler: the logits are {shape:?}, but must be [vocab]");
}

/// The largest probabilities, as many as it takes to reach `top_p`, scaled to add up to 1. The
/// others become 0.
fn nucleus(probabilities: &[f64], top_p: f64) -> Vec<f64> {
    // All the tokens below this hold less than 1 - top_p together, so they need not be sorted.
    let floor = (1.0 - top_p) / (2 * probabilities.len()) as f64;
    let mut likeliest: Vec<usize> = (0..probabilities.len()).collect();
    likeliest.retain(|&token| probabilities[token] >= floor);
    likeliest.sort_by(|&a, &b| probabilities[b].total_cmp(&probabilities[a]));

    let (mut kept, mut total) = (vec![0.0; probabilities.len()], 0.0);
    for token in likeliest {
        kept[token] = probabilities[token];
        total += probabilities[token];
        if total >= top_p {
            break;
        }
    }
    kept.iter().map(|probability| probability / total).collect()
}

/// The softmax of `logits / temperature`, over the `top_k` largest logits. The others get 0.
///
/// A logit that ties with the `top_k`th largest is kept too. `top_k` is at least 1, and if it is
/// `None` or exceeds the number of logits, all are kept. `temperature` is above 0, but may be so
/// small that a plain `exp` would overflow. A logit may be -∞, but not all are. `f64::total_cmp`
/// sorts floats. There may be half a million logits, so it must cost no more than sorting them.
// EXERCISE token_probabilities
fn token_probabilities(logits: &[f64], temperature: f64, top_k: Option<usize>) -> Vec<f64> {
    let floor = match top_k {
        Some(k) if k < logits.len() => {
            *logits.to_vec().select_nth_unstable_by(k - 1, |a, b| b.total_cmp(a)).1
        }
        _ => f64::NEG_INFINITY,
    };
    let max = logits.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let weight =
        |&logit: &f64| if logit < floor { 0.0 } else { ((logit - max) / temperature).exp() };
    let weights: Vec<f64> = logits.iter().map(weight).collect();
    let total: f64 = weights.iter().sum();
    weights.iter().map(|weight| weight / total).collect()
}

/// Turns `uniform`, a random number from `[0, 1)`, into an index that has these probabilities.
///
/// Give each index a stretch of `[0, 1)` as long as its probability. An index of probability 0 must
/// never come out, even if `uniform` is 0, or if rounding leaves the sum a little short of it.
// EXERCISE draw_token
pub fn draw(probabilities: &[f64], uniform: f64) -> usize {
    let (mut chosen, mut covered) = (0, 0.0);
    for (index, &probability) in probabilities.iter().enumerate() {
        if probability > 0.0 && covered <= uniform {
            chosen = index;
        }
        covered += probability;
    }
    chosen
}
