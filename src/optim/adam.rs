//! Adam and AdamW.

use super::rule::{Rule, Settings, Step, not_negative, state_like};
use super::rule_optimizer::Optim;
use super::state::{AdamState, Moments, at_least_zero};
use crate::array::{Array, with_float};
use crate::kernel::number::Float;
use crate::kernel::parallel::{self, GRAIN};
use crate::kernel::simd::vectorized;
use crate::state::Error;

/// Adam. Its weight decay, 0 by default, is added to the gradient.
pub type Adam = Optim<AdamRule<false>>;

/// Adam with a weight decay, 0.01 by default, that is applied apart from the gradient.
pub type AdamW = Optim<AdamRule<true>>;

/// The settings of [`Adam`], or if `W` is set, of [`AdamW`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AdamRule<const W: bool> {
    /// How much the running averages of the gradient and of its square keep at each step.
    pub betas: (f64, f64),
    /// What is added to the denominator, after its square root.
    pub eps: f64,
    /// Whether the decay shrinks the weights directly, as AdamW's does.
    pub decoupled_weight_decay: bool,
    /// Whether to divide by the largest second moment so far, and not by the latest.
    pub amsgrad: bool,
}

impl<const W: bool> Default for AdamRule<W> {
    fn default() -> Self {
        Self { betas: (0.9, 0.999), eps: 1e-8, decoupled_weight_decay: W, amsgrad: false }
    }
}

impl<const W: bool> Optim<AdamRule<W>> {
    /// Sets [`AdamRule::betas`], which are 0.9 and 0.999 by default.
    #[track_caller]
    pub fn betas(self, beta1: f64, beta2: f64) -> Self {
        let valid = (0.0..1.0).contains(&beta1) && (0.0..1.0).contains(&beta2);
        assert!(valid, "optimizer: betas must be at least 0 and below 1, not {beta1} and {beta2}");
        self.configured(|rule| rule.betas = (beta1, beta2))
    }

    /// Sets [`AdamRule::eps`], which is 1e-8 by default.
    #[track_caller]
    pub fn eps(self, eps: f64) -> Self {
        not_negative("eps", eps);
        self.configured(|rule| rule.eps = eps)
    }

    /// Sets [`AdamRule::amsgrad`].
    pub fn amsgrad(self, amsgrad: bool) -> Self {
        self.configured(|rule| rule.amsgrad = amsgrad)
    }
}

/// One step's settings.
#[derive(Clone, Copy, Debug)]
struct AdamStep {
    lr: f64,
    beta1: f64,
    beta2: f64,
    eps: f64,
    weight_decay: f64,
    decoupled: bool,
    /// The number of this step for this parameter. The first is 1.
    t: f64,
}

/// Updates some weights and their two moments in place. The slices have one length.
///
/// For each weight `w`, with gradient `g`, and moments `m` and `v` that start at zero:
/// 1. If `decoupled`, `w` is multiplied by `1 - lr * weight_decay`. If not, `g` gains
///    `weight_decay * w`.
/// 2. `m` becomes `beta1 m + (1 - beta1) g`, and `v` becomes `beta2 v + (1 - beta2) g²`.
/// 3. With `m̂ = m / (1 - beta1^t)` and `v̂ = v / (1 - beta2^t)`, `w` loses `lr m̂ / (√v̂ + eps)`.
///
/// Work out what is the same for all weights once, in `f64`, and convert it with `T::of`.
/// `T` has `sqrt`.
// EXERCISE adam
#[inline(always)]
fn adam_update<T: Float>(step: AdamStep, weights: &mut [T], grads: &[T], m: &mut [T], v: &mut [T]) {
    let AdamStep { lr, beta1, beta2, eps, weight_decay, decoupled, t } = step;
    let shrink = T::of(if decoupled { 1.0 - lr * weight_decay } else { 1.0 });
    let pull = T::of(if decoupled { 0.0 } else { weight_decay });
    let step_size = T::of(lr / (1.0 - beta1.powf(t)));
    let unbias = T::of(1.0 / (1.0 - beta2.powf(t)));
    for (((w, &g), m), v) in weights.iter_mut().zip(grads).zip(m).zip(v) {
        let g = g + pull * *w;
        *m = T::of(beta1) * *m + T::of(1.0 - beta1) * g;
        *v = T::of(beta2) * *v + T::of(1.0 - beta2) * g * g;
        *w = *w * shrink - step_size * *m / ((*v * unbias).sqrt() + T::of(eps));
    }
}

impl<const W: bool> Rule for AdamRule<W> {
    type State = AdamState;
    const DEFAULT_WEIGHT_DECAY: f64 = if W { 0.01 } else { 0.0 };
    const OPTIONAL_SETTINGS: &[&str] = &["amsgrad", "decoupled_weight_decay"];

    fn settings(&mut self) -> Settings<'_> {
        vec![
            ("betas", &mut self.betas),
            ("eps", &mut self.eps),
            ("amsgrad", &mut self.amsgrad),
            ("decoupled_weight_decay", &mut self.decoupled_weight_decay),
        ]
    }

    fn state_names(&self) -> &'static [&'static str] {
        match self.amsgrad {
            false => &["step", "exp_avg", "exp_avg_sq"],
            true => &["step", "exp_avg", "exp_avg_sq", "max_exp_avg_sq"],
        }
    }

    fn update(&self, step: Step, weight: &mut Array, grad: &Array, state: &mut AdamState) {
        state.moments.step += 1;
        let Step { lr, weight_decay } = step;
        let Self { betas: (beta1, beta2), eps, decoupled_weight_decay: decoupled, amsgrad } = *self;
        let t = state.moments.step as f64;
        let step = AdamStep { lr, beta1, beta2, eps, weight_decay, decoupled, t };
        if amsgrad {
            amsgrad_update(step, weight, grad, state);
        } else {
            update_in_parts(step, weight, grad, &mut state.moments);
        }
    }

    fn after_load(&mut self) -> Result<(), Error> {
        // As in PyTorch, AdamW stays AdamW whatever it loads.
        self.decoupled_weight_decay |= W;
        if ![self.betas.0, self.betas.1].iter().all(|beta| (0.0..1.0).contains(beta)) {
            return Err(Error::invalid("betas", "must be at least 0 and below 1"));
        }
        at_least_zero("eps", self.eps)?;
        Ok(())
    }
}

/// AMSGrad is Adam's update twice. The first moves only the moments. The second moves only the
/// weight, from an old second moment that is raised just enough to come out at the largest so far.
fn amsgrad_update(step: AdamStep, weight: &mut Array, grad: &Array, state: &mut AdamState) {
    let mut raised = state.moments.clone();
    update_in_parts(step, &mut weight.clone(), grad, &mut state.moments);

    let latest = &*state_like(&mut state.moments.exp_avg_sq, weight);
    let largest = state_like(&mut state.max_exp_avg_sq, weight);
    *largest = largest.maximum(latest);

    // With a `beta2` of exactly 0, no old moment would reach the new one.
    let beta2 = step.beta2.max(1e-12);
    *state_like(&mut raised.exp_avg_sq, weight) += (&*largest - latest) / beta2;
    update_in_parts(AdamStep { beta2, ..step }, weight, grad, &mut raised);
}

fn update_in_parts(step: AdamStep, weight: &mut Array, grad: &Array, state: &mut Moments) {
    let (m, v) =
        (state_like(&mut state.exp_avg, weight), state_like(&mut state.exp_avg_sq, weight));
    with_float!(weight.dtype(), T => {
        let [w, m, v] = [weight, m, v].map(|array| array.values_mut::<T>().chunks_mut(GRAIN));
        let parts = w.zip(grad.values().chunks(GRAIN)).zip(m.zip(v));
        parallel::for_each_part(parts, &|_, ((w, g), (m, v))| vectorized!(adam_update(step, w, g, m, v)));
    });
}
