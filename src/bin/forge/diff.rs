//! `forge diff`.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use forge::checkpoint::{self, Format, Weights};
use forge::state::Value;

use crate::output::{Failure, printable};

#[derive(clap::Args)]
pub struct Diff {
    /// A checkpoint of any format
    a: PathBuf,
    /// Another
    b: PathBuf,
}

impl Diff {
    pub fn run(self, report: &mut String) -> Result<ExitCode, Failure> {
        let [a, b] = self.trees(report)?;
        let differences = checkpoint::diff(&a, &b);
        if differences.is_empty() {
            self.check_all_compared(&a, report)?;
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

    /// An ONNX model is compared under PyTorch's names and layouts, if those can be recovered.
    fn trees(&self, report: &mut String) -> Result<[Value; 2], Failure> {
        let (a, b) = (recovered(&self.a, report)?, recovered(&self.b, report)?);
        // Two graphs might differ in just what their recovery left out.
        let as_stored = matches!((&a, &b), (Some(a), Some(b)) if !a.warnings.is_empty() && !b.warnings.is_empty());
        if as_stored {
            writeln!(report, "note: comparing the tensors of both graphs as stored")?;
        }
        let tree = |weights: Option<Weights>, path: &Path| match weights {
            Some(weights) if !as_stored => Ok(weights.state.into()),
            _ => checkpoint::load(path),
        };
        Ok([tree(a, &self.a)?, tree(b, &self.b)?])
    }

    /// Both files gave `tree`. That makes them equal only as far as forge can see into them.
    fn check_all_compared(&self, tree: &Value, report: &mut String) -> Result<(), Failure> {
        let objects = tree.find_all(|value| matches!(value, Value::Opaque(_)));
        let files = format!("{} and {}", self.a.display(), self.b.display());
        if tree.children().is_empty() && matches!(tree, Value::Dict(_)) {
            return Err(format!("cannot compare {files}: forge finds nothing in them").into());
        }
        let has_tensors = !tree.tensors().is_empty();
        for (path, object) in objects {
            let is_tensor = matches!(object, Value::Opaque(class) if class.starts_with("torch._utils._rebuild"));
            if is_tensor || !has_tensors {
                if fs::read(&self.a)? == fs::read(&self.b)? {
                    return Ok(());
                }
                return Err(format!(
                    "cannot compare {files}: forge cannot read `{path}`, {object}"
                )
                .into());
            }
            writeln!(
                report,
                "note: only the class of {}, {object}, is compared",
                path.escape_debug()
            )?;
        }
        Ok(())
    }
}

fn recovered(path: &Path, report: &mut String) -> Result<Option<Weights>, Failure> {
    if checkpoint::inspect(path)?.format != Format::Onnx {
        return Ok(None);
    }
    let weights = checkpoint::load_weights(path);
    let notes = match &weights {
        Ok(weights) => {
            weights.warnings.iter().map(|note| format!("{}: {note}", path.display())).collect()
        }
        Err(error) => vec![format!("comparing the initializers as stored, since {error}")],
    };
    for note in notes {
        writeln!(report, "note: {}", printable(&note))?;
    }
    Ok(weights.ok())
}
