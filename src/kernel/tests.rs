//! The tiled and vectorised kernels against their definitions, on awkward sizes.

use super::conv::Conv;
use super::pool::Pool;
use super::reduce::sum_middle;
use super::simd::vectorized;
use super::unfold::Axis;
use super::{normalize, softmax};

/// Small integers, whose sums are exact in any order.
fn values(len: usize, seed: usize) -> Vec<f32> {
    (0..len).map(|i| ((i * i + seed * i) % 11) as f32 - 5.0).collect()
}

fn axis([size, kernel, stride, padding, dilation]: [usize; 5]) -> Axis {
    Axis { size, kernel, stride, padding, dilation }
}

const WINDOWS: [[[usize; 5]; 2]; 5] = [
    [[5, 3, 1, 0, 1], [19, 2, 1, 0, 1]],
    [[7, 2, 3, 1, 2], [23, 3, 2, 1, 1]],
    [[1, 3, 1, 1, 1], [1, 5, 1, 2, 1]],
    [[4, 1, 2, 0, 1], [17, 4, 3, 2, 3]],
    [[21, 3, 1, 1, 1], [13, 3, 1, 1, 1]],
];

/// Every read of the window inside a plane, as `[output, tap, pixel]`.
fn reads(y: Axis, x: Axis) -> Vec<[usize; 3]> {
    let along = |axis: Axis| {
        let all = (0..axis.outputs()).flat_map(move |o| (0..axis.kernel).map(move |k| (o, k)));
        all.filter_map(move |(o, k)| Some([o, k, axis.source(o, k)?]))
    };
    let join = |[oy, ky, iy]: [usize; 3], [ox, kx, ix]: [usize; 3]| {
        [oy * x.outputs() + ox, ky * x.kernel + kx, iy * x.size + ix]
    };
    along(y).flat_map(|row| along(x).map(move |column| join(row, column))).collect()
}

/// Swaps the last two dims of `[.., rows, cols]`.
fn transposed(matrices: &[f32], rows: usize, cols: usize) -> Vec<f32> {
    let swap =
        |m: &[f32]| -> Vec<f32> { (0..m.len()).map(|i| m[i % rows * cols + i / rows]).collect() };
    matrices.chunks(rows * cols).flat_map(swap).collect()
}

#[test]
fn convolution_and_its_gradients_match_the_definition() {
    // With 17 channels, the last window takes more than one tile.
    for ([y, x], [batch, groups, in_channels, out_channels]) in WINDOWS
        .into_iter()
        .flat_map(|w| [[19, 1, 1, 1], [2, 2, 17, 7]].map(|sizes| (w.map(axis), sizes)))
    {
        let conv = Conv { batch, groups, in_channels, out_channels, y, x };
        let (pixels, taps, outputs) =
            (y.size * x.size, y.kernel * x.kernel, y.outputs() * x.outputs());
        let filters = groups * out_channels;
        let images = values(batch * groups * in_channels * pixels, 1);
        let (weights, bias) = (values(filters * in_channels * taps, 2), values(filters, 3));
        let grads = values(batch * filters * outputs, 4);

        let mut out: Vec<_> = (0..grads.len()).map(|i| bias[i / outputs % filters]).collect();
        let (mut by_image, mut by_weight) = (vec![0.0; images.len()], vec![0.0; weights.len()]);
        for [output, tap, pixel] in reads(y, x) {
            for (plane, channel) in
                (0..batch * filters).flat_map(|p| (0..in_channels).map(move |c| (p, c)))
            {
                let i = (plane / out_channels * in_channels + channel) * pixels + pixel;
                let w = (plane % filters * in_channels + channel) * taps + tap;
                let o = plane * outputs + output;
                out[o] += images[i] * weights[w];
                by_image[i] += grads[o] * weights[w];
                by_weight[w] += grads[o] * images[i];
            }
        }
        let flip = |weights: &[f32]| transposed(weights, out_channels, conv.patch());
        assert!(*conv.forward(&images, &weights, &bias) == out, "{conv:?}");
        assert!(*conv.image_grads(&grads, &flip(&weights)) == by_image, "{conv:?}");
        assert!(*conv.weight_grads(&grads, &images) == flip(&by_weight), "{conv:?}");
    }
}

#[test]
fn pooling_and_its_gradients_match_the_definition() {
    for [y, x] in WINDOWS.map(|window| window.map(axis)) {
        let (planes, pixels, outputs) = (9, y.size * x.size, y.outputs() * x.outputs());
        let (pool, taps) = (Pool::new(y, x), (y.kernel * x.kernel) as f32);
        let (images, grads) = (values(planes * pixels, 5), values(planes * outputs, 6));

        let (mut winners, mut sums) = (vec![None; grads.len()], vec![0.0; grads.len()]);
        let (mut by_max, mut by_mean) = (vec![0.0; images.len()], vec![0.0; images.len()]);
        for (plane, [output, _, pixel]) in
            reads(y, x).into_iter().flat_map(|r| (0..planes).map(move |p| (p, r)))
        {
            let (i, o) = (plane * pixels + pixel, plane * outputs + output);
            winners[o] = winners[o].filter(|&best: &usize| images[best] >= images[i]).or(Some(i));
            sums[o] += images[i];
            by_mean[i] += grads[o] / taps;
        }
        let winners: Vec<usize> = winners.into_iter().flatten().collect();
        winners.iter().zip(&grads).for_each(|(&i, grad)| by_max[i] += grad);

        let (largest, winning_taps) = pool.max(&images);
        assert_eq!(*largest, *winners.iter().map(|&i| images[i]).collect::<Vec<_>>());
        assert_eq!(*pool.max_backward(&grads, &winning_taps), by_max);
        assert_close(&pool.mean(&images), sums.iter().map(|sum| f64::from(sum / taps)));
        assert_close(&pool.mean_backward(&grads), by_mean.into_iter().map(f64::from));
    }
}

#[track_caller]
fn assert_close(actual: &[f32], expected: impl ExactSizeIterator<Item = f64>) {
    assert_eq!(actual.len(), expected.len());
    for (&actual, expected) in actual.iter().zip(expected) {
        assert!((f64::from(actual) - expected).abs() < 1e-5, "{actual} is not {expected}");
    }
}

#[test]
fn row_kernels_match_their_formulas_in_f64() {
    for len in [1, 7, 16, 33, 101] {
        let (row, mut out) = (values(len, 3), vec![f32::NAN; len]);
        let wide = || row.iter().map(|&x| f64::from(x));

        let total: f64 = wide().map(f64::exp).sum();
        vectorized!(softmax::softmax_row(&row, &mut out));
        assert_close(&out, wide().map(|x| x.exp() / total));
        vectorized!(softmax::log_softmax_row(&row, &mut out));
        assert_close(&out, wide().map(|x| x - total.ln()));

        let mean = wide().sum::<f64>() / len as f64;
        let std = (wide().map(|x| (x - mean).powi(2)).sum::<f64>() / len as f64 + 0.5).sqrt();
        let scale = vectorized!(normalize::standardize_row(&row, 0.5, &mut out));
        assert_close(&out, wide().map(|x| (x - mean) / std));
        assert_close(&[scale], [1.0 / std].into_iter());
    }
}

#[test]
fn sums_in_blocks_match_a_running_total() {
    for [outer, len, inner] in [[3, 0, 2], [2, 1031, 1], [3, 259, 13], [1, 17_000, 3]] {
        let x = values(outer * len * inner, 7);
        let mut sums = vec![0.0; outer * inner];
        (0..x.len()).for_each(|i| sums[i / (len * inner) * inner + i % inner] += x[i]);
        assert_eq!(*sum_middle(&x, [outer, len, inner]), sums);
    }
}
