//! Strides, and the views that only change them.

use forge::Array;
use forge_harness::{suspect, value};

use crate::{counting, elements, indices, refused};

pub fn strides_are_row_major() {
    value("the strides", counting(&[2, 3, 4]).strides())
        .input("shape", [2, 3, 4])
        .mistake([1, 2, 6], "those are column-major: the last dim must vary fastest")
        .mistake([1, 4, 12], "the right strides, but in reverse")
        .mistake([24, 12, 4], "a stride counts the dims after its own, not its own too")
        .otherwise("one step along a dim skips a whole block of all the dims after it")
        .expect([12, 4, 1]);
    let cases: [(&[usize], &[usize]); 4] = [
        (&[7], &[1]),
        (&[5, 3], &[3, 1]),
        (&[1, 4, 1, 2, 1], &[8, 2, 2, 1, 1]),
        (&[2, 3, 5, 7, 2, 3], &[630, 210, 42, 6, 3, 1]),
    ];
    for (shape, strides) in cases {
        value("the strides", counting(shape).strides())
            .input("shape", shape)
            .otherwise("one step along a dim skips a whole block of all the dims after it")
            .expect(strides);
    }
}

pub fn strides_of_scalars_and_empty_arrays() {
    suspect("a 0-d shape has no dims: is there a `len() - 1`?");
    value("the number of strides of a 0-d array", counting(&[]).strides().len()).expect(0);
    suspect("");
    for (shape, strides) in [([2, 0, 4], [4, 4, 1]), ([3, 2, 0], [2, 1, 1]), ([0, 2, 3], [6, 3, 1])]
    {
        value("the strides", counting(&shape).strides())
            .input("shape", shape)
            .otherwise("a size of 0 counts as 1")
            .expect(strides);
    }
}

pub fn get_finds_every_element() {
    let advice = "each entry of the index moves by the stride of its own dim";
    suspect(advice);
    value("the position", counting(&[2, 3, 4]).get::<i64>(&[1, 2, 3]))
        .input("strides", [12, 4, 1])
        .input("index", [1, 2, 3])
        .mistake(6, "that is the sum of the index: the strides are ignored")
        .mistake(20, "you multiplied by the shape, not by the strides")
        .otherwise(advice)
        .expect(23);
    for shape in [&[][..], &[5], &[3, 2], &[2, 3, 4], &[2, 1, 3, 2, 2]] {
        for (place, index) in (0..).zip(indices(shape)) {
            value("the position", counting(shape).get::<i64>(&index))
                .input("shape", shape)
                .input("index", index)
                .otherwise(advice)
                .expect(place);
        }
    }
}

pub fn permute_reorders_the_dims() {
    let y = counting(&[2, 3, 4]).permute(&[2, 0, 1]);
    value("the shape of [2, 3, 4] in order [2, 0, 1]", y.shape())
        .mistake([3, 4, 2], "that is the inverse order: dim i of the result is dim order[i]")
        .expect([4, 2, 3]);
    value("the strides of [2, 3, 4] in order [2, 0, 1]", y.strides())
        .input("strides", [12, 4, 1])
        .otherwise("the elements stay where they are, so each stride must move with its dim")
        .expect([1, 12, 4]);
    value("the transpose of [[0, 1, 2], [3, 4, 5]]", elements(&counting(&[2, 3]).t()))
        .expect([0, 3, 1, 4, 2, 5]);
}

pub fn permute_works_on_a_view() {
    let x = counting(&[2, 3, 4, 5]).permute(&[3, 1, 0, 2]);
    for order in [[0, 1, 2, 3], [1, 2, 3, 0], [3, 2, 1, 0], [2, 0, 3, 1]] {
        let y = x.permute(&order);
        for index in indices(x.shape()) {
            let moved = order.map(|dim| index[dim as usize]);
            value(format!("element {moved:?} of a view in order {order:?}"), y.get::<i64>(&moved))
                .input("shape", x.shape())
                .input("strides", x.strides())
                .otherwise("start from the layout's own strides, which may not be row-major")
                .expect(x.get::<i64>(&index));
        }
    }
    value("a permuted scalar", elements(&counting(&[]).permute(&[]))).expect([0]);
}

/// Checks the shape of a view of a `counting` array, and the places in storage that it reads.
#[track_caller]
fn expect_view(what: &str, view: &Array, shape: &[usize], places: &[i64], advice: &str) {
    value(format!("the shape of {what}"), view.shape()).otherwise(advice).expect(shape);
    suspect(advice);
    value(format!("the list of places that {what} reads"), elements(view))
        .otherwise(advice)
        .expect(places);
    suspect("");
}

pub fn slice_keeps_a_range() {
    let x = counting(&[3, 4]);
    let advice = "only the size of the sliced dim changes";
    expect_view(
        "[3, 4] cut to columns ..2",
        &x.slice(1, ..2),
        &[3, 2],
        &[0, 1, 4, 5, 8, 9],
        advice,
    );
    let advice = "the offset is lost: `slice` must move it";
    expect_view("[6] cut to 2..5", &counting(&[6]).slice(0, 2..5), &[3], &[2, 3, 4], advice);
    let advice = "each position that is skipped moves the offset by that dim's stride";
    expect_view("[3, 4] cut to row 2", &x.slice(0, 2..3), &[1, 4], &[8, 9, 10, 11], advice);
    suspect("a range may be empty");
    for (range, step) in [(0..0, 1), (2..2, 2), (4..4, 3)] {
        let empty = x.slice_step(1, range, step);
        value("the shape of an empty slice", empty.shape())
            .otherwise("a range may be empty")
            .expect([3, 0]);
    }
}

pub fn slice_takes_steps() {
    let x = counting(&[9]);
    value("the length of 1..6 with step 2", x.slice_step(0, 1..6, 2).size(0))
        .mistake(2, "round up: 1, 3 and 5 are all below 6")
        .mistake(5, "a step leaves fewer positions")
        .expect(3);
    for [start, end, step] in indices(&[9, 10, 5]).iter().map(|i| [i[0], i[1], i[2] + 1]) {
        let places: Vec<i64> = (start as i64..end as i64).step_by(step).collect();
        let (what, view) = (format!("{start}..{end} by {step}"), x.slice_step(0, start..end, step));
        let advice = "the view begins at `start`, and each of its steps is `step` of the old ones";
        expect_view(&what, &view, &[places.len()], &places, advice);
    }
}

pub fn slice_works_on_a_view() {
    let x = counting(&[4, 5]);
    let advice = "the layout may have an offset already: add to it";
    let corner = x.slice(0, 2..).slice(1, 3..);
    expect_view("[4, 5] cut to [2.., 3..]", &corner, &[2, 2], &[13, 14, 18, 19], advice);
    let advice = "use the stride that the dim has now, which may not be 1 or row-major";
    let twice = counting(&[20]).slice_step(0, 1.., 2).slice_step(0, 2.., 3);
    expect_view("1.. by 2, then 2.. by 3", &twice, &[3], &[5, 11, 17], advice);
    let turned = x.t().slice_step(1, 1.., 2).slice(0, 3..);
    expect_view("a slice of a transpose", &turned, &[2, 2], &[8, 18, 9, 19], advice);
    let advice = "the layout may have an offset already: add to it";
    expect_view("the transpose of a slice", &corner.t(), &[2, 2], &[13, 18, 14, 19], advice);
}

pub fn expand_repeats_without_copying() {
    let expect = |from: &[usize], to: &[usize], places: &[i64], advice: &str| {
        suspect(advice);
        let view = counting(from).expand(to);
        expect_view(&format!("{from:?} expanded to {to:?}"), &view, to, places, advice);
    };
    expect(&[2, 2], &[2, 2], &[0, 1, 2, 3], "a dim of the same size keeps its stride");
    let advice = "a step along a stretched dim must stay on the same element";
    expect(&[2, 1], &[2, 3], &[0, 0, 0, 1, 1, 1], advice);
    expect(&[1, 3], &[2, 3], &[0, 1, 2, 0, 1, 2], advice);
    let advice = "match dims from the right, and stay on the same element along the new ones";
    expect(&[2], &[2, 2], &[0, 1, 0, 1], advice);
    expect(&[3], &[2, 3], &[0, 1, 2, 0, 1, 2], advice);
    expect(&[2, 1], &[2, 1, 2, 2], &[0, 0, 1, 1, 0, 0, 1, 1], advice);
    expect(&[], &[3], &[0, 0, 0], advice);
    expect(&[], &[], &[0], advice);
    expect(&[1, 2], &[0, 2], &[], "a size of 1 stretches to any size, even to 0");
    expect(&[0], &[2, 0], &[], "a dim of the same size stays, even if that is 0");
}

pub fn expand_works_on_a_view() {
    let advice = "keep the offset, and the strides that the layout has now";
    let column = counting(&[3, 4]).slice(1, 2..3).expand(&[3, 2]);
    expect_view("column 2 of [3, 4], expanded", &column, &[3, 2], &[2, 2, 6, 6, 10, 10], advice);
    let turned = counting(&[2, 2]).t().expand(&[2, 2, 2]);
    expect_view("a transpose, expanded", &turned, &[2, 2, 2], &[0, 2, 1, 3, 0, 2, 1, 3], advice);
}

pub fn expand_refuses_what_does_not_fit() {
    let cases: [(&[usize], &[usize], &str); 8] = [
        (&[3], &[4], "only a size of 1 stretches"),
        (&[2], &[4], "only a size of 1 stretches"),
        (&[0], &[2], "only a size of 1 stretches"),
        (&[2, 3], &[4, 3], "only a size of 1 stretches"),
        (&[2, 3], &[2, 1], "a dim cannot shrink"),
        (&[2], &[2, 3], "match dims from the right"),
        (&[2, 3], &[3], "the new shape has fewer dims"),
        (&[1, 3], &[3], "the new shape has fewer dims"),
    ];
    for (from, to, advice) in cases {
        let what = format!("expanding {from:?} to {to:?}");
        refused(&what, "cannot broadcast", advice, || counting(from).expand(to));
    }
}

#[track_caller]
fn expect_contiguous(view: &Array, expected: bool, advice: &str) {
    value("is_contiguous", view.is_contiguous())
        .input("shape", view.shape())
        .input("strides", view.strides())
        .otherwise(advice)
        .expect(expected);
}

pub fn contiguous_means_no_gaps() {
    let x = counting(&[3, 4]);
    expect_contiguous(&x, true, "a new array is row-major: go from the last dim to the first");
    expect_contiguous(&counting(&[]), true, "a scalar has no gaps");
    expect_contiguous(&x.t(), false, "a transpose has no gaps, but reads storage out of order");
    expect_contiguous(&x.slice(1, ..3), false, "there is a gap between rows: check every dim");
    expect_contiguous(&x.slice_step(1, 0.., 2), false, "there is a gap after each element");
    expect_contiguous(&counting(&[1, 4]).expand(&[3, 4]), false, "the row is read three times");
    expect_contiguous(&x.slice(0, 1..), true, "the offset does not matter");
}

pub fn contiguous_ignores_what_is_never_stepped_along() {
    let advice = "the stride of a dim of size 1 does not matter";
    expect_contiguous(&counting(&[1, 4]).t(), true, advice);
    expect_contiguous(&counting(&[3, 4]).slice(0, 1..2).slice(1, ..2), true, advice);
    expect_contiguous(&counting(&[4]).expand(&[1, 4]), true, advice);
    let advice = "a layout with no elements is contiguous";
    expect_contiguous(&counting(&[3, 4]).slice(1, ..0), true, advice);
    expect_contiguous(&counting(&[3, 4]).t().slice(0, ..0), true, advice);
}

pub fn contiguous_agrees_with_the_elements() {
    for sizes in indices(&[4, 4, 4]) {
        for step in [1, 2] {
            let cut = |x: Array, dim: usize| x.slice_step(dim as isize, ..sizes[dim], step);
            let block = (0..3).fold(counting(&[3, 2, 3]), cut);
            for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
                let view = block.permute(&order);
                let places = elements(&view);
                let straight = places.windows(2).all(|pair| pair[0] + 1 == pair[1]);
                expect_contiguous(&view, straight, &format!("it reads the places {places:?}"));
            }
        }
    }
}
