//! Convolution and pooling. Their rules run kernels directly, so they have no second derivatives.

use crate::array::shape::Dims;
use crate::array::{Array, with_float};
use crate::autograd::{Keep, Tensor};
use crate::kernel::conv::Conv;
use crate::kernel::pool::Pool;
use crate::kernel::unfold::Axis;

/// A window's settings, each for the height and then the width.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Window {
    pub(crate) kernel: [usize; 2],
    pub(crate) stride: [usize; 2],
    pub(crate) padding: [usize; 2],
    pub(crate) dilation: [usize; 2],
}

impl Window {
    /// The window's axes over images of this shape, and the shape with their outputs for pixels.
    #[track_caller]
    fn over(&self, op: &str, shape: &[usize]) -> ([Axis; 2], Dims) {
        let Window { kernel, stride, padding, dilation } = *self;
        let positive = ![kernel, stride, dilation].as_flattened().contains(&0);
        assert!(
            positive,
            "{op}: kernel {kernel:?}, stride {stride:?} and dilation {dilation:?} must be at least 1"
        );
        let ([_, channels, height, width] | [channels, height, width]) = *shape else {
            panic!("{op}: the input is {shape:?}, but must be [batch, channels, height, width]");
        };
        assert!(channels * height * width > 0, "{op}: the images of {shape:?} are empty");
        let axis = |i: usize| Axis {
            size: [height, width][i],
            kernel: kernel[i],
            stride: stride[i],
            padding: padding[i],
            dilation: dilation[i],
        };
        let outputs = [axis(0).outputs(), axis(1).outputs()];
        assert!(
            !outputs.contains(&0),
            "{op}: a kernel of {kernel:?} with dilation {dilation:?} does not fit in the images of {shape:?} with padding {padding:?}",
        );
        ([axis(0), axis(1)], shape[..shape.len() - 2].iter().copied().chain(outputs).collect())
    }

    #[track_caller]
    fn pool(&self, op: &str, x: &Tensor) -> (Pool, Dims) {
        x.dtype().check_float(op);
        let ([y_axis, x_axis], shape) = self.over(op, x.shape());
        let Window { kernel, padding, .. } = *self;
        let fits = padding[0] <= kernel[0] / 2 && padding[1] <= kernel[1] / 2;
        assert!(fits, "{op}: the padding {padding:?} must be at most half the kernel {kernel:?}");
        (Pool::new(y_axis, x_axis), shape)
    }
}

impl Tensor {
    /// `weight` is `[out_channels, in_channels / groups, height, width]`.
    #[track_caller]
    pub(crate) fn conv2d(
        &self,
        weight: &Tensor,
        bias: Option<&Tensor>,
        window: Window,
        groups: usize,
    ) -> Tensor {
        let ([y, x], mut shape) = window.over("conv2d", self.shape());
        let (channels, filters, in_channels) = (self.size(-3), weight.size(0), weight.size(1));
        assert!(
            filters > 0 && channels == groups * in_channels && filters.is_multiple_of(groups),
            "conv2d: a weight of {:?} in {groups} group(s) does not fit the {channels} channels of {:?}",
            weight.shape(),
            self.shape(),
        );
        let no_bias = weight.new_zeros(&[filters]);
        let bias = bias.unwrap_or(&no_bias);
        assert!(
            bias.shape() == [filters],
            "conv2d: the bias is {:?}, but must be [{filters}]",
            bias.shape()
        );
        shape[self.ndim() - 3] = filters;

        let batch = self.shape()[..self.ndim() - 3].iter().product();
        let conv = Conv { batch, groups, in_channels, out_channels: filters / groups, y, x };
        let dtype = self.dtype().max(weight.dtype()).max(bias.dtype()).or_float();
        let dense = move |x: Array| x.to(dtype).contiguous();
        let [images, weights, biases] = [self, weight, bias].map(|x| dense(x.value()));
        let out = with_float!(dtype, T => {
            Array::from_buffer(conv.forward::<T>(images.values(), weights.values(), biases.values()), &shape)
        });

        Tensor::from_op("conv2d", out, [self, weight, bias], Keep::Inputs, move |grad, ctx| {
            ctx.refuse_second_derivatives();
            let (grads, images, weights) =
                (dense(grad.value()), ctx.input(0).value(), ctx.input(1).value());
            let by_images = || {
                with_float!(dtype, T => {
                    let transposed = dense(weights.reshape(&[groups, conv.out_channels, conv.patch()]).transpose(1, 2));
                    Array::from_buffer(conv.image_grads::<T>(grads.values(), transposed.values()), images.shape())
                })
            };
            let by_weights = || {
                with_float!(dtype, T => {
                    let sums = conv.weight_grads::<T>(grads.values(), dense(images.clone()).values());
                    let transposed = Array::from_buffer(sums, &[groups, conv.patch(), conv.out_channels]);
                    transposed.transpose(1, 2).contiguous().reshape(weights.shape())
                })
            };
            let by_bias =
                || grads.sum_dim([-2, -1], false).reshape(&[batch, filters]).sum_dim(0, false);
            [
                ctx.needs(0).then(by_images),
                ctx.needs(1).then(by_weights),
                ctx.needs(2).then(by_bias),
            ]
            .map(|grad| grad.map(Tensor::new))
        })
    }

    #[track_caller]
    pub(crate) fn max_pool2d(&self, window: Window) -> Tensor {
        let (pool, shape) = window.pool("max_pool2d", self);
        let (y, taps) = with_float!(self.dtype(), T => {
            let (largest, taps) = pool.max::<T>(self.value().contiguous().values());
            (Array::from_buffer(largest, &shape), taps)
        });
        Tensor::from_op("max_pool2d", y, [self], Keep::Nothing, move |grad, ctx| {
            ctx.refuse_second_derivatives();
            let grad = grad.value().contiguous();
            [Tensor::new(with_float!(grad.dtype(), T => {
                Array::from_buffer(pool.max_backward::<T>(grad.values(), &taps), ctx.input_shape(0))
            }))]
        })
    }

    #[track_caller]
    pub(crate) fn avg_pool2d(&self, window: Window) -> Tensor {
        let (pool, shape) = window.pool("avg_pool2d", self);
        let x = self.value().contiguous();
        let y = with_float!(x.dtype(), T => Array::from_buffer(pool.mean::<T>(x.values()), &shape));
        Tensor::from_op("avg_pool2d", y, [self], Keep::Nothing, move |grad, ctx| {
            ctx.refuse_second_derivatives();
            let grad = grad.value().contiguous();
            [Tensor::new(with_float!(grad.dtype(), T => {
                Array::from_buffer(pool.mean_backward::<T>(grad.values()), ctx.input_shape(0))
            }))]
        })
    }
}
