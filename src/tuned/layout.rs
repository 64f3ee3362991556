//! Layouts that do not show.
//!
//! Convolution is fastest with the channels last, but programs expect row-major results. So a tuned
//! op returns a *deferred* array: one that is row-major in every visible way, and whose values are
//! only copied into that order when something reads them. Tuned ops and elementwise ones look at the
//! original instead, so between them the copy is never made.

use std::sync::OnceLock;

use crate::array::shape::{self, Dims};
use crate::array::{Array, DType, Layout, Storage};
use crate::kernel::buffer::Buffer;
use crate::kernel::gemm::Matrix;
use crate::kernel::gemm::pack::transpose;
use crate::kernel::parallel::{self, GRAIN};
use crate::kernel::vector::{Vector, with_vector};

/// The other forms in which a storage holds its values. A write to the storage drops them.
#[derive(Default)]
pub(crate) struct Forms {
    deferred: Option<Box<Deferred>>,
    /// A convolution's weights as its kernel reads them.
    pub(super) packed: OnceLock<Box<super::conv::Packed>>,
}

struct Deferred {
    /// A view with permuted strides.
    original: Array,
    row_major: OnceLock<Storage>,
}

impl Forms {
    /// The values of a deferred storage, which the first call copies into row-major order.
    #[inline]
    pub(crate) fn deferred_values(&self) -> Option<&Storage> {
        let Deferred { original, row_major } = self.deferred.as_deref()?;
        Some(row_major.get_or_init(|| original.copied_storage()))
    }

    /// Drops the forms before a write, and returns the values if they were deferred.
    pub(crate) fn clear(&mut self) -> Option<Storage> {
        self.deferred_values();
        std::mem::take(self).deferred?.row_major.into_inner()
    }
}

/// `view.contiguous()`, with the copy put off until it is needed.
pub(super) fn defer(view: Array) -> Array {
    if view.is_contiguous() {
        return view;
    }
    let deferred = Deferred { original: view.clone(), row_major: OnceLock::new() };
    view.with_forms(Forms { deferred: Some(Box::new(deferred)), ..Forms::default() })
}

/// `x` as a view of the original behind it, if it is a deferred array or a permutation of one.
fn original(x: &Array) -> Option<Array> {
    let original = &x.forms().deferred.as_ref()?.original;
    let visible = Layout::contiguous(original.shape());
    let stride = |(&size, &stride): (&usize, &usize)| {
        if size == 1 || stride == 0 {
            return Some(0);
        }
        let is_same = |&dim: &usize| [visible.shape[dim], visible.strides[dim]] == [size, stride];
        Some(original.strides()[(0..original.ndim()).find(is_same)?])
    };
    let strides = x.shape().iter().zip(x.strides()).map(stride).collect::<Option<Dims>>()?;
    let layout =
        Layout { shape: shape::copied(x.shape()), strides, offset: original.layout().offset };
    (x.layout().offset == 0).then(|| original.with_layout(layout))
}

/// `x`, under the strides that its values really have.
pub(super) fn strided(x: &Array) -> Array {
    original(x).unwrap_or_else(|| x.clone())
}

/// The dims of `x` from the slowest in memory to the fastest, and the order that undoes that.
fn memory_order(x: &Array) -> (Dims, Dims) {
    let mut order: Dims = (0..x.ndim()).collect();
    order.sort_by_key(|&dim| (x.shape()[dim] > 1, std::cmp::Reverse(x.strides()[dim])));
    let mut back: Dims = (0..x.ndim()).collect();
    back.sort_by_key(|&place| order[place]);
    (order, back)
}

/// `x` of `[batch, channels, ..]` as `[batch, .., channels]`, if its values lie in that order.
pub(super) fn as_channels_last(x: &Array) -> Option<Array> {
    Some(channels_moved_last(x)).filter(Array::is_contiguous)
}

/// `x` of `[batch, channels, ..]` as contiguous `[batch, .., channels]`.
pub(super) fn channels_last(x: &Array) -> Array {
    channels_moved_last(x).contiguous()
}

fn channels_moved_last(x: &Array) -> Array {
    strided(x).permuted(&[0].into_iter().chain(2..x.ndim()).chain([1]).collect::<Dims>())
}

/// The array of `shape`, `[batch, channels, ..]`, whose `values` have the channels last.
pub(super) fn from_channels_last(values: Buffer<f32>, shape: &[usize]) -> Array {
    let stored: Dims = shape[..1].iter().chain(&shape[2..]).chain(&shape[1..2]).copied().collect();
    let last = shape.len() - 1;
    defer(
        Array::from_buffer(values, &stored)
            .permuted(&[0, last].into_iter().chain(1..last).collect::<Dims>()),
    )
}

/// Undoing a deferred permutation needs no copy.
pub(crate) fn contiguous(x: &Array) -> Option<Array> {
    let view = original(x)?;
    Some(if view.is_contiguous() { view.reshaped(x.shape()) } else { view.contiguous() })
}

/// Runs an elementwise op in the memory order of a deferred operand, and defers its result.
#[inline]
pub(crate) fn elementwise<const N: usize>(
    operands: [&Array; N],
    shape: &[usize],
    op: &dyn Fn([&Array; N]) -> Array,
) -> Option<Array> {
    let leader = operands.iter().filter_map(|x| original(x)).find(|x| x.shape() == shape)?;
    let (order, back) = memory_order(&leader);
    let operands = operands.map(|x| in_order(x, shape, &order));
    Some(defer(op(operands.each_ref()).permuted(&back)))
}

/// An operand, broadcast to `shape` and with its dims in `order`. It is not deferred.
fn in_order(x: &Array, shape: &[usize], order: &[usize]) -> Array {
    let view = strided(x);
    let view = if view.forms().deferred.is_some() { view.copied() } else { view };
    let view = view.expanded("broadcast", shape).permuted(order);
    // A transposing copy is faster than gathering the elements one at a time.
    if view.strides().contains(&0) { view } else { view.contiguous() }
}

/// Sums a deferred array where its values lie.
pub(crate) fn sum(x: &Array, dims: &[usize], keepdim: bool) -> Option<Array> {
    let view = original(x)?;
    let (order, back) = memory_order(&view);
    let places: Dims = (0..order.len()).filter(|&place| dims.contains(&order[place])).collect();
    let sums = view.permuted(&order).sum_over(&places, true).permuted(&back);
    Some(sums.contiguous().reshaped(&shape::reduced(x.shape(), dims, keepdim)))
}

/// A row-major copy of a batch of transposed matrices, made a square of vectors at a time.
pub(crate) fn copy(x: &Array) -> Option<Array> {
    if x.dtype() != DType::F32 || x.numel() < 256 {
        return None;
    }
    let view = strided(x);
    let Layout { shape, strides, offset } = view.layout().merged();
    let (rows, cols, matrix_stride, col_stride) = match (&*shape, &*strides) {
        (&[rows, cols], &[1, col_stride]) => (rows, cols, 0, col_stride),
        (&[_, rows, cols], &[matrix_stride, 1, col_stride]) => {
            (rows, cols, matrix_stride, col_stride)
        }
        _ => return None,
    };
    let values = &view.storage::<f32>()[offset..];
    let mut out = Buffer::dirty(x.numel());
    let rows_per_task = (GRAIN / cols).max(32).next_multiple_of(16);
    parallel::for_each_chunk(&mut out, rows_per_task * cols, &|start, mut out| {
        let mut row = start / cols;
        while !out.is_empty() {
            let count = (rows - row % rows).min(out.len() / cols);
            let from = &values[row / rows * matrix_stride + row % rows..];
            let from = Matrix::strided(from, [cols, count], [col_stride, 1]);
            let part;
            (part, out) = out.split_at_mut(count * cols);
            with_vector!(V => transpose::<V>(from, #[inline(always)] |i, j, values| {
                values.store(&mut part[i * cols + j..(i + 1) * cols]);
            }));
            row += count;
        }
    });
    Some(Array::from_buffer(out, x.shape()))
}
