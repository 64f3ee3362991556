//! The ops, a file for each family. An op is its value, with its derivative rule underneath.

mod activation;
mod arithmetic;
mod assign;
mod constant;
pub(super) mod conv;
mod cumprod;
mod diag;
mod einsum;
mod index;
mod join;
mod math;
mod matmul;
mod pool;
mod random_like;
mod reduce;
mod softmax;
mod standardize;
mod view;

// LIBRARY ONLY
mod multinomial;
