//! Week 9's ladder: plain kernels made faster, one idea at a time.
//!
//! They are for study: `cargo run --release --example ladder` times them, and with
//! `FORGE_KERNELS=ladder` set, every `f32` product runs on them. For real work use [`Array`](crate::Array).
//!
//! ```
//! use forge::ladder::{Matrix, matmul_by_row};
//!
//! let (a, b) = (Matrix::new(&[1.0, 2.0], 1, 2), Matrix::new(&[3.0, 4.0], 2, 1));
//! let mut out = [100.0];
//! matmul_by_row(a, b, &mut out);
//! assert_eq!(out, [111.0]);
//! ```

mod loops;
mod matrix;
mod packed;
mod streams;

use std::ops::{Add, AddAssign, Mul, Sub};

pub use loops::{matmul_by_element, matmul_by_row, matmul_by_tile};
pub use matrix::Matrix;
pub use packed::{
    SMALL_PRODUCT, TILE_COLS, TILE_ROWS, matmul_packed, matmul_threaded, pack_panel, register_tile,
};
pub use streams::{scale_shift_relu_add, squared_distance};

/// What the ladder's kernels need from a number.
///
/// It is `f32` when they are timed. The tests pass a number that takes notes of its arithmetic.
pub trait Scalar:
    Copy
    + PartialOrd
    + Send
    + Sync
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + AddAssign
{
    /// Zero.
    const ZERO: Self;
}

impl Scalar for f32 {
    const ZERO: Self = 0.0;
}

impl Scalar for f64 {
    const ZERO: Self = 0.0;
}
