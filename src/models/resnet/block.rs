//! A residual block: a few convolutions, whose result is added to their input.

use crate::autograd::Tensor;
use crate::nn::{BatchNorm2d, Conv2d, Forward, Mode, Module, Sequential, dropout};
use crate::{module, sequential};

#[derive(Clone, Copy)]
pub(super) enum BlockKind {
    /// Two 3 × 3 convolutions.
    Basic,
    /// A 1 × 1 convolution down to `width` channels, a 3 × 3 one in `groups`, and a 1 × 1 back up.
    Bottleneck { width: usize, groups: usize },
}

pub(super) struct Block {
    mode: Mode,
    conv1: Conv2d,
    bn1: BatchNorm2d,
    conv2: Conv2d,
    bn2: BatchNorm2d,
    /// Only a bottleneck has a third convolution.
    conv3: Option<Conv2d>,
    bn3: Option<BatchNorm2d>,
    /// Brings the input to the result's shape. It is empty if they agree.
    downsample: Sequential,
    /// The chance that an image skips the convolutions in training: stochastic depth.
    drop_path: f64,
}

module!(Block { conv1, bn1, conv2, bn2, conv3, bn3, downsample; skip drop_path }, hooks);

impl Block {
    pub(super) fn new(
        kind: BlockKind,
        inputs: usize,
        outputs: usize,
        stride: usize,
        drop_path: f64,
    ) -> Block {
        let (width, conv1, conv2, conv3) = match kind {
            BlockKind::Basic => {
                (outputs, conv(inputs, outputs, 3, stride), conv(outputs, outputs, 3, 1), None)
            }
            BlockKind::Bottleneck { width, groups } => (
                width,
                conv(inputs, width, 1, 1),
                conv(width, width, 3, stride).groups(groups),
                Some(conv(width, outputs, 1, 1)),
            ),
        };
        Block {
            mode: Mode::default(),
            conv1,
            bn1: BatchNorm2d::new(width),
            conv2,
            bn2: BatchNorm2d::new(width),
            bn3: conv3.is_some().then(|| BatchNorm2d::new(outputs)),
            conv3,
            downsample: match stride == 1 && inputs == outputs {
                true => Sequential::new(),
                false => sequential![conv(inputs, outputs, 1, stride), BatchNorm2d::new(outputs)],
            },
            drop_path,
        }
    }
}

impl Forward for Block {
    fn forward(&self, x: &Tensor) -> Tensor {
        let mut y = self.bn1.forward(&self.conv1.forward(x)).relu();
        y = self.bn2.forward(&self.conv2.forward(&y));
        if let (Some(conv3), Some(bn3)) = (&self.conv3, &self.bn3) {
            y = bn3.forward(&conv3.forward(&y.relu()));
        }
        if self.drop_path > 0.0 {
            let each_image = Tensor::ones(&[x.size(0), 1, 1, 1]);
            y = dropout(&each_image, self.drop_path, self.is_training()) * y;
        }
        self.mode.run_hooks((y + self.downsample.forward(x)).relu())
    }
}

/// A BatchNorm follows each convolution, and would cancel a bias.
pub(super) fn conv(inputs: usize, outputs: usize, kernel: usize, stride: usize) -> Conv2d {
    Conv2d::new(inputs, outputs, kernel).stride(stride).padding(kernel / 2).without_bias()
}
