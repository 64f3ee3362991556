//! Batch normalisation.

use super::{Buffer, Copier, Forward, Member, Members, Mode, Module, ModuleError, Parameter};
use crate::array::Array;
use crate::autograd::{Tensor, no_grad};

/// Normalises each channel over the batch, then scales and shifts it. Use it as [`BatchNorm1d`] or
/// [`BatchNorm2d`].
///
/// In training it uses the batch's own statistics, and keeps running averages of them. In
/// evaluation it uses those averages.
#[derive(Debug)]
pub struct BatchNorm<const DIMS: usize> {
    mode: Mode,
    /// The scale of each channel.
    pub weight: Parameter,
    /// The shift of each channel.
    pub bias: Parameter,
    /// The running average of each channel's mean.
    pub running_mean: Buffer,
    /// The running average of each channel's unbiased variance.
    pub running_var: Buffer,
    pub(crate) eps: f64,
    momentum: f64,
    affine: bool,
}

/// [`BatchNorm`] of `[batch, channels]` or `[batch, channels, length]`.
pub type BatchNorm1d = BatchNorm<1>;
/// [`BatchNorm`] of `[batch, channels, height, width]`.
pub type BatchNorm2d = BatchNorm<2>;

// By hand, since `module!` cannot leave out members that are not `Option`s.
impl<const DIMS: usize> Module for BatchNorm<DIMS> {
    fn members(&self) -> Members<'_> {
        let mut members = Members::default();
        if self.affine {
            members = members.with("weight", &self.weight).with("bias", &self.bias);
        }
        members.with("running_mean", &self.running_mean).with("running_var", &self.running_var)
    }

    fn mode(&self) -> &Mode {
        &self.mode
    }

    fn copy_with(&self, copier: &mut Copier) -> Result<Self, ModuleError> {
        Ok(Self {
            mode: copier.mode(&self.mode),
            weight: self.weight.copy_member(copier)?,
            bias: self.bias.copy_member(copier)?,
            running_mean: self.running_mean.copy_member(copier)?,
            running_var: self.running_var.copy_member(copier)?,
            ..*self
        })
    }

    fn runs_hooks(&self) -> bool {
        true
    }
}

impl<const DIMS: usize> BatchNorm<DIMS> {
    /// A layer for `num_features` channels.
    pub fn new(num_features: usize) -> Self {
        let shape = [num_features];
        Self {
            mode: Mode::default(),
            weight: Parameter::new(Array::ones(&shape)),
            bias: Parameter::new(Array::zeros(&shape)),
            running_mean: Buffer::new(Array::zeros(&shape)),
            running_var: Buffer::new(Array::ones(&shape)),
            eps: 1e-5,
            momentum: 0.1,
            affine: true,
        }
    }

    /// What is added to the variance before its square root, 1e-5 by default.
    #[must_use]
    pub fn eps(self, eps: f64) -> Self {
        Self { eps, ..self }
    }

    /// The weight of each new batch in the running averages, 0.1 by default.
    #[must_use]
    pub fn momentum(self, momentum: f64) -> Self {
        Self { momentum, ..self }
    }

    /// Whether the layer learns a scale and a shift, as it does by default. If not, `weight` and
    /// `bias` stay ones and zeros, and are neither among its parameters nor in its state dict.
    #[must_use]
    pub fn affine(self, affine: bool) -> Self {
        let Self { weight, bias, .. } = Self::new(self.weight.numel());
        weight.set_requires_grad(affine);
        bias.set_requires_grad(affine);
        Self { weight, bias, affine, ..self }
    }

    /// The layer's output for `x` of shape `[rows, channels]`.
    ///
    /// That is `(x - mean) / √(var + self.eps) * self.weight + self.bias`, channel by channel. If
    /// `self.is_training()`, `mean` and `var` are this batch's, `var` is the biased variance, the
    /// gradient flows through both, and you pass them once to `update_running_stats`. If not, they
    /// are the running ones, and nothing changes. It must stay accurate when a channel's mean is far
    /// larger than its spread, as with `f32` values of 10000 and 10001.
    // EXERCISE batch_norm
    #[track_caller]
    fn normalize_rows(&self, x: &Tensor) -> Tensor {
        let (mean, var) = if self.is_training() {
            let (mean, var) = (x.mean_dim(0, false), x.var_dim(0, 0, false));
            self.update_running_stats(&mean, &var, x.size(0));
            (mean, var)
        } else {
            (self.running_mean.detach(), self.running_var.detach())
        };
        (x - mean) * (&self.weight / (var + self.eps).sqrt()) + &self.bias
    }

    /// Moves `running_mean` and `running_var` toward the statistics of a batch of `rows` rows.
    ///
    /// Each becomes `(1 - self.momentum) old + self.momentum new`, in place (`copy_`) and outside
    /// the graph. `biased_var` was divided by `rows`, but `running_var` tracks the unbiased
    /// variance, which divides by `rows - 1`. There are at least two rows.
    // EXERCISE running_stats
    pub(crate) fn update_running_stats(&self, mean: &Tensor, biased_var: &Tensor, rows: usize) {
        no_grad(|| {
            let var = biased_var * (rows as f64 / (rows - 1) as f64);
            for (running, new) in [(&self.running_mean, mean), (&self.running_var, &var)] {
                running.copy_(&(running * (1.0 - self.momentum) + new * self.momentum));
            }
        });
    }

    /// The layer's output for images, `[batch, channels, height, width]`, in that same shape.
    ///
    /// Every pixel of every image counts as one row of channels, so rearrange `x` for
    /// `normalize_rows`, and then put the result back.
    // EXERCISE batch_norm2d
    #[track_caller]
    fn normalize_images(&self, x: &Tensor) -> Tensor {
        let pixels = x.permute(&[0, 2, 3, 1]); // [batch, height, width, channels]
        self.normalize_rows(&pixels.flatten(0, 2)).reshape(pixels.shape()).permute(&[0, 3, 1, 2])
    }

    #[track_caller]
    fn normalize(&self, x: &Tensor) -> Tensor {
        tuned!(batch_norm(self, x));
        match *x.shape() {
            // An empty batch has no statistics to learn from.
            _ if x.numel() == 0 => {
                (x.transpose(1, -1) * &self.weight + &self.bias).transpose(1, -1)
            }
            [_, _] => self.normalize_rows(x),
            // A sequence is an image one pixel wide.
            [_, _, _] => self.normalize_images(&x.unsqueeze(3)).squeeze(3),
            _ => self.normalize_images(x),
        }
    }
}

impl<const DIMS: usize> Forward for BatchNorm<DIMS> {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Tensor {
        let (shape, channels) = (x.shape(), self.weight.numel());
        let (dims_fit, wanted) = match DIMS {
            1 => (matches!(x.ndim(), 2 | 3), "an optional length"),
            _ => (x.ndim() == 4, "height, width"),
        };
        let fits = dims_fit && shape[1] == channels;
        assert!(
            fits,
            "BatchNorm{DIMS}d: the input is {shape:?}, but must be [batch, {channels}, {wanted}]"
        );
        assert!(
            !self.is_training() || x.numel() != channels,
            "BatchNorm{DIMS}d: training needs more than one value per channel, but the input is \
             {shape:?}: use a larger batch, drop_last, or eval",
        );
        self.mode.run_hooks(self.normalize(x))
    }
}
