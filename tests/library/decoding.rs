//! Sampling and searching, against running the whole model afresh at every step.

use forge::models::Gpt;
use forge::models::decode::{self, Decoder, Sampler};
use forge::prelude::*;

use crate::models::{gpt_config, translator};
use crate::pytorch::filled;

/// A GPT of 7 tokens and a context of 6, whose choices depend strongly on its input.
fn gpt() -> Gpt {
    let model = filled(Gpt::new(&gpt_config()).unwrap(), DType::F64);
    no_grad(|| model.parameters().iter().for_each(|x| x.copy_(&(x * 4))));
    model.eval();
    model
}

fn row(tokens: &[i64]) -> Tensor {
    Tensor::new(tokens.to_vec()).unsqueeze(0)
}

/// The log-probability of `tokens[1..]`, from the logits that follow each of `tokens`.
fn log_probability(tokens: &[i64], forward: impl Fn(&Tensor) -> Tensor) -> f64 {
    let log_p = forward(&row(&tokens[..tokens.len() - 1])).log_softmax(2);
    log_p.gather(2, &row(&tokens[1..]).unsqueeze(2)).sum().item()
}

#[test]
fn a_gpt_restarts_from_half_its_context_when_that_is_full() {
    let (model, text) = (gpt(), [3, 1, 4, 1, 5, 2, 6, 5, 3, 5, 0, 2]);
    let mut decoder = model.decoder();
    for (i, start) in [0, 0, 0, 0, 0, 0, 4, 4, 4, 4, 8, 8].into_iter().enumerate() {
        let afresh = model.forward(&row(&text[start..=i])).select(1, -1);
        assert!(decoder.feed(&row(&text[i..=i])).allclose(&afresh, 0.0, 1e-12), "token {i}");
    }
    let afresh = model.forward(&row(&text[6..])).select(1, -1);
    assert!(model.decoder().feed(&row(&text)).allclose(&afresh, 0.0, 1e-12));
}

#[test]
fn every_way_to_be_greedy_agrees() {
    let model = gpt();
    for first in 0..7 {
        let mut text = vec![first];
        for _ in 0..5 {
            text.push(model.forward(&row(&text)).select(1, -1).argmax().item());
        }
        for sampler in [Sampler::greedy(), Sampler::new().top_k(1)] {
            let tokens: Vec<_> =
                decode::generate(model.decoder(), &[first], sampler).take(5).collect();
            assert_eq!(tokens, text[1..]);
        }
        let end = text[5];
        let before_end = text[1..].split(|&token| token == end).next().unwrap();
        assert_eq!(decode::greedy(model.decoder(), &row(&[first]), end, 5)[0], before_end);
        assert_eq!(decode::beam_search(model.decoder(), &[first], end, 1, 5)[0].tokens, before_end);
    }
}

#[test]
fn a_wide_beam_scores_every_sequence_as_the_model_does() {
    fn check(decoder: impl Decoder, vocab: usize, forward: impl Fn(&Tensor) -> Tensor) {
        let found = decode::beam_search(decoder, &[1], 2, 1000, 3);
        let words = vocab - 1;
        assert_eq!(found.len(), 1 + words + words.pow(2) + words.pow(3));
        assert!(found.is_sorted_by(|a, b| a.score() >= b.score()));
        for one in found {
            let tokens = [&[1][..], &one.tokens, &[2][..one.ended.into()]].concat();
            assert!((one.log_probability - log_probability(&tokens, &forward)).abs() < 1e-10);
        }
    }
    let model = gpt();
    check(model.decoder(), 7, |ids| model.forward(ids));
    let (model, source) = (filled(translator(), DType::F64), row(&[3, 4, 2, 0]));
    check(model.decoder(&source), 6, |ids| model.forward(&source.slice(1, ..3), ids));
}

#[test]
fn samples_follow_the_tempered_top_k() {
    let logits = Tensor::new([3.0, 1.0, 0.5, 2.0]).log();
    let sampler = Sampler::new().temperature(0.5).top_k(3).generator(&Generator::new(0));
    let wanted = Tensor::new([9.0, 1.0, 0.0, 4.0]) / 14;
    assert!(Tensor::new(sampler.probabilities(&logits)).allclose(&wanted, 1e-6, 0.0));
    let mut counts = [0.0; 4];
    (0..5000).for_each(|_| counts[sampler.sample(&logits) as usize] += 1.0);
    assert!((Tensor::new(counts) / 5000).allclose(&wanted, 0.15, 0.0), "{counts:?}");
}

#[test]
fn top_p_keeps_the_fewest_tokens_that_reach_it() {
    let logits = Tensor::new([0.1f64, 0.4, 0.0, 0.3, 0.2]).log();
    let check = |sampler: Sampler, weights: [f64; 5]| {
        let (chances, total) = (sampler.probabilities(&logits), weights.iter().sum::<f64>());
        let close =
            chances.iter().zip(weights).all(|(p, weight)| (p - weight / total).abs() < 1e-6);
        assert!(close, "{chances:?}");
    };
    check(Sampler::new().top_p(0.0), [0.0, 4.0, 0.0, 0.0, 0.0]);
    check(Sampler::new().top_p(0.69), [0.0, 4.0, 0.0, 3.0, 0.0]);
    check(Sampler::new().top_p(0.71), [0.0, 4.0, 0.0, 3.0, 2.0]);
    check(Sampler::new().top_p(0.999), [1.0, 4.0, 0.0, 3.0, 2.0]);
    // It judges what top_k and the temperature have left.
    check(Sampler::new().top_p(0.71).top_k(3), [0.0, 4.0, 0.0, 3.0, 0.0]);
    check(Sampler::new().top_p(0.71).temperature(0.5), [0.0, 16.0, 0.0, 9.0, 0.0]);
}
