//! Orthogonal starting weights.

use crate::array::{Array, DType};
use crate::kernel::parallel;

/// A random matrix whose rows, or its columns if they are fewer, are at right angles and have the
/// length `gain`. The dims after the first count as one. It suits recurrent weights.
#[track_caller]
pub fn orthogonal(shape: &[usize], gain: f64) -> Array {
    let [rows, _, ..] = *shape else {
        panic!("init: a weight needs at least two dims, not shape {shape:?}");
    };
    let columns: usize = shape[1..].iter().product();
    let (count, length) = (rows.min(columns), rows.max(columns));
    let mut vectors = Array::randn(&[count, length]).to(DType::F64);
    gram_schmidt(vectors.values_mut(), length);
    let matrix = if rows > columns { vectors.t() } else { vectors };
    (matrix * gain).to(DType::F32).contiguous().reshaped(shape)
}

/// Scales each vector in turn to a length of 1, and takes its direction out of all the later ones.
/// This is a QR factorisation with a positive diagonal, so every orthogonal matrix is as likely.
fn gram_schmidt(mut vectors: &mut [f64], length: usize) {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    while !vectors.is_empty() {
        let (unit, later) = vectors.split_at_mut(length);
        let norm = dot(unit, unit).sqrt();
        unit.iter_mut().for_each(|x| *x /= norm);
        parallel::for_each_row(later, length, 2 * length, |_, vector| {
            let overlap = dot(vector, unit);
            vector.iter_mut().zip(&*unit).for_each(|(x, u)| *x -= overlap * u);
        });
        vectors = later;
    }
}
