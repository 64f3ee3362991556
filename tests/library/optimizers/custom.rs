//! An optimizer as a user writes it. `exchange` has PyTorch resume its state.

use forge::Array;
use forge::optim::{NamedState, Rule, Settings, Step};

#[derive(Clone)]
pub struct RmsProp {
    alpha: f64,
    eps: f64,
}

impl Default for RmsProp {
    fn default() -> Self {
        Self { alpha: 0.99, eps: 1e-8 }
    }
}

impl Rule for RmsProp {
    type State = NamedState;
    const DEFAULT_LR: f64 = 0.01;

    fn settings(&mut self) -> Settings<'_> {
        vec![("alpha", &mut self.alpha), ("eps", &mut self.eps)]
    }

    fn state_names(&self) -> &'static [&'static str] {
        &["step", "square_avg"]
    }

    fn update(&self, step: Step, weight: &mut Array, grad: &Array, state: &mut NamedState) {
        let grad = step.add_decay(grad, weight);
        let average = &mut state["square_avg"];
        *average = &*average * self.alpha + grad.square() * (1.0 - self.alpha);
        *weight -= grad / (average.sqrt() + self.eps) * step.lr;
    }
}
