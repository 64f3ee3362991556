//! Turning tokens, and their positions, into vectors.

use std::ops::Range;

use super::int8::Int8Weight;
use super::{Forward, Mode, Parameter, init, linear};
use crate::array::DType;
use crate::autograd::{Tensor, no_grad};
use crate::module;

/// A table with one learned vector for each token id.
///
/// ```
/// use forge::prelude::*;
///
/// let ids = Tensor::new([[4i64, 0, 4]]);
/// assert_eq!(Embedding::new(10, 8).forward(&ids).shape(), [1, 3, 8]);
/// ```
#[derive(Debug)]
pub struct Embedding {
    mode: Mode,
    /// `[num_embeddings, embedding_dim]`. It is empty after [`quantize_int8`](super::quantize_int8).
    pub weight: Parameter,
    pub(super) int8: Option<Int8Weight>,
    padding_idx: Option<usize>,
}

module!(Embedding { weight, int8; skip padding_idx }, hooks);

impl Embedding {
    /// A table drawn from the standard normal distribution.
    pub fn new(num_embeddings: usize, embedding_dim: usize) -> Embedding {
        Embedding::with_std(num_embeddings, embedding_dim, 1.0)
    }

    /// A table drawn from a normal distribution with this standard deviation.
    pub fn with_std(num_embeddings: usize, embedding_dim: usize, std: f64) -> Embedding {
        let weight = Parameter::new(init::normal(&[num_embeddings, embedding_dim], 0.0, std));
        Embedding { mode: Mode::default(), weight, int8: None, padding_idx: None }
    }

    /// Zeroes the row of this id, and keeps gradients from it.
    #[must_use]
    #[track_caller]
    pub fn padding_idx(self, id: usize) -> Embedding {
        let rows = self.weight.size(0);
        assert!(id < rows, "Embedding: padding_idx {id} is out of range for {rows} embeddings");
        if !init::is_deferred() {
            no_grad(|| self.weight.slice_assign(0, id..=id, 0));
        }
        Embedding { padding_idx: Some(id), ..self }
    }

    /// The dot product of `x`, `[.., embedding_dim]`, with each token's vector: the logits of a
    /// language model whose head is tied to this table.
    #[track_caller]
    pub fn logits(&self, x: &Tensor) -> Tensor {
        match &self.int8 {
            Some(int8) => int8.linear(x, 0..self.weight.size(0), None),
            None => linear(x, &self.weight, None),
        }
    }

    /// The row of `self.weight` for each id: `ids` of any shape `[..]` give `[.., embedding_dim]`.
    ///
    /// A row that is used several times gets the sum of their gradients, which `index_select` does
    /// by itself, though it takes only a flat list. If there is a `self.padding_idx`, that row is
    /// looked up like any other, whatever it holds, but gets a gradient of zero: see `detach` and
    /// `where_cond`.
    // EXERCISE embedding
    #[track_caller]
    fn look_up(&self, ids: &Tensor) -> Tensor {
        let list = ids.flatten(0, -1);
        let mut rows = self.weight.index_select(0, &list);
        if let Some(padding) = self.padding_idx {
            rows = list.eq(padding).unsqueeze(1).where_cond(rows.detach(), &rows);
        }
        rows.reshape(&[ids.shape(), &[self.weight.size(1)]].concat())
    }
}

impl Forward for Embedding {
    #[track_caller]
    fn forward(&self, ids: &Tensor) -> Tensor {
        let (dtype, rows) = (ids.dtype(), self.weight.size(0));
        assert!(dtype == DType::I64, "Embedding: ids must be int64, not {dtype}");
        if let Some(id) = ids.to_vec::<i64>().into_iter().find(|&id| id < 0 || id as usize >= rows)
        {
            panic!("Embedding: id {id} is out of range for {rows} embeddings");
        }
        self.mode.run_hooks(match &self.int8 {
            Some(int8) => int8.look_up(ids),
            None => self.look_up(ids),
        })
    }
}

/// A fixed vector for each position, as `f32` `[positions.len(), width]`.
///
/// Columns `2i` and `2i + 1` of position `p` are the sine and the cosine of
/// `p / 10000^(2i / width)`. An odd `width` ends with a sine. Work in `f64` and round at the end,
/// or distant positions lose digits.
///
/// ```
/// let table = forge::nn::sinusoidal_positions(0..3, 4);
/// assert_eq!(table.select(0, 0).to_vec::<f32>(), [0.0, 1.0, 0.0, 1.0]);
/// ```
// EXERCISE sinusoidal_positions
pub fn sinusoidal_positions(positions: Range<usize>, width: usize) -> Tensor {
    let periods: Vec<f64> =
        (0..width).map(|column| 1e4f64.powf((column / 2 * 2) as f64 / width as f64)).collect();
    let mut table = Vec::with_capacity(positions.len() * width);
    for position in positions.clone() {
        for (column, period) in periods.iter().enumerate() {
            let angle = position as f64 / period;
            table.push(if column % 2 == 0 { angle.sin() } else { angle.cos() } as f32);
        }
    }
    Tensor::from_vec(table, &[positions.len(), width])
}
