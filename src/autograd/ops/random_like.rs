//! Random tensors in the shape of another.

use crate::array::Array;
use crate::autograd::Tensor;

impl Tensor {
    /// Values from the standard normal distribution, with this tensor's shape and float dtype.
    #[track_caller]
    pub fn randn_like(&self) -> Tensor {
        self.dtype().check_float("randn_like");
        Array::randn(self.shape()).to(self.dtype()).into()
    }

    /// Values that are uniform in `[0, 1)`, with this tensor's shape and float dtype.
    #[track_caller]
    pub fn rand_like(&self) -> Tensor {
        self.dtype().check_float("rand_like");
        Array::rand(self.shape()).to(self.dtype()).into()
    }
}
