//! Week 6: convolutions.

#[path = "week6/batch_norm.rs"]
mod batch_norm;
#[path = "week6/convolution.rs"]
mod convolution;
#[path = "support/from_pytorch.rs"]
mod from_pytorch;
#[path = "week6/hard.rs"]
mod hard;
#[path = "week6/networks.rs"]
mod networks;
#[path = "week6/pooling.rs"]
mod pooling;
mod support;
#[path = "week6/windows.rs"]
mod windows;

use forge::{Array, Tensor};
use from_pytorch::Case;

fn recorded(name: &str) -> Case {
    Case::read(include_str!("week6/recorded.json"), name)
}

/// A batch of one image with one channel.
fn image<const H: usize, const W: usize>(pixels: [[f64; W]; H]) -> Tensor {
    Tensor::new(Array::from(pixels).reshape(&[1, 1, H, W]))
}

/// `copies` of `x`, side by side along `dim`.
fn repeated(x: &Tensor, copies: usize, dim: isize) -> Tensor {
    Tensor::cat(&vec![x.clone(); copies], dim)
}

forge_harness::suite!(
    windows::outputs_count_the_places_that_fit,
    windows::no_outputs_when_the_window_is_too_large,
    windows::output_sizes_match_pytorch,
    windows::taps_follow_stride_and_dilation,
    windows::taps_in_the_padding_read_nothing,
    convolution::unfold_gives_each_tap_a_row,
    convolution::unfold_fills_the_padding,
    convolution::convolution_matches_pytorch,
    convolution::unfold_follows_the_tile,
    convolution::fold_adds_where_windows_overlap,
    convolution::image_gradient_matches_pytorch,
    convolution::fold_follows_the_tile,
    pooling::max_pool_takes_the_largest,
    pooling::max_pool_matches_pytorch,
    pooling::max_gradient_goes_to_the_winner,
    pooling::max_gradient_settles_ties,
    pooling::max_gradient_matches_pytorch,
    pooling::avg_pool_takes_the_mean,
    pooling::avg_pool_matches_pytorch,
    pooling::mean_gradient_is_shared_evenly,
    pooling::mean_gradient_matches_pytorch,
    windows::adaptive_windows_round_outward,
    windows::adaptive_windows_at_every_size,
    batch_norm::each_channel_is_normalised_over_all_its_pixels,
    batch_norm::batch_norm2d_matches_pytorch,
    networks::cnn_tells_rows_from_columns,
    hard::taps_match_pytorch,
    hard::any_tile_is_unfolded,
    hard::any_tile_is_folded,
    hard::max_pool_records_the_winner,
    hard::max_pool_takes_any_columns,
    hard::max_gradient_for_any_window,
    hard::avg_pool_takes_any_window,
    hard::mean_gradient_for_any_window,
    hard::any_images_are_normalised,
);
