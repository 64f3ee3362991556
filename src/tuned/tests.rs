//! Each tuned op against its plain path, in values, gradients and second derivatives.

use super::layout::defer;
use super::plainly;
use crate::autograd::{Backward, no_grad};
use crate::nn::{self, AttentionMask, Forward, Module};
use crate::{Array, Generator, Tensor, manual_seed};

#[track_caller]
fn assert_close(what: &str, tuned: &Tensor, plain: &Tensor) {
    assert_eq!(tuned.shape(), plain.shape(), "{what}");
    let (tuned, plain) = (tuned.to_vec::<f32>(), plain.to_vec::<f32>());
    let size = plain.iter().filter(|x| x.is_finite()).fold(1.0, |size, x| x.abs().max(size));
    for (i, (&a, &b)) in tuned.iter().zip(&plain).enumerate() {
        let close = (a - b).abs() <= 1e-5 * size || a == b || (a.is_nan() && b.is_nan());
        assert!(close, "{what}, element {i}: tuned {a}, plain {b}");
    }
}

/// Compares the two paths of `op`. With `twice`, the gradients are differentiated again.
#[track_caller]
fn agree(inputs: &[Array], twice: bool, op: impl Fn(&[Tensor]) -> Tensor) {
    let run = || {
        manual_seed(1);
        let x: Vec<Tensor> = inputs.iter().map(|x| Tensor::new(x.clone()).with_grad()).collect();
        let (y, x) = (op(&x), x.iter().collect::<Vec<_>>());
        let seed = Tensor::randn(y.shape()).with_grad();
        let mut results = Backward::of(&y).seed(&seed).retain_graph(true).grad(&x);
        if twice {
            let grads = Backward::of(&y).seed(&seed).create_graph(true).grad(&x);
            let penalty = grads.iter().fold(y.sum(), |sum, grad| sum + grad.square().sum());
            results.extend(Backward::of(&penalty).grad(&[&x[..], &[&seed]].concat()));
        }
        results.insert(0, y);
        results
    };
    let shapes: Vec<_> = inputs.iter().map(Array::shape).collect();
    for (i, (tuned, plain)) in run().iter().zip(plainly(run)).enumerate() {
        let what = format!("result {i} for {shapes:?}");
        assert_close(&what, tuned, &plain);
        if i <= inputs.len() && plain.value().is_contiguous() {
            assert!(tuned.value().as_slice::<f32>().is_some(), "{what} shows its layout");
        }
    }
}

fn random(shape: &[usize]) -> Array {
    Generator::new(shape.iter().fold(7, |seed, &size| seed * 31 + size as u64)).randn(shape)
}

/// Images as a convolution leaves them.
fn channels_last([n, c, h, w]: [usize; 4]) -> Array {
    defer(random(&[n, h, w, c]).permute(&[0, 3, 1, 2]))
}

#[test]
fn linear() {
    for (leading, inputs, outputs) in
        [(&[][..], 5, 3), (&[2], 70, 33), (&[3, 17], 19, 81), (&[130], 40, 70)]
    {
        let x = [
            random(&[leading, &[inputs]].concat()),
            random(&[outputs, inputs]),
            random(&[outputs]),
        ];
        agree(&x, inputs < 20, |x| nn::linear(&x[0], &x[1], Some(&x[2])));
        agree(&x[..2], false, |x| nn::linear(&x[0], &x[1], None));
    }
    // One tensor in two roles gets the sum of their gradients, and no more.
    agree(&[random(&[6, 6])], true, |x| nn::linear(&x[0].t(), &x[0], None));
}

#[test]
fn activations() {
    let extremes = Array::from(vec![0.0f32, -0.0, 1e-30, 30.0, -30.0, 200.0, -200.0, f32::NAN]);
    for op in [Tensor::relu, Tensor::silu, Tensor::gelu, Tensor::gelu_tanh, |x: &Tensor| {
        x.leaky_relu(0.2)
    }] {
        agree(&[channels_last([2, 9, 5, 3])], true, |x| op(&x[0]));
        agree(std::slice::from_ref(&extremes), false, |x| op(&x[0]));
    }
}

#[test]
fn layer_norm() {
    for shape in [&[5][..], &[3, 4, 33], &[700, 24]] {
        let width = shape[shape.len() - 1];
        agree(&[random(shape) + 3, random(&[width]), random(&[width]) + 1], shape[0] < 9, |x| {
            let mut layer = nn::LayerNorm::new(width);
            (layer.weight, layer.bias) = (parameter(&x[1]), parameter(&x[2]));
            layer.forward(&x[0])
        });
    }
}

/// A parameter that is this very tensor.
fn parameter(x: &Tensor) -> nn::Parameter {
    nn::Parameter(x.clone())
}

#[test]
fn batch_norm() {
    let shapes = [[2, 3, 5, 7], [9, 40, 1, 1], [3, 300, 2, 3], [5, 16, 21, 20]];
    for (shape, training) in shapes.into_iter().flat_map(|shape| [(shape, true), (shape, false)]) {
        let channels = shape[1];
        for images in [random(&shape) * 2 + 1, channels_last(shape)] {
            agree(&[images, random(&[channels]), random(&[channels]) - 1], channels < 9, |x| {
                let mut layer = nn::BatchNorm2d::new(channels);
                (layer.weight, layer.bias) = (parameter(&x[1]), parameter(&x[2]));
                layer.forward(&x[0]);
                let running = (&layer.running_mean + &layer.running_var).reshape(&[channels, 1, 1]);
                if training { layer.forward(&x[0]) + running } else { layer.eval().forward(&x[0]) }
            });
        }
    }
}

#[test]
fn batch_norm_keeps_the_variance_of_values_far_from_zero() {
    let x = Tensor::new(Array::from([10_000.0f32, 10_001.0].repeat(20_000)).reshape(&[40_000, 1]));
    let y = nn::BatchNorm1d::new(1).eps(0.0).forward(&x);
    assert_close("the result", &y, &((x - 10_000.5) * 2));
}

#[test]
fn cross_entropy() {
    for ([rows, classes], smoothing) in
        [([1, 1], 0.0), ([7, 10], 0.1), ([40, 531], 0.0), ([3, 70], 1.0)]
    {
        let targets = Tensor::new(Generator::new(3).randint(0, classes as i64, &[rows]));
        let loss =
            nn::CrossEntropyLoss::new().label_smoothing(smoothing).reduction(nn::Reduction::None);
        agree(&[random(&[rows, classes]) * 5], rows < 9, |x| loss.forward(&x[0], &targets));
    }
    let logits = Array::from([[0.0f32, f32::NEG_INFINITY, -1000.0]]);
    agree(&[logits], false, |x| nn::cross_entropy(&x[0], &Tensor::new([2i64])));
}

#[test]
fn pooling() {
    for (shape, kernel, stride, padding) in [
        ([2, 8, 6, 6], 2, 2, 0),
        ([3, 21, 9, 7], 3, 2, 1),
        ([1, 40, 5, 11], 3, 1, 1),
        ([2, 9, 8, 8], 2, 3, 1),
    ] {
        // Rounding makes ties, in which the first pixel must win.
        let images = [channels_last(shape).round()];
        agree(&images, true, |x| {
            nn::MaxPool2d::new(kernel).stride(stride).padding(padding).forward(&x[0])
        });
        agree(&images, true, |x| {
            nn::AvgPool2d::new(kernel).stride(stride).padding(padding).forward(&x[0])
        });
        agree(&images, false, |x| nn::AdaptiveAvgPool2d::new(1).forward(&x[0]));
    }
    let holes = channels_last([1, 8, 4, 4]).relu().log().sqrt();
    agree(&[holes], false, |x| nn::MaxPool2d::new(3).padding(1).forward(&x[0]));
}

#[test]
fn attention() {
    for [batch, heads, queries, keys, width] in
        [[1, 1, 1, 9, 4], [2, 3, 5, 7, 8], [1, 2, 101, 270, 5]]
    {
        let split = |time, width| random(&[batch, time, heads, width]).transpose(1, 2);
        let inputs =
            [split(queries, width), split(keys, width), random(&[batch, 1, keys, width + 2])];
        // The first sentence is all padding, so its queries see nothing.
        let padding = Tensor::arange(0, batch * keys).reshape(&[batch, keys]).lt(if batch > 1 {
            keys + 2
        } else {
            2
        });
        let bias = Tensor::new(random(&[keys, queries])).t();
        for (mask, dropout) in [
            (AttentionMask::none(), 0.0),
            (AttentionMask::causal().bias(&bias), 0.0),
            (AttentionMask::causal_lower_right().key_padding(&padding), 0.3),
        ] {
            agree(&inputs, queries < 9, |x| {
                nn::scaled_dot_product_attention(&x[0], &x[1], &x[2], &mask, dropout)
            });
        }
    }
    agree(&[random(&[6, 4])], true, |x| {
        nn::scaled_dot_product_attention(&x[0], &x[0], &x[0], &AttentionMask::causal(), 0.0)
    });
}

#[test]
fn a_deferred_array_acts_as_a_row_major_one() {
    let shape = [3, 20, 5, 7];
    let (per_channel, other) = (random(&[20, 1, 1]), random(&shape));
    let ops: [&dyn Fn(Array) -> Array; 10] = [
        &|x| x,
        &|x| (&x * &per_channel + &other).relu(),
        &|x| x.gt(0).where_cond(&x, &other),
        &|x| x.transpose(0, 2) * 2,
        &|x| x.permute(&[0, 2, 3, 1]).contiguous(),
        &|x| x.select(0, 1) + x.select(0, 0),
        &|x| x.flatten(1, -1) + 1,
        &|x| x.sum_dim([0, 2], false),
        &|x| x.unsqueeze(1).expand(&[3, 2, 20, 5, 7]).mean_dim(-1, true),
        &|mut x| {
            x.slice_assign(1, 2..4, 9);
            x * 1
        },
    ];
    for (i, op) in ops.iter().enumerate() {
        let tuned = op(channels_last(shape));
        let plain =
            plainly(|| op(Array::from(channels_last(shape).to_vec::<f32>()).reshape(&shape)));
        assert_eq!(tuned.as_slice::<f32>().is_some(), plain.as_slice::<f32>().is_some(), "op {i}");
        assert_close(&format!("op {i}"), &tuned.into(), &plain.into());
    }
}

#[test]
fn transposing_copies_match_the_plain_ones() {
    for shape in [[1, 17, 33], [5, 3, 100], [2, 700, 50], [40, 9, 2]] {
        let view = random(&shape).slice(0, -4..).transpose(1, 2);
        assert_eq!(view.contiguous().as_slice::<f32>(), plainly(|| view.contiguous()).as_slice());
    }
}

#[test]
fn weights_that_were_packed_for_evaluation_follow_a_write() {
    let (layer, x) = (nn::Conv2d::new(3, 5, 3).without_bias(), Tensor::new(random(&[1, 3, 6, 6])));
    no_grad(|| {
        let before = layer.forward(&x);
        layer.weight.update(|weight| weight.values_mut::<f32>().iter_mut().for_each(|w| *w *= 2.0));
        assert_close("the output", &layer.forward(&x), &(before * 2));
    });
}

#[test]
fn lstm() {
    for ([time, batch, width], reverse) in
        [([3, 1, 2], false), ([5, 7, 19], true), ([4, 15, 33], false)]
    {
        let padding = Tensor::new(random(&[time, batch, 1]).gt(0.8));
        let state = random(&[batch, width]);
        let inputs = [
            random(&[time, batch, 4 * width]),
            random(&[4 * width, width]) * 0.3,
            random(&[4 * width]),
            -&state,
            state,
        ];
        agree(&inputs, batch < 9, |x| {
            let padding = Some(&padding).filter(|_| reverse);
            let recurrence = nn::Recurrence {
                step: nn::Step::Lstm,
                weight: &x[1],
                bias: Some(&x[2]),
                padding,
                reverse,
            };
            let (outputs, state) = recurrence.run(&x[0], &x[3..]);
            outputs + &state[0] * 2 - &state[1]
        });
    }
}

#[test]
fn int8_weights() {
    for [count, inputs, outputs] in [[1, 5, 3], [3, 150, 70], [9, 77, 130]] {
        let (mut layer, x) =
            (nn::Linear::new(inputs, outputs), Tensor::new(random(&[count, inputs])));
        nn::quantize_int8(&mut layer).unwrap();
        assert_close("the output", &layer.forward(&x), &plainly(|| layer.forward(&x)));
    }
}

#[test]
fn the_bits_do_not_depend_on_the_number_of_threads() {
    let step = || {
        manual_seed(2);
        let convolutions = crate::sequential![
            nn::Conv2d::new(3, 32, 3).padding(1),
            nn::BatchNorm2d::new(32),
            nn::Conv2d::new(32, 70, 3).padding(1),
            nn::Conv2d::new(70, 70, 3).groups(70),
            nn::MaxPool2d::new(2),
        ];
        let (lstm, block) = (nn::LSTM::new(70, 24), nn::TransformerEncoderLayer::new(24, 3, 64));
        let x = Tensor::randn(&[5, 3, 14, 16]).with_grad();
        let (states, _) =
            lstm.forward(&convolutions.forward(&x).flatten(2, 3).permute(&[2, 0, 1]), None);
        block.forward(&states.transpose(0, 1), &AttentionMask::causal()).sin().sum().backward();
        let parameters =
            [convolutions.parameters(), lstm.parameters(), block.parameters()].concat();
        parameters
            .iter()
            .map(|p| p.grad())
            .chain([x.grad()])
            .map(|grad| grad.unwrap().value())
            .collect::<Vec<_>>()
    };
    let on = |threads| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(step)
    };
    let alone = on(1);
    assert!(on(2) == alone && on(7) == alone);
}
