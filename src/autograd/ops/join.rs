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
        Tensor::cat(&tensors.iter().map(|x| x.borrow().unsqueeze(dim)).collect::<Vec<_>>(), dim)
    }

    /// Cuts `dim` into views of `size` elements. The last may be smaller.
    #[track_caller]
    pub fn split(&self, size: usize, dim: isize) -> Vec<Tensor> {
        self.split_with_sizes(&shape::even_sizes(size, dim, self.shape()), dim)
    }

    /// Cuts `dim` into views of the given sizes.
    #[track_caller]
    pub fn split_with_sizes(&self, sizes: &[usize], dim: isize) -> Vec<Tensor> {
        shape::pieces(sizes, dim, self.shape())
            .into_iter()
            .map(|range| self.slice(dim, range))
            .collect()
    }
}
