//! Convolutional networks of the sizes that people train.

use std::hint::black_box;

use forge::models::ResNet;
use forge::nn::ConvTranspose2d;
use forge::prelude::*;

use crate::step::{Scale, Step, descend, differentiate};

/// ResNet-18 on 32 images of 64 × 64, SGD with momentum.
pub fn resnet(scale: Scale) -> Step {
    let (model, batch) = (ResNet::resnet18(10), 32 * scale.batch);
    let (images, labels) = (Tensor::randn(&[batch, 3, 64, 64]), Tensor::randint(0, 10, &[batch]));
    let optimizer = SGD::new(model.parameters()).lr(1e-3).momentum(0.9);
    descend(optimizer, move || cross_entropy(&model.forward(&images), &labels))
}

/// ResNet-18 on one image of 224 × 224.
pub fn resnet_eval(scale: Scale) -> Step {
    let (model, image) = (ResNet::resnet18(1000), Tensor::randn(&[scale.batch, 3, 224, 224]));
    model.eval();
    Box::new(move || drop(black_box(no_grad(|| model.forward(&image)))))
}

/// Four inverted-residual blocks, 32 to 192 channels, on 32 images of 32 × 32, SGD with momentum.
pub fn mobile(scale: Scale) -> Step {
    let block = |_| {
        sequential![
            Conv2d::new(32, 192, 1).without_bias(),
            BatchNorm2d::new(192),
            ReLU::new(),
            Conv2d::new(192, 192, 3).padding(1).groups(192).without_bias(),
            BatchNorm2d::new(192),
            ReLU::new(),
            Conv2d::new(192, 32, 1).without_bias(),
            BatchNorm2d::new(32),
        ]
    };
    let blocks: ModuleList<Sequential> = (0..4).map(block).collect();
    let images = Tensor::randn(&[32 * scale.batch, 32, 32, 32]);
    descend(SGD::new(blocks.parameters()).lr(1e-3).momentum(0.9), move || {
        blocks.iter().fold(images.clone(), |x, block| block.forward(&x) + &x).square().mean()
    })
}

/// A DCGAN on 64 images of 64 × 64: a step of the discriminator, then one of the generator.
pub fn dcgan(scale: Scale) -> Step {
    let up = |from, to| ConvTranspose2d::new(from, to, 4).stride(2).padding(1).without_bias();
    let down = |from, to| Conv2d::new(from, to, 4).stride(2).padding(1).without_bias();
    let mut generator = sequential![ConvTranspose2d::new(100, 512, 4).without_bias()];
    for (from, to) in [(512, 256), (256, 128), (128, 64), (64, 3)] {
        generator = generator.with(BatchNorm2d::new(from)).with(ReLU::new()).with(up(from, to));
    }
    generator.push(Tanh::new());
    let mut critic = sequential![down(3, 64), LeakyReLU::new(0.2)];
    for (from, to) in [(64, 128), (128, 256), (256, 512)] {
        critic = critic.with(down(from, to)).with(BatchNorm2d::new(to)).with(LeakyReLU::new(0.2));
    }
    critic.push(Conv2d::new(512, 1, 4).without_bias());

    let adam = |model: &Sequential| Adam::new(model.parameters()).lr(2e-4).betas(0.5, 0.999);
    let (mut for_generator, mut for_critic) = (adam(&generator), adam(&critic));
    let real = Tensor::randn(&[64 * scale.batch, 3, 64, 64]);
    Box::new(move || {
        let loss = |images: &Tensor, label: f32| {
            let logits = critic.forward(images);
            binary_cross_entropy_with_logits(&logits, &logits.full_like(label))
        };
        let fake = generator.forward(&Tensor::randn(&[real.size(0), 100, 1, 1]));
        for_critic.zero_grad();
        (loss(&real, 1.0) + loss(&fake.detach(), 0.0)).backward();
        for_critic.step();
        for_generator.zero_grad();
        loss(&fake, 1.0).backward();
        for_generator.step();
    })
}

/// A convolution, BatchNorm and ReLU, forward and backward.
pub fn conv_layer([batch, inputs, outputs, size, kernel, stride, groups]: [usize; 7]) -> Step {
    let conv =
        Conv2d::new(inputs, outputs, kernel).stride(stride).padding(kernel / 2).groups(groups);
    let layer = sequential![conv.without_bias(), BatchNorm2d::new(outputs), ReLU::new()];
    let images = Tensor::randn(&[batch, inputs, size, size]).with_grad();
    let leaves =
        layer.parameters().iter().map(|p| Tensor::clone(p)).chain([images.clone()]).collect();
    differentiate(leaves, move || layer.forward(&images))
}
