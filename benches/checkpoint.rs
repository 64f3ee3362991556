//! Saves and loads a 1 GB checkpoint, and prints the seconds that each took as a line of JSON.
//!
//! `benches/compare_checkpoints.py` runs this beside PyTorch and adds the peak memory. Each phase
//! is a process of its own there: `cargo bench --bench checkpoint -- save FILE`, then `load FILE`.

use std::path::PathBuf;
use std::time::Instant;

use forge::prelude::*;

/// 256 matrices of 4 MiB.
const TENSORS: usize = 256;
const SIDE: usize = 1024;

fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1).filter(|argument| argument != "--bench");
    let phase = arguments.next();
    // `torch.save` does not wait for the disk either.
    forge::files::set_sync(false);
    let folder = tempfile::tempdir()?;
    let path = arguments.next().map_or(folder.path().join("large.pt"), PathBuf::from);
    let report = |phase: &str, start: Instant| {
        println!(r#"{{"phase": "{phase}", "seconds": {:.3}}}"#, start.elapsed().as_secs_f64());
    };

    if phase.as_deref().is_none_or(|phase| phase == "save") {
        let layer = |index| (format!("{index}.weight"), Array::rand(&[SIDE, SIDE]));
        let state: StateDict = (0..TENSORS).map(layer).collect();
        let start = Instant::now();
        forge::save(&state, &path)?;
        report("save", start);
    }
    if phase.as_deref().is_none_or(|phase| phase == "load") {
        let start = Instant::now();
        let state = forge::load_state_dict(&path)?;
        report("load", start);
        assert_eq!(state.len(), TENSORS);
    }
    Ok(())
}
