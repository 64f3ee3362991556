//! Each exercise on the shared hard cases, and on random ones. Properties judge the answers.

use forge::Array;
use forge::array::exercises::{plain_matmul, strided};
use forge::data::parse_idx;
use forge_harness::{numbers, suspect, value};

use crate::idx::{expect_fault, file};
use crate::support::hard::{self, Dice};
use crate::{counting, elements, indices, refused};

/// A view with random strides and offset. Each element tells its own place in storage.
fn any_view(shape: &[usize], dice: &mut Dice) -> (Array, usize) {
    let (offset, strides) = (dice.below(7), dice.strides(shape));
    suspect(&format!("the layout has shape {shape:?}, strides {strides:?} and offset {offset}"));
    (strided(&counting(&[2000]), offset, shape, &strides), offset)
}

/// Checks that `y` has `shape`, and that each of its elements is the one of `x` at `source(index)`.
#[track_caller]
fn expect_moved(
    what: &str,
    x: &Array,
    y: &Array,
    shape: &[usize],
    source: impl Fn(&[usize]) -> Vec<usize>,
) {
    value(format!("the shape of {what}"), y.shape()).input("shape", x.shape()).expect(shape);
    for index in indices(shape) {
        value(format!("the place of element {index:?} of {what}"), y.get::<i64>(&index))
            .input("shape", x.shape())
            .input("strides", x.strides())
            .otherwise("keep the offset and the strides that the layout has now, whatever they are")
            .expect(x.get::<i64>(&source(&index)));
    }
}

pub fn strides_of_any_shape() {
    for (shape, _) in hard::shapes(40) {
        let sizes = Vec::from_iter(shape.iter().map(|&size| size.max(1)));
        let blocks = (1..=sizes.len()).map(|dim| counting(&sizes[dim..]).numel());
        value("the strides", counting(&shape).strides())
            .input("shape", &shape)
            .otherwise(
                "a step skips a whole block of the later dims, in which a size of 0 counts as 1",
            )
            .expect(Vec::from_iter(blocks));
    }
}

pub fn get_follows_any_layout() {
    for (shape, mut dice) in hard::shapes(40).filter(|(shape, _)| !shape.contains(&0)) {
        let (x, offset) = any_view(&shape, &mut dice);
        value("the position of the first element", x.get::<i64>(&vec![0; shape.len()]))
            .otherwise("the offset is lost: `position` must start from it")
            .expect(offset as i64);
        for index in indices(&shape) {
            for dim in (0..shape.len()).filter(|&dim| index[dim] > 0) {
                let mut before = index.clone();
                before[dim] -= 1;
                let step = x.get::<i64>(&index) - x.get::<i64>(&before);
                value(format!("the step from {before:?} to {index:?}"), step)
                    .input("strides", x.strides())
                    .otherwise("follow the layout's own strides, which may not be row-major")
                    .expect(x.strides()[dim] as i64);
            }
        }
    }
}

pub fn permute_takes_any_layout() {
    for (shape, mut dice) in hard::shapes(40) {
        let (x, order) = (any_view(&shape, &mut dice).0, dice.order(shape.len()));
        let y = x.permute(&Vec::from_iter(order.iter().map(|&dim| dim as isize)));
        let sizes = Vec::from_iter(order.iter().map(|&dim| shape[dim]));
        let moved_to = |dim| order.iter().position(|&old| old == dim).unwrap();
        expect_moved(&format!("a view in order {order:?}"), &x, &y, &sizes, |index| {
            (0..index.len()).map(|dim| index[moved_to(dim)]).collect()
        });
    }
}

pub fn slice_takes_any_layout() {
    for (shape, mut dice) in hard::shapes(150).filter(|(shape, _)| !shape.is_empty()) {
        let (x, dim) = (any_view(&shape, &mut dice).0, dice.below(shape.len()));
        let start = dice.below(shape[dim] + 1).min(dice.below(shape[dim] + 1));
        let (end, step) =
            (shape[dim] - dice.below(shape[dim] - start + 1) / 2, dice.pick(&[1, 2, 3, 9]));
        let (kept, mut sizes) = (Vec::from_iter((start..end).step_by(step)), shape.clone());
        sizes[dim] = kept.len();
        let what = format!("{start}..{end} by {step} along dim {dim}");
        expect_moved(&what, &x, &x.slice_step(dim as isize, start..end, step), &sizes, |index| {
            [&index[..dim], &[kept[index[dim]]], &index[dim + 1..]].concat()
        });
    }
}

/// `shape` with one size that neither is 1 nor stays what it was, if it has a size other than 1.
fn spoiled(shape: &[usize], dice: &mut Dice) -> Option<Vec<usize>> {
    let dim = dice.order(shape.len()).into_iter().find(|&dim| shape[dim] != 1)?;
    let mut spoiled = shape.to_vec();
    spoiled[dim] =
        if shape[dim] == 0 { 2 } else { dice.pick(&[0, shape[dim] + 1, 2 * shape[dim]]) };
    Some(spoiled)
}

pub fn expand_takes_any_layout() {
    for (shape, mut dice) in hard::shapes(80) {
        let from = dice.shrunk(&shape);
        let x = any_view(&from, &mut dice).0;
        expect_moved(
            &format!("a view expanded to {shape:?}"),
            &x,
            &x.expand(&shape),
            &shape,
            |index| {
                let own = &index[shape.len() - from.len()..];
                own.iter().zip(&from).map(|(i, size)| i % size).collect()
            },
        );
        if let Some(from) = spoiled(&shape, &mut dice) {
            let what = format!("expanding {from:?} to {shape:?}");
            refused(&what, "cannot broadcast", "every dim must fit", || {
                counting(&from).expand(&shape)
            });
        }
    }
}

pub fn contiguous_judges_any_layout() {
    for (shape, mut dice) in hard::shapes(400) {
        let x = any_view(&shape, &mut dice).0;
        let places = elements(&x);
        value("is_contiguous", x.is_contiguous())
            .input("shape", shape)
            .input("strides", x.strides())
            .otherwise(format!("it reads the places {places:?}"))
            .expect(places.windows(2).all(|pair| pair[0] + 1 == pair[1]));
    }
}

pub fn reshape_takes_any_layout() {
    for (shape, mut dice) in hard::shapes(80) {
        let x = any_view(&shape, &mut dice).0;
        let y = x.flatten(dice.below(shape.len().max(1)).min(1) as isize, -1);
        value(
            format!("the order of the elements after a reshape to {:?}", y.shape()),
            elements(&y),
        )
        .input("shape", shape)
        .input("strides", x.strides())
        .otherwise("the elements keep their row-major order, whatever the layout was")
        .expect(elements(&x));
    }
}

pub fn infer_shape_finds_any_size() {
    let large = hard::integers().filter(|size| (1..1 << 40).contains(size));
    let large = large.map(|size| vec![3, size as usize]);
    for shape in hard::shapes(40).map(|(shape, _)| shape).chain(large) {
        // With a stride of 0, any number of elements takes no memory.
        let x = strided(&counting(&[1]), 0, &[shape.iter().product()], &[0]);
        for blank in 0..=shape.len() {
            let size = |dim| if dim == blank { -1 } else { shape[dim] as isize };
            let wanted = Vec::from_iter((0..shape.len()).map(size));
            if blank < shape.len() && wanted.contains(&0) {
                let what = format!("reshaping 0 elements to {wanted:?}");
                refused(&what, "cannot turn", "a -1 beside a 0 could be any size", || {
                    x.reshape(&wanted)
                });
                continue;
            }
            suspect(&format!("{} elements do fit {wanted:?}", x.numel()));
            value("the shape", x.reshape(&wanted).shape())
                .input("wanted", &wanted)
                .input("numel", x.numel())
                .otherwise("count in whole numbers as wide as `usize`")
                .expect(&shape[..]);
        }
    }
}

pub fn any_shapes_broadcast() {
    for (shape, mut dice) in hard::shapes(80) {
        // Each size is held by `a` or `b`, or both.
        let a = dice.shrunk(&shape);
        let mut b = shape.clone();
        for (size, held) in b.iter_mut().rev().zip(a.iter().rev()) {
            *size = if size == held { dice.pick(&[*size, 1]) } else { *size };
        }
        crate::shapes::expect_broadcast(&a, &b, &shape, "in each dim, either side may stretch");
        if let Some(other) = spoiled(&shape, &mut dice) {
            let what = format!("adding {shape:?} to {other:?}");
            let advice = "every dim must fit";
            refused(&what, "add: cannot broadcast", advice, || counting(&shape) + counting(&other));
        }
    }
}

pub fn every_value_counts_once_in_a_sum() {
    for (len, mut dice) in hard::lengths() {
        for lone in [-2.5, 1e-30, f64::INFINITY, f64::NEG_INFINITY, f64::NAN] {
            let mut row = vec![0.0; len];
            row[dice.below(len)] = lone;
            let sum = Array::from(row.clone()).sum().item::<f64>();
            value("the sum", sum)
                .input("row", row)
                .otherwise("add every value as it is; ∞ - ∞ is NaN, so subtract nothing")
                .expect_that(&lone.to_string(), |sum| {
                    *sum == lone || sum.is_nan() && lone.is_nan()
                });
        }
    }
}

pub fn columns_of_any_size_are_summed() {
    for (len, mut dice) in hard::lengths() {
        for shape @ [rows, columns] in [[len, 2 + dice.below(4)], [dice.below(4), len + 1]] {
            let mut values = dice.whole(rows * columns);
            if let Some(first) = values.first_mut() {
                *first = dice.pick(&[f64::NAN, f64::INFINITY, 1.0]);
            }
            let x = Array::from_vec(values, &shape);
            let one_by_one = (0..columns).map(|j| x.select(1, j).sum().item::<f64>());
            numbers("the column sums", x.sum_dim(0, false).to_vec::<f64>())
                .input("matrix", &x)
                .otherwise(
                    "`totals` arrives holding leftovers, here NaN: assign to it, as 0 × NaN is NaN",
                )
                .expect(Vec::from_iter(one_by_one));
        }
    }
}

pub fn means_over_any_dims() {
    for (shape, mut dice) in hard::shapes(60) {
        let (dims, keepdim) = (dice.dims(shape.len()), dice.coin());
        let x = Array::from_vec(dice.whole(shape.iter().product()), &shape);
        suspect(&format!("the shape is {shape:?}, and the dims are {dims:?}"));
        let (means, sums) = (x.mean_dim(&dims[..], keepdim), x.sum_dim(&dims[..], keepdim));
        value("the shape of the means", means.shape()).expect(sums.shape());
        let counts = x.ones_like().sum_dim(&dims[..], keepdim).to_vec::<f64>();
        numbers("the means", means.to_vec::<f64>())
            .input("x", &x)
            .input("dims", dims)
            .tolerance(1e-12)
            .otherwise("the count is how many elements go into one mean")
            .expect(Vec::from_iter(
                sums.to_vec::<f64>().iter().zip(counts).map(|(sum, n)| sum / n),
            ));
    }
}

pub fn argmax_of_any_row() {
    for mut dice in hard::cases(200) {
        let len = dice.pick(&hard::LENGTHS);
        let row = dice.special(len);
        let best = Array::from(row.clone()).argmax().item::<i64>() as usize;
        value("the position of the largest", best)
            .input("row", &row)
            .otherwise("the first NaN wins, whatever its sign, or else the first of the largest")
            .expect_that("one that beats all before it, and loses to none after", |&best| {
                let Some(&x) = row.get(best) else { return false };
                let beaten = |y: &f64| *y < x || x.is_nan() && !y.is_nan();
                row[..best].iter().all(beaten) && row[best..].iter().all(|&y| y <= x || x.is_nan())
            });
    }
}

pub fn matmul_of_any_sizes() {
    for (len, mut dice) in hard::lengths() {
        let [p, q] = [dice.below(4), 1 + dice.below(3)];
        for sizes @ [m, k, n] in [[len, p, q], [p, len, q], [q, p, len]] {
            let (a, b, mut out) = (dice.whole(m * k), dice.whole(k * n), vec![f64::NAN; m * n]);
            suspect(&format!("m, k and n are {sizes:?}"));
            plain_matmul(sizes, &a, &b, &mut out);
            let (a, b) = (Array::from_vec(a, &[m, k]), Array::from_vec(b, &[k, n]));
            numbers("the product", out)
                .input("a", &a)
                .input("b", &b)
                .otherwise(
                    "`out` arrives holding leftovers, here NaN: assign to it, as 0 × NaN is NaN",
                )
                .expect(a.matmul(&b).to_vec::<f64>());
        }
    }
}

pub fn any_header_is_read_or_refused() {
    let sizes = Vec::from_iter(hard::integers().filter_map(|size| u32::try_from(size).ok()));
    for (ndim, mut dice) in hard::lengths().filter(|&(ndim, _)| ndim < 256) {
        // Without its values, a sound header is refused with words that name its shape.
        let mut shape = vec![1; ndim];
        shape[dice.below(ndim)] = dice.pick(&sizes).max(2);
        let header = file(0x08, &shape, &[]);
        expect_fault(&header, &format!("{shape:?}"), "each size is an unsigned, big-endian u32");
        for missing in 1..=4 {
            let advice = "bytes that end inside the header are CutShort, even by one";
            expect_fault(&header[..header.len() - missing], "inside its header", advice);
        }
    }
    for mut dice in hard::cases(300) {
        let bytes =
            Vec::from_iter((0..dice.below(14)).map(|_| dice.pick(&[0, 0, 0, 1, 2, 8, 255])));
        suspect(&format!("it must never panic, and the bytes are {bytes:?}"));
        let outcome = parse_idx(&bytes).map(|x| x.shape().to_vec());
        if !bytes.starts_with(&[0, 0]) {
            value("whether the bytes are refused", outcome.is_err())
                .input("bytes", bytes)
                .expect(true);
        }
    }
}
