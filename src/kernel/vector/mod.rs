//! A register of `f32`s. Kernels are written once over this trait, and an instruction set is one
//! short implementation of it.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod portable;
#[cfg(test)]
mod tests;

use std::ops::{Add, Mul, Sub};

pub(crate) use portable::Portable;
#[cfg(target_arch = "x86_64")]
pub(crate) use {avx2::Avx2, avx512::Avx512};

/// No vector has more lanes than this.
pub(crate) const MAX_LANES: usize = 16;

/// `LANES` floats that are worked on at once.
///
/// The methods of an implementation run its instructions without asking the CPU. So a type is
/// named only through [`with_vector!`], which has asked.
pub(crate) trait Vector:
    Copy + Send + Sync + 'static + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self>
{
    const LANES: usize;
    /// How many vectors the CPU can hold at once.
    const REGISTERS: usize;

    /// Runs `body` compiled for these instructions. Only what is inlined into it gains: see
    /// [`compiled_for!`].
    fn enable<R>(body: impl FnOnce() -> R) -> R;
    /// `x` in every lane.
    fn splat(x: f32) -> Self;
    /// The first `LANES` values. If there are fewer, the other lanes are 0.
    fn load(from: &[f32]) -> Self;
    /// Overwrites the first `LANES` values, or as many as there are.
    fn store(self, to: &mut [f32]);
    /// `self * by + plus`.
    fn mul_add(self, by: Self, plus: Self) -> Self;
    /// Transposes the square that the first `LANES` vectors form.
    fn transpose(square: &mut [Self; MAX_LANES]);

    /// The sum of the lanes.
    #[inline(always)]
    fn sum(self) -> f32 {
        let mut lanes = [0.0; MAX_LANES];
        self.store(&mut lanes);
        let mut width = Self::LANES;
        while width > 1 {
            width /= 2;
            for i in 0..width {
                lanes[i] += lanes[i + width];
            }
        }
        lanes[0]
    }
}

/// Runs `$body` with `$V` standing for the widest vector type that this CPU has.
macro_rules! with_vector {
    ($V:ident => $body:expr) => {
        match $crate::kernel::settings::instructions() {
            #[cfg(target_arch = "x86_64")]
            $crate::kernel::settings::Instructions::Avx512 => {
                type $V = $crate::kernel::vector::Avx512;
                $body
            }
            #[cfg(target_arch = "x86_64")]
            $crate::kernel::settings::Instructions::Avx2 => {
                type $V = $crate::kernel::vector::Avx2;
                $body
            }
            $crate::kernel::settings::Instructions::Portable => {
                type $V = $crate::kernel::vector::Portable<4>;
                $body
            }
        }
    };
}
pub(crate) use with_vector;

/// Compiles a block for the instructions of the vector type `$V`.
macro_rules! compiled_for {
    ($V:ty => $body:expr) => {
        <$V as $crate::kernel::vector::Vector>::enable(
            #[inline(always)]
            || $body,
        )
    };
}
pub(crate) use compiled_for;

/// Calls the generic function `$check` with every vector type that can run here. The portable
/// ones of 8 and 16 lanes stand in for instructions that the CPU may lack.
#[cfg(test)]
macro_rules! for_each_vector {
    ($check:ident($($argument:expr),*)) => {{
        use $crate::kernel::vector::{Portable, with_vector};
        $check::<Portable<4>>($($argument),*);
        $check::<Portable<8>>($($argument),*);
        $check::<Portable<16>>($($argument),*);
        with_vector!(V => $check::<V>($($argument),*));
    }};
}
#[cfg(test)]
pub(crate) use for_each_vector;

/// Implements `+`, `-` and `*` for a wrapper of one register, by their intrinsics.
#[cfg(target_arch = "x86_64")]
macro_rules! operators {
    ($vector:ident: $($trait:ident $method:ident $intrinsic:ident),*) => {$(
        impl std::ops::$trait for $vector {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                // SAFETY: the CPU has these instructions: see `Vector`.
                Self(unsafe { $intrinsic(self.0, other.0) })
            }
        }
    )*};
}
#[cfg(target_arch = "x86_64")]
use operators;

/// Starts to fetch the cache line at `address`, which need not be valid.
#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has this instruction, and it never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast())
    };
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
