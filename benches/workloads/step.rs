//! What a workload is: ordinary user code for a batch, forward, backward and an update.

use forge::prelude::*;

pub type Step = Box<dyn FnMut()>;

/// Factors on a workload's size, to see how its cost grows.
#[derive(Clone, Copy)]
pub struct Scale {
    pub batch: usize,
    pub depth: usize,
}

/// Steps `optimizer` down the gradient of `loss`.
pub fn descend(
    mut optimizer: impl Optimizer + 'static,
    loss: impl Fn() -> Tensor + 'static,
) -> Step {
    Box::new(move || {
        optimizer.zero_grad();
        loss().backward();
        optimizer.step();
    })
}

/// Runs `output` forward and backward, for the gradients of `leaves`.
pub fn differentiate(leaves: Vec<Tensor>, output: impl Fn() -> Tensor + 'static) -> Step {
    let seed = Tensor::randn(output().shape());
    Box::new(move || {
        leaves.iter().for_each(|leaf| leaf.set_grad(None));
        output().backward_with(&seed);
    })
}
