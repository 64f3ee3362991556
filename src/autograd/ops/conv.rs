//! Convolution, and its gradients by the input and by the weight.
//!
//! The three are the derivatives of one sum, `Σ y · conv(x, w)`, by `y`, by `x` and by `w`. That sum
//! is linear in each, so the rule of any one is made of the other two, to any order.

use crate::array::shape::Dims;
use crate::array::{Array, with_float};
use crate::autograd::{Keep, Tensor};
use crate::kernel::conv::Conv;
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
    /// A window that moves one pixel at a time, with no padding.
    pub(crate) fn new(kernel: [usize; 2]) -> Window {
        Window { kernel, stride: [1, 1], padding: [0, 0], dilation: [1, 1] }
    }

    /// How the window slides along the height and the width of images of this shape.
    #[track_caller]
    pub(crate) fn axes(&self, op: &str, shape: &[usize]) -> [Axis; 2] {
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
        [0, 1].map(|i| Axis {
            size: [height, width][i],
            kernel: kernel[i],
            stride: stride[i],
            padding: padding[i],
            dilation: dilation[i],
        })
    }

    /// [`axes`](Self::axes), for images that the window must fit in.
    #[track_caller]
    pub(crate) fn fitting_axes(&self, op: &str, shape: &[usize]) -> [Axis; 2] {
        let ([y, x], Window { kernel, padding, dilation, .. }) = (self.axes(op, shape), self);
        assert!(
            y.outputs() > 0 && x.outputs() > 0,
            "{op}: a kernel of {kernel:?} with dilation {dilation:?} does not fit in the images of {shape:?} with padding {padding:?}",
        );
        [y, x]
    }
}

/// The convolution of images `x`, whose shapes the caller has checked against `conv`.
///
/// Here and below, `weight` is `[out_channels, in_channels / groups, height, width]`, and images
/// are `[batch, channels, height, width]` or lack the batch dim.
#[track_caller]
pub(crate) fn convolution(
    x: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    conv: Conv,
) -> Tensor {
    let no_bias = weight.new_zeros(&[weight.size(0)]);
    let bias = bias.unwrap_or(&no_bias);
    let y = output_values(&x.value(), &weight.value(), &bias.value(), conv);
    Tensor::from_op("conv2d", y, [x, weight, bias], Keep::Inputs, move |grad, ctx| {
        let by_bias = || {
            let planes = grad.sum_dim([-2, -1], false);
            planes.reshape(&[conv.batch, grad.size(-3)]).sum_dim(0, false)
        };
        [
            ctx.needs(0).then(|| convolution_input_grad(grad, &ctx.input(1), conv)),
            ctx.needs(1).then(|| convolution_weight_grad(grad, &ctx.input(0), conv)),
            ctx.needs(2).then(by_bias),
        ]
    })
}

/// The gradient of a convolution's images, given `y`, that of its output. As a function of `y`,
/// it is the transposed convolution.
#[track_caller]
pub(crate) fn convolution_input_grad(y: &Tensor, weight: &Tensor, conv: Conv) -> Tensor {
    let x = input_grad_values(&y.value(), &weight.value(), conv);
    Tensor::from_op("conv_transpose2d", x, [y, weight], Keep::Inputs, move |grad, ctx| {
        [
            ctx.needs(0).then(|| convolution(grad, &ctx.input(1), None, conv)),
            ctx.needs(1).then(|| convolution_weight_grad(&ctx.input(0), grad, conv)),
        ]
    })
}

/// The gradient of a convolution's weight, given `y`, that of its output, and its images `x`.
#[track_caller]
pub(crate) fn convolution_weight_grad(y: &Tensor, x: &Tensor, conv: Conv) -> Tensor {
    let weight = weight_grad_values(&y.value(), &x.value(), conv);
    Tensor::from_op("conv2d_weight", weight, [y, x], Keep::Inputs, move |grad, ctx| {
        [
            ctx.needs(0).then(|| convolution(&ctx.input(1), grad, None, conv)),
            ctx.needs(1).then(|| convolution_input_grad(&ctx.input(0), grad, conv)),
        ]
    })
}

fn output_values(x: &Array, weight: &Array, bias: &Array, conv: Conv) -> Array {
    tuned!(conv2d(x, weight, bias, conv));
    let shape = images_like(x, [weight.size(0), conv.y.outputs(), conv.x.outputs()]);
    let [x, weight, bias] = dense_floats([x, weight, bias]);
    with_float!(x.dtype(), T => {
        Array::from_buffer(conv.forward::<T>(x.values(), weight.values(), bias.values()), &shape)
    })
}

fn input_grad_values(y: &Array, weight: &Array, conv: Conv) -> Array {
    tuned!(conv2d_input_grad(y, weight, conv));
    let shape = images_like(y, [conv.groups * conv.in_channels, conv.y.size, conv.x.size]);
    let filters = weight.reshape(&[conv.groups, conv.out_channels, conv.patch()]);
    let [y, transposed] = dense_floats([y, &filters.transpose(1, 2)]);
    with_float!(y.dtype(), T => {
        Array::from_buffer(conv.image_grads::<T>(y.values(), transposed.values()), &shape)
    })
}

fn weight_grad_values(y: &Array, x: &Array, conv: Conv) -> Array {
    tuned!(conv2d_weight_grad(y, x, conv));
    let shape = [y.size(-3), conv.in_channels, conv.y.kernel, conv.x.kernel];
    let [y, x] = dense_floats([y, x]);
    let transposed = with_float!(y.dtype(), T => {
        let sums = conv.weight_grads::<T>(y.values(), x.values());
        Array::from_buffer(sums, &[conv.groups, conv.patch(), conv.out_channels])
    });
    transposed.transpose(1, 2).contiguous().reshape(&shape)
}

/// The shape of as many images as there are in `other`, each of shape `image`.
fn images_like(other: &Array, image: [usize; 3]) -> Dims {
    other.shape()[..other.ndim() - 3].iter().copied().chain(image).collect()
}

/// The arrays as the kernels take them: contiguous, and of one float dtype.
fn dense_floats<const N: usize>(arrays: [&Array; N]) -> [Array; N] {
    let dtype =
        arrays.iter().fold(arrays[0].dtype(), |dtype, x| dtype.promote(x.dtype())).or_float();
    arrays.map(|x| x.to(dtype).contiguous())
}
