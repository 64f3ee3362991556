//! Writing into a tensor. Every handle to it sees the write, but its views and copies do not.

use std::ops::{AddAssign, DivAssign, MulAssign, Range, RangeBounds, SubAssign};

use crate::array::{Integer, Layout, Operand};
use crate::autograd::pieces::Piece;
use crate::autograd::{Context, Keep, Tensor, is_grad_enabled, watch};

impl Tensor {
    /// Sets the element at `index`.
    #[track_caller]
    pub fn set(&self, index: &[usize], value: impl Operand<Tensor>) {
        self.write(
            "set",
            Layout::of_element(self.shape(), index),
            &value.into_operand(self.dtype()),
        );
    }

    /// Sets a range of one dim to `source`, which is broadcast and converted to fit.
    #[track_caller]
    pub fn slice_assign<I: Integer>(
        &self,
        dim: isize,
        range: impl RangeBounds<I>,
        source: impl Operand<Tensor>,
    ) {
        let region = Layout::contiguous(self.shape()).checked_slice(dim, range, 1);
        self.write("slice_assign", region, &source.into_operand(self.dtype()));
    }

    /// Sets a block, given by a range for each leading dim: `x[1:3, 0:2] = source` in Python.
    #[track_caller]
    pub fn assign<I: Integer>(&self, ranges: &[Range<I>], source: impl Operand<Tensor>) {
        self.write(
            "assign",
            Layout::of_block(self.shape(), ranges),
            &source.into_operand(self.dtype()),
        );
    }

    /// Overwrites every element with `source`, which is broadcast and converted to fit.
    ///
    /// A leaf that requires a gradient can be written to only inside `no_grad`:
    ///
    /// ```
    /// use forge::prelude::*;
    ///
    /// let w = Tensor::new([3.0]).with_grad();
    /// w.square().sum().backward();
    /// no_grad(|| w.copy_(&(&w - 0.25 * w.grad().unwrap())));
    /// assert_eq!(w.item::<f64>(), 1.5);
    /// ```
    #[track_caller]
    pub fn copy_(&self, source: &Tensor) {
        self.write("copy_", Layout::contiguous(self.shape()), source);
    }

    /// Sets every element to a number.
    #[track_caller]
    pub fn fill_(&self, value: impl Operand<Tensor>) {
        self.write("fill_", Layout::contiguous(self.shape()), &value.into_operand(self.dtype()));
    }

    #[track_caller]
    fn write(&self, op: &'static str, region: Layout, source: &Tensor) {
        // Checked here so that the panic names the caller's line.
        source.value().expanded(op, &region.shape);
        assert!(
            !(is_grad_enabled() && self.is_leaf() && self.requires_grad()),
            "{op}: cannot change a leaf that requires a gradient in place: do it inside no_grad",
        );
        let before = self.state().live_node().cloned();
        self.overwrite(region, source);
        // `retain_grad` follows the tensor, so the gradient that it keeps is the new value's.
        let after = self.state().live_node().cloned();
        if let (Some(before), Some(after)) = (before, after) {
            let (retains_grad, grad) = {
                let mut state = before.state();
                (std::mem::take(&mut state.retains_grad), state.grad.take())
            };
            let mut state = after.state();
            (state.retains_grad, state.grad) = (retains_grad, grad);
        }
        self.note_write();
    }

    /// Puts `source` in `region`. Forward and backward, the cost is that of the region alone.
    #[track_caller]
    pub(in crate::autograd) fn overwrite(&self, region: Layout, source: &Tensor) {
        let values = source.value();
        self.update(|value| value.write(&region, &values));
        self.record_write("assign", source, move |grad, ctx| {
            if *region.shape == *grad.shape() {
                return [ctx.needs(0).then(|| grad.zeros_like()), Some(grad.clone())];
            }
            let inside = || grad.sliced(grad.value().read_copy(&region), region.clone());
            let inside = ctx.needs(1).then(inside);
            if ctx.needs(0) {
                // What was overwritten had no effect on the result.
                let outside = if ctx.owns_grad { grad.clone() } else { watch::snapshot(grad) };
                outside.overwrite(region.clone(), &grad.new_zeros(&[]));
                ctx.piece.set(Some(Piece::Whole(outside)));
            }
            [None, inside]
        });
    }

    /// Adds `source` to `region`, in place.
    pub(in crate::autograd) fn add_to_region(&self, region: Layout, source: &Tensor) {
        let sum = self.value().read(&region) + source.value();
        self.update(|value| value.write(&region, &sum));
        self.record_write("add_to_region", source, move |grad, _| {
            let grad = grad.contiguous();
            let inside = grad.sliced(grad.value().read(&region), region.clone());
            [Some(grad), Some(inside)]
        });
    }

    /// [`index_add`](Self::index_add), in place.
    pub(in crate::autograd) fn add_to_slices(&self, dim: isize, index: Tensor, source: &Tensor) {
        self.update(|value| value.index_add_in_place(dim, &index.value(), &source.value()));
        self.record_write("index_add", source, move |grad, _| {
            let grad = grad.contiguous();
            let inside = grad.index_select(dim, &index);
            [Some(grad), Some(inside)]
        });
    }

    /// Records a write that has just been made, as an op on the old tensor and on `source`.
    #[track_caller]
    fn record_write(
        &self,
        op: &'static str,
        source: &Tensor,
        rule: impl Fn(&Tensor, &Context) -> [Option<Tensor>; 2] + Send + Sync + 'static,
    ) {
        if is_grad_enabled() && (self.requires_grad() || source.requires_grad()) {
            let result = Tensor::from_op(op, self.value(), [self, source], Keep::Nothing, rule);
            self.take_history(&result);
        }
    }
}

macro_rules! impl_assign {
    ($($symbol:literal: $trait:ident $method:ident $in_place:ident $op:ident;)*) => {$(
        impl Tensor {
            #[doc = concat!("`", $symbol, "` through any handle, such as a borrowed parameter.")]
            #[track_caller]
            pub fn $in_place(&self, other: impl Operand<Tensor>) {
                let result = self.$op(&other.into_operand(self.dtype()));
                result.value().check_can_replace($symbol, self.shape(), self.dtype());
                self.write($symbol, Layout::contiguous(self.shape()), &result);
            }
        }

        /// Changes the tensor in place, as in PyTorch, so its clones change too.
        impl<Rhs: Operand<Tensor>> $trait<Rhs> for Tensor {
            #[track_caller]
            fn $method(&mut self, rhs: Rhs) {
                self.$in_place(rhs);
            }
        }
    )*};
}

impl_assign! {
    "+=": AddAssign add_assign add_ plus;
    "-=": SubAssign sub_assign sub_ minus;
    "*=": MulAssign mul_assign mul_ times;
    "/=": DivAssign div_assign div_ over;
}
