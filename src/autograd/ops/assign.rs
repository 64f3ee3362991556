//! Writing into a tensor. Every handle to it sees the write, but its views and copies do not.

use std::ops::{AddAssign, DivAssign, MulAssign, Range, RangeBounds, SubAssign};

use crate::array::{Integer, Layout, Operand};
use crate::autograd::{Keep, Tensor, is_grad_enabled};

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
        let values = source.value().expanded(op, &region.shape);
        if !is_grad_enabled() || !(self.requires_grad() || source.requires_grad()) {
            return self.update(|value| value.write(&region, &values));
        }
        assert!(
            !(self.is_leaf() && self.requires_grad()),
            "{op}: cannot change a leaf that requires a gradient in place: do it inside no_grad",
        );
        self.replace_with(&self.overwritten(region, source));
    }

    /// A copy with `source` in `region`.
    #[track_caller]
    fn overwritten(&self, region: Layout, source: &Tensor) -> Tensor {
        let mut y = self.value();
        y.write(&region, &source.value());
        Tensor::from_op("assign", y, [self, source], Keep::Nothing, move |grad, ctx| {
            let outside = || grad.overwritten(region.clone(), &grad.new_zeros(&[]));
            let inside = || grad.sliced(grad.value().read(&region), region.clone());
            [ctx.needs(0).then(outside), ctx.needs(1).then(inside)]
        })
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
