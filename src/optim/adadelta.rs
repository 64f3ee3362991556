//! Adadelta.

use super::named_state::NamedState;
use super::rule::{Rule, Settings, Step, not_negative};
use super::rule_optimizer::Optim;
use super::state::at_least_zero;
use crate::array::Array;
use crate::state::Error;

/// Scales each gradient by the size of recent steps over the size of recent gradients. The rate is
/// 1 by default.
pub type Adadelta = Optim<AdadeltaRule>;

/// The settings of [`Adadelta`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AdadeltaRule {
    /// How much the running averages keep at each step.
    pub rho: f64,
    /// What is added to both averages, before their square roots.
    pub eps: f64,
}

impl Default for AdadeltaRule {
    fn default() -> Self {
        Self { rho: 0.9, eps: 1e-6 }
    }
}

impl Adadelta {
    /// Sets [`AdadeltaRule::rho`], which is 0.9 by default.
    #[track_caller]
    pub fn rho(self, rho: f64) -> Self {
        assert!((0.0..=1.0).contains(&rho), "optimizer: rho must be from 0 to 1, not {rho}");
        self.configured(|rule| rule.rho = rho)
    }

    /// Sets [`AdadeltaRule::eps`], which is 1e-6 by default.
    #[track_caller]
    pub fn eps(self, eps: f64) -> Self {
        not_negative("eps", eps);
        self.configured(|rule| rule.eps = eps)
    }
}

impl Rule for AdadeltaRule {
    type State = NamedState;
    const DEFAULT_LR: f64 = 1.0;

    fn settings(&mut self) -> Settings<'_> {
        vec![("rho", &mut self.rho), ("eps", &mut self.eps)]
    }

    fn state_names(&self) -> &'static [&'static str] {
        &["step", "square_avg", "acc_delta"]
    }

    fn update(&self, step: Step, weight: &mut Array, grad: &Array, state: &mut NamedState) {
        let Self { rho, eps } = *self;
        let grad = step.add_decay(grad, weight);
        state["square_avg"] = &state["square_avg"] * rho + grad.square() * (1.0 - rho);
        let delta = (&state["acc_delta"] + eps).sqrt() / (&state["square_avg"] + eps).sqrt() * grad;
        state["acc_delta"] = &state["acc_delta"] * rho + delta.square() * (1.0 - rho);
        *weight -= delta * step.lr;
    }

    fn after_load(&mut self) -> Result<(), Error> {
        if !(0.0..=1.0).contains(&self.rho) {
            return Err(Error::invalid("rho", "must be from 0 to 1"));
        }
        at_least_zero("eps", self.eps)?;
        Ok(())
    }
}
