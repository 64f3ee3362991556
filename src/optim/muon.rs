//! Muon: momentum whose step is made nearly orthogonal.

use half::bf16;

use super::rule::{Rule, Setting, Settings, Step, not_negative, state_like};
use super::rule_optimizer::Optim;
use super::state::{Velocity, at_least_zero};
use crate::array::{Array, DType};
use crate::state::{Error, Value};

/// An optimizer for the matrices of hidden layers. Give biases, norms, embeddings and the output
/// layer to [`AdamW`](super::AdamW). Its weight decay, 0.1 by default, is decoupled.
///
/// ```
/// use forge::optim::Muon;
/// use forge::prelude::*;
///
/// let hidden = Linear::new(4, 4);
/// let (matrices, rest): (Vec<_>, Vec<_>) = hidden.parameters().into_iter().partition(|p| p.ndim() == 2);
/// let optimizers = (Muon::new(matrices).lr(0.02), AdamW::new(rest));
/// ```
pub type Muon = Optim<MuonRule>;

/// PyTorch allows no more, and so a file cannot make a step last for ever.
const MOST_NS_STEPS: usize = 99;

/// The settings of [`Muon`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MuonRule {
    /// How much the running average of the gradient keeps at each step.
    pub momentum: f64,
    /// Whether to look one step ahead along that average.
    pub nesterov: bool,
    /// `[a, b, c]`: each Newton–Schulz step turns a singular value `s` into `a s + b s³ + c s⁵`.
    pub ns_coefficients: [f64; 3],
    /// The least norm that a step is divided by.
    pub eps: f64,
    /// The number of Newton–Schulz steps.
    pub ns_steps: usize,
    /// How the rate depends on a matrix's shape.
    pub adjust_lr_fn: AdjustLr,
}

/// What [`Muon`] multiplies the rate by, for a matrix `[rows, columns]`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum AdjustLr {
    /// `√max(1, rows / columns)`.
    #[default]
    Original,
    /// `0.2 √max(rows, columns)`, so that a rate that suits AdamW suits Muon.
    MatchRmsAdamw,
    /// `√(rows / columns)`.
    SpectralUnclamped,
}

impl Default for MuonRule {
    fn default() -> Self {
        Self {
            momentum: 0.95,
            nesterov: true,
            ns_coefficients: [3.4445, -4.775, 2.0315],
            eps: 1e-7,
            ns_steps: 5,
            adjust_lr_fn: AdjustLr::Original,
        }
    }
}

impl Muon {
    /// Sets [`MuonRule::momentum`], which is 0.95 by default.
    #[track_caller]
    pub fn momentum(self, momentum: f64) -> Self {
        not_negative("momentum", momentum);
        self.configured(|rule| rule.momentum = momentum)
    }

    /// Sets [`MuonRule::nesterov`], which is on by default.
    pub fn nesterov(self, nesterov: bool) -> Self {
        self.configured(|rule| rule.nesterov = nesterov)
    }

    /// Sets [`MuonRule::ns_coefficients`].
    pub fn ns_coefficients(self, a: f64, b: f64, c: f64) -> Self {
        self.configured(|rule| rule.ns_coefficients = [a, b, c])
    }

    /// Sets [`MuonRule::eps`], which is 1e-7 by default.
    #[track_caller]
    pub fn eps(self, eps: f64) -> Self {
        not_negative("eps", eps);
        self.configured(|rule| rule.eps = eps)
    }

    /// Sets [`MuonRule::ns_steps`], which is 5 by default.
    #[track_caller]
    pub fn ns_steps(self, ns_steps: usize) -> Self {
        assert!(ns_steps <= MOST_NS_STEPS, "optimizer: ns_steps must be at most {MOST_NS_STEPS}");
        self.configured(|rule| rule.ns_steps = ns_steps)
    }

    /// Sets [`MuonRule::adjust_lr_fn`].
    pub fn adjust_lr_fn(self, adjust_lr_fn: AdjustLr) -> Self {
        self.configured(|rule| rule.adjust_lr_fn = adjust_lr_fn)
    }
}

impl Rule for MuonRule {
    type State = Velocity;
    const DEFAULT_WEIGHT_DECAY: f64 = 0.1;

    fn settings(&mut self) -> Settings<'_> {
        vec![
            ("momentum", &mut self.momentum),
            ("nesterov", &mut self.nesterov),
            ("ns_coefficients", &mut self.ns_coefficients),
            ("eps", &mut self.eps),
            ("ns_steps", &mut self.ns_steps),
            ("adjust_lr_fn", &mut self.adjust_lr_fn),
        ]
    }

    fn state_names(&self) -> &'static [&'static str] {
        &["momentum_buffer"]
    }

    fn update(&self, step: Step, weight: &mut Array, grad: &Array, state: &mut Velocity) {
        let blend = |average: &Array| average + (grad - average) * (1.0 - self.momentum);
        let average = state_like(&mut state.0, weight);
        *average = blend(average);
        let direction = if self.nesterov { blend(average) } else { average.clone() };

        let (rows, columns) = (weight.size(0) as f64, weight.size(1) as f64);
        let scale = match self.adjust_lr_fn {
            AdjustLr::Original => (rows / columns).max(1.0).sqrt(),
            AdjustLr::MatchRmsAdamw => 0.2 * rows.max(columns).sqrt(),
            AdjustLr::SpectralUnclamped => (rows / columns).sqrt(),
        };
        *weight *= 1.0 - step.lr * step.weight_decay;
        *weight -= self.orthogonalize(&direction).to(grad.dtype()) * (step.lr * scale);
    }

    fn after_load(&mut self) -> Result<(), Error> {
        if self.ns_steps > MOST_NS_STEPS {
            return Err(Error::invalid("ns_steps", format!("must be at most {MOST_NS_STEPS}")));
        }
        at_least_zero("momentum", self.momentum)?;
        at_least_zero("eps", self.eps)?;
        Ok(())
    }

    #[track_caller]
    fn check_shape(shape: &[usize]) {
        assert!(shape.len() == 2, "Muon: a parameter is {shape:?}, not a matrix: give it to AdamW");
    }
}

impl MuonRule {
    /// The matrix with its singular values moved toward 1, by the Newton–Schulz iteration.
    fn orthogonalize(&self, matrix: &Array) -> Array {
        if matrix.size(0) > matrix.size(1) {
            // The products below are then the smaller ones.
            return self.orthogonalize(&matrix.t()).t();
        }
        let [a, b, c] = self.ns_coefficients;
        let mut x = round_to_bfloat16(matrix.clone());
        let norm = round_to_bfloat16(x.square().sum().sqrt().clamp_min(self.eps));
        x = round_to_bfloat16(x / norm);
        for _ in 0..self.ns_steps {
            let gram = round_to_bfloat16(x.matmul(&x.t())); // [rows, rows]
            let polynomial = round_to_bfloat16(&gram * b + gram.matmul(&gram) * c);
            x = round_to_bfloat16(&x * a + polynomial.matmul(&x));
        }
        x
    }
}

/// PyTorch iterates in `bfloat16`. Rounding where it does gives its steps.
fn round_to_bfloat16(x: Array) -> Array {
    let mut x = x.to(DType::F32);
    x.values_mut::<f32>().iter_mut().for_each(|value| *value = bf16::from_f32(*value).to_f32());
    x
}

impl Setting for [f64; 3] {
    fn save(&self) -> Value {
        Value::Tuple(self.map(Value::from).into())
    }

    fn load(&mut self, saved: &Value) -> Result<(), Error> {
        let numbers: Vec<f64> = saved.get("")?;
        *self = numbers.try_into().map_err(|_| Error::invalid("", "must be three numbers"))?;
        Ok(())
    }
}

impl Setting for AdjustLr {
    fn save(&self) -> Value {
        match self {
            Self::Original => Value::None,
            Self::MatchRmsAdamw => "match_rms_adamw".into(),
            Self::SpectralUnclamped => "spectral_unclamped".into(),
        }
    }

    fn load(&mut self, saved: &Value) -> Result<(), Error> {
        *self = match saved.get("")? {
            None | Some("original") => Self::Original,
            Some("match_rms_adamw") => Self::MatchRmsAdamw,
            Some("spectral_unclamped") => Self::SpectralUnclamped,
            Some(_) => return Err(Error::invalid("", format!("is {saved}, which Muon lacks"))),
        };
        Ok(())
    }
}
