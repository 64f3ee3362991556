//! Eight lanes, for x86-64 CPUs with AVX2 and FMA.

use std::arch::x86_64::*;

use super::{MAX_LANES, Vector, operators};

#[derive(Clone, Copy)]
pub(crate) struct Avx2(__m256);

operators!(Avx2: Add add _mm256_add_ps, Sub sub _mm256_sub_ps, Mul mul _mm256_mul_ps);

/// A mask of the first `len` lanes, where `len < 8`.
#[inline(always)]
fn first_lanes(len: usize) -> __m256i {
    // SAFETY: the CPU has AVX2: see `Vector`.
    unsafe {
        _mm256_cmpgt_epi32(_mm256_set1_epi32(len as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
    }
}

impl Vector for Avx2 {
    const LANES: usize = 8;
    const REGISTERS: usize = 16;

    #[inline(always)]
    fn enable<R>(body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,fma")]
        fn with_avx2<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: the CPU has these instructions: see `Vector`.
        unsafe { with_avx2(body) }
    }

    #[inline(always)]
    fn splat(x: f32) -> Self {
        // SAFETY: the CPU has AVX2.
        Self(unsafe { _mm256_set1_ps(x) })
    }

    #[inline(always)]
    fn load(from: &[f32]) -> Self {
        // SAFETY: the CPU has AVX2, and only lanes that lie inside the slice are read.
        Self(unsafe {
            match from.len() {
                8.. => _mm256_loadu_ps(from.as_ptr()),
                // An empty slice may point nowhere, and a masked load from there is very slow.
                0 => _mm256_setzero_ps(),
                len => _mm256_maskload_ps(from.as_ptr(), first_lanes(len)),
            }
        })
    }

    #[inline(always)]
    fn store(self, to: &mut [f32]) {
        // SAFETY: the CPU has AVX2, and only lanes that lie inside the slice are written.
        unsafe {
            match to.len() {
                8.. => _mm256_storeu_ps(to.as_mut_ptr(), self.0),
                len => _mm256_maskstore_ps(to.as_mut_ptr(), first_lanes(len), self.0),
            }
        }
    }

    #[inline(always)]
    fn mul_add(self, by: Self, plus: Self) -> Self {
        // SAFETY: the CPU has FMA.
        Self(unsafe { _mm256_fmadd_ps(self.0, by.0, plus.0) })
    }

    /// Interleaves single values, then pairs, then halves.
    #[inline(always)]
    fn transpose(v: &mut [Self; MAX_LANES]) {
        // SAFETY: the CPU has AVX2.
        unsafe {
            for half in 0..2 {
                let i = 4 * half;
                let (a, b) = (
                    _mm256_unpacklo_ps(v[i].0, v[i + 1].0),
                    _mm256_unpackhi_ps(v[i].0, v[i + 1].0),
                );
                let (c, d) = (
                    _mm256_unpacklo_ps(v[i + 2].0, v[i + 3].0),
                    _mm256_unpackhi_ps(v[i + 2].0, v[i + 3].0),
                );
                (v[i].0, v[i + 1].0) =
                    (_mm256_shuffle_ps::<0x44>(a, c), _mm256_shuffle_ps::<0xEE>(a, c));
                (v[i + 2].0, v[i + 3].0) =
                    (_mm256_shuffle_ps::<0x44>(b, d), _mm256_shuffle_ps::<0xEE>(b, d));
            }
            for i in 0..4 {
                let (a, b) = (v[i].0, v[i + 4].0);
                v[i].0 = _mm256_permute2f128_ps::<0x20>(a, b);
                v[i + 4].0 = _mm256_permute2f128_ps::<0x31>(a, b);
            }
        }
    }
}
