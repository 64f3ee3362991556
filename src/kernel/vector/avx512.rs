//! Sixteen lanes, for x86-64 CPUs with AVX-512.

use std::arch::x86_64::*;

use super::{MAX_LANES, Vector, operators};

#[derive(Clone, Copy)]
pub(crate) struct Avx512(__m512);

operators!(Avx512: Add add _mm512_add_ps, Sub sub _mm512_sub_ps, Mul mul _mm512_mul_ps);

/// A mask of the first `len` lanes, where `len < 16`.
#[inline(always)]
fn first_lanes(len: usize) -> u16 {
    (1u16 << len).wrapping_sub(1)
}

impl Vector for Avx512 {
    const LANES: usize = 16;
    const REGISTERS: usize = 32;

    #[inline(always)]
    fn enable<R>(body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx2,fma")]
        fn with_avx512<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: the CPU has these instructions: see `Vector`.
        unsafe { with_avx512(body) }
    }

    #[inline(always)]
    fn splat(x: f32) -> Self {
        // SAFETY: the CPU has AVX-512.
        Self(unsafe { _mm512_set1_ps(x) })
    }

    #[inline(always)]
    fn load(from: &[f32]) -> Self {
        // SAFETY: the CPU has AVX-512, and only lanes that lie inside the slice are read.
        Self(unsafe {
            match from.len() {
                16.. => _mm512_loadu_ps(from.as_ptr()),
                // An empty slice may point nowhere, and a masked load from there is very slow.
                0 => _mm512_setzero_ps(),
                len => _mm512_maskz_loadu_ps(first_lanes(len), from.as_ptr()),
            }
        })
    }

    #[inline(always)]
    fn store(self, to: &mut [f32]) {
        // SAFETY: the CPU has AVX-512, and only lanes that lie inside the slice are written.
        unsafe {
            match to.len() {
                16.. => _mm512_storeu_ps(to.as_mut_ptr(), self.0),
                len => _mm512_mask_storeu_ps(to.as_mut_ptr(), first_lanes(len), self.0),
            }
        }
    }

    #[inline(always)]
    fn mul_add(self, by: Self, plus: Self) -> Self {
        // SAFETY: the CPU has AVX-512.
        Self(unsafe { _mm512_fmadd_ps(self.0, by.0, plus.0) })
    }

    /// Interleaving the upper rows with the lower ones moves one bit of each value's row number
    /// into its column number, so four rounds swap the two.
    #[inline(always)]
    fn transpose(square: &mut [Self; MAX_LANES]) {
        *square = interleave(interleave(interleave(interleave(*square))));
    }
}

#[inline(always)]
fn interleave(rows: [Avx512; 16]) -> [Avx512; 16] {
    let mut out = rows;
    for i in 0..8 {
        // SAFETY: the CPU has AVX-512.
        unsafe {
            let left = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            let right = _mm512_add_epi32(left, _mm512_set1_epi32(8));
            out[2 * i].0 = _mm512_permutex2var_ps(rows[i].0, left, rows[i + 8].0);
            out[2 * i + 1].0 = _mm512_permutex2var_ps(rows[i].0, right, rows[i + 8].0);
        }
    }
    out
}
