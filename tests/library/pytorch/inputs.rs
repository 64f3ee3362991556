//! Inputs that look random, but are the same on every machine and in every version.

use forge::Array;

/// Scattered `f64` values between -2 and 2. None is a whole number, each is exact in `f32` too,
/// and none repeats within 4091 places, since cubing permutes the residues of that prime.
pub fn pattern(seed: usize, shape: &[usize]) -> Array {
    let value = |i: usize| {
        let step = (i as u64 + 211 * seed as u64 + 1) * 1237 % 4091;
        ((step.pow(3) % 4091) as f64 + 0.5) / 1024.0 - 2.0
    };
    Array::from_vec((0..shape.iter().product()).map(value).collect(), shape)
}

/// One set of inputs: a different [`pattern`] in each shape.
pub fn floats(shapes: &[&[usize]]) -> Vec<Array> {
    shapes.iter().enumerate().map(|(i, shape)| pattern(i + 7, shape)).collect()
}

/// For functions of one input, a set of inputs for each shape.
pub fn each(shapes: &[&[usize]]) -> Vec<Vec<Array>> {
    shapes.iter().map(|shape| floats(&[shape])).collect()
}

/// Scattered `i64` values from 0 up to but not including `count`.
pub fn indices(count: usize, shape: &[usize]) -> Array {
    ((pattern(3, shape) + 2) / 4 * count).to(forge::DType::I64)
}

/// The same values, stored in each of the ways that a view can be.
pub fn layouts(array: &Array) -> [(&'static str, Array); 4] {
    let reversed: Vec<isize> = (0..array.ndim() as isize).rev().collect();
    let beside_others = |dim| Array::stack(&[&array.full_like(7), array], dim).select(dim, 1);
    [
        ("contiguous", array.clone()),
        ("at an offset", beside_others(0)),
        ("with gaps", beside_others(-1)),
        ("transposed", array.permute(&reversed).contiguous().permute(&reversed)),
    ]
}
