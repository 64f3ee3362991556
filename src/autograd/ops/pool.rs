//! Pooling. Each backward pass is an op too, so that it can be differentiated in its turn.

use std::sync::Arc;

use super::conv::Window;
use crate::array::shape::Dims;
use crate::array::{Array, with_float};
use crate::autograd::{Keep, Tensor};
use crate::kernel::buffer::Buffer;
use crate::kernel::pool::Pool;
use crate::kernel::unfold::Axis;

impl Tensor {
    #[track_caller]
    pub(crate) fn max_pool2d(&self, window: Window) -> Tensor {
        let [y, x] = pooling_axes("max_pool2d", self, window);
        tuned!(max_pool2d(self, window, [y, x]));
        let shape = with_planes(self.shape(), [y.outputs(), x.outputs()]);
        let (largest, taps) = with_float!(self.dtype(), T => {
            let (largest, taps) = Pool::new(y, x).max::<T>(self.value().contiguous().values());
            (Array::from_buffer(largest, &shape), Arc::new(taps))
        });
        Tensor::from_op("max_pool2d", largest, [self], Keep::Nothing, move |grad, _| {
            [send_to_winners(grad, [y, x], taps.clone())]
        })
    }

    #[track_caller]
    pub(crate) fn avg_pool2d(&self, window: Window) -> Tensor {
        let [y, x] = pooling_axes("avg_pool2d", self, window);
        tuned!(avg_pool2d(self, window, [y, x]));
        let shape = with_planes(self.shape(), [y.outputs(), x.outputs()]);
        let means = with_float!(self.dtype(), T => {
            Array::from_buffer(Pool::new(y, x).mean::<T>(self.value().contiguous().values()), &shape)
        });
        Tensor::from_op("avg_pool2d", means, [self], Keep::Nothing, move |grad, _| {
            [spread_over_windows(grad, [y, x], window)]
        })
    }
}

/// Max pooling's backward pass. `taps` says which tap won each window.
fn send_to_winners(pooled: &Tensor, [y, x]: [Axis; 2], taps: Arc<Buffer<u32>>) -> Tensor {
    let (values, shape) =
        (pooled.value().contiguous(), with_planes(pooled.shape(), [y.size, x.size]));
    let images = with_float!(values.dtype(), T => {
        Array::from_buffer(Pool::new(y, x).max_backward::<T>(values.values(), &taps), &shape)
    });
    Tensor::from_op("max_pool2d_backward", images, [pooled], Keep::Nothing, move |grad, _| {
        [read_winners(grad, [y, x], &taps)]
    })
}

/// The pixel of `images` that the winning tap of each window reads, or 0 if that is padding.
fn read_winners(images: &Tensor, [y, x]: [Axis; 2], taps: &[u32]) -> Tensor {
    let (height, width) = (y.outputs(), x.outputs());
    let pixel = |window: usize, tap: usize| {
        let row = y.source(window / width % height, tap / x.kernel)?;
        let column = x.source(window % width, tap % x.kernel)?;
        Some(((window / (height * width) * y.size + row) * x.size + column) as i64)
    };
    let pixels = taps.iter().enumerate().map(|(i, &tap)| pixel(i, tap as usize).unwrap_or(-1));
    let pixels = Tensor::new(pixels.collect::<Vec<i64>>());
    let winners = images.flatten(0, -1).index_select(0, &pixels.clamp_min(0));
    winners.masked_fill(&pixels.lt(0), 0).reshaped(&with_planes(images.shape(), [height, width]))
}

/// Average pooling's backward pass, whose own backward pass is average pooling again.
fn spread_over_windows(pooled: &Tensor, [y, x]: [Axis; 2], window: Window) -> Tensor {
    let (values, shape) =
        (pooled.value().contiguous(), with_planes(pooled.shape(), [y.size, x.size]));
    let images = with_float!(values.dtype(), T => {
        Array::from_buffer(Pool::new(y, x).mean_backward::<T>(values.values()), &shape)
    });
    Tensor::from_op("avg_pool2d_backward", images, [pooled], Keep::Nothing, move |grad, _| {
        [grad.avg_pool2d(window)]
    })
}

#[track_caller]
fn pooling_axes(op: &str, images: &Tensor, window: Window) -> [Axis; 2] {
    images.dtype().check_float(op);
    let (axes, Window { kernel, padding, .. }) = (window.fitting_axes(op, images.shape()), window);
    let fits = padding[0] <= kernel[0] / 2 && padding[1] <= kernel[1] / 2;
    assert!(fits, "{op}: the padding {padding:?} must be at most half the kernel {kernel:?}");
    axes
}

/// `shape` with another height and width.
fn with_planes(shape: &[usize], plane: [usize; 2]) -> Dims {
    shape[..shape.len() - 2].iter().copied().chain(plane).collect()
}
