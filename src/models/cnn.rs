//! A small convolutional network for 28 × 28 grey images.

use crate::autograd::Tensor;
use crate::nn::{
    BatchNorm2d, Conv2d, Dropout, Flatten, Forward, Linear, MaxPool2d, Mode, ReLU, Sequential,
};
use crate::{module, sequential};

/// Two stages of convolution and pooling, then two Linear layers.
pub struct Cnn {
    mode: Mode,
    /// From `[batch, 1, 28, 28]` to `[batch, 32, 7, 7]`.
    pub features: Sequential,
    /// From those features to `[batch, classes]`.
    pub classifier: Sequential,
}

module!(Cnn { features, classifier }, hooks);

impl Cnn {
    /// `hidden` is the width between the Linear layers.
    pub fn new(hidden: usize, classes: usize) -> Cnn {
        let features = sequential![
            Conv2d::new(1, 16, 5).padding(2), // [batch, 16, 28, 28]
            MaxPool2d::new(2),                // [batch, 16, 14, 14]
            BatchNorm2d::new(16),
            ReLU::new(),
            Conv2d::new(16, 32, 3).padding(1), // [batch, 32, 14, 14]
            MaxPool2d::new(2),                 // [batch, 32, 7, 7]
            BatchNorm2d::new(32),
            ReLU::new(),
        ];
        let classifier = sequential![
            Flatten::new(),
            Dropout::new(0.25),
            Linear::new(32 * 7 * 7, hidden),
            ReLU::new(),
            Linear::new(hidden, classes),
        ];
        Cnn { mode: Mode::default(), features, classifier }
    }
}

impl Forward for Cnn {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Tensor {
        self.mode.run_hooks(self.classifier.forward(&self.features.forward(x)))
    }
}
