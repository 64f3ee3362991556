//! Residual networks for photos. The keys are those of torchvision and timm.

use super::config::{Error, check_fillable, ensure};
use crate::autograd::Tensor;
use crate::nn::{
    AdaptiveAvgPool2d, BatchNorm2d, Conv2d, Forward, Linear, MaxPool2d, Mode, Module, Sequential,
};
use crate::state::StateDict;
use crate::{module, sequential};

/// The channels of the first convolution.
const STEM: usize = 64;

/// From images `[batch, 3, height, width]` to logits `[batch, classes]`.
///
/// ```
/// use forge::{models::ResNet, prelude::*};
///
/// let model = ResNet::new([1, 1, 1, 1], [8, 8, 16, 16], 10);
/// assert_eq!(model.eval().forward(&Tensor::zeros(&[1, 3, 32, 32])).shape(), [1, 10]);
/// ```
pub struct ResNet {
    mode: Mode,
    conv1: Conv2d,
    bn1: BatchNorm2d,
    maxpool: MaxPool2d,
    layer1: Sequential,
    layer2: Sequential,
    layer3: Sequential,
    layer4: Sequential,
    avgpool: AdaptiveAvgPool2d,
    /// The classifier. Replace it to learn other classes.
    pub fc: Linear,
}

module!(ResNet { conv1, bn1, maxpool, layer1, layer2, layer3, layer4, avgpool, fc });

impl ResNet {
    /// An untrained ResNet-18.
    pub fn resnet18(classes: usize) -> ResNet {
        ResNet::new([2; 4], [64, 128, 256, 512], classes)
    }

    /// An untrained network of four stages, each with this many blocks and channels.
    #[track_caller]
    pub fn new(blocks: [usize; 4], channels: [usize; 4], classes: usize) -> ResNet {
        assert!(!blocks.contains(&0), "ResNet: each stage needs a block, but they have {blocks:?}");
        let stage = |i: usize, inputs, stride| {
            let first = sequential![Block::new(inputs, channels[i], stride)];
            (1..blocks[i])
                .fold(first, |stage, _| stage.with(Block::new(channels[i], channels[i], 1)))
        };
        ResNet {
            mode: Mode::default(),
            conv1: conv(3, STEM, 7, 2),
            bn1: BatchNorm2d::new(STEM),
            maxpool: MaxPool2d::new(3).stride(2).padding(1),
            layer1: stage(0, STEM, 1),
            layer2: stage(1, channels[0], 2),
            layer3: stage(2, channels[1], 2),
            layer4: stage(3, channels[2], 2),
            avgpool: AdaptiveAvgPool2d::new(1),
            fc: Linear::new(channels[3], classes),
        }
    }

    /// A network in evaluation mode, of the size that its weights have, such as ResNet-18 or 34.
    pub fn from_pretrained(weights: StateDict) -> Result<ResNet, Error> {
        let length = |key: &str| weights.get(key).map_or(0, |tensor| tensor.numel());
        let width = |stage, block| length(&format!("layer{stage}.{block}.bn1.weight"));
        let blocks = [1, 2, 3, 4].map(|stage| (0..).take_while(|&i| width(stage, i) > 0).count());
        let (channels, classes) = ([1, 2, 3, 4].map(|stage| width(stage, 0)), length("fc.bias"));
        ensure!(
            !blocks.contains(&0) && classes > 0 && length("layer1.0.conv3.weight") == 0,
            "these are not the weights of a ResNet with two convolutions a block, such as \
             ResNet-18 or ResNet-34 from timm or torchvision"
        );
        let stage = |i: usize| 9.0 * blocks[i] as f64 * (channels[i] as f64).powi(2);
        let head = channels[3] as f64 * classes as f64;
        check_fillable((0..4).map(stage).sum::<f64>() + head, &weights)?;

        let model = ResNet::new(blocks, channels, classes);
        model.eval().load_state_dict(&weights)?;
        Ok(model)
    }
}

impl Forward for ResNet {
    #[track_caller]
    fn forward(&self, images: &Tensor) -> Tensor {
        let x = self.bn1.forward(&self.conv1.forward(images)).relu(); // [batch, 64, h/2, w/2]
        let mut x = self.maxpool.forward(&x); // [batch, 64, h/4, w/4]
        for stage in [&self.layer1, &self.layer2, &self.layer3, &self.layer4] {
            x = stage.forward(&x); // at last [batch, channels, h/32, w/32]
        }
        self.fc.forward(&self.avgpool.forward(&x).flatten(1, -1))
    }
}

/// Two convolutions, whose result is added to their input.
struct Block {
    mode: Mode,
    conv1: Conv2d,
    bn1: BatchNorm2d,
    conv2: Conv2d,
    bn2: BatchNorm2d,
    /// Brings the input to the result's shape. It is empty if they agree.
    downsample: Sequential,
}

module!(Block { conv1, bn1, conv2, bn2, downsample });

impl Block {
    fn new(inputs: usize, outputs: usize, stride: usize) -> Block {
        Block {
            mode: Mode::default(),
            conv1: conv(inputs, outputs, 3, stride),
            bn1: BatchNorm2d::new(outputs),
            conv2: conv(outputs, outputs, 3, 1),
            bn2: BatchNorm2d::new(outputs),
            downsample: match stride == 1 && inputs == outputs {
                true => Sequential::new(),
                false => sequential![conv(inputs, outputs, 1, stride), BatchNorm2d::new(outputs)],
            },
        }
    }
}

impl Forward for Block {
    fn forward(&self, x: &Tensor) -> Tensor {
        let y = self.bn1.forward(&self.conv1.forward(x)).relu();
        (self.bn2.forward(&self.conv2.forward(&y)) + self.downsample.forward(x)).relu()
    }
}

/// A BatchNorm follows each convolution, and would cancel a bias.
fn conv(inputs: usize, outputs: usize, kernel: usize, stride: usize) -> Conv2d {
    Conv2d::new(inputs, outputs, kernel).stride(stride).padding(kernel / 2).without_bias()
}
