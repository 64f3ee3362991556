//! Reading a view from a storage. Only the positions count, not how they are cut into ranges.

use forge::checkpoint::exercises::View;
use forge::{Array, Generator};
use forge_harness::{suspect, value};

#[track_caller]
pub fn expect_positions(offset: usize, shape: &[usize], strides: &[usize], expected: &[usize]) {
    let (view, mut actual) =
        (View { offset, shape: shape.into(), strides: strides.into() }, Vec::new());
    view.for_each_run(&mut |run| {
        actual.extend(run.take(10_000));
        assert!(
            actual.len() < 10_000,
            "far too many elements are visited for {view:?}: when should the loop end?"
        );
    });
    let sorted = |positions: &[usize]| {
        let mut positions = positions.to_vec();
        positions.sort_unstable();
        positions
    };
    let shifted = actual.iter().map(|position| position + offset).eq(expected.iter().copied());
    value("the positions read", &actual[..])
        .input("view", &view)
        .mistake_if(expected.is_empty(), "a tensor with a 0 in its shape has no elements")
        .mistake_if(shape.is_empty(), "a 0-d tensor has one element, at the offset")
        .mistake_if(shifted, "the offset is ignored")
        .mistake_if(actual.iter().copied().eq(offset..offset + expected.len()), "the strides are ignored: this reads the storage straight through")
        .mistake_if(sorted(&actual) == sorted(expected), "these are the right elements in another order: in row-major order the last index changes fastest")
        .otherwise("only neighbours in the storage may share a range: is a stride taken to be 1?")
        .expect(expected);
}

pub fn a_whole_storage_is_read_in_order() {
    expect_positions(0, &[4], &[1], &[0, 1, 2, 3]);
    expect_positions(0, &[2, 3], &[3, 1], &[0, 1, 2, 3, 4, 5]);
}

pub fn offsets_and_strides_are_honoured() {
    expect_positions(5, &[3], &[1], &[5, 6, 7]);
    expect_positions(0, &[3, 2], &[1, 3], &[0, 3, 1, 4, 2, 5]);
    expect_positions(1, &[2, 2], &[5, 1], &[1, 2, 6, 7]);
    expect_positions(2, &[3], &[4], &[2, 6, 10]);
    expect_positions(1, &[2, 3], &[0, 1], &[1, 2, 3, 1, 2, 3]);
    expect_positions(0, &[2, 3], &[7, 0], &[0, 0, 0, 7, 7, 7]);
    expect_positions(0, &[2, 3], &[2, 1], &[0, 1, 2, 2, 3, 4]);
}

pub fn scalars_and_empty_views_are_read() {
    suspect("a 0-d tensor has no last dimension, and an empty one no first element");
    expect_positions(4, &[], &[], &[4]);
    expect_positions(2, &[1, 2, 1], &[99, 3, 50], &[2, 5]);
    for shape in [[0, 3], [3, 0]] {
        expect_positions(1, &shape, &[5, 2], &[]);
    }
}

pub fn any_view_of_an_array_is_read() {
    let random = Generator::new(5);
    for _ in 0..100 {
        // Each value is its own position, so a view's values say where it reads.
        let mut view = Array::arange(0, 360).reshape(&[3, 4, 5, 6]);
        for (dim, start) in (0..).zip(random.randint(0, 3, &[4]).to_vec::<i64>()) {
            view = view.slice(dim, start..);
        }
        let order: Vec<isize> =
            random.randperm(4).to_vec::<i64>().iter().map(|&dim| dim as isize).collect();
        for view in [view.permute(&order), view] {
            let positions: Vec<usize> =
                view.to_vec::<i64>().iter().map(|&at| at as usize).collect();
            expect_positions(positions[0], view.shape(), view.strides(), &positions);
        }
    }
}
