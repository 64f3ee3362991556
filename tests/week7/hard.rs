//! Each exercise on the shared hard cases, and on random ones.

use forge::models::decode::{Sampler, draw};
use forge::prelude::*;
use forge_harness::{numbers, suspect, value};

use crate::from_pytorch::shaped;
use crate::layers::check_dtype;
use crate::support::{grad_of, hard};

pub fn embedding_takes_any_ids() {
    for (shape, mut dice) in hard::shapes(10) {
        let (rows, width) = (dice.pick(&[1, 3, 4]), dice.pick(&[1, 2, 3]));
        let (ids, padding) = (dice.ids(rows, &shape), dice.below(rows));
        let layer = Embedding::new(rows, width).padding_idx(padding);
        no_grad(|| {
            layer.weight.copy_(
                &(Tensor::arange(1, rows + 1).unsqueeze(1) * 10 + Tensor::arange(0, width))
                    .to(DType::F32),
            )
        });
        suspect(&format!(
            "the ids are {shape:?}, the table is {:?}, and it has padding",
            [rows, width]
        ));
        let y = layer.forward(&ids);
        shaped("the embedding", &y, &[&shape[..], &[width]].concat())
            .input("ids", &ids)
            .input("weight", layer.weight.value())
            .otherwise("with padding too, each id picks its whole row, whatever that holds")
            .expect(((ids.unsqueeze(-1) + 1) * 10 + Tensor::arange(0, width)).to_vec::<f64>());
        check_dtype("the embedding", &y, DType::F32);
        if ids.numel() > 0 {
            y.sum().backward();
            let uses = |id| if id == padding { 0.0 } else { ids.eq(id).sum().item() };
            numbers(
                "the gradient of the weight, from an upstream of ones",
                grad_of("the weight", &layer.weight),
            )
            .input("ids", &ids)
            .input("padding_idx", padding)
            .otherwise("each row gets one gradient for each use, but the padding row gets none")
            .expect(Vec::from_iter((0..rows).map(|id| vec![uses(id); width])));
        }
    }
}

pub fn layer_norm_takes_any_row() {
    let scaled = hard::SCALES.map(|scale| (DType::F64, 0.0, scale));
    for (dtype, mean, scale) in
        hard::LARGE_MEANS.map(|(dtype, mean)| (dtype, mean, 1.0)).into_iter().chain(scaled)
    {
        for (len, mut dice) in hard::lengths().filter(|&(len, _)| len > 1) {
            let mut whole = dice.whole(len);
            whole[len - 1] = 12.0;
            let row = (Tensor::new(whole) * scale + mean).to(dtype);
            let y = crate::vectors::normalized(&row, scale * scale * 1e-9).to(DType::F64);
            numbers(
                "the mean and the mean square of the result",
                [y.mean().item::<f64>(), y.square().mean().item()],
            )
            .input("row", &row)
            .tolerance(if mean == 0.0 { 1e-6 } else { 1e-2 })
            .mistake_if(
                !y.isfinite().all(),
                "`out` arrives holding leftovers, here NaN: assign to it, as 0 × NaN is NaN",
            )
            .otherwise("subtract the mean first, let every value count, and use `eps` as it is")
            .expect([0.0, 1.0]);
        }
    }
}

pub fn causal_mask_takes_any_sizes() {
    for mut dice in hard::cases(60) {
        let [queries, keys, past] = [(); 3].map(|()| dice.below(6));
        suspect(&format!("queries, keys and past are {queries}, {keys} and {past}"));
        let row = |query: usize| format!("{:.<keys$.keys$}", "#".repeat(past + query + 1));
        value("the mask", crate::attention::drawn(queries, keys, past))
            .input("(queries, keys, past)", (queries, keys, past))
            .otherwise(
                "query i stands at position past + i, however many queries and keys there are",
            )
            .expect(Vec::from_iter((0..queries).map(row)).join(" "));
    }
}

pub fn attention_takes_any_sizes() {
    for mut dice in hard::cases(30) {
        let [queries, keys] = [(); 2].map(|()| dice.pick(&[1, 2, 3, 4]));
        let (leading, root) =
            (dice.pick(&[&[][..], &[1], &[2], &[2, 2], &[2, 1, 3]]), dice.pick(&[1, 2, 3]));
        let [query, key] =
            [queries, keys].map(|count| dice.tensor(&[leading, &[count, root * root]].concat()));
        let shape = [leading, &[queries, keys]].concat();
        let bias_shape = dice.shrunk(&shape);
        let bias = dice.tensor(&bias_shape);
        let weights = crate::attention::weights(&query, &key, AttentionMask::none().bias(&bias));
        let check = |what: &str, actual: Tensor| {
            numbers(what, actual.to_vec::<f64>())
                .input(
                    "the shapes of query, key and bias",
                    [query.shape(), key.shape(), bias.shape()],
                )
                .otherwise("any size may be 1, the bias broadcasts, and d is the last dim")
        };
        value("the shape of the weights", weights.shape()).expect(&shape[..]);
        check("the sum of each row", weights.sum_dim(-1, false))
            .expect(vec![1.0; weights.numel() / keys]);
        // Against the first key, a key's odds tell how much better it matches.
        let over_first = |x: Tensor, dim| &x - x.slice(dim, ..1);
        let gaps =
            (query.unsqueeze(-2) * over_first(key.clone(), -2).unsqueeze(-3)).sum_dim(-1, false);
        check(
            "√d times the log-odds against the first key, less the bias",
            over_first(weights.log() - &bias, -1) * root,
        )
        .expect(gaps.to_vec::<f64>());
    }
}

pub fn multi_head_takes_any_sizes() {
    manual_seed(0);
    for mut dice in hard::cases(12) {
        let [batch, queries, keys] = [(); 3].map(|()| dice.pick(&[1, 2, 3]));
        let heads = dice.pick(&[1, 2, 3, 6]);
        let layer = MultiheadAttention::new(6, heads);
        layer.to(DType::F64);
        let (query, key, none) = (
            dice.tensor(&[batch, queries, 6]),
            dice.tensor(&[batch, keys, 6]),
            AttentionMask::none(),
        );
        suspect(&format!(
            "the queries are {:?} and the keys {:?}, for {heads} heads",
            query.shape(),
            key.shape()
        ));
        let mut cache = KvCache::new();
        let y = layer.forward_cached(&query, &key, &key, &none, &mut cache);
        value("the length of the cache", cache.len())
            .otherwise("append to the cache even when it is empty")
            .expect(keys);

        let (last, own) = (query.slice(0, -1..).slice(1, -1..), key.slice(0, -1..));
        shaped(
            "the output for the last query alone",
            &layer.forward(&last, &own, &own, &none),
            &[1, 1, 6],
        )
        .otherwise("each query of each sequence has an output of its own")
        .expect(y.select(0, -1).select(0, -1).to_vec::<f64>());
        let advice = "there may be no new keys, and then all of them come from the cache";
        suspect(advice);
        let nothing = key.slice(1, ..0);
        shaped(
            "the output from the cache alone",
            &layer.forward_cached(&query, &nothing, &nothing, &none, &mut cache),
            query.shape(),
        )
        .otherwise(advice)
        .expect(y.to_vec::<f64>());
    }
}

pub fn loss_takes_any_text() {
    let model = crate::gpt::model();
    for mut dice in hard::cases(10) {
        let [batch, time] = [dice.pick(&[2, 3, 4]), dice.pick(&[2, 3, 4, 5])];
        let text = dice.ids(6, &[time, batch]).t();
        suspect(&format!("the text is {:?}, and is not contiguous", text.shape()));
        let alone =
            (0..batch).map(|row| model.loss(&text.narrow(0, row, 1).contiguous()).item::<f64>());
        shaped("the loss, beside the mean of each row's own,", &model.loss(&text), &[])
            .input("text", &text)
            .otherwise("every token of every row counts the same, and no row predicts the next row")
            .expect(alone.sum::<f64>() / batch as f64);
    }
}

/// Checks the probabilities by their sum, by which are 0, and by their odds against the largest.
#[track_caller]
fn check_top_k(logits: &[f64], temperature: f64, k: usize, kept: impl Fn(f64) -> bool) {
    let found = Sampler::new()
        .temperature(temperature)
        .top_k(k)
        .probabilities(&Tensor::new(logits.to_vec()));
    let largest = |values: &[f64]| values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let (top, best) = (largest(logits), largest(&found));
    let check = |what: &str, actual: Vec<f64>| {
        numbers(what, actual)
            .input("logits", &logits[..logits.len().min(70)])
            .input("(temperature, top_k)", (temperature, k))
            .otherwise(
                "keep the logits that fewer than `top_k` others exceed, each in its own place",
            )
    };
    check("the sum of the probabilities", vec![found.iter().sum()]).expect(1.0);
    let gap = |&logit: &f64| if kept(logit) { logit - top } else { f64::NEG_INFINITY };
    check(
        "the log-odds against the likeliest, times the temperature",
        found.iter().map(|p| (p / best).ln() * temperature).collect(),
    )
    .expect(Vec::from_iter(logits.iter().map(gap)));
}

pub fn top_k_takes_any_logits() {
    for mut dice in hard::cases(100) {
        // Logits from 0 down, with ties, each made together with its rank.
        let (len, mut ranked) = (dice.pick(&hard::LENGTHS[..14]), vec![(0.0, 0)]);
        for place in 1..len {
            let (before, rank) = ranked[place - 1];
            let logit = before
                - dice.pick(&[
                    0.0,
                    0.25,
                    1.0,
                    1.0,
                    if place > len / 2 { f64::INFINITY } else { 0.5 },
                ]);
            ranked.push((logit, if logit == before { rank } else { place }));
        }
        let (k, shift) = (1 + dice.below(len + 1), dice.pick(&[0.0, 3.0, 1e4, -1e4]));
        let logits = Vec::from_iter(dice.order(len).into_iter().map(|i| ranked[i].0 + shift));
        let kept =
            |logit: f64| ranked.iter().any(|&(other, rank)| other + shift == logit && rank < k);
        check_top_k(&logits, dice.pick(&[0.5, 1.0, 3.0]), k, kept);
    }
}

/// Plain floats cannot count what is done with them. But a method that compares every pair needs
/// 10¹¹ steps here, which no machine takes within a test's limit, while sorting needs 10⁷.
pub fn top_k_takes_a_large_vocabulary() {
    const VOCAB: usize = 1 << 19;
    suspect(
        "there are 524,288 logits: find the kth largest once, by sorting or selecting, and do not count the larger ones for each",
    );
    for (k, stride) in [(50, 1), (VOCAB / 2, 300_007)] {
        let logits = Vec::from_iter((0..VOCAB).map(|i| (i * stride % VOCAB) as f64));
        let found = Sampler::new().temperature(1e5).top_k(k).probabilities(&Tensor::new(logits));
        value(
            format!("the number of tokens that a top_k of {k} keeps"),
            found.iter().filter(|&&p| p > 0.0).count(),
        )
        .expect(k);
    }
}

pub fn draws_take_any_probabilities() {
    for (len, mut dice) in
        hard::lengths().chain(hard::lengths().map(|(len, _)| len).zip(hard::cases(32).skip(16)))
    {
        // Each probability is a whole number of 64ths, so the middle of each 64th has one owner.
        let mut parts = vec![0; len];
        let possible = [(); 5].map(|()| dice.below(len));
        (0..64).for_each(|_| parts[dice.pick(&possible)] += 1);
        let probabilities = Vec::from_iter(parts.iter().map(|&part| f64::from(part) / 64.0));
        suspect(&format!("the result must be an index of {probabilities:?}"));
        let mut drawn = vec![0; len];
        (0..64).for_each(|part| drawn[draw(&probabilities, (f64::from(part) + 0.5) / 64.0)] += 1);
        value("how many 64ths of [0, 1) give each index", drawn)
            .otherwise("each index has a stretch as long as its probability")
            .expect(&parts[..]);
        for uniform in (0..64).map(|part| f64::from(part) / 64.0).chain([1f64.next_down()]) {
            value(format!("the index for {uniform:?}"), draw(&probabilities, uniform))
                .input("probabilities", &probabilities)
                .otherwise("an index of probability 0 has no stretch, even at an edge")
                .expect_that("one that is possible", |&index| parts[index] > 0);
        }
    }
}
