//! Layers, with PyTorch's names for their parameters and its gradients for them.

use forge::nn;
use forge::prelude::*;

use crate::pytorch::{PyTorch, each, filled};

/// Compares a layer in training and in evaluation, and checks its second derivatives.
fn smooth_layer<L: Layer>(pytorch: &mut PyTorch, layer: (&str, fn() -> L), shapes: &[&[usize]]) {
    for (code, training) in [("m(a)", true), ("m.eval()(a)", false)] {
        let forward = |m: &L, x: &[Tensor]| {
            m.set_training(training);
            m.forward(&x[0])
        };
        pytorch.module(layer, (code, forward), &each(shapes));
        let m = filled(layer.1(), DType::F64);
        for inputs in each(shapes) {
            pytorch.differentiates(layer.0, &inputs, &|x| vec![forward(&m, x)]);
        }
    }
}

#[test]
fn dense_layers_match_pytorch() {
    let pytorch = &mut PyTorch::answers("dense");
    let rows: &[&[usize]] = &[&[2, 3], &[3], &[2, 2, 3], &[0, 3], &[2, 4], &[]];
    smooth_layer(pytorch, ("nn.Linear(3, 2)", || Linear::new(3, 2)), rows);
    smooth_layer(pytorch, ("nn.Linear(3, 1, False)", || Linear::new(3, 1).without_bias()), rows);
    smooth_layer(pytorch, ("nn.Linear(0, 2)", || Linear::new(0, 2)), &[&[3, 0]]);
    smooth_layer(pytorch, ("nn.Flatten()", Flatten::new), &[&[2, 2, 3], &[0, 2, 3], &[3]]);
    smooth_layer(pytorch, ("nn.Flatten(0, 1)", || Flatten::new().dims(0, 1)), &[&[2, 2, 3]]);
    smooth_layer(pytorch, ("nn.Dropout(0.0)", || Dropout::new(0.0)), &[&[3]]);
    smooth_layer(pytorch, ("nn.Dropout(1.0)", || Dropout::new(1.0)), &[&[3]]);
    let activations = "nn.Sequential(nn.GELU(), nn.Tanh(), nn.GELU('tanh'), nn.Linear(3, 4), \
                       nn.ReLU(), nn.Sigmoid())";
    let make = || {
        let smooth = sequential![GELU::new(), Tanh::new(), GELU::tanh(), Linear::new(3, 4)];
        smooth.with(ReLU::new()).with(Sigmoid::new())
    };
    smooth_layer(pytorch, (activations, make), &[&[2, 3]]);
    let others = "nn.Sequential(nn.Identity(), nn.LeakyReLU(0.2), nn.SiLU(), nn.Softmax(0), \
                  nn.LogSoftmax(-1))";
    let make = || {
        let elementwise = sequential![Identity::new(), LeakyReLU::new(0.2), SiLU::new()];
        elementwise.with(Softmax::new(0)).with(LogSoftmax::new(-1))
    };
    smooth_layer(pytorch, (others, make), &[&[2, 3]]);
    let tied = "m = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3)); m[1].weight = m[0].weight; m";
    let make = || {
        let (first, mut second) = (Linear::new(3, 3), Linear::new(3, 3));
        second.weight = first.weight.clone();
        sequential![first, second]
    };
    smooth_layer(pytorch, (tied, make), &[&[2, 3]]);
}

#[test]
fn batch_norm_matches_pytorch() {
    let pytorch = &mut PyTorch::answers("batch_norm");
    let rows: &[&[usize]] = &[&[4, 3], &[2, 3, 2], &[1, 3, 4], &[1, 3], &[0, 3], &[4, 2], &[3]];
    smooth_layer(pytorch, ("nn.BatchNorm1d(3)", || BatchNorm1d::new(3)), rows);
    let make = || BatchNorm1d::new(3).eps(0.1).momentum(0.3);
    smooth_layer(pytorch, ("nn.BatchNorm1d(3, 0.1, 0.3)", make), &rows[..1]);
    let images: &[&[usize]] =
        &[&[2, 2, 3, 2], &[1, 2, 1, 3], &[1, 2, 1, 1], &[0, 2, 3, 3], &[4, 2]];
    smooth_layer(pytorch, ("nn.BatchNorm2d(2)", || BatchNorm2d::new(2)), images);
    let make = || BatchNorm2d::new(2).affine(false).deep_copy().unwrap();
    smooth_layer(pytorch, ("nn.BatchNorm2d(2, affine=False)", make), images);
    pytorch.module(
        ("nn.BatchNorm1d(3)", || BatchNorm1d::new(3)),
        ("torch.no_grad()(lambda: m(m(a) + a))()", |m, x| {
            no_grad(|| m.forward(&(m.forward(&x[0]) + &x[0])))
        }),
        &each(&rows[..1]),
    );
}

#[test]
fn group_norm_and_channel_dropout_match_pytorch() {
    let pytorch = &mut PyTorch::answers("group_norm");
    let shapes: &[&[usize]] = &[&[2, 4, 3, 2], &[1, 4, 3], &[3, 4], &[0, 4, 2], &[4]];
    smooth_layer(
        pytorch,
        ("nn.GroupNorm(2, 4, 0.1)", || nn::GroupNorm::new(2, 4).eps(0.1)),
        shapes,
    );
    smooth_layer(pytorch, ("nn.GroupNorm(4, 4)", || nn::GroupNorm::new(4, 4)), &shapes[..1]);
    let make = || nn::GroupNorm::new(1, 4).affine(false);
    smooth_layer(pytorch, ("nn.GroupNorm(1, 4, affine=False)", make), shapes);
    smooth_layer(pytorch, ("nn.Dropout2d(1.0)", || nn::Dropout2d::new(1.0)), &shapes[..2]);
}

#[test]
fn dropout2d_drops_whole_channels_of_each_image() {
    let layer = nn::Dropout2d::new(0.2).generator(&Generator::new(1));
    let y = layer.forward(&Tensor::ones(&[50, 40, 2, 3]));
    let channels = y.amax([2, 3], false);
    assert_eq!(channels.value(), y.amin([2, 3], false).value());
    assert!(channels.eq(0).logical_or(channels.eq(1.25)).all());
    assert!((channels.mean().item::<f64>() - 1.0).abs() < 0.04);
    assert_ne!(channels.select(0, 0).value(), channels.select(0, 1).value());
}
