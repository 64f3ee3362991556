//! The shapes and values on which code goes wrong, and seeded cases beyond them.
//!
//! Every week draws on these, so a case that is added here tries all the exercises that it fits.

use forge::{Array, DType, Tensor};
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

/// No dims, no elements, sizes of 1 in each place, sizes that coincide, and more dims than usual.
pub const SHAPES: [&[usize]; 14] = [
    &[],
    &[0],
    &[1],
    &[5],
    &[0, 3],
    &[3, 0],
    &[1, 1],
    &[1, 4],
    &[4, 1],
    &[3, 3],
    &[2, 0, 3],
    &[2, 1, 3],
    &[2, 2, 2],
    &[2, 1, 2, 1, 1, 2, 2],
];

/// On either side of the sizes of the groups in which a loop may work.
pub const LENGTHS: [usize; 16] = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 64, 65, 257];

/// Floats that comparisons and starting values trip over.
pub const SPECIAL: [f64; 8] =
    [f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, -0.0, f64::MAX, f64::MIN];

/// Means at which a dtype can tell values 1 apart, but not their squares.
pub const LARGE_MEANS: [(DType, f64); 3] =
    [(DType::F32, 1e4), (DType::F32, -2e4), (DType::F64, 1e10)];

/// Magnitudes at which an added epsilon or a clamp shows, in `f64`.
pub const SCALES: [f64; 2] = [1e-7, 1e7];

/// The integers round each power of two, where narrower types and floats run out.
pub fn integers() -> impl Iterator<Item = i64> {
    let near = (0..63).flat_map(|power| [-1, 0, 1].map(|step| (1i64 << power) + step));
    near.flat_map(|number| [number, -number]).chain([i64::MAX, i64::MIN])
}

/// One set of dice for each of `count` cases. They are the same on every run.
pub fn cases(count: u64) -> impl Iterator<Item = Dice> {
    (0..count).map(|seed| Dice(Xoshiro256PlusPlus::seed_from_u64(seed)))
}

/// [`SHAPES`], and then `more` random ones, each with dice for the rest of its case.
pub fn shapes(more: u64) -> impl Iterator<Item = (Vec<usize>, Dice)> {
    cases(SHAPES.len() as u64 + more).enumerate().map(|(i, mut dice)| {
        let random = || (0..dice.pick(&[1, 2, 3, 3, 4])).map(|_| 1 + dice.below(4)).collect();
        (SHAPES.get(i).map(|shape| shape.to_vec()).unwrap_or_else(random), dice)
    })
}

/// Each of [`LENGTHS`], with dice for the rest of its case.
pub fn lengths() -> impl Iterator<Item = (usize, Dice)> {
    LENGTHS.into_iter().zip(cases(LENGTHS.len() as u64))
}

/// Makes the random choices of one case.
pub struct Dice(Xoshiro256PlusPlus);

impl Dice {
    pub fn below(&mut self, limit: usize) -> usize {
        self.0.random_range(0..limit)
    }

    pub fn coin(&mut self) -> bool {
        self.0.random()
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// The numbers below `len`, shuffled.
    pub fn order(&mut self, len: usize) -> Vec<usize> {
        let mut order = Vec::from_iter(0..len);
        order.shuffle(&mut self.0);
        order
    }

    /// Some of the dims of a shape with `ndim` of them: at least one, if there are any.
    pub fn dims(&mut self, ndim: usize) -> Vec<isize> {
        let count = 1 + self.below(ndim.max(1));
        let mut dims = Vec::from_iter(self.order(ndim).into_iter().take(count).map(|d| d as isize));
        dims.sort();
        dims
    }

    /// Whole numbers from -9 to 9, which often tie, and whose sums are exact in any order.
    pub fn whole(&mut self, len: usize) -> Vec<f64> {
        (0..len).map(|_| self.below(19) as f64 - 9.0).collect()
    }

    /// [`whole`](Self::whole) numbers, a few of which are [`SPECIAL`] instead.
    pub fn special(&mut self, len: usize) -> Vec<f64> {
        let mut values = self.whole(len);
        for _ in 0..self.below(4).min(len) {
            values[self.below(len)] = self.pick(&SPECIAL);
        }
        values
    }

    /// `f64` values of either sign, from 0.5 to 2 in size, so that none is near a pole or a kink.
    pub fn tensor(&mut self, shape: &[usize]) -> Tensor {
        let draw = |_| self.0.random_range(0.5f64..2.0) * self.pick(&[-1.0, 1.0]);
        Tensor::new(Array::from_vec((0..shape.iter().product()).map(draw).collect(), shape))
    }

    /// `i64` values from 0 up to `limit`.
    pub fn ids(&mut self, limit: usize, shape: &[usize]) -> Tensor {
        let draw = |_| self.below(limit) as i64;
        Tensor::from_vec((0..shape.iter().product::<usize>()).map(draw).collect(), shape)
    }

    /// A shape that broadcasts to `shape`: it may lack leading dims, and have 1 for any size.
    pub fn shrunk(&mut self, shape: &[usize]) -> Vec<usize> {
        let dropped = self.below(shape.len() + 1).min(self.below(shape.len() + 1));
        shape[dropped..].iter().map(|&size| self.pick(&[size, size, 1])).collect()
    }

    /// Strides for `shape`, which may leave gaps, overlap, repeat elements, or come in any order.
    pub fn strides(&mut self, shape: &[usize]) -> Vec<usize> {
        let (mut strides, mut block) = (vec![0; shape.len()], 1);
        let order = if self.coin() { self.order(shape.len()) } else { (0..shape.len()).collect() };
        for dim in order.into_iter().rev() {
            strides[dim] = self.pick(&[block, block, block, block, block, block + 1, 1, 0]);
            block = self.pick(&[block, strides[dim].max(1)]) * shape[dim].max(1);
        }
        strides
    }
}
