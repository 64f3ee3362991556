//! Convolution and pooling.

use forge::autograd::{gradcheck, gradgradcheck};
use forge::prelude::*;

use crate::pytorch::{Case, PyTorch, caught, each, floats, table};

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
fn first_derivatives_pass_gradcheck_and_second_ones_are_refused() {
    let convolutions = floats(&[&[1, 2, 4, 4], &[2, 2, 2, 2], &[2]]);
    let valid_pools = [&POOLS[..3], &POOLS[4..]].concat();
    for (cases, inputs) in [(CONVOLUTIONS, &convolutions[..]), (&valid_pools, &convolutions[..1])] {
        let inputs: Vec<_> = inputs.iter().cloned().map(Tensor::new).collect();
        for (code, rust) in cases {
            let f = |inputs: &[Tensor]| rust(inputs).remove(0);
            assert_eq!(gradcheck(f, &inputs), Ok(()), "{code}");
            let refusal = caught(|| gradgradcheck(f, &inputs)).expect_err(code);
            assert!(refusal.contains("2d: second derivatives are not supported"), "{refusal}");
        }
    }
}
