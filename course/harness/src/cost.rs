//! Checks how cost grows, by counting work at two sizes. A count is the same on every machine.

use crate::check::value;

/// Requires `work(size)`, a count of steps or bytes, to grow about in proportion to `size`.
///
/// Eight times the size may take twenty times the work. That leaves room for a logarithm, and for
/// tables that double, but not for the 64 times of a quadratic method.
#[track_caller]
pub fn grows_linearly(what: &str, size: usize, advice: &str, mut work: impl FnMut(usize) -> usize) {
    let (small, large) = (work(size), work(8 * size));
    value(what, [small, large])
        .input("sizes", [size, 8 * size])
        .otherwise(advice)
        .expect_that("about 8 times as much for 8 times the size", |_| {
            large <= 20 * small.max(size)
        });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::panics;

    #[test]
    fn a_logarithm_passes_and_a_square_does_not() {
        grows_linearly("sorting", 100, "", |n| n * n.ilog2() as usize);
        grows_linearly("nothing", 100, "", |_| 0);
        let message =
            panics("a square", || grows_linearly("pairs", 100, "use a map", |n| n * n / 2));
        assert!(message.contains("use a map"), "{message}");
    }
}
