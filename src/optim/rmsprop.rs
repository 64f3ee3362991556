//! RMSprop.

use super::named_state::NamedState;
use super::rule::{Rule, Settings, Step, not_negative};
use super::rule_optimizer::Optim;
use super::state::at_least_zero;
use crate::array::Array;
use crate::state::Error;

/// Divides each gradient by the root of a running average of its square. The rate is 0.01 by default.
pub type RMSprop = Optim<RmspropRule>;

/// The settings of [`RMSprop`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RmspropRule {
    /// How much the running averages keep at each step.
    pub alpha: f64,
    /// What is added to the denominator, after its square root.
    pub eps: f64,
    /// How much of its velocity a weight keeps from step to step.
    pub momentum: f64,
    /// Whether to divide by the gradient's standard deviation, and not its root mean square.
    pub centered: bool,
}

impl Default for RmspropRule {
    fn default() -> Self {
        Self { alpha: 0.99, eps: 1e-8, momentum: 0.0, centered: false }
    }
}

impl RMSprop {
    /// Sets [`RmspropRule::alpha`], which is 0.99 by default.
    #[track_caller]
    pub fn alpha(self, alpha: f64) -> Self {
        not_negative("alpha", alpha);
        self.configured(|rule| rule.alpha = alpha)
    }

    /// Sets [`RmspropRule::eps`], which is 1e-8 by default.
    #[track_caller]
    pub fn eps(self, eps: f64) -> Self {
        not_negative("eps", eps);
        self.configured(|rule| rule.eps = eps)
    }

    /// Sets [`RmspropRule::momentum`].
    #[track_caller]
    pub fn momentum(self, momentum: f64) -> Self {
        not_negative("momentum", momentum);
        self.configured(|rule| rule.momentum = momentum)
    }

    /// Sets [`RmspropRule::centered`].
    pub fn centered(self, centered: bool) -> Self {
        self.configured(|rule| rule.centered = centered)
    }
}

impl Rule for RmspropRule {
    type State = NamedState;
    const DEFAULT_LR: f64 = 1e-2;
    const OPTIONAL_SETTINGS: &[&str] = &["momentum", "centered"];

    fn settings(&mut self) -> Settings<'_> {
        vec![
            ("alpha", &mut self.alpha),
            ("eps", &mut self.eps),
            ("momentum", &mut self.momentum),
            ("centered", &mut self.centered),
        ]
    }

    fn state_names(&self) -> &'static [&'static str] {
        match (self.momentum > 0.0, self.centered) {
            (false, false) => &["step", "square_avg"],
            (false, true) => &["step", "square_avg", "grad_avg"],
            (true, false) => &["step", "square_avg", "momentum_buffer"],
            (true, true) => &["step", "square_avg", "momentum_buffer", "grad_avg"],
        }
    }

    fn update(&self, step: Step, weight: &mut Array, grad: &Array, state: &mut NamedState) {
        let Self { alpha, eps, momentum, centered } = *self;
        let grad = step.add_decay(grad, weight);
        state["square_avg"] = &state["square_avg"] * alpha + grad.square() * (1.0 - alpha);
        let mut variance = state["square_avg"].clone();
        if centered {
            state["grad_avg"] = &state["grad_avg"] * alpha + &grad * (1.0 - alpha);
            variance -= state["grad_avg"].square();
        }
        let mut direction = grad / (variance.sqrt() + eps);
        if momentum > 0.0 {
            direction += &state["momentum_buffer"] * momentum;
            state["momentum_buffer"] = direction.clone();
        }
        *weight -= direction * step.lr;
    }

    fn after_load(&mut self) -> Result<(), Error> {
        at_least_zero("alpha", self.alpha)?;
        at_least_zero("eps", self.eps)?;
        at_least_zero("momentum", self.momentum)?;
        Ok(())
    }
}
