//! Notices on standard error, about programs that run but cannot be what their author meant.

use std::io::Write;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

static SILENCED: AtomicBool = AtomicBool::new(false);

/// Turns off forge's notices of a lost write and of an unoptimised build, as `FORGE_QUIET=1` does.
pub fn silence_notices() {
    SILENCED.store(true, Ordering::Relaxed);
}

pub(crate) fn print(text: &str) {
    let quiet = std::env::var_os("FORGE_QUIET").is_some_and(|x| !x.is_empty() && x != "0");
    if !quiet && !SILENCED.load(Ordering::Relaxed) {
        // A closed standard error is no reason to stop the program.
        _ = writeln!(std::io::stderr(), "forge: {text} FORGE_QUIET=1 hides this notice.");
    }
}

/// Whether forge was built without optimisation, as another crate's dependency. `build.rs` passes
/// on the level.
pub(crate) const UNOPTIMISED: bool = option_env!("FORGE_BUILT_UNOPTIMISED").is_some()
    && option_env!("CARGO_PRIMARY_PACKAGE").is_none();

/// Says once that the build is unoptimised, if an op on this many elements would be slow in it.
pub(crate) fn if_slow(numel: usize) {
    const HEAVY: usize = 1 << 14;
    static ONCE: Once = Once::new();
    if UNOPTIMISED && numel >= HEAVY {
        ONCE.call_once(|| {
            print(
                "this build is not optimised, and may be a hundred times slower. Use `--release`, \
                 or put `opt-level = 2` under `[profile.dev.package.\"*\"]` in your Cargo.toml.",
            )
        });
    }
}
