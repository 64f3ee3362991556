//! The loss of a language model, and a whole one at work.

use forge::models::decode::{Sampler, generate};
use forge::models::{Gpt, GptConfig};
use forge::prelude::*;
use forge_harness::{suspect, value};

use crate::layers::{check_all_gradients, compare, loaded};
use crate::recorded;

fn untrained(width: usize, context: usize, dropout: f64) -> Gpt {
    let mut config = GptConfig::default();
    (config.vocab_size, config.n_positions, config.n_embd) = (6, context, width);
    (config.n_layer, config.n_head, config.n_inner) = (1, 2, Some(7));
    config.resid_pdrop = dropout;
    Gpt::new(&config).unwrap()
}

pub fn model() -> Gpt {
    loaded(untrained(8, 4, 0.5), &recorded("gpt weights"), DType::F64)
}

fn check_loss(name: &str) {
    let case = recorded(name);
    let text = case.tensor("text", DType::I64);
    let mistakes = [
        ("summed", "that is the sum, and the loss is the mean"),
        ("last only", "every position predicts its successor, and not just the last"),
        ("unshifted", "each token is predicting itself: shift the targets by one"),
        ("backward", "each token is predicting the one before it"),
    ];
    compare("the loss", &model().loss(&text), &case, &mistakes)
        .input("text", &text)
        .otherwise("flatten the logits and the targets in the same order, and count every token")
        .expect(case.values("y"));
}

pub fn loss_predicts_each_next_token() {
    suspect("`cross_entropy` takes [rows, vocab] and [rows], with a row for each prediction");
    check_loss("short text");
    check_loss("two tokens");
}

pub fn loss_takes_one_token_more_than_the_context() {
    suspect("the last token is only predicted, so do not feed it to the model");
    check_loss("longest text");
}

pub fn loss_trains_the_whole_model() {
    let (model, text) = (model(), Tensor::new([[3i64, 0, 5, 1], [2, 4, 4, 0]]));
    check_all_gradients("the loss", &model, &[], || model.loss(&text));

    manual_seed(0);
    let losses = [(); 2].map(|_| model.loss(&text).item::<f64>());
    let noisy = [model.train().loss(&text), model.loss(&text)].map(|loss| loss.item::<f64>());
    value("two losses in evaluation, and two with dropout", (losses, noisy))
        .otherwise("leave the model in the mode that it is in")
        .expect_that("an equal pair and an unequal one", |(a, b)| a[0] == a[1] && b[0] != b[1]);
}

/// After a 0 comes a 1 or a 2, in turn, so the model must look further back than the last token.
pub fn gpt_learns_a_tune() {
    manual_seed(0);
    let tune: Vec<i64> = [0, 1, 0, 2, 3].repeat(5);
    let text = Tensor::from_vec(tune.windows(9).take(5).flatten().copied().collect(), &[5, 9]);
    let model = untrained(16, 8, 0.0);
    // ANCHOR: tune
    let mut optimizer = Adam::new(model.parameters()).lr(0.01);
    for _ in 0..200 {
        optimizer.zero_grad();
        model.loss(&text).backward();
        optimizer.step();
    }
    let sampler = Sampler::new().temperature(0.2).top_k(2);
    let played: Vec<_> = generate(model.eval().decoder(), &tune[..2], sampler).take(20).collect();
    // ANCHOR_END: tune
    value("the rest of the tune", played).expect(&tune[2..22]);
}
