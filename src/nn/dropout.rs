//! Dropout.

use super::{Forward, Mode, Module};
use crate::array::{Generator, default_generator};
use crate::autograd::Tensor;
use crate::module;

/// Zeroes each element with chance `p` while training, and does nothing in evaluation.
#[derive(Debug)]
pub struct Dropout {
    mode: Mode,
    p: f64,
    generator: Option<Generator>,
}

module!(Dropout { ; skip p, generator }, hooks);

impl Dropout {
    /// `p` is the chance of a zero.
    #[track_caller]
    pub fn new(p: f64) -> Dropout {
        check_chance(p);
        Dropout { mode: Mode::default(), p, generator: None }
    }

    /// Draws from `generator`, rather than from the running thread's default one.
    #[must_use]
    pub fn generator(self, generator: &Generator) -> Dropout {
        Dropout { generator: Some(generator.clone()), ..self }
    }
}

impl Forward for Dropout {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Tensor {
        let generator = self.generator.clone().unwrap_or_else(default_generator);
        self.mode.run_hooks(drop_out(x, self.p, self.is_training(), &generator))
    }
}

/// Zeroes whole channels of `[batch, channels, height, width]`, each with chance `p`, while
/// training. Neighbouring pixels are so alike that dropping single ones hides little.
#[derive(Debug)]
pub struct Dropout2d {
    mode: Mode,
    p: f64,
    generator: Option<Generator>,
}

module!(Dropout2d { ; skip p, generator }, hooks);

impl Dropout2d {
    /// `p` is the chance that a channel is zeroed.
    #[track_caller]
    pub fn new(p: f64) -> Dropout2d {
        check_chance(p);
        Dropout2d { mode: Mode::default(), p, generator: None }
    }

    /// Draws from `generator`, rather than from the running thread's default one.
    #[must_use]
    pub fn generator(self, generator: &Generator) -> Dropout2d {
        Dropout2d { generator: Some(generator.clone()), ..self }
    }
}

impl Forward for Dropout2d {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Tensor {
        // As in PyTorch, three dims are a batch of sequences, not one image.
        let channels = match *x.shape() {
            [batch, channels, _] => x.new_zeros(&[batch, channels, 1]),
            [batch, channels, _, _] => x.new_zeros(&[batch, channels, 1, 1]),
            _ => panic!(
                "Dropout2d: the input is {:?}, but must be [batch, channels, height, width]",
                x.shape()
            ),
        };
        if !self.is_training() {
            return self.mode.run_hooks(x.clone());
        }
        let generator = self.generator.clone().unwrap_or_else(default_generator);
        self.mode.run_hooks(x * drop_out(&channels.ones_like(), self.p, true, &generator))
    }
}

/// [`Dropout`] as a function, drawing from the default generator.
#[track_caller]
pub fn dropout(x: &Tensor, p: f64, training: bool) -> Tensor {
    check_chance(p);
    drop_out(x, p, training, &default_generator())
}

#[track_caller]
fn check_chance(p: f64) {
    assert!((0.0..=1.0).contains(&p), "dropout: p is a chance, so it must be from 0 to 1, not {p}");
}

/// While `training`, zeroes each element independently with chance `p`, and scales the others by
/// `1 / (1 - p)` so that the mean stays the same. Otherwise returns `x` as it is.
///
/// `p` is from 0 to 1, and 1 gives zeros, not NaN. Draw only from `generator`, afresh on each call:
/// `generator.rand(shape)` is an array that is uniform in `[0, 1)`. The gradient must follow the
/// same mask, which it does by itself if you build the result from `x` with tensor ops. The
/// result has the dtype of `x`.
// EXERCISE dropout
#[track_caller]
fn drop_out(x: &Tensor, p: f64, training: bool, generator: &Generator) -> Tensor {
    if !training || p == 0.0 {
        return x.clone();
    }
    let scale = if p < 1.0 { 1.0 / (1.0 - p) } else { 0.0 };
    let dropped = generator.rand(x.shape()).lt(p);
    x * Tensor::new(dropped.where_cond(0, x.new_zeros(&[]).value() + scale))
}
