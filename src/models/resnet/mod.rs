//! Residual networks for photos. The keys are those of torchvision and timm.

mod block;
mod pretrained;

use block::{Block, BlockKind, conv};

use crate::autograd::Tensor;
use crate::module;
use crate::nn::{
    AdaptiveAvgPool2d, BatchNorm2d, Conv2d, Forward, Linear, MaxPool2d, Mode, Module, Sequential,
    dropout,
};

/// The channels of the first convolution.
const STEM: usize = 64;

/// From images `[batch, 3, height, width]` to logits `[batch, classes]`.
///
/// ```
/// use forge::{models::ResNet, prelude::*};
///
/// let mut model = ResNet::new([1, 1, 1, 1], [8, 8, 16, 16], 10);
/// assert_eq!(model.eval().forward(&Tensor::zeros(&[1, 3, 32, 32])).shape(), [1, 10]);
///
/// // For grey images of two classes, with the last stage frozen.
/// model.set_submodule("conv1", Conv2d::new(1, 64, 7).stride(2).padding(3).without_bias())?;
/// model.fc = Linear::new(model.num_features(), 2);
/// model.get_submodule("layer4")?.set_requires_grad(false);
/// assert_eq!(model.forward(&Tensor::zeros(&[1, 1, 32, 32])).shape(), [1, 2]);
/// # Ok::<(), forge::nn::ModuleError>(())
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
    drop_rate: f64,
}

module!(ResNet {
    conv1, bn1, maxpool, layer1, layer2, layer3, layer4, avgpool, fc; skip drop_rate
}, hooks);

/// One of the four stages: a run of blocks on maps of one size.
#[derive(Clone, Copy)]
struct Stage {
    blocks: usize,
    /// The channels that each block puts out.
    channels: usize,
    kind: BlockKind,
}

/// How much is dropped in training, under timm's names. The default is nothing.
#[derive(Clone, Copy, Default, serde::Deserialize)]
#[serde(default)]
pub(crate) struct DropRates {
    /// The chance that dropout zeroes an input of the classifier.
    drop_rate: f64,
    /// The chance that an image skips the last block. It falls to 0 at the first.
    drop_path_rate: f64,
}

impl ResNet {
    /// An untrained ResNet-18.
    pub fn resnet18(classes: usize) -> ResNet {
        ResNet::new([2; 4], [64, 128, 256, 512], classes)
    }

    /// An untrained ResNet-50.
    pub fn resnet50(classes: usize) -> ResNet {
        ResNet::bottleneck([3, 4, 6, 3], [64, 128, 256, 512], classes)
    }

    /// An untrained network of four stages, each with this many blocks and channels.
    #[track_caller]
    pub fn new(blocks: [usize; 4], channels: [usize; 4], classes: usize) -> ResNet {
        let stage = |i| Stage { blocks: blocks[i], channels: channels[i], kind: BlockKind::Basic };
        ResNet::build(3, std::array::from_fn(stage), classes, DropRates::default())
    }

    /// [`new`](Self::new) with the bottleneck blocks of ResNet-50 and deeper. A block has this many
    /// channels inside, and puts out four times as many.
    #[track_caller]
    pub fn bottleneck(blocks: [usize; 4], channels: [usize; 4], classes: usize) -> ResNet {
        let stage = |i| Stage {
            blocks: blocks[i],
            channels: 4 * channels[i],
            kind: BlockKind::Bottleneck { width: channels[i], groups: 1 },
        };
        ResNet::build(3, std::array::from_fn(stage), classes, DropRates::default())
    }

    /// How many numbers describe an image: the inputs of [`fc`](Self::fc).
    pub fn num_features(&self) -> usize {
        self.fc.weight.size(1)
    }

    #[track_caller]
    fn build(colours: usize, stages: [Stage; 4], classes: usize, rates: DropRates) -> ResNet {
        let blocks = stages.map(|stage| stage.blocks);
        assert!(!blocks.contains(&0), "ResNet: each stage needs a block, but they have {blocks:?}");
        let last_block = blocks.iter().sum::<usize>() - 1;
        let (mut inputs, mut depth) = (STEM, 0);
        let mut layer = |Stage { blocks, channels, kind }, first_stride| {
            let mut layer = Sequential::new();
            for i in 0..blocks {
                let stride = if i == 0 { first_stride } else { 1 };
                let drop_path = rates.drop_path_rate * depth as f64 / last_block as f64;
                layer.push(Block::new(kind, inputs, channels, stride, drop_path));
                (inputs, depth) = (channels, depth + 1);
            }
            layer
        };
        ResNet {
            mode: Mode::default(),
            conv1: conv(colours, STEM, 7, 2),
            bn1: BatchNorm2d::new(STEM),
            maxpool: MaxPool2d::new(3).stride(2).padding(1),
            layer1: layer(stages[0], 1),
            layer2: layer(stages[1], 2),
            layer3: layer(stages[2], 2),
            layer4: layer(stages[3], 2),
            avgpool: AdaptiveAvgPool2d::new(1),
            fc: Linear::new(stages[3].channels, classes),
            drop_rate: rates.drop_rate,
        }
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
        let features = self.avgpool.forward(&x).flatten(1, -1); // [batch, channels]
        let features = dropout(&features, self.drop_rate, self.is_training());
        self.mode.run_hooks(self.fc.forward(&features))
    }
}
