//! Trading channels for pixels, as super-resolution networks do.

use super::{Forward, Mode};
use crate::autograd::Tensor;
use crate::module;

/// From `[.., channels × r², height, width]` to `[.., channels, height × r, width × r]`: each `r²`
/// channels of a pixel become a square of pixels.
///
/// ```
/// use forge::{nn, prelude::*};
///
/// let y = nn::PixelShuffle::new(3).forward(&Tensor::zeros(&[1, 18, 4, 5]));
/// assert_eq!(y.shape(), [1, 2, 12, 15]);
/// ```
#[derive(Debug)]
pub struct PixelShuffle {
    mode: Mode,
    upscale_factor: usize,
}

module!(PixelShuffle { ; skip upscale_factor }, hooks);

impl PixelShuffle {
    /// A layer that makes images `upscale_factor` times as high and as wide.
    pub fn new(upscale_factor: usize) -> PixelShuffle {
        PixelShuffle { mode: Mode::default(), upscale_factor }
    }
}

impl Forward for PixelShuffle {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Tensor {
        self.mode.run_hooks(pixel_shuffle(x, self.upscale_factor))
    }
}

/// [`PixelShuffle`] as a function.
#[track_caller]
pub fn pixel_shuffle(x: &Tensor, upscale_factor: usize) -> Tensor {
    let (shape, r) = (x.shape(), upscale_factor);
    let (batch, channels, height, width) = match *shape {
        [ref batch @ .., stacked, height, width] if r > 0 && stacked.is_multiple_of(r * r) => {
            (batch, stacked / (r * r), height, width)
        }
        _ => panic!(
            "pixel_shuffle: the input is {shape:?}, but must be [.., channels, height, width] with \
             a multiple of {r}² channels"
        ),
    };
    let planes = batch.iter().product::<usize>() * channels;
    x.reshape(&[planes, r, r, height, width])
        .permute(&[0, 3, 1, 4, 2]) // [planes, height, r, width, r]
        .reshape(&[batch, &[channels, height * r, width * r]].concat())
}
