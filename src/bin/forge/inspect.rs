//! `forge inspect`.

use std::fmt::Write;
use std::path::PathBuf;

use forge::checkpoint;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::output::{Failure, hex};

#[derive(clap::Args)]
pub struct Inspect {
    /// A checkpoint of any format
    file: PathBuf,
    /// Print JSON with a hash of each tensor. This reads, and so checks, all of the data
    #[arg(long)]
    json: bool,
}

impl Inspect {
    pub fn run(self, report: &mut String) -> Result<(), Failure> {
        let summary = checkpoint::inspect(&self.file)?;
        if !self.json {
            return Ok(write!(report, "{}: {summary}", self.file.display())?);
        }
        let tree = checkpoint::load(&self.file)?;
        let tensors = tree.tensors().into_iter().map(|(name, tensor)| {
            let sha256 = hex(Sha256::new_with_prefix(tensor.bytes()));
            json!({"name": name, "dtype": tensor.dtype().name(), "shape": tensor.shape(), "sha256": sha256})
        });
        let tensors: Vec<_> = tensors.collect();
        Ok(writeln!(
            report,
            "{}",
            json!({"format": summary.format.to_string(), "tensors": tensors})
        )?)
    }
}
