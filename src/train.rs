//! Training: the loops that train and test a classifier, and the [`Run`] that any loop can lean on
//! for resuming, its log and its report.

mod epoch;
mod error;
mod hold_out;
mod log;
mod run;
mod settings;
mod state;

use std::fmt;

pub use epoch::{Epoch, Epochs};
pub use error::RunError;
pub use hold_out::hold_out;
pub use run::Run;
pub use state::{restore, training_state};

use crate::autograd::{Tensor, no_grad};
use crate::nn::{Layer, cross_entropy};
use crate::optim::Optimizer;

/// How well a classifier did. It prints as `test loss 0.0712  test acc 0.9781`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Metrics {
    /// The mean cross-entropy of an example.
    pub loss: f64,
    /// The share of examples whose largest logit is their label's.
    pub accuracy: f64,
}

impl Metrics {
    /// A row for [`Run::record`]: these two, with the epoch's training loss and its time.
    pub fn figures(&self, train_loss: f64, seconds: f64) -> [(&'static str, f64); 4] {
        [
            ("train loss", train_loss),
            ("test loss", self.loss),
            ("test accuracy", self.accuracy),
            ("seconds", seconds),
        ]
    }
}

impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "test loss {:.4}  test acc {:.4}", self.loss, self.accuracy)
    }
}

/// Takes one optimizer step on each batch of inputs and labels, and returns the mean loss.
///
/// The model is put in training mode first. Each step descends the [`cross_entropy`] of that batch
/// alone, whatever gradients were left from before. The mean is over examples, so a smaller last
/// batch counts for less, and each batch's loss is the one from before its step. The model runs
/// once on each batch.
// EXERCISE train_epoch
pub fn train_epoch(
    model: &dyn Layer,
    optimizer: &mut dyn Optimizer,
    batches: impl IntoIterator<Item = (Tensor, Tensor)>,
) -> f64 {
    model.set_training(true);
    let (mut total_loss, mut examples) = (0.0, 0.0);
    for (inputs, labels) in batches {
        let loss = cross_entropy(&model.forward(&inputs), &labels);
        optimizer.zero_grad();
        loss.backward();
        optimizer.step();
        total_loss += loss.item::<f64>() * labels.numel() as f64;
        examples += labels.numel() as f64;
    }
    total_loss / examples
}

/// Measures a classifier on batches of inputs and labels, without changing it or recording a graph.
///
/// The model is put in evaluation mode, and left there. Both figures are means over examples, so a
/// smaller last batch counts for less. The prediction is the first largest logit.
// EXERCISE evaluate
pub fn evaluate(model: &dyn Layer, batches: impl IntoIterator<Item = (Tensor, Tensor)>) -> Metrics {
    model.set_training(false);
    let (mut total_loss, mut correct, mut examples) = (0.0, 0.0, 0.0);
    for (inputs, labels) in batches {
        let logits = no_grad(|| model.forward(&inputs));
        total_loss += cross_entropy(&logits, &labels).item::<f64>() * labels.numel() as f64;
        correct += logits.argmax_dim(1, false).eq(&labels).sum().item::<f64>();
        examples += labels.numel() as f64;
    }
    Metrics { loss: total_loss / examples, accuracy: correct / examples }
}

/// The model's output for every input, and the labels, each joined along the first dim.
///
/// The model runs in whichever mode it is in, and no graph is recorded.
pub fn predict(
    model: &dyn Layer,
    batches: impl IntoIterator<Item = (Tensor, Tensor)>,
) -> (Tensor, Tensor) {
    let answer = |(inputs, labels)| (no_grad(|| model.forward(&inputs)), labels);
    let (outputs, labels): (Vec<_>, Vec<_>) = batches.into_iter().map(answer).unzip();
    (Tensor::cat(&outputs, 0), Tensor::cat(&labels, 0))
}

/// Fails, saying how much memory it would take, if a model could not be trained here with Adam.
///
/// Call it before making the model. The product of `activations` is roughly how many numbers one
/// step keeps for its backward pass, such as `[batch, hidden]`.
pub fn check_memory(parameters: usize, activations: &[usize]) -> std::io::Result<()> {
    // Each parameter has a value, a gradient and two moments.
    let numbers = 4.0 * parameters as f64 + activations.iter().map(|&n| n as f64).product::<f64>();
    crate::program::check_memory(numbers * size_of::<f32>() as f64)
}
