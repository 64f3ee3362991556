//! Layers without parameters, each of which is one tensor op.

use super::{Forward, Mode};
use crate::autograd::Tensor;
use crate::module;

/// Defines a layer for each op. If the op takes a setting, so does the layer's `new`.
macro_rules! op_as_layer {
    ($($layer:ident = $op:ident($($setting:ident: $type:ty)?);)*) => {$(
        #[doc = concat!("[`Tensor::", stringify!($op), "`] as a layer.")]
        #[derive(Debug)]
        pub struct $layer {
            mode: Mode,
            $($setting: $type,)?
        }

        module!($layer { $(; skip $setting)? }, hooks);

        impl $layer {
            /// A new layer.
            pub fn new($($setting: $type)?) -> Self {
                Self { mode: Mode::default(), $($setting)? }
            }
        }

        impl Forward for $layer {
            #[track_caller]
            fn forward(&self, x: &Tensor) -> Tensor {
                self.mode.run_hooks(x.$op($(self.$setting)?))
            }
        }
    )*};
}

op_as_layer! {
    Identity = clone();
    ReLU = relu();
    LeakyReLU = leaky_relu(negative_slope: f64);
    Sigmoid = sigmoid();
    SiLU = silu();
    Tanh = tanh();
    Softmax = softmax(dim: isize);
    LogSoftmax = log_softmax(dim: isize);
}

macro_rules! default_is_new {
    ($($layer:ident),*) => {$(
        impl Default for $layer {
            fn default() -> Self {
                Self::new()
            }
        }
    )*};
}

default_is_new!(Identity, ReLU, Sigmoid, SiLU, Tanh, Flatten);

/// [`Tensor::gelu`] or [`Tensor::gelu_tanh`] as a layer.
#[derive(Debug, Default)]
pub struct GELU {
    mode: Mode,
    approximate: bool,
}

module!(GELU { ; skip approximate }, hooks);

impl GELU {
    /// The exact form.
    pub fn new() -> Self {
        Self::default()
    }

    /// The tanh approximation, which GPT-2 uses.
    pub fn tanh() -> Self {
        Self { approximate: true, ..Self::default() }
    }
}

impl Forward for GELU {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Tensor {
        self.mode.run_hooks(if self.approximate { x.gelu_tanh() } else { x.gelu() })
    }
}

/// [`Tensor::flatten`] as a layer.
#[derive(Debug)]
pub struct Flatten {
    mode: Mode,
    start_dim: isize,
    end_dim: isize,
}

module!(Flatten { ; skip start_dim, end_dim }, hooks);

impl Flatten {
    /// Merges every dim but the first, which is the batch.
    pub fn new() -> Self {
        Self { mode: Mode::default(), start_dim: 1, end_dim: -1 }
    }

    /// Merges the dims from `start_dim` to `end_dim` instead.
    #[must_use]
    pub fn dims(self, start_dim: isize, end_dim: isize) -> Self {
        Self { start_dim, end_dim, ..self }
    }
}

impl Forward for Flatten {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Tensor {
        self.mode.run_hooks(x.flatten(self.start_dim, self.end_dim))
    }
}
