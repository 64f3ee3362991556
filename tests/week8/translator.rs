//! A translator's loss, and a whole one at work.

use forge::data::PaddedDataset;
use forge::models::decode::beam_search;
use forge::models::{Translator, TranslatorConfig};
use forge::prelude::*;
use forge_harness::{suspect, value};

use crate::layers::{STAY_IN_THE_GRAPH, compare, loaded};
use crate::recorded;
use crate::support::gradients;

/// Its padding is 4, and a target starts with 5 and ends with 6. So 0 is a word like any other.
pub fn model() -> Translator {
    let mut config = TranslatorConfig::new(5, 7);
    (config.d_model, config.nhead, config.num_layers, config.dim_feedforward) = (8, 2, 1, 7);
    (config.pad_id, config.start_id, config.end_id, config.dropout) = (4, 5, 6, 0.5);
    loaded(Translator::new(&config).unwrap(), &recorded("translator weights"), DType::F64)
}

fn check_loss(name: &str) {
    suspect("feed all of the target but its last column, and predict all but its first");
    let case = recorded(name);
    let [source, target] = ["source", "target"].map(|name| case.tensor(name, DType::I64));
    let mistakes = [
        ("unshifted", "each token is predicting itself: shift the targets by one"),
        ("padding counted", "the padding is counted in the loss"),
        ("over all places", "divide by the number of real tokens, without the padding"),
        ("by sentence", "the mean is over tokens, so a longer sentence counts for more"),
        ("summed", "that is the sum, and the loss is the mean"),
        ("zero ignored", "the padding is `self.config.pad_id`, which need not be 0"),
        ("end ignored", "the end token counts: predicting it is how the model learns to stop"),
    ];
    compare("the loss", &model().loss(&source, &target), &case, &mistakes)
        .tolerance(1e-5)
        .input("source", &source)
        .input("target", &target)
        .input("(pad, start, end)", (4, 5, 6))
        .otherwise("a place counts if the token to be predicted there is not padding")
        .expect(case.values("y"));
}

pub fn translation_loss_predicts_each_next_token() {
    check_loss("full sentences");
}

pub fn translation_loss_leaves_out_padding() {
    check_loss("padded sentences");
}

pub fn translation_loss_trains_both_halves() {
    let (model, case) = (model(), recorded("padded sentences"));
    let [source, target] = ["source", "target"].map(|name| case.tensor(name, DType::I64));
    let mut parameters = model.named_parameters();
    parameters.retain(|(name, _)| name.contains("tokens") || name.starts_with("head"));
    let inputs: Vec<_> = parameters.iter().map(|(name, x)| (name.as_str(), &**x)).collect();
    gradients("the loss", &inputs, || model.loss(&source, &target))
        .otherwise(STAY_IN_THE_GRAPH)
        .check();

    manual_seed(0);
    model.train();
    value("two losses with dropout", [(); 2].map(|_| model.loss(&source, &target).item::<f64>()))
        .otherwise("leave the model in the mode that it is in")
        .expect_that("two that differ", |[a, b]| a != b);
}

pub fn translator_learns_to_reverse() {
    manual_seed(0);
    let sentences: [&[i64]; 6] = [&[3, 4, 5], &[5, 4], &[4, 5, 3, 3], &[3], &[5, 3, 4], &[4, 5]];
    let reversed = sentences.map(|words| words.iter().rev().copied().collect::<Vec<_>>());
    let pair = |i: usize| (sentences[i].to_vec(), [&[1], &reversed[i][..], &[2]].concat());
    let loader = DataLoader::new(PaddedDataset::new((0..6).map(pair).collect(), 0), 6);
    let (source, target) = loader.iter().next().unwrap();

    // ANCHOR: reverse
    let mut config = TranslatorConfig::new(6, 6);
    (config.d_model, config.num_layers, config.dim_feedforward) = (16, 1, 32);
    let model = Translator::new(&config).unwrap();
    let mut optimizer = Adam::new(model.parameters()).lr(0.01);
    for _ in 0..200 {
        optimizer.zero_grad();
        model.loss(&source, &target).backward();
        optimizer.step();
    }
    let translations = model.eval().translate(&source, 8);
    // ANCHOR_END: reverse
    value("the greedy translations", translations).expect(&reversed);
    let beams = beam_search(model.decoder(&source.slice(0, ..1)), &[1], 2, 3, 8);
    value("the best beam", &beams[0].tokens).expect(&reversed[0]);
}
