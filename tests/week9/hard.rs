//! Each exercise on the shared hard cases, and on random ones.

use forge::Array;
use forge::ladder::{
    Matrix, TILE_COLS, TILE_ROWS, matmul_by_element, matmul_by_row, matmul_by_tile,
    matmul_threaded, pack_panel, register_tile, scale_shift_relu_add, squared_distance,
};
use forge_harness::{numbers, suspect};

use crate::registers::rows_of;
use crate::support::hard::{self, Dice};

const NO_SKIPPING: &str = "skip no product, on either side, since 0 times NaN is NaN";
const LEFTOVERS: &str =
    "the output arrives holding leftovers, here NaN: assign to it, as 0 × NaN is NaN";

/// Whole numbers, many of them 0, and one NaN.
fn sparse(len: usize, dice: &mut Dice) -> Vec<f64> {
    let mut values = Vec::from_iter(dice.whole(len).into_iter().map(|x| dice.pick(&[x, x, 0.0])));
    values[dice.below(len)] = f64::NAN;
    values
}

/// Makes each of the three sizes each hard length in turn. The other two are among `others`.
#[track_caller]
fn check_products(
    others: &[usize],
    kernel: impl Fn(Matrix<f64>, Matrix<f64>, &mut [f64], &mut Dice),
) {
    for (len, mut dice) in hard::lengths() {
        let [p, q] = [(); 2].map(|()| dice.pick(others));
        for sizes @ [m, k, n] in [[len, p, q], [p, len, q], [p, q, len]] {
            suspect(&format!("m, k and n are {sizes:?}"));
            let (a, b, mut out) =
                (sparse(m * k, &mut dice), sparse(k * n, &mut dice), dice.whole(m * n));
            let product =
                Array::from_vec(a.clone(), &[m, k]).matmul(&Array::from_vec(b.clone(), &[k, n]));
            let expected = Array::from_vec(out.clone(), &[m, n]) + product;
            kernel(Matrix::new(&a, m, k), Matrix::new(&b, k, n), &mut out, &mut dice);
            numbers("out", out)
                .input("m, k, n", sizes)
                .input("a", a)
                .input("b", b)
                .otherwise(format!("add every term to what `out` holds; {NO_SKIPPING}"))
                .expect(expected.to_vec::<f64>());
        }
    }
}

pub fn by_element_takes_any_sizes() {
    check_products(&[1, 3, 6], |a, b, out, _| matmul_by_element(a, b, out));
}

pub fn by_row_takes_any_sizes() {
    check_products(&[1, 3, 6], |a, b, out, _| matmul_by_row(a, b, out));
}

pub fn by_tile_takes_any_sizes() {
    check_products(&[1, 6, 11], |a, b, out, dice| {
        matmul_by_tile(a, b, dice.pick(&hard::LENGTHS), out)
    });
}

pub fn threaded_takes_any_sizes() {
    check_products(&[33, 70], |a, b, out, _| matmul_threaded(a, b, out));
}

pub fn any_panel_is_packed() {
    for (cols, mut dice) in hard::lengths() {
        let (rows, first) = (dice.pick(&[1, 2, 17]), dice.below(cols));
        for first in [first, cols - 1, cols.saturating_sub(TILE_COLS)] {
            let (b, mut panel) = (dice.special(rows * cols), vec![[f64::NAN; TILE_COLS]; rows]);
            suspect(&format!("b has {rows} rows of {cols}, and `first` is {first}"));
            pack_panel(Matrix::new(&b, rows, cols), first, &mut panel);
            let b = Array::from_vec(b, &[rows, cols]);
            let widened = Array::cat(&[b.clone(), Array::zeros(&[rows, TILE_COLS])], 1);
            numbers("the panel", panel)
                .input("b", b)
                .input("first", first)
                .otherwise(format!("copy each value as it is; {LEFTOVERS}"))
                .expect(widened.narrow(1, first, TILE_COLS).to_vec::<f64>());
        }
    }
}

pub fn register_tile_takes_any_length() {
    for (len, mut dice) in hard::lengths() {
        suspect(&format!("the length is {len}"));
        let (a, b) = (sparse(TILE_ROWS * len, &mut dice), sparse(len * TILE_COLS, &mut dice));
        let sums = register_tile(rows_of(&a), b.as_chunks().0);
        let (a, b) = (Array::from_vec(a, &[TILE_ROWS, len]), Array::from_vec(b, &[len, TILE_COLS]));
        numbers("the tile", sums)
            .input("rows", &a)
            .input("panel", &b)
            .otherwise(NO_SKIPPING)
            .expect(a.matmul(&b).to_vec::<f64>());
    }
}

pub fn distance_takes_any_values() {
    for (len, mut dice) in hard::lengths() {
        for gap in [-3.0, f64::INFINITY, f64::NAN] {
            let x = Vec::from_iter(dice.whole(len).into_iter().map(|x| x + 1e10));
            let (mut y, at) = (x.clone(), dice.below(len));
            y[at] += gap;
            numbers("the distance", squared_distance(&x, &y))
                .input("the length", len)
                .input("the one gap, and its place", (gap, at))
                .otherwise("subtract first, and square and add every gap as it is")
                .expect(gap * gap);
        }
    }
}

pub fn fusion_takes_any_sizes() {
    for (len, mut dice) in hard::lengths() {
        for shape @ [rows, cols] in [[len, 1 + dice.below(3)], [1 + dice.below(3), len]] {
            let [x, skip, scale, shift] =
                [rows * cols, rows * cols, cols, cols].map(|len| dice.special(len));
            let mut out = vec![f64::NAN; rows * cols];
            suspect(&format!("x is {shape:?}"));
            scale_shift_relu_add(Matrix::new(&x, rows, cols), &scale, &shift, &skip, &mut out);
            let [x, skip] = [x, skip].map(|values| Array::from_vec(values, &shape));
            let [scale, shift] = [scale, shift].map(Array::from);
            numbers("out", out)
                .input("x", &x)
                .input("[scale, shift, skip]", [&scale, &shift, &skip])
                .otherwise(format!("choose between y and 0, as 0 × -∞ is NaN; {LEFTOVERS}"))
                .expect(((x * scale + shift).relu() + skip).to_vec::<f64>());
        }
    }
}
