//! The two thin matrices that stand beside one frozen weight.

use std::ops::Range;

use crate::array::Array;
use crate::autograd::Tensor;
use crate::module;
use crate::nn::linear::initial_parameters;
use crate::nn::{Mode, Module, Parameter, dropout, linear};

/// A change of low rank to a weight of `[outputs, inputs]`: `alpha / rank × B A`.
#[derive(Debug)]
pub(crate) struct Lora {
    mode: Mode,
    /// `[rank, inputs]`.
    pub(crate) a: Parameter,
    /// `[outputs, rank]`.
    pub(crate) b: Parameter,
    pub(crate) alpha: f64,
    pub(crate) dropout: f64,
}

module!(Lora { a, b; skip alpha, dropout });

impl Lora {
    /// `A` starts as a `Linear`'s weight does and `B` at zero, so nothing changes at first.
    pub(crate) fn new(
        [outputs, inputs]: [usize; 2],
        rank: usize,
        alpha: f64,
        dropout: f64,
    ) -> Lora {
        let (a, _) = initial_parameters(&[rank, inputs]);
        let b = Parameter::new(Array::zeros(&[outputs, rank]));
        Lora { mode: Mode::default(), a, b, alpha, dropout }
    }

    pub(crate) fn rank(&self) -> usize {
        self.a.size(0)
    }

    fn scale(&self) -> f64 {
        self.alpha / self.rank() as f64
    }

    /// What the adapter adds to these `outputs` of its layer.
    #[track_caller]
    pub(in crate::nn) fn forward(&self, x: &Tensor, outputs: Range<usize>) -> Tensor {
        let x = dropout(x, self.dropout, self.is_training());
        low_rank_output(&x, &self.a, &self.b.slice(0, outputs), self.scale())
    }

    /// The weight that alone gives what `weight` and the adapter give together.
    pub(super) fn merged_with(&self, weight: &Tensor) -> Tensor {
        weight + self.b.matmul(&self.a) * self.scale()
    }
}

/// `scale × x Aᵀ Bᵀ`, without ever forming `B A`, which is as large as the weight.
#[track_caller]
fn low_rank_output(x: &Tensor, a: &Tensor, b: &Tensor, scale: f64) -> Tensor {
    linear(&(linear(x, a, None) * scale), b, None)
}
