//! Joining tensors, and cutting them apart.

use std::borrow::Borrow;

use crate::array::{Array, shape};
use crate::autograd::op::Rule;
use crate::autograd::{Keep, Tensor};

impl Tensor {
    /// Joins tensors end to end along `dim`. Their other dims must agree.
    #[track_caller]
    pub fn cat(tensors: &[impl Borrow<Tensor>], dim: isize) -> Tensor {
        let inputs: Vec<&Tensor> = tensors.iter().map(Borrow::borrow).collect();
        let y = Array::cat(&inputs.iter().map(|x| x.value()).collect::<Vec<_>>(), dim);
        let sizes: Vec<usize> = inputs.iter().map(|x| x.size(dim)).collect();
        let rule: Rule = Box::new(move |grad, _| {
            grad.split_with_sizes(&sizes, dim).into_iter().map(Some).collect()
        });
        Tensor::record("cat", y, &inputs, Keep::Nothing, rule)
    }

    /// Joins tensors of one shape along a new dim.
    #[track_caller]
    pub fn stack(tensors: &[impl Borrow<Tensor>], dim: isize) -> Tensor {
        shape::check_stackable(tensors.iter().map(|x| x.borrow().shape()), dim);
        // Loops here and below, since a closure would hide the caller's line from the ops in it.
        let mut slices = Vec::with_capacity(tensors.len());
        for x in tensors {
            slices.push(x.borrow().unsqueeze(dim));
        }
        Tensor::cat(&slices, dim)
    }

    /// Cuts `dim` into views of `size` elements. The last may be smaller.
    #[track_caller]
    pub fn split(&self, size: usize, dim: isize) -> Vec<Tensor> {
        self.split_with_sizes(&shape::even_sizes(size, dim, self.shape()), dim)
    }

    /// Cuts `dim` into at most `chunks` views of one size. The last may be smaller.
    #[track_caller]
    pub fn chunk(&self, chunks: usize, dim: isize) -> Vec<Tensor> {
        assert!(chunks > 0, "chunk: needs at least one chunk");
        match self.shape()[shape::existing_dim("chunk", dim, self.shape())] {
            0 => self.split_with_sizes(&vec![0; chunks], dim),
            size => self.split(size.div_ceil(chunks), dim),
        }
    }

    /// Every [`select`](Self::select) of `dim`, in order. It undoes [`stack`](Self::stack).
    #[track_caller]
    pub fn unbind(&self, dim: isize) -> Vec<Tensor> {
        let mut slices = Vec::new();
        for index in 0..self.shape()[shape::existing_dim("unbind", dim, self.shape())] {
            slices.push(self.select(dim, index));
        }
        slices
    }

    /// Copies of this tensor side by side, `counts[i]` of them along dim `i`. Extra counts at the
    /// front make new dims.
    #[track_caller]
    pub fn repeat(&self, counts: &[usize]) -> Tensor {
        let Some(new_dims) = counts.len().checked_sub(self.ndim()) else {
            panic!("repeat: {counts:?} must have a count for each dim of shape {:?}", self.shape());
        };
        // Each dim gets a new one in front, which is stretched and then merged with it.
        let dims = std::iter::repeat_n(&1, new_dims).chain(self.shape()).zip(counts);
        let spaced: Vec<_> = dims.clone().flat_map(|(&size, _)| [1, size]).collect();
        let stretched: Vec<_> = dims.clone().flat_map(|(&size, &count)| [count, size]).collect();
        let merged: Vec<_> = dims.map(|(size, count)| size * count).collect();
        self.reshape(&spaced).expand(&stretched).reshape(&merged)
    }

    /// Cuts `dim` into views of the given sizes.
    #[track_caller]
    pub fn split_with_sizes(&self, sizes: &[usize], dim: isize) -> Vec<Tensor> {
        let mut pieces = Vec::with_capacity(sizes.len());
        for range in shape::pieces(sizes, dim, self.shape()) {
            pieces.push(self.slice(dim, range));
        }
        pieces
    }
}
