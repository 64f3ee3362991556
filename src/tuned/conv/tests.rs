//! Each method, with each vector type, against the plain convolution.

use super::*;
use crate::Generator;
use crate::kernel::vector::for_each_vector;

/// Small integers, whose sums are exact in any order, as are their halves.
fn values(shape: &[usize], generator: &Generator) -> Array {
    generator.randint(-3, 4, shape).to(DType::F32)
}

fn matches_plain(conv: Conv) {
    let (Conv { batch, groups, y, x, .. }, generator) = (conv, Generator::new(5));
    let (channels, filters) = (groups * conv.in_channels, groups * conv.out_channels);
    let images = values(&[batch, channels, y.size, x.size], &generator);
    let weight = values(&[filters, conv.in_channels, y.kernel, x.kernel], &generator);
    let grads = values(&[batch, filters, y.outputs(), x.outputs()], &generator);
    let bias = values(&[filters], &generator);

    let transposed =
        weight.reshape(&[groups, conv.out_channels, conv.patch()]).transpose(1, 2).contiguous();
    let by_weight = conv.weight_grads::<f32>(grads.values(), images.values());
    let expected = [
        conv.forward::<f32>(images.values(), weight.values(), bias.values()).to_vec(),
        conv.image_grads::<f32>(grads.values(), transposed.values()).to_vec(),
        Array::from_buffer(by_weight, transposed.shape()).transpose(1, 2).to_vec(),
    ];
    fn check<V: Vector>(
        conv: Conv,
        [images, weight, bias, grads]: [&Array; 4],
        expected: &[Vec<f32>; 3],
    ) {
        let actual = [
            convolve::<V>(images, weight, bias.values(), conv, Direction::Forward),
            convolve::<V>(grads, weight, &[], conv, Direction::Backward),
            weight_grad::<V>(grads, images, conv),
        ];
        for (i, (actual, expected)) in actual.iter().zip(expected).enumerate() {
            assert!(
                actual.as_slice() == Some(&expected[..]),
                "result {i}, {} lanes, {conv:?}",
                V::LANES
            );
        }
    }
    for_each_vector!(check(conv, [&images, &weight, &bias, &grads], &expected));
}

fn conv([batch, groups, in_channels, out_channels]: [usize; 4], axes: [[usize; 5]; 2]) -> Conv {
    let [y, x] = axes.map(|[size, kernel, stride, padding, dilation]| Axis {
        size,
        kernel,
        stride,
        padding,
        dilation,
    });
    Conv { batch, groups, in_channels, out_channels, y, x }
}

#[test]
fn windows_of_random_shapes() {
    let generator = Generator::new(1);
    let pick = |choices: &[usize]| {
        choices[generator.randint(0, choices.len() as i64, &[]).item::<i64>() as usize]
    };
    for case in 0..90 {
        let axis = || {
            [
                pick(&[1, 2, 5, 8]),
                pick(&[1, 2, 3, 4]),
                pick(&[1, 1, 2, 3]),
                pick(&[0, 0, 1, 3]),
                pick(&[1, 1, 2]),
            ]
        };
        let sizes = match case % 3 {
            0 => [pick(&[1, 3]), pick(&[2, 19, 37, 70]), 1, 1],
            1 => [pick(&[1, 2]), pick(&[2, 3]), pick(&[1, 5, 13]), pick(&[2, 17])],
            _ => [pick(&[1, 3]), 1, pick(&[1, 3, 14, 33]), pick(&[1, 10, 40, 67])],
        };
        let conv = conv(sizes, [axis(), axis()]);
        if conv.y.outputs() * conv.x.outputs() > 0 {
            matches_plain(conv);
        }
    }
}

#[test]
fn direct_convolutions_of_several_blocks() {
    for conv in [
        conv([2, 1, 135, 70], [[3, 3, 2, 1, 1], [2, 3, 1, 1, 1]]),
        conv([1, 1, 3, 530], [[2, 1, 1, 0, 1], [3, 1, 1, 0, 1]]),
        conv([3, 1, 12, 5], [[19, 2, 1, 1, 1], [31, 3, 2, 1, 1]]),
    ] {
        assert!(Method::of(conv) == Method::Direct);
        matches_plain(conv);
    }
}

#[test]
fn winograd_at_every_edge() {
    for conv in [
        conv([3, 1, 70, 67], [[9, 3, 1, 1, 1], [12, 3, 1, 0, 1]]),
        conv([1, 1, 17, 33], [[14, 3, 1, 1, 1], [131, 3, 1, 2, 1]]),
    ] {
        assert!(Method::of(conv) == Method::Winograd, "{conv:?}");
        matches_plain(conv);
    }
}
