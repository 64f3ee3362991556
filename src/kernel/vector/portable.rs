//! An array of lanes, which the compiler maps to whatever the CPU has, such as NEON or SSE.

use std::ops::{Add, Mul, Sub};

use super::{MAX_LANES, Vector};

#[derive(Clone, Copy)]
pub(crate) struct Portable<const LANES: usize>([f32; LANES]);

macro_rules! lane_by_lane {
    ($($trait:ident $method:ident),*) => {$(
        impl<const LANES: usize> $trait for Portable<LANES> {
            type Output = Self;

            #[inline(always)]
            fn $method(mut self, other: Self) -> Self {
                for i in 0..LANES {
                    self.0[i] = self.0[i].$method(other.0[i]);
                }
                self
            }
        }
    )*};
}

lane_by_lane!(Add add, Sub sub, Mul mul);

impl<const LANES: usize> Vector for Portable<LANES> {
    const LANES: usize = LANES;
    // With sixteen lanes it takes the same tiles as AVX-512, so that tests reach them on any CPU.
    const REGISTERS: usize = if LANES == 16 || cfg!(target_arch = "aarch64") { 32 } else { 16 };

    #[inline(always)]
    fn enable<R>(body: impl FnOnce() -> R) -> R {
        body()
    }

    #[inline(always)]
    fn splat(x: f32) -> Self {
        Self([x; LANES])
    }

    #[inline(always)]
    fn load(from: &[f32]) -> Self {
        Self(from.first_chunk().copied().unwrap_or_else(|| {
            let mut lanes = [0.0; LANES];
            lanes[..from.len()].copy_from_slice(from);
            lanes
        }))
    }

    #[inline(always)]
    fn store(self, to: &mut [f32]) {
        match to.first_chunk_mut() {
            Some(lanes) => *lanes = self.0,
            None => to.copy_from_slice(&self.0[..to.len()]),
        }
    }

    #[inline(always)]
    fn mul_add(mut self, by: Self, plus: Self) -> Self {
        // Where the CPU may lack the instruction, `f32::mul_add` is a slow call.
        if !cfg!(any(target_arch = "aarch64", target_feature = "fma")) {
            return self * by + plus;
        }
        for i in 0..LANES {
            self.0[i] = self.0[i].mul_add(by.0[i], plus.0[i]);
        }
        self
    }

    #[inline(always)]
    fn transpose(square: &mut [Self; MAX_LANES]) {
        for i in 0..LANES {
            for j in 0..i {
                (square[i].0[j], square[j].0[i]) = (square[j].0[i], square[i].0[j]);
            }
        }
    }
}
