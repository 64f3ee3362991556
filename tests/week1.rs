//! Week 1: arrays.

#[path = "week1/hard.rs"]
mod hard;
#[path = "week1/idx.rs"]
mod idx;
#[path = "week1/reductions.rs"]
mod reductions;
#[path = "week1/shapes.rs"]
mod shapes;
mod support;
#[path = "week1/views.rs"]
mod views;

use forge::{Array, DType};
use forge_harness::{panics, suite, value};

/// An array of 0, 1, 2, …, so that each element of a view tells its own place in storage.
fn counting(shape: &[usize]) -> Array {
    Array::from_vec((0..shape.iter().product::<usize>() as i64).collect(), shape)
}

/// Every index of a shape, in row-major order.
fn indices(shape: &[usize]) -> Vec<Vec<usize>> {
    shape.iter().fold(vec![vec![]], |starts, &size| {
        starts.iter().flat_map(|start| (0..size).map(move |i| [start, &[i][..]].concat())).collect()
    })
}

/// The elements in row-major order. Unlike `to_vec`, this needs only `position`.
fn elements(x: &Array) -> Vec<i64> {
    indices(x.shape()).iter().map(|index| x.get(index)).collect()
}

/// Requires the panic that the library makes of an exercise's `None`, and no other.
#[track_caller]
fn refused(what: &str, words: &str, advice: &str, work: impl FnOnce() -> Array) {
    // A wrong success becomes a panic too, so that one comparison can show either.
    let message = panics(what, || panic!("it gave shape {:?}", work().shape()));
    value(format!("the outcome of {what}"), message)
        .otherwise(format!("the answer should be None: {advice}"))
        .expect_that(&format!("a panic that says {words:?}"), |message| message.contains(words));
}

/// Six pictures of 2 × 2 pixels, of an upright bar and a flat one in turn.
fn nearest_mean_classifier() {
    let pixels = [9, 0, 8, 1, 9, 8, 0, 1, 7, 2, 9, 0, 8, 9, 2, 0, 8, 1, 7, 2, 7, 7, 1, 2];
    let images = forge::data::parse_idx(&idx::file(0x08, &[6, 2, 2], &pixels)).unwrap();
    let images = images.to(DType::F32).reshape(&[6, -1]);
    let means = [0, 1].map(|class| images.slice_step(0, class.., 2).mean_dim(0, false));

    let distances = (images.unsqueeze(1) - Array::stack(&means, 0)).square().sum_dim(-1, false);
    let guesses = distances.argmin_dim(1, false);
    let one_hot = |labels: Array| labels.unsqueeze(1).eq(Array::arange(0, 2)).to(DType::I64);
    let confusion = one_hot(Array::from([0i64, 1, 0, 1, 0, 1])).t().matmul(&one_hot(guesses));
    value("the confusion matrix", confusion.to_vec::<i64>()).expect([3, 0, 0, 3]);
}

suite!(
    views::strides_are_row_major,
    views::strides_of_scalars_and_empty_arrays,
    views::get_finds_every_element,
    views::permute_reorders_the_dims,
    views::permute_works_on_a_view,
    views::slice_keeps_a_range,
    views::slice_takes_steps,
    views::slice_works_on_a_view,
    views::expand_repeats_without_copying,
    views::expand_works_on_a_view,
    views::expand_refuses_what_does_not_fit,
    views::contiguous_means_no_gaps,
    views::contiguous_ignores_what_is_never_stepped_along,
    views::contiguous_agrees_with_the_elements,
    shapes::reshape_is_a_view_when_it_can_be,
    shapes::reshape_copies_when_it_must,
    shapes::infer_shape_fills_in_the_blank,
    shapes::infer_shape_refuses_what_does_not_fit,
    shapes::shapes_broadcast_from_the_right,
    shapes::shapes_broadcast_to_zero,
    shapes::shapes_that_clash_are_refused,
    reductions::sum_adds_up_a_row,
    reductions::sum_works_at_every_length,
    reductions::columns_are_summed_apart,
    reductions::column_sums_overwrite_leftovers,
    reductions::mean_divides_by_the_count,
    reductions::mean_keeps_dims_and_dtype,
    reductions::mean_of_nothing_is_nan,
    reductions::argmax_finds_the_largest,
    reductions::argmax_prefers_the_first,
    reductions::argmax_lets_nan_win,
    reductions::matmul_multiplies_rows_by_columns,
    reductions::matmul_follows_strides,
    reductions::matmul_overwrites_leftovers,
    idx::header_gives_the_shape,
    idx::header_gives_the_type_and_the_length,
    idx::header_faults_are_told_apart,
    nearest_mean_classifier,
    hard::strides_of_any_shape,
    hard::get_follows_any_layout,
    hard::permute_takes_any_layout,
    hard::slice_takes_any_layout,
    hard::expand_takes_any_layout,
    hard::contiguous_judges_any_layout,
    hard::reshape_takes_any_layout,
    hard::infer_shape_finds_any_size,
    hard::any_shapes_broadcast,
    hard::every_value_counts_once_in_a_sum,
    hard::columns_of_any_size_are_summed,
    hard::means_over_any_dims,
    hard::argmax_of_any_row,
    hard::matmul_of_any_sizes,
    hard::any_header_is_read_or_refused,
);
