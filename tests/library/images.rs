//! Convolution and pooling.

use forge::autograd::{grad, gradcheck, gradgradcheck};
use forge::nn::{self, Interpolation, PadMode, conv_transpose2d, interpolate, pad};
use forge::prelude::*;

use crate::pytorch::{Case, PyTorch, each, floats, table};

const CONVOLUTIONS: &[Case] = table!([a, b, c]:
    "F.conv2d(a, b, c)" => conv2d(a, b, Some(c), 1, 0, 1, 1),
    "F.conv2d(a, b, None, 2, 1)" => conv2d(a, b, None, 2, 1, 1, 1),
    "F.conv2d(a, b, c, (3, 1), (0, 4), (1, 2))" => conv2d(a, b, Some(c), [3, 1], [0, 4], [1, 2], 1),
    "F.conv2d(a, b[:, :1], c, (1, 2), 2, 2, 2)"
        => conv2d(a, &b.slice(1, ..1), Some(c), [1, 2], 2, 2, 2),
);

const POOLS: &[Case] = table!([a]:
    "F.max_pool2d(a, 2)" => MaxPool2d::new(2).forward(a),
    "F.max_pool2d(a, 3, 2, 1)" => MaxPool2d::new(3).stride(2).padding(1).forward(a),
    "F.max_pool2d(a, (2, 3), 1, (1, 0), (2, 1))"
        => MaxPool2d::new([2, 3]).stride(1).padding([1, 0]).dilation([2, 1]).forward(a),
    "F.max_pool2d(a, 2, 2, 2)" => MaxPool2d::new(2).padding(2).forward(a),
    "F.avg_pool2d(a, 2)" => AvgPool2d::new(2).forward(a),
    "F.avg_pool2d(a, (3, 2), (2, 1), 1)" => AvgPool2d::new([3, 2]).stride([2, 1]).padding(1).forward(a),
);

#[test]
fn convolutions_match_pytorch() {
    let mut pytorch = PyTorch::answers("convolutions");
    let small = [
        floats(&[&[2, 2, 5, 4], &[4, 2, 3, 2], &[4]]),
        floats(&[&[2, 4, 5], &[2, 2, 1, 1], &[2]]),
        floats(&[&[0, 2, 4, 4], &[2, 2, 3, 3], &[2]]),
        floats(&[&[1, 2, 2, 2], &[2, 2, 3, 3], &[2]]),
        floats(&[&[1, 3, 4, 4], &[2, 2, 3, 3], &[2]]),
    ];
    pytorch.agrees(&small, CONVOLUTIONS);
    // Large enough to be cut into tiles, and the batch into tasks.
    pytorch.agrees(
        &[
            floats(&[&[3, 16, 23, 21], &[10, 16, 3, 3], &[10]]),
            floats(&[&[37, 2, 9, 8], &[6, 2, 3, 3], &[6]]),
        ],
        table!([a, b, c]:
            "F.conv2d(a, b, c, 1, 1) / 32" => conv2d(a, b, Some(c), 1, 1, 1, 1) / 32,
            "F.conv2d(a, b, c, (1, 2), 5, 2) / 32" => conv2d(a, b, Some(c), [1, 2], 5, 2, 1) / 32,
        ),
    );
    type Build = fn() -> Conv2d;
    let layers: [(&str, Build); 3] = [
        ("nn.Conv2d(4, 2, 3)", || Conv2d::new(4, 2, 3)),
        ("nn.Conv2d(4, 6, (2, 3), 2, 1, (2, 1), 2)", || {
            Conv2d::new(4, 6, [2, 3]).stride(2).padding(1).dilation([2, 1]).groups(2)
        }),
        ("nn.Conv2d(4, 4, 3, groups=4, bias=False)", || {
            Conv2d::new(4, 4, 3).without_bias().groups(4)
        }),
    ];
    for layer in layers {
        pytorch.module(layer, ("m(a)", |m, x| m.forward(&x[0])), &each(&[&[2, 4, 5, 4]]));
    }
}

#[test]
fn pools_match_pytorch() {
    let mut pytorch = PyTorch::answers("pools");
    let images = each(&[&[2, 2, 5, 4], &[1, 3, 3], &[0, 1, 4, 4], &[1, 1, 1, 1], &[4, 4]]);
    pytorch.agrees(&images, POOLS);
    pytorch.agrees(&each(&[&[5, 9, 28, 27]]), POOLS);
    let (low, nan) = (f64::NEG_INFINITY, f64::NAN);
    let ties = Array::from([[1.0, 1.0, -2.0, -2.0], [1.0, 0.0, -3.0, -2.0]]);
    let not_finite = Array::from([[nan, 1.0, low, low], [nan, 2.0, low, low]]);
    pytorch.agrees(&[vec![ties.unsqueeze(0)], vec![not_finite.unsqueeze(0)]], POOLS);
    pytorch.smooth(
        &each(&[&[1, 2, 5, 3], &[1, 2, 2], &[0, 1, 4, 4], &[4, 4]]),
        table!([a]:
            "F.adaptive_avg_pool2d(a, (3, 2))" => AdaptiveAvgPool2d::new([3, 2]).forward(a),
        ),
    );
}

#[test]
fn first_and_second_derivatives_pass_gradcheck() {
    let convolutions = floats(&[&[2, 2, 3, 4], &[2, 2, 2, 2], &[2]]);
    let valid_pools = [&POOLS[..3], &POOLS[4..]].concat();
    for (cases, inputs) in [(CONVOLUTIONS, &convolutions[..]), (&valid_pools, &convolutions[..1])] {
        let inputs: Vec<_> = inputs.iter().cloned().map(Tensor::new).collect();
        for (code, rust) in cases {
            let f = |inputs: &[Tensor]| rust(inputs).remove(0).square();
            assert_eq!(gradcheck(f, &inputs), Ok(()), "{code}");
            assert_eq!(gradgradcheck(f, &inputs), Ok(()), "{code}");
        }
    }
}

#[test]
fn a_gradient_penalty_matches_pytorch() {
    let critic = "nn.Sequential(nn.Conv2d(2, 4, 3, 1, 1), nn.BatchNorm2d(4), nn.LeakyReLU(0.2), \
                  nn.MaxPool2d(3, 2, 1), nn.ConvTranspose2d(4, 2, 2, 2), nn.Tanh(), nn.AvgPool2d(2))";
    let make = || {
        sequential![
            Conv2d::new(2, 4, 3).padding(1),
            BatchNorm2d::new(4),
            LeakyReLU::new(0.2),
            MaxPool2d::new(3).stride(2).padding(1),
            nn::ConvTranspose2d::new(4, 2, 2).stride(2),
            Tanh::new(),
            AvgPool2d::new(2),
        ]
    };
    let code = "g, = torch.autograd.grad(m(a).sum(), a, create_graph=True); (g.norm() - 1) ** 2";
    let penalty = |m: &Sequential, x: &[Tensor]| {
        (grad(&m.forward(&x[0]).sum(), &[&x[0]])[0].norm() - 1).square()
    };
    PyTorch::answers("penalty").module((critic, make), (code, penalty), &each(&[&[2, 2, 5, 4]]));
}

#[test]
fn other_convolutions_match_pytorch() {
    let pytorch = &mut PyTorch::answers("other_convolutions");
    let transposed: &[Case] = table!([a, b, c]:
        "F.conv_transpose2d(a, b, c)" => conv_transpose2d(a, b, Some(c), 1, 0, 0, 1, 1),
        "F.conv_transpose2d(a, b, None, 2, 1, (1, 0))"
            => conv_transpose2d(a, b, None, 2, 1, [1, 0], 1, 1),
        "F.conv_transpose2d(a, b, None, (3, 1), (0, 2), 2, 2, (1, 3))"
            => conv_transpose2d(a, b, None, [3, 1], [0, 2], 2, 2, [1, 3]),
        "F.conv_transpose2d(a, b, None, 2, 0, 2)" => conv_transpose2d(a, b, None, 2, 0, 2, 1, 1),
    );
    pytorch.smooth(&[floats(&[&[2, 2, 2, 3], &[2, 1, 3, 2], &[1]])], transposed);
    pytorch.agrees(
        &[
            floats(&[&[4, 5, 4], &[4, 3, 4, 4], &[3]]),
            floats(&[&[3, 2, 1, 1], &[2, 3, 4, 4], &[3]]),
            floats(&[&[1, 3, 3, 3], &[2, 3, 3, 3], &[3]]),
        ],
        transposed,
    );
    pytorch.agrees(&[floats(&[&[0, 2, 3, 3], &[2, 3, 3, 3], &[3]])], &transposed[..3]);
    let layer = ("nn.ConvTranspose2d(4, 6, (2, 3), 2, 1, 1, 2, dilation=(2, 1))", || {
        let layer = nn::ConvTranspose2d::new(4, 6, [2, 3]).stride(2).padding(1);
        layer.output_padding(1).groups(2).dilation([2, 1])
    });
    let images = each(&[&[2, 4, 5, 4], &[4, 3, 3]]);
    pytorch.module(layer, ("m(a)", |m, x| m.forward(&x[0])), &images);

    let padded: [(_, fn() -> _); 3] = [
        ("nn.Conv2d(4, 2, (2, 3), padding='same', dilation=(3, 1))", || {
            Conv2d::new(4, 2, [2, 3]).padding_same().dilation([3, 1])
        }),
        ("nn.Conv2d(4, 2, 3, 2, (1, 2), padding_mode='reflect')", || {
            Conv2d::new(4, 2, 3).stride(2).padding([1, 2]).padding_mode(PadMode::Reflect)
        }),
        ("nn.Conv2d(4, 2, 4, padding='same', padding_mode='circular')", || {
            Conv2d::new(4, 2, 4).padding_same().padding_mode(PadMode::Circular)
        }),
    ];
    for layer in padded {
        pytorch.module(layer, ("m(a)", |m, x| m.forward(&x[0])), &images);
    }
    let along_sequences: [(_, fn() -> _); 3] = [
        ("nn.Conv1d(4, 2, 3)", || nn::Conv1d::new(4, 2, 3)),
        ("nn.Conv1d(4, 6, 2, 2, 1, 3, 2, False)", || {
            nn::Conv1d::new(4, 6, 2).stride(2).padding(1).dilation(3).without_bias().groups(2)
        }),
        ("nn.Conv1d(4, 2, 4, padding='same', padding_mode='replicate')", || {
            nn::Conv1d::new(4, 2, 4).padding_same().padding_mode(PadMode::Replicate)
        }),
    ];
    let sequences = each(&[&[2, 4, 7], &[4, 5], &[0, 4, 3], &[1, 4, 1], &[1, 3, 5], &[4]]);
    for layer in along_sequences {
        pytorch.module(layer, ("m(a)", |m, x| m.forward(&x[0])), &sequences);
    }
}

#[test]
fn a_transposed_convolution_starts_within_the_bound_of_its_outputs() {
    manual_seed(0);
    let layer = nn::ConvTranspose2d::new(4, 200, 2).groups(2);
    for parameter in layer.parameters() {
        let largest = parameter.abs().max().item::<f64>();
        assert!((0.045..=0.05).contains(&largest), "{largest}");
    }
}

#[test]
fn ceil_mode_matches_pytorch() {
    let shapes: &[&[usize]] =
        &[&[2, 1, 5, 4], &[1, 6, 7], &[1, 1, 2, 2], &[1, 1, 1, 3], &[1, 8, 9]];
    PyTorch::answers("ceil_mode").agrees(
        &each(shapes),
        table!([a]:
            "F.max_pool2d(a, 3, 2, ceil_mode=True)"
                => MaxPool2d::new(3).stride(2).ceil_mode(true).forward(a),
            "F.max_pool2d(a, 2, (2, 3), 1, (1, 2), True)" => MaxPool2d::new(2)
                .stride([2, 3]).padding(1).dilation([1, 2]).ceil_mode(true).forward(a),
            "F.max_pool2d(a, 1, 3, ceil_mode=True)"
                => MaxPool2d::new(1).stride(3).ceil_mode(true).forward(a),
            "F.avg_pool2d(a, 2, ceil_mode=True)" => AvgPool2d::new(2).ceil_mode(true).forward(a),
            "F.avg_pool2d(a, 3, (2, 3), 1, True)"
                => AvgPool2d::new(3).stride([2, 3]).padding(1).ceil_mode(true).forward(a),
            "F.avg_pool2d(a, 3, 2, 1, True, False)" => AvgPool2d::new(3)
                .stride(2).padding(1).ceil_mode(true).count_include_pad(false).forward(a),
            "F.avg_pool2d(a, 3, 2, (1, 0), False, False)"
                => AvgPool2d::new(3).stride(2).padding([1, 0]).count_include_pad(false).forward(a),
        ),
    );
}

#[test]
fn padding_matches_pytorch() {
    let pytorch = &mut PyTorch::answers("pad");
    let constant: &[Case] = table!([a]:
        "F.pad(a, (1, 2))" => pad(a, &[1, 2], PadMode::default()),
        "F.pad(a, (-1, 2, 3, -2), value=-1.5)" => pad(a, &[-1, 2, 3, -2], PadMode::Constant(-1.5)),
        "F.pad(a, (-2, -2))" => pad(a, &[-2, -2], PadMode::default()),
        "F.pad(a, (1, 2, 3))" => pad(a, &[1, 2, 3], PadMode::default()),
    );
    pytorch.smooth(&each(&[&[2, 3, 4], &[3], &[2, 0], &[]]), constant);
    pytorch.agrees(&[vec![Array::arange(0, 8).reshape(&[2, 4])]], constant);
    pytorch.smooth(
        &each(&[&[1, 2, 3, 4], &[1, 4, 3], &[1, 2, 2]]),
        table!([a]:
            "F.pad(a, (2, 1, 0, 2), 'reflect')" => pad(a, &[2, 1, 0, 2], PadMode::Reflect),
            "F.pad(a, (-1, 2, 1, -1), 'reflect')" => pad(a, &[-1, 2, 1, -1], PadMode::Reflect),
            "F.pad(a, (5, 1, 0, 2), 'replicate')" => pad(a, &[5, 1, 0, 2], PadMode::Replicate),
            "F.pad(a, (-1, 2, 1, -1), 'replicate')" => pad(a, &[-1, 2, 1, -1], PadMode::Replicate),
            "F.pad(a, (3, 1, 0, 2), 'circular')" => pad(a, &[3, 1, 0, 2], PadMode::Circular),
            "F.pad(a, (-1, 1, 1, -1), 'circular')" => pad(a, &[-1, 1, 1, -1], PadMode::Circular),
        ),
    );
}

#[test]
fn resizing_matches_pytorch() {
    const EDGES: Interpolation = Interpolation::Bilinear { align_corners: false };
    const CORNERS: Interpolation = Interpolation::Bilinear { align_corners: true };
    let pytorch = &mut PyTorch::answers("resize");
    let cases: &[Case] = table!([a]:
        "F.interpolate(a, (7, 3))" => interpolate(a, &[7, 3], Interpolation::Nearest),
        "F.interpolate(a, (7, 3), mode='bilinear')" => interpolate(a, &[7, 3], EDGES),
        "F.interpolate(a, (1, 9), mode='bilinear', align_corners=True)"
            => interpolate(a, &[1, 9], CORNERS),
        "nn.Upsample((6, 2))(a)" => nn::Upsample::size(&[6, 2]).forward(a),
        "nn.Upsample(None, 2)(a)" => nn::Upsample::scale_factor(2.0).forward(a),
        "nn.Upsample(None, 1.7)(a)" => nn::Upsample::scale_factor(1.7).forward(a),
        "nn.Upsample(None, 1.7, 'bilinear')(a)"
            => nn::Upsample::scale_factor(1.7).interpolation(EDGES).forward(a),
        "nn.Upsample(None, 0.6, 'bilinear', True)(a)"
            => nn::Upsample::scale_factor(0.6).interpolation(CORNERS).forward(a),
    );
    pytorch.smooth(&each(&[&[1, 2, 3, 4]]), cases);
    pytorch.agrees(&each(&[&[2, 1, 14, 9], &[1, 1, 1, 2], &[0, 1, 2, 2], &[3, 4]]), cases);
    pytorch.agrees(
        &each(&[&[2, 2, 5], &[1, 1, 26]]),
        table!([a]:
            "F.interpolate(a.float(), 22).detach()"
                => interpolate(&a.to(DType::F32), &[22], Interpolation::Nearest).detach(),
            "F.interpolate(a, 8, mode='linear')" => interpolate(a, &[8], EDGES),
        ),
    );
    pytorch.smooth(
        &each(&[&[2, 8, 2, 3], &[4, 1, 2], &[1, 6, 2, 2], &[4, 4]]),
        table!([a]: "nn.PixelShuffle(2)(a)" => nn::PixelShuffle::new(2).forward(a)),
    );
}
