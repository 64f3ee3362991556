//! The loops that train and evaluate, watched by a model and an optimizer that take notes.

use std::f64::consts::LN_2;
use std::sync::Mutex;

use forge::autograd::is_grad_enabled;
use forge::prelude::*;
use forge::train::{evaluate, train_epoch};
use forge_harness::{numbers, value};

use crate::recorded;

/// The state of things during one call of `forward`.
#[derive(Clone, Copy)]
struct Call {
    training: bool,
    recording: bool,
}

/// A linear classifier that notes how it is called.
struct WatchedModel {
    mode: Mode,
    weight: Parameter,
    calls: Mutex<Vec<Call>>,
}

module!(WatchedModel { weight; skip calls });

impl WatchedModel {
    fn new(weight: Array) -> Self {
        Self { mode: Mode::default(), weight: Parameter::new(weight), calls: Mutex::default() }
    }

    fn each_call(&self, note: fn(&Call) -> bool) -> Vec<bool> {
        self.calls.lock().unwrap().iter().map(note).collect()
    }
}

impl Forward for WatchedModel {
    fn forward(&self, x: &Tensor) -> Tensor {
        let call = Call { training: self.is_training(), recording: is_grad_enabled() };
        self.calls.lock().unwrap().push(call);
        linear(x, &self.weight, None)
    }
}

/// SGD that notes the gradient that each step finds.
struct WatchedOptimizer {
    sgd: SGD,
    weight: Parameter,
    found: Vec<Option<Vec<f64>>>,
}

impl Optimizer for WatchedOptimizer {
    fn step(&mut self) {
        self.found.push(self.weight.grad().map(|grad| grad.to_vec()));
        self.sgd.step();
    }

    fn zero_grad(&mut self) {
        self.sgd.zero_grad();
    }

    fn lrs(&self) -> Vec<f64> {
        self.sgd.lrs()
    }

    fn set_lrs(&mut self, lrs: &[f64]) {
        self.sgd.set_lrs(lrs);
    }
}

/// Runs the recorded epoch, of batches of 4, 4 and 1, after `prepare` has had the model.
fn run_epoch(prepare: fn(&WatchedModel)) -> (WatchedModel, WatchedOptimizer, f64) {
    let case = recorded("epoch");
    let model = WatchedModel::new(case.tensor("start", DType::F64).value());
    let sgd = SGD::new(model.parameters()).lr(0.5);
    let mut optimizer = WatchedOptimizer { sgd, weight: model.weight.clone(), found: Vec::new() };
    let (x, labels) = (case.tensor("x", DType::F64), case.tensor("labels", DType::I64));
    prepare(&model);
    let loss = train_epoch(&model, &mut optimizer, &DataLoader::from_arrays(x, labels, 4));
    (model, optimizer, loss)
}

pub fn each_batch_gets_its_own_gradient() {
    let case = recorded("epoch");
    let (model, optimizer, _) = run_epoch(|_| {});
    value("the number of steps", optimizer.found.len())
        .input("batch sizes", [4, 4, 1])
        .otherwise("take one step for each batch, the small last one too")
        .expect(3);
    for (step, (found, expected)) in
        (1..).zip(optimizer.found.iter().zip(case.values("grads").chunks(12)))
    {
        value(format!("whether step {step} finds a gradient"), found.is_some())
            .otherwise("the order is zero_grad, backward, step")
            .expect(true);
        numbers(format!("the gradient at step {step}"), found.clone().unwrap_or_default())
            .mistake_if(step > 1, "gradients add up: call zero_grad for every batch")
            .otherwise("call backward once, on the batch's mean cross-entropy of the raw logits")
            .expect(expected);
    }
    numbers("the weight after the epoch", model.weight.to_vec::<f64>())
        .otherwise("only the optimizer changes the weights")
        .expect(case.values("end"));

    let (model, ..) = run_epoch(|model| model.weight.set_grad(Some(model.weight.ones_like())));
    numbers("the weight after an epoch that began with a gradient", model.weight.to_vec::<f64>())
        .otherwise("a gradient left from before got into the first step: clear it before backward")
        .expect(case.values("end"));
}

pub fn epoch_runs_in_training_mode() {
    let (model, ..) = run_epoch(|model| model.set_training(false));
    let training = model.each_call(|call| call.training);
    value("whether the model is training, at each call", &training[..])
        .mistake_if(training.len() != 3, "run the model once on each of the 3 batches")
        .otherwise("put the model in training mode first: an evaluation may have come before")
        .expect([true; 3]);
}

pub fn epoch_loss_is_a_mean_over_examples() {
    let case = recorded("epoch");
    let weighted = |losses: &[f64]| (4.0 * losses[0] + 4.0 * losses[1] + losses[2]) / 9.0;
    let losses = case.values("losses");
    let total: f64 = losses.iter().sum();
    numbers("the epoch's loss", run_epoch(|_| {}).2)
        .input("batch sizes", [4, 4, 1])
        .input("their losses", &losses)
        .mistake(total / 3.0, "that is the mean over batches: weight each by its size")
        .mistake(total / 9.0, "a batch's loss is a mean already: weight it by its size")
        .mistake(total, "that is the sum of the batches' losses")
        .mistake(losses[2], "that is the last batch alone")
        .mistake(weighted(&case.values("losses_after")), "use the loss from before each step")
        .expect(weighted(&losses));
}

/// A model that passes its input on, and batches of 3, 1 and 3 whose logits are known.
fn examination() -> (WatchedModel, Vec<(Tensor, Tensor)>) {
    let batch = |probabilities: &[[f64; 4]], labels: &[i64]| {
        let logits = probabilities.as_flattened().iter().map(|p| p.ln() - 2.0).collect();
        (Tensor::new(Array::from_vec(logits, &[labels.len(), 4])), Tensor::new(labels.to_vec()))
    };
    let (first, third) = ([0.5, 0.125, 0.25, 0.125], [0.125, 0.25, 0.5, 0.125]);
    let batches = vec![
        batch(&[first, third, third], &[0, 2, 3]), // 1 + 1 + 3 bits; two are right
        batch(&[first], &[1]),                     // 3 bits; wrong
        batch(&[[0.25; 4], third, first], &[0, 1, 0]), // 2 + 2 + 1 bits; the tie goes to class 0
    ];
    (WatchedModel::new(Array::eye(4).to(DType::F64)), batches)
}

pub fn evaluation_averages_over_examples() {
    let (model, batches) = examination();
    let metrics = evaluate(&model, batches);
    numbers("the loss", metrics.loss)
        .input("batch sizes", [3, 1, 3])
        .input("their losses", [5.0 / 3.0 * LN_2, 3.0 * LN_2, 5.0 / 3.0 * LN_2])
        .mistake(19.0 / 9.0 * LN_2, "that is the mean over batches: weight each by its size")
        .mistake(19.0 / 21.0 * LN_2, "a batch's loss is a mean already: weight it by its size")
        .expect(13.0 / 7.0 * LN_2);
    numbers("the accuracy", metrics.accuracy)
        .input("batch sizes", [3, 1, 3])
        .input("right answers in each", [2, 0, 2])
        .mistake(4.0 / 9.0, "that is the mean over batches: count the examples")
        .mistake(400.0 / 7.0, "accuracy is a share from 0 to 1, not a percentage")
        .mistake(0.0, "integer division rounds down: convert to f64 first")
        .otherwise("the prediction is the first largest logit of each row, in the labels' shape: `eq` would broadcast [batch, 1] against [batch]")
        .expect(4.0 / 7.0);

    let tie = (Tensor::zeros(&[1, 4]), Tensor::new([2i64]));
    numbers(
        "the accuracy when all logits tie and the label is 2",
        evaluate(&model, [tie]).accuracy,
    )
    .otherwise("the prediction is the first largest logit, so this is a wrong answer")
    .expect(0.0);
}

pub fn evaluation_changes_nothing() {
    let (model, batches) = examination();
    model.weight.set_grad(Some(model.weight.ones_like()));
    evaluate(&model, batches);
    value(
        "whether the model was ever training",
        model.each_call(|call| call.training).contains(&true),
    )
    .otherwise("put the model in evaluation mode first, or Dropout and BatchNorm go on training")
    .expect(false);
    value("whether a graph was recorded", model.each_call(|call| call.recording).contains(&true))
        .otherwise("run the model inside no_grad")
        .expect(false);
    value("whether the model is training afterwards", model.is_training())
        .otherwise("leave it in evaluation mode")
        .expect(false);
    value("the weight's gradient", model.weight.grad().map(|grad| grad.to_vec::<f64>()))
        .otherwise("evaluation neither computes gradients nor clears them")
        .expect(Some(vec![1.0; 16]));
    value("whether the weight still requires a gradient", model.weight.requires_grad())
        .otherwise("use no_grad, and do not freeze the model")
        .expect(true);
}
