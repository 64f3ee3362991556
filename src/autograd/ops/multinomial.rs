//! Drawing categories by their weights.

use crate::array::{Array, Generator, default_generator};
use crate::autograd::Tensor;

impl Tensor {
    /// [`Generator::multinomial`] from the default generator, with this tensor as the weights.
    ///
    /// ```
    /// let weights = forge::Tensor::new([[0.0, 3.0, 0.0], [1.0, 0.0, 0.0]]);
    /// assert_eq!(weights.multinomial(2, true).to_vec::<i64>(), [1, 1, 0, 0]);
    /// ```
    #[track_caller]
    pub fn multinomial(&self, num_samples: usize, replacement: bool) -> Tensor {
        default_generator().multinomial(&self.value(), num_samples, replacement).into()
    }
}

impl Generator {
    /// Draws `num_samples` indices for each row of `weights`, which are `[categories]` or
    /// `[rows, categories]` and need not sum to 1. Without `replacement`, none is drawn twice.
    #[track_caller]
    pub fn multinomial(&self, weights: &Array, num_samples: usize, replacement: bool) -> Array {
        weights.dtype().check_float("multinomial");
        let (categories, shape) = match *weights.shape() {
            [categories @ 1..=usize::MAX] => (categories, vec![num_samples]),
            [rows, categories @ 1..=usize::MAX] => (categories, vec![rows, num_samples]),
            _ => panic!(
                "multinomial: the weights are {:?}, but must be [categories] or [rows, categories]",
                weights.shape()
            ),
        };
        assert!(num_samples > 0, "multinomial: num_samples must be at least 1");
        let mut drawn = Vec::new();
        for row in weights.to_vec::<f64>().chunks(categories) {
            let valid = row.iter().all(|weight| weight.is_finite() && *weight >= 0.0);
            assert!(
                valid,
                "multinomial: a weight is negative, infinite or NaN: for logits, take their softmax"
            );
            let possible = row.iter().filter(|&&weight| weight > 0.0).count();
            assert!(possible > 0, "multinomial: all the weights of a row are 0");
            assert!(
                replacement || num_samples <= possible,
                "multinomial: cannot draw {num_samples} without replacement from {possible} weights above 0"
            );
            drawn.extend(match replacement {
                true => with_replacement(row, &self.fine_uniforms(num_samples)),
                false => without_replacement(row, &self.fine_uniforms(categories), num_samples),
            });
        }
        Array::from_vec(drawn, &shape)
    }

    /// Uniform values strictly between 0 and 1. `rand`'s 24 bits would be unfair to rare categories.
    fn fine_uniforms(&self, count: usize) -> Vec<f64> {
        const STEPS: i64 = 1 << 52;
        let integers = self.randint(1, STEPS, &[count]).to_vec::<f64>();
        integers.into_iter().map(|integer| integer / STEPS as f64).collect()
    }
}

/// For each uniform value, the first category whose running total reaches that share of the sum.
fn with_replacement(weights: &[f64], uniforms: &[f64]) -> Vec<i64> {
    // Relative to the largest, the sum can neither overflow nor vanish.
    let largest = weights.iter().copied().fold(0.0, f64::max);
    let (mut totals, mut sum) = (Vec::with_capacity(weights.len()), 0.0);
    for weight in weights {
        sum += weight / largest;
        totals.push(sum);
    }
    uniforms.iter().map(|u| totals.partition_point(|&total| total < u * sum) as i64).collect()
}

/// The Gumbel-top-k trick: add noise to each log-weight, and the largest are in the order of
/// successive draws.
fn without_replacement(weights: &[f64], uniforms: &[f64], count: usize) -> Vec<i64> {
    let noisy = weights.iter().zip(uniforms).map(|(weight, u)| weight.ln() - (-u.ln()).ln());
    let mut ranked: Vec<(f64, i64)> = noisy.zip(0..).collect();
    let largest_first = |a: &(f64, i64), b: &(f64, i64)| b.0.total_cmp(&a.0);
    ranked.select_nth_unstable_by(count - 1, largest_first);
    ranked.truncate(count);
    ranked.sort_by(largest_first);
    ranked.into_iter().map(|(_, index)| index).collect()
}
