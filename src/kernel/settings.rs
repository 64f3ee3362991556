//! The environment variables that choose which code runs. Each is read once.

use std::sync::LazyLock;

/// The value of `FORGE_KERNELS`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kernels {
    /// Tuned paths wherever there are any. This is the default.
    Tuned,
    /// The plain path of every op, which is made of the exercises.
    Plain,
    /// The plain paths, and week 9's kernels for `f32` products.
    Ladder,
}

#[inline]
pub(crate) fn kernels() -> Kernels {
    static KERNELS: LazyLock<Kernels> = LazyLock::new(|| {
        let choices =
            [("tuned", Kernels::Tuned), ("plain", Kernels::Plain), ("ladder", Kernels::Ladder)];
        choice("FORGE_KERNELS", &choices).unwrap_or(Kernels::Tuned)
    });
    *KERNELS
}

/// The vector instructions that the kernels are compiled for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Instructions {
    Portable,
    /// With FMA.
    #[cfg(target_arch = "x86_64")]
    Avx2,
    /// With AVX2 and FMA.
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

/// The widest instructions that this CPU has, unless `FORGE_PORTABLE` is `1` or `avx2`.
#[inline]
pub(crate) fn instructions() -> Instructions {
    static INSTRUCTIONS: LazyLock<Instructions> = LazyLock::new(|| {
        #[cfg(target_arch = "x86_64")]
        {
            let limit = std::env::var("FORGE_PORTABLE").unwrap_or_default();
            if limit != "1" && is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
                let avx512 = limit != "avx2" && is_x86_feature_detected!("avx512f");
                return if avx512 { Instructions::Avx512 } else { Instructions::Avx2 };
            }
        }
        Instructions::Portable
    });
    *INSTRUCTIONS
}

/// Whether `FORGE_POISON=1` asks for NaN in every buffer that is yet to be written.
#[inline]
pub(crate) fn poison() -> bool {
    static POISON: LazyLock<bool> =
        LazyLock::new(|| choice("FORGE_POISON", &[("0", false), ("1", true)]).unwrap_or(false));
    *POISON
}

/// The choice that a variable names, or `None` if it is unset or empty.
fn choice<T: Copy>(variable: &str, choices: &[(&str, T)]) -> Option<T> {
    let value = std::env::var_os(variable).filter(|value| !value.is_empty())?;
    let Some(&(_, chosen)) = choices.iter().find(|(name, _)| value == *name) else {
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        panic!("{variable} is {value:?}, but must be one of: {}", names.join(", "));
    };
    Some(chosen)
}
