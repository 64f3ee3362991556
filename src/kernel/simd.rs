//! Chooses instructions at run time, so that one plain build is fast on every CPU.

/// Compiles a block twice, for AVX2 and for any CPU, and runs the version that fits.
///
/// Only code inlined into the block gains, hence the `#[inline(always)]` on the kernels. Rust
/// never reorders or fuses float operations, so both versions give the same bits.
macro_rules! vectorized {
    ($($body:tt)*) => {
        $crate::kernel::simd::dispatch(#[inline(always)] || { $($body)* })
    };
}
pub(crate) use vectorized;

#[inline(always)]
pub(crate) fn dispatch<R>(body: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if super::settings::instructions() != super::settings::Instructions::Portable {
        #[target_feature(enable = "avx2,fma")]
        fn with_avx2<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: the CPU has both features: `instructions` asked it.
        return unsafe { with_avx2(body) };
    }
    body()
}

#[cfg(test)]
mod tests {
    use crate::kernel::math::erf;

    #[test]
    fn a_vectorized_loop_gives_the_bits_of_a_plain_one() {
        let x: Vec<f32> = (0..1003).map(|i| i as f32 * 0.01 - 5.0).collect();
        let mut y = x.clone();
        vectorized! {
            for y in &mut y {
                *y = erf(*y);
            }
        }
        assert_eq!(y, x.into_iter().map(std::hint::black_box).map(erf).collect::<Vec<_>>());
    }
}
