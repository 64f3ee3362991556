//! `forge export`.

use std::fmt::Write;
use std::path::PathBuf;

use forge::checkpoint::{self, Format, Weights};
use forge::state::{StateDict, StoredDType, Value};

use crate::output::{Failure, destination, printable};

#[derive(clap::Args)]
pub struct Export {
    /// A checkpoint of any format
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// Where to save: a name ending in .safetensors, .npz or .npy gets that format, any other PyTorch's
    out: PathBuf,
    /// The path of the weights in the checkpoint, if it holds several sets, or of one tensor
    #[arg(long, value_name = "K")]
    key: Option<String>,
    /// Take this off the front of the keys, such as `module.`
    #[arg(long, value_name = "P")]
    strip_prefix: Option<String>,
    /// Convert the floating-point tensors; integers stay as they are
    #[arg(long, value_name = "D")]
    dtype: Option<Float>,
    /// Replace OUT if it exists
    #[arg(long)]
    force: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Float {
    #[value(aliases = ["f64", "fp64", "double"])]
    Float64,
    #[value(aliases = ["f32", "fp32", "float"])]
    Float32,
    #[value(aliases = ["f16", "fp16", "half"])]
    Float16,
    #[value(alias = "bf16")]
    Bfloat16,
}

impl Export {
    pub fn run(self, report: &mut String) -> Result<(), Failure> {
        let mut options = destination(&self.out, self.force)?;
        let summary = checkpoint::inspect(&self.input)?;
        let named = |error| format!("{}: {error}", self.input.display());
        let tree = match summary.format {
            Format::Onnx => with_warnings(checkpoint::load_weights(&self.input)?, report).into(),
            _ => checkpoint::load(&self.input)?,
        };
        let mut weights = self.weights(&tree, report).map_err(named)?;
        if let Some(prefix) = &self.strip_prefix {
            weights = stripped(&weights, prefix).map_err(named)?;
        }
        if let Some(dtype) = self.dtype {
            weights = converted(weights, dtype, report)?;
        }
        if summary.format == Format::Safetensors && Format::for_path(&self.out) == summary.format {
            options =
                summary.metadata.iter().fold(options, |options, (k, v)| options.metadata(k, v));
        }
        let tree: Value = match Format::for_path(&self.out) {
            Format::Npy => only_tensor(&weights).map_err(named)?,
            _ => (&weights).into(),
        };
        options.save(tree, &self.out)?;
        let bytes: usize = weights.iter().map(|(_, tensor)| tensor.bytes().len()).sum();
        Ok(writeln!(
            report,
            "wrote {} tensors ({bytes} bytes) to {}",
            weights.len(),
            self.out.display()
        )?)
    }

    /// A single tensor is named by its key, or by its file if it has none.
    fn weights(&self, tree: &Value, report: &mut String) -> Result<StateDict, String> {
        let key = self.key.as_deref().unwrap_or_default();
        if let Ok(Value::Tensor(tensor)) = tree.get::<&Value>(key) {
            let stem = self.input.file_stem().unwrap_or_default().to_string_lossy();
            return Ok(StateDict::from_iter([(
                if key.is_empty() { &stem } else { key },
                tensor.clone(),
            )]));
        }
        let weights = match self.key {
            None => Weights::find(tree).map_err(|error| {
                format!("cannot find the weights: {error} (name them with --key)")
            }),
            Some(_) => Weights::at(tree, key).map_err(|error| {
                let keys: Value = tree.children().iter().map(|(key, _)| key.to_value()).collect();
                format!("{error}; at the top are {}", keys.brief())
            }),
        };
        Ok(with_warnings(weights?, report))
    }
}

fn with_warnings(weights: Weights, report: &mut String) -> StateDict {
    for warning in &weights.warnings {
        *report += &format!("warning: {}\n", printable(warning));
    }
    weights.state
}

fn only_tensor(weights: &StateDict) -> Result<Value, String> {
    match weights.iter().collect::<Vec<_>>()[..] {
        [(_, tensor)] => Ok(tensor.clone().into()),
        _ => Err(format!(
            "it has {} tensors, and an .npy file holds one; choose it with --key, or write .npz",
            weights.len()
        )),
    }
}

fn stripped(weights: &StateDict, prefix: &str) -> Result<StateDict, String> {
    let stripped = weights.strip_prefix(prefix);
    let dotted = format!("{}.", prefix.trim_end_matches('.'));
    let pairs = || weights.keys().zip(stripped.keys());
    if let Some((key, _)) = pairs().find(|(old, new)| old == new && old.starts_with(&dotted)) {
        return Err(format!("without `{prefix}`, `{key}` would have the name of another tensor"));
    }
    if pairs().all(|(old, new)| old == new) {
        let first = weights.keys().next().unwrap_or_default();
        return Err(format!("no key starts with `{prefix}`; the first is `{first}`"));
    }
    Ok(stripped)
}

fn converted(weights: StateDict, dtype: Float, report: &mut String) -> Result<StateDict, Failure> {
    let dtype = match dtype {
        Float::Float64 => StoredDType::F64,
        Float::Float32 => StoredDType::F32,
        Float::Float16 => StoredDType::F16,
        Float::Bfloat16 => StoredDType::BF16,
    };
    let infinities = |tensor: &forge::state::StoredTensor| {
        tensor.to_array().to_vec::<f64>().iter().filter(|x| x.is_infinite()).count()
    };
    // A tied weight is converted once, so that it stays tied.
    let (mut done, mut converted) = (std::collections::HashMap::new(), StateDict::new());
    for (key, tensor) in &weights {
        let new = done
            .entry((tensor.bytes().as_ptr(), tensor.shape(), tensor.dtype()))
            .or_insert_with(|| {
                tensor
                    .dtype()
                    .is_float()
                    .then(|| tensor.to_float(dtype))
                    .flatten()
                    .unwrap_or(tensor.clone())
            });
        if new.dtype() != tensor.dtype() && infinities(new) > infinities(tensor) {
            writeln!(
                report,
                "warning: {key:?} has values too large for {dtype}, which are now infinite"
            )?;
        }
        converted.insert(key, new.clone());
    }
    Ok(converted)
}
