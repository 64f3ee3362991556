//! Tuned paths: ops of the library again, written for the processor.
//!
//! An op's plain path is its definition. Its first line, `tuned!(op(..))`, offers the case to the
//! function of that name here, which returns `None` for what it does not cover, mistakes included:
//! the plain path reports those. A student's copy has neither these lines nor this folder.

mod attention;
mod batch_norm;
mod conv;
mod cross_entropy;
mod int8;
mod layer_norm;
mod layout;
mod linear;
mod lstm;
mod op;
mod pointwise;
mod pool;
#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::marker::PhantomData;

pub(crate) use attention::attention;
pub(crate) use batch_norm::batch_norm;
pub(crate) use conv::{conv2d, conv2d_input_grad, conv2d_weight_grad};
pub(crate) use cross_entropy::cross_entropy;
pub(crate) use int8::int8_product;
pub(crate) use layer_norm::layer_norm;
pub(crate) use layout::{Forms, contiguous, copy, elementwise, sum};
pub(crate) use linear::linear;
pub(crate) use lstm::lstm;
pub(crate) use pointwise::{gelu, gelu_tanh, leaky_relu, relu, silu};
pub(crate) use pool::{avg_pool2d, global_avg_pool2d, max_pool2d};

use crate::kernel::settings::{self, Kernels};

/// Returns from the enclosing op, if its tuned path covers this case.
macro_rules! tuned {
    ($op:ident($($argument:expr),* $(,)?)) => {
        if $crate::tuned::enabled()
            && let Some(result) = $crate::tuned::$op($($argument),*)
        {
            return result;
        }
    };
}

thread_local! {
    /// How many [`PlainPaths`] are alive on this thread.
    static PLAIN: Cell<usize> = const { Cell::new(0) };
}

#[inline]
pub(crate) fn enabled() -> bool {
    settings::kernels() == Kernels::Tuned && PLAIN.get() == 0
}

/// While one lives, this thread takes the plain path of every op.
pub(crate) struct PlainPaths(PhantomData<*const ()>);

impl PlainPaths {
    pub(crate) fn start() -> PlainPaths {
        PLAIN.set(PLAIN.get() + 1);
        PlainPaths(PhantomData)
    }
}

impl Drop for PlainPaths {
    fn drop(&mut self) {
        PLAIN.set(PLAIN.get() - 1);
    }
}

fn plainly<R>(body: impl FnOnce() -> R) -> R {
    let _plain = PlainPaths::start();
    body()
}
