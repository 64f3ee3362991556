//! Picking elements by index or by mask. Picking and adding back are each other's derivative.

use crate::array::{Array, DType, Operand, convert_pair, shape};
use crate::autograd::pieces::Piece;
use crate::autograd::{Keep, Tensor};

impl Tensor {
    /// One element for each entry of `index`, which replaces the position along `dim`. For a
    /// matrix and `dim` 1, `out[i][j] = self[i][index[i][j]]`.
    ///
    /// This is the op "gather", of value `self.value().gather(dim, &index.value())`, and `index`
    /// is an input whose gradient is `None`. An element that is picked several times gets the sum
    /// of their gradients, and one that is never picked gets 0: see
    /// [`scatter_add`](Self::scatter_add) and [`new_zeros`](Self::new_zeros). Keep the index, and
    /// read it from `ctx`.
    /// `ctx.input_shape(0)` gives an input's shape without keeping its values.
    // EXERCISE gather
    #[track_caller]
    pub fn gather(&self, dim: isize, index: &Tensor) -> Tensor {
        let y = self.value().gather(dim, &index.value());
        Tensor::from_op("gather", y, [self, index], Keep::Input(1), move |grad, ctx| {
            [Some(grad.new_zeros(ctx.input_shape(0)).scatter_add(dim, &ctx.input(1), grad)), None]
        })
    }

    /// A copy with each element of `source` added where [`gather`](Self::gather) would read it.
    #[track_caller]
    pub fn scatter_add(&self, dim: isize, index: &Tensor, source: &Tensor) -> Tensor {
        let y = self.value().scatter_add(dim, &index.value(), &source.value());
        Tensor::from_op(
            "scatter_add",
            y,
            [self, index, source],
            Keep::Input(1),
            move |grad, ctx| {
                [Some(grad.clone()), None, ctx.needs(2).then(|| grad.gather(dim, &ctx.input(1)))]
            },
        )
    }

    /// The slices of `dim` that a list of indices names, in its order. They may repeat.
    #[track_caller]
    pub fn index_select(&self, dim: isize, index: &Tensor) -> Tensor {
        let y = self.value().index_select(dim, &index.value());
        Tensor::from_op("index_select", y, [self, index], Keep::Input(1), move |grad, ctx| {
            ctx.piece.set(Some(Piece::Slices { dim, index: ctx.input(1), grad: grad.clone() }));
            [None, None]
        })
    }

    /// A copy with slice `i` of `source` added to slice `index[i]`, along `dim`.
    #[track_caller]
    pub fn index_add(&self, dim: isize, index: &Tensor, source: &Tensor) -> Tensor {
        let y = self.value().index_add(dim, &index.value(), &source.value());
        Tensor::from_op("index_add", y, [self, index, source], Keep::Input(1), move |grad, ctx| {
            [Some(grad.clone()), None, ctx.needs(2).then(|| grad.index_select(dim, &ctx.input(1)))]
        })
    }

    /// A copy with `dim` in reverse order.
    #[track_caller]
    pub fn flip(&self, dim: isize) -> Tensor {
        let place = shape::dim_or_scalar("flip", dim, self.shape());
        let size = self.shape().get(place).map_or(1, |&size| size as i64);
        self.index_select(dim, &Tensor::new(Vec::from_iter((0..size).rev())))
    }

    /// The elements sorted along `dim`, and where each came from. Equal ones keep their order.
    #[track_caller]
    pub fn sort(&self, dim: isize, descending: bool) -> (Tensor, Tensor) {
        let indices = self.argsort(dim, descending);
        (self.gather(dim, &indices), indices)
    }

    /// Turns each `i64` class number into a row of `num_classes` zeros with a 1 in its place.
    #[track_caller]
    pub fn one_hot(&self, num_classes: usize) -> Tensor {
        let valid = self.dtype() == DType::I64 && self.ge(0).all() && self.lt(num_classes).all();
        assert!(valid, "one_hot: needs int64 values that are at least 0 and below {num_classes}");
        self.unsqueeze(-1).eq(Array::arange(0, num_classes)).to(DType::I64)
    }

    /// The `k` largest elements along `dim`, largest first, and their positions.
    #[track_caller]
    pub fn topk(&self, k: usize, dim: isize) -> (Tensor, Tensor) {
        let size = self.shape()[shape::existing_dim("topk", dim, self.shape())];
        assert!(k <= size, "topk: cannot take {k} of the {size} elements of dim {dim}");
        let indices = Tensor::record_without_grad("topk", self.value().argtopk(k, dim), &[self]);
        (self.gather(dim, &indices), indices)
    }

    /// PyTorch's `where`: `if_true` where this mask holds, and `if_false` elsewhere.
    #[track_caller]
    pub fn where_cond(
        &self,
        if_true: impl Operand<Tensor>,
        if_false: impl Operand<Tensor>,
    ) -> Tensor {
        let (if_true, if_false) = convert_pair(if_true, if_false);
        let y = self.value().where_cond(if_true.value(), if_false.value());
        self.chosen("where", y, &if_true, &if_false)
    }

    /// A copy with `value` wherever `mask` holds. The dtype stays the same.
    #[track_caller]
    pub fn masked_fill(&self, mask: &Tensor, value: impl Operand<Tensor>) -> Tensor {
        let value = value.into_operand(self.dtype());
        let y = self.value().masked_fill(&mask.value(), value.value());
        mask.chosen("masked_fill", y, &value, self)
    }

    #[track_caller]
    fn chosen(&self, op: &'static str, y: Array, if_true: &Tensor, if_false: &Tensor) -> Tensor {
        Tensor::from_op(op, y, [self, if_true, if_false], Keep::Input(0), |grad, ctx| {
            let mask = ctx.input(0);
            [
                None,
                ctx.needs(1).then(|| mask.where_cond(grad, 0)),
                ctx.needs(2).then(|| mask.where_cond(0, grad)),
            ]
        })
    }

    /// The elements where `mask` holds, as a list. The two are broadcast together.
    #[track_caller]
    pub fn masked_select(&self, mask: &Tensor) -> Tensor {
        let (shape, picks) = mask.value().true_places(self.shape());
        self.expand(&shape).flatten(0, -1).index_select(0, &picks.into())
    }

    /// Zeroes what lies above a diagonal of the last two dims. Diagonal 0 is the main one.
    #[track_caller]
    pub fn tril(&self, diagonal: i64) -> Tensor {
        self.masked_fill(&Array::diagonals("tril", self.shape()).gt(diagonal).into(), 0)
    }

    /// Zeroes what lies below a diagonal of the last two dims. Diagonal 0 is the main one.
    #[track_caller]
    pub fn triu(&self, diagonal: i64) -> Tensor {
        self.masked_fill(&Array::diagonals("triu", self.shape()).lt(diagonal).into(), 0)
    }
}
