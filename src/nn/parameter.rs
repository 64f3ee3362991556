//! The two kinds of tensor that a module owns.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;

use crate::array::{Array, impl_operators};
use crate::autograd::{Tensor, impl_operand};

/// A tensor that is learned: a leaf that requires a gradient.
///
/// A clone is the same parameter, so cloning is how weights are tied.
///
/// ```
/// use forge::prelude::*;
///
/// let (encode, mut decode) = (Linear::new(4, 4), Linear::new(4, 4));
/// decode.weight = encode.weight.clone();
/// assert_eq!(sequential![encode, decode].parameters().len(), 3);
/// ```
#[derive(Clone, Debug)]
pub struct Parameter(pub(crate) Tensor);

impl Parameter {
    /// A new parameter with this value, which must be floats.
    #[track_caller]
    pub fn new(value: impl Into<Array>) -> Parameter {
        Parameter(Tensor::new(value).with_grad())
    }
}

/// A tensor that is saved with its module but not learned, such as a running mean.
#[derive(Clone, Debug)]
pub struct Buffer(pub(super) Tensor);

impl Buffer {
    /// A new buffer with this value.
    pub fn new(value: impl Into<Array>) -> Buffer {
        Buffer(Tensor::new(value))
    }
}

macro_rules! act_as_tensor {
    ($($type:ty),*) => {$(
        impl Deref for $type {
            type Target = Tensor;

            fn deref(&self) -> &Tensor {
                &self.0
            }
        }

        impl Borrow<Tensor> for $type {
            fn borrow(&self) -> &Tensor {
                &self.0
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                fmt::Display::fmt(&self.0, f)
            }
        }

        impl_operand!($type, &$type);
        impl_operators!($type => Tensor);
    )*};
}

act_as_tensor!(Parameter, Buffer);
