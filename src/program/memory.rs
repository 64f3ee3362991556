//! Refusing a job that cannot fit in memory, which would otherwise abort or be killed halfway.

use std::hint::black_box;
use std::{fs, io};

/// Fails, saying how much it would take, if this process could not hold so many more bytes.
///
/// On Linux the limit is the free memory and swap, or the container's share. Everywhere, the
/// system must also agree to set that much aside.
///
/// ```
/// let refusal = forge::program::check_memory(4e15).unwrap_err().to_string();
/// assert!(refusal.starts_with("this would take at least 4000000.0 GB of memory"));
/// ```
pub fn check_memory(bytes: f64) -> io::Result<()> {
    let problem = match free_bytes() {
        Some(free) if bytes > free => format!("only {:.1} GB is free", free / 1e9),
        _ if !can_reserve(bytes) => "the system will not give that much".into(),
        _ => return Ok(()),
    };
    let message = format!(
        "this would take at least {:.1} GB of memory, and {problem}: use a smaller model or batch",
        bytes / 1e9
    );
    Err(io::Error::new(io::ErrorKind::OutOfMemory, message))
}

/// The pages are never touched, so this costs nothing.
fn can_reserve(bytes: f64) -> bool {
    let mut trial = Vec::<u8>::new();
    let granted = trial.try_reserve_exact(bytes as usize).is_ok();
    black_box(trial);
    granted
}

/// `None` on systems other than Linux.
fn free_bytes() -> Option<f64> {
    let table = fs::read_to_string("/proc/meminfo").ok()?;
    let row = |name: &str| {
        let kibibytes = table.lines().find_map(|line| line.strip_prefix(name))?;
        Some(kibibytes.trim_end_matches("kB").trim().parse::<f64>().ok()? * 1024.0)
    };
    let container = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"]
        .iter()
        .find_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok());
    Some(row("MemAvailable:")?.min(container.unwrap_or(f64::INFINITY)) + row("SwapFree:")?)
}
