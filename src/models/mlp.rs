//! The multilayer perceptron.

use crate::autograd::Tensor;
use crate::module;
use crate::nn::{Flatten, Forward, Linear, Mode, ReLU, Sequential};

/// Flattens each input, then applies Linear layers with a ReLU between each two.
///
/// ```
/// use forge::{models::Mlp, prelude::*};
///
/// let model = Mlp::new(&[784, 256, 10]);
/// assert_eq!(model.forward(&Tensor::zeros(&[5, 1, 28, 28])).shape(), [5, 10]);
/// ```
pub struct Mlp {
    mode: Mode,
    flatten: Flatten,
    /// The Linear layers are at the even positions.
    pub layers: Sequential,
}

module!(Mlp { flatten, layers }, hooks);

impl Mlp {
    /// `widths` are those of the input, of each hidden layer, and of the output.
    #[track_caller]
    pub fn new(widths: &[usize]) -> Mlp {
        assert!(widths.len() >= 2, "Mlp: needs an input and an output width, not {widths:?}");
        let mut layers = Sequential::new();
        for pair in widths.windows(2) {
            if !layers.is_empty() {
                layers.push(ReLU::new());
            }
            layers.push(Linear::new(pair[0], pair[1]));
        }
        Mlp { mode: Mode::default(), flatten: Flatten::new(), layers }
    }
}

impl Forward for Mlp {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Tensor {
        self.mode.run_hooks(self.layers.forward(&self.flatten.forward(x)))
    }
}
