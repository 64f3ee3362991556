//! The loops that train and test a classifier.

use std::fmt;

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
