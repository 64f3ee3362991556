//! `forge diff`.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use forge::checkpoint::{self, Format};
use forge::state::Value;

use crate::Failure;

#[derive(clap::Args)]
pub struct Diff {
    /// A checkpoint of any format
    a: PathBuf,
    /// Another
    b: PathBuf,
}

impl Diff {
    pub fn run(self, report: &mut String) -> Result<ExitCode, Failure> {
        let (a, b) = (tree(&self.a, report)?, tree(&self.b, report)?);
        let differences = checkpoint::diff(&a, &b);
        if differences.is_empty() {
            writeln!(report, "equal: {} tensors, largest difference 0", a.tensors().len())?;
            return Ok(ExitCode::SUCCESS);
        }
        for difference in &differences {
            writeln!(report, "{difference}")?;
        }
        let places = if differences.len() == 1 { "place" } else { "places" };
        write!(report, "different in {} {places}", differences.len())?;
        let sized = differences.iter().filter_map(|d| Some((d.largest?, d.path.escape_debug())));
        if let Some((largest, path)) = sized.max_by(|a, b| a.0.total_cmp(&b.0)) {
            write!(report, "; the largest difference is {largest:.3e}, in {path}")?;
        }
        writeln!(report)?;
        Ok(ExitCode::from(1))
    }
}

/// An ONNX model is compared under PyTorch's names and layouts, if those can be recovered.
fn tree(path: &Path, report: &mut String) -> Result<Value, Failure> {
    if checkpoint::inspect(path)?.format == Format::Onnx {
        match checkpoint::load_state_dict(path) {
            Ok(weights) => return Ok(weights.into()),
            Err(error) => {
                writeln!(report, "note: comparing the initializers as stored, since {error}")?
            }
        }
    }
    Ok(checkpoint::load(path)?)
}
