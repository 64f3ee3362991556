//! Running products.

use crate::array::{DType, shape};
use crate::autograd::Tensor;

impl Tensor {
    /// The running products along `dim`.
    #[track_caller]
    pub fn cumprod(&self, dim: isize) -> Tensor {
        let axis = shape::dim_or_scalar("cumprod", dim, self.shape());
        let size = self.shape().get(axis).copied().unwrap_or(1);
        let dtype = self.dtype().or_number();
        // As in PyTorch, floats are multiplied in f64.
        let mut products = self.to(if dtype.is_float() { DType::F64 } else { dtype }) * 1;
        // Each element is the product of the last `span` inputs, and `span` doubles. That needs no
        // division, so zeros get the right gradient.
        let mut span = 1;
        while span < size {
            let longer = products.slice(dim, span..) * products.slice(dim, ..size - span);
            products = Tensor::cat(&[products.slice(dim, ..span), longer], dim);
            span *= 2;
        }
        products.to(dtype)
    }
}
