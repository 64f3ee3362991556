//! Picking elements by index or by mask, and adding them back.

use super::shape::{self, Dims};
use super::{Array, DType, Layout, with_element, with_number};
use crate::kernel::buffer::Buffer;
use crate::kernel::parallel;

impl Array {
    /// The slices of `dim` that a list of indices names, in its order. They may repeat.
    #[track_caller]
    pub fn index_select(&self, dim: isize, index: &Array) -> Array {
        let (picks, [_, len, inner], shape) = plan_slices("index_select", self.shape(), dim, index);
        let source = self.contiguous();
        with_element!(self.dtype(), T => {
            let from = source.values::<T>();
            let mut out = Buffer::dirty(shape.iter().product());
            parallel::for_each_row(&mut out, inner, inner, |row, to| {
                let (slab, pick) = (row / picks.len(), picks[row % picks.len()]);
                to.copy_from_slice(&from[(slab * len + pick) * inner..][..inner]);
            });
            Array::from_buffer(out, &shape)
        })
    }

    /// A copy with slice `i` of `source` added to slice `index[i]`, along `dim`.
    #[track_caller]
    pub fn index_add(&self, dim: isize, index: &Array, source: &Array) -> Array {
        let mut out = self.clone();
        out.index_add_in_place(dim, index, source);
        out
    }

    #[track_caller]
    pub(crate) fn index_add_in_place(&mut self, dim: isize, index: &Array, source: &Array) {
        let (picks, [_, len, inner], shape) = plan_slices("index_add", self.shape(), dim, index);
        self.dtype().check_addable("index_add");
        let given = source.shape();
        assert!(given == &*shape, "index_add: the source is {given:?}, but must be {shape:?}");
        let source = source.to(self.dtype()).contiguous();
        with_number!(self.dtype(), T => {
            let to = self.values_mut::<T>();
            for (row, from) in source.values::<T>().chunks_exact(inner.max(1)).enumerate() {
                let (slab, pick) = (row / picks.len(), picks[row % picks.len()]);
                let to = &mut to[(slab * len + pick) * inner..][..inner];
                to.iter_mut().zip(from).for_each(|(to, from)| *to += from);
            }
        });
    }

    /// One element for each entry of `index`, which replaces the position along `dim`. For a
    /// matrix and `dim` 1, `out[i][j] = self[i][index[i][j]]`.
    #[track_caller]
    pub fn gather(&self, dim: isize, index: &Array) -> Array {
        let (places, source) = (places("gather", self.shape(), dim, index), self.contiguous());
        with_element!(self.dtype(), T => {
            let from = source.values::<T>();
            Array::from_vec(places.iter().map(|&place| from[place]).collect(), index.shape())
        })
    }

    /// A copy with each element of `source` added where `gather` would have read it. Where an
    /// index repeats, all its elements are added.
    #[track_caller]
    pub fn scatter_add(&self, dim: isize, index: &Array, source: &Array) -> Array {
        let (given, wanted) = (source.shape(), index.shape());
        assert!(
            given == wanted,
            "scatter_add: the source is {given:?}, but the index is {wanted:?}"
        );
        self.dtype().check_addable("scatter_add");
        let places = places("scatter_add", self.shape(), dim, index);
        let (mut out, source) = (self.clone(), source.to(self.dtype()).contiguous());
        with_number!(self.dtype(), T => {
            let to = out.values_mut::<T>();
            places.iter().zip(source.values::<T>()).for_each(|(&place, from)| to[place] += from);
        });
        out
    }

    /// The elements where `mask` holds, as a list. The two are broadcast together.
    #[track_caller]
    pub fn masked_select(&self, mask: &Array) -> Array {
        let (shape, picks) = mask.true_places(self.shape());
        self.expand(&shape).flatten(0, -1).index_select(0, &picks)
    }

    /// The shape that this mask and `shape` broadcast to, and the flat positions that are true.
    #[track_caller]
    pub(crate) fn true_places(&self, shape: &[usize]) -> (Dims, Array) {
        self.check_mask("masked_select");
        let shape = shape::broadcast("masked_select", shape, self.shape());
        let flags = (0i64..).zip(self.expand(&shape).to_vec::<bool>());
        let places: Vec<_> = flags.filter_map(|(place, flag)| flag.then_some(place)).collect();
        (shape, places.into())
    }

    /// Zeroes what lies above a diagonal of the last two dims. Diagonal 0 is the main one.
    #[track_caller]
    pub fn tril(&self, diagonal: i64) -> Array {
        self.masked_fill(&Array::diagonals("tril", self.shape()).gt(diagonal), 0)
    }

    /// Zeroes what lies below a diagonal of the last two dims. Diagonal 0 is the main one.
    #[track_caller]
    pub fn triu(&self, diagonal: i64) -> Array {
        self.masked_fill(&Array::diagonals("triu", self.shape()).lt(diagonal), 0)
    }

    /// The number of the diagonal that each element of the last two dims lies on.
    #[track_caller]
    pub(crate) fn diagonals(op: &str, shape: &[usize]) -> Array {
        let &[.., rows, cols] = shape else { panic!("{op}: shape {shape:?} has no matrices") };
        Array::arange(0, cols) - Array::arange(0, rows).unsqueeze(1)
    }
}

#[track_caller]
fn checked_indices(op: &str, index: &Array, len: usize) -> Vec<usize> {
    let dtype = index.dtype();
    assert!(dtype == DType::I64, "{op}: indices must be int64, not {dtype}");
    let index = index.contiguous();
    let values = index.values::<i64>();
    if let Some(outside) = values.iter().find(|&&i| i < 0 || i as usize >= len) {
        panic!("{op}: index {outside} is out of range for a dim of size {len}");
    }
    values.iter().map(|&i| i as usize).collect()
}

/// The slices that `index` names, `shape` as `[outer, len, inner]`, and the shape they make up.
#[track_caller]
fn plan_slices(
    op: &str,
    shape: &[usize],
    dim: isize,
    index: &Array,
) -> (Vec<usize>, [usize; 3], Dims) {
    assert!(index.ndim() <= 1, "{op}: the index must be a list, not shape {:?}", index.shape());
    let dim = shape::dim_or_scalar(op, dim, shape);
    let sizes = shape::around(shape, dim..dim + 1);
    let mut picked = Dims::from_slice(shape);
    match picked.get_mut(dim) {
        Some(size) => *size = index.numel(),
        None => assert!(index.numel() == 1, "{op}: a 0-d array takes exactly one index"),
    }
    (checked_indices(op, index, sizes[1]), sizes, picked)
}

/// For each entry of `index`, the row-major position in `shape` that it names.
#[track_caller]
fn places(op: &str, shape: &[usize], dim: isize, index: &Array) -> Vec<usize> {
    let dim = shape::dim_or_scalar(op, dim, shape);
    let [shape, picks] =
        [shape, index.shape()].map(|shape| if shape.is_empty() { &[1] } else { shape });
    let fits =
        picks.len() == shape.len() && (0..shape.len()).all(|d| d == dim || picks[d] <= shape[d]);
    assert!(fits, "{op}: an index of shape {picks:?} does not fit {shape:?} along dim {dim}");

    let mut places = checked_indices(op, index, shape[dim]);
    let strides = Layout::contiguous(shape).strides;
    for (entry, place) in places.iter_mut().enumerate() {
        let (along_dim, mut rest) = (std::mem::take(place), entry);
        for d in (0..shape.len()).rev() {
            *place += strides[d] * if d == dim { along_dim } else { rest % picks[d] };
            rest /= picks[d];
        }
    }
    places
}
