//! Stochastic gradient descent, with momentum.

use super::rule::{Rule, Settings, Step, not_negative, state_like};
use super::rule_optimizer::Optim;
use super::state::{Velocity, at_least_zero};
use crate::array::{Array, with_float};
use crate::kernel::number::Float;
use crate::kernel::parallel::{self, GRAIN};
use crate::kernel::simd::vectorized;
use crate::state::Error;

/// Stochastic gradient descent.
///
/// ```
/// use forge::prelude::*;
///
/// let w = Parameter::new([3.0]);
/// let mut optimizer = SGD::new([w.clone()]).lr(0.25).momentum(0.9);
/// w.square().sum().backward();
/// optimizer.step();
/// assert_eq!(w.item::<f64>(), 1.5);
/// ```
pub type SGD = Optim<SgdRule>;

/// The settings of [`SGD`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SgdRule {
    /// How much of its velocity a weight keeps from step to step.
    pub momentum: f64,
    /// How much of each gradient after the first is left out of the velocity.
    pub dampening: f64,
    /// Whether to look one step ahead along the velocity.
    pub nesterov: bool,
}

impl SGD {
    /// Sets [`SgdRule::momentum`].
    #[track_caller]
    pub fn momentum(self, momentum: f64) -> Self {
        not_negative("momentum", momentum);
        self.configured(|rule| rule.momentum = momentum)
    }

    /// Sets [`SgdRule::dampening`].
    pub fn dampening(self, dampening: f64) -> Self {
        self.configured(|rule| rule.dampening = dampening)
    }

    /// Sets [`SgdRule::nesterov`].
    pub fn nesterov(self, nesterov: bool) -> Self {
        self.configured(|rule| rule.nesterov = nesterov)
    }
}

/// One step's settings, in the weights' own type.
#[derive(Clone, Copy, Debug)]
struct SgdStep<T> {
    lr: T,
    weight_decay: T,
    momentum: T,
    dampening: T,
    nesterov: bool,
    /// Whether this parameter has no velocity yet.
    first: bool,
}

/// Updates some weights and their velocities in place. The slices have one length.
///
/// For each weight `w`, with velocity `v`:
/// 1. Its gradient `g` gains `weight_decay * w`.
/// 2. On the `first` step `v` becomes `g`. Later it becomes `momentum * v + (1 - dampening) * g`.
/// 3. The direction is the new `v`, or with `nesterov`, `g + momentum * v`.
/// 4. `w` moves against that direction, by `lr` times it.
// EXERCISE sgd
#[inline(always)]
fn sgd_update<T: Float>(step: SgdStep<T>, weights: &mut [T], grads: &[T], velocities: &mut [T]) {
    let SgdStep { lr, weight_decay, momentum, dampening, nesterov, first } = step;
    for ((w, &g), v) in weights.iter_mut().zip(grads).zip(velocities) {
        let g = g + weight_decay * *w;
        *v = if first { g } else { momentum * *v + (T::ONE - dampening) * g };
        *w -= lr * if nesterov { g + momentum * *v } else { *v };
    }
}

impl Rule for SgdRule {
    type State = Velocity;
    const OPTIONAL_SETTINGS: &[&str] = &["nesterov"];

    fn settings(&mut self) -> Settings<'_> {
        vec![
            ("momentum", &mut self.momentum),
            ("dampening", &mut self.dampening),
            ("nesterov", &mut self.nesterov),
        ]
    }

    fn state_names(&self) -> &'static [&'static str] {
        &["momentum_buffer"]
    }

    fn after_load(&mut self) -> Result<(), Error> {
        at_least_zero("momentum", self.momentum)?;
        Ok(())
    }

    fn update(&self, step: Step, weight: &mut Array, grad: &Array, state: &mut Velocity) {
        // Without momentum there is nothing to remember, so every step is a first step.
        let forgotten = &mut None;
        let velocity = if self.momentum == 0.0 { forgotten } else { &mut state.0 };
        let first = velocity.is_none();
        let velocity = state_like(velocity, weight);
        with_float!(weight.dtype(), T => {
            let step = SgdStep {
                lr: T::of(step.lr),
                weight_decay: T::of(step.weight_decay),
                momentum: T::of(self.momentum),
                dampening: T::of(self.dampening),
                nesterov: self.nesterov,
                first,
            };
            let parts = weight.values_mut().chunks_mut(GRAIN).zip(grad.values().chunks(GRAIN));
            let parts = parts.zip(velocity.values_mut().chunks_mut(GRAIN));
            parallel::for_each_part(parts, &|_, ((w, g), v)| vectorized!(sgd_update(step, w, g, v)));
        });
    }
}
