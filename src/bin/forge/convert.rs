//! `forge convert`.

use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write as _};
use std::path::{Path, PathBuf};

use forge::checkpoint::{self, Format, Recovered, SaveOptions};
use forge::files::create_atomically;
use forge::models::BertConfig;
use forge::state::StateDict;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::output::{Failure, hex, printable};

#[derive(clap::Args)]
pub struct Convert {
    /// The exported model
    #[arg(value_name = "MODEL.onnx")]
    model: PathBuf,
    /// Where to save the weights. It must not exist
    #[arg(value_name = "OUT.safetensors")]
    out: PathBuf,
    /// Require the weights to load strictly into the BERT model that this describes
    #[arg(long, value_name = "config.json")]
    config: Option<PathBuf>,
    /// Stop unless the model has this hash
    #[arg(long, value_name = "HEX")]
    sha256: Option<String>,
    /// Stop unless the config has this hash
    #[arg(long, value_name = "HEX", requires = "config")]
    config_sha256: Option<String>,
    /// Where to save the report [default: convert.json beside OUT]
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

impl Convert {
    pub fn run(self, printed: &mut String) -> Result<(), Failure> {
        let report_path = self.report.clone().unwrap_or(self.out.with_file_name("convert.json"));
        if Format::for_path(&self.out) != Format::Safetensors {
            return Err(format!("{}: the name must end in .safetensors", self.out.display()).into());
        }
        if let Some(path) = [&self.out, &report_path].iter().find(|p| p.symlink_metadata().is_ok())
        {
            return Err(
                format!("{} already exists, and convert never overwrites", path.display()).into()
            );
        }
        let onnx_sha256 = pinned_hash(&self.model, self.sha256.as_deref())?;
        let config_sha256 =
            self.config.as_ref().map(|c| pinned_hash(c, self.config_sha256.as_deref()));
        let config_sha256 = config_sha256.transpose()?;

        let Recovered { state, initializers, transposed, unused_constants, warnings, .. } =
            checkpoint::recover_onnx(&self.model)?;
        if let Some(config) = &self.config {
            let (model, file) = (self.model.display(), config.display());
            check_fits(&state, config)
                .map_err(|error| format!("{model} does not fit {file}: {error}"))?;
        }
        let source = self.model.file_name().unwrap_or_default().to_string_lossy();
        let options =
            SaveOptions::new().metadata("source", source).metadata("source_sha256", &onnx_sha256);
        options.overwrite(false).save(&state, &self.out)?;

        let report = pinned_hash(&self.out, None).and_then(|safetensors_sha256| {
            let mut report = json!({
                "onnx_sha256": onnx_sha256,
                "config_sha256": config_sha256,
                "initializers": initializers,
                "used": initializers - unused_constants.len(),
                "tensors": state.len(),
                "transposed": transposed.len(),
                "unused_constants": unused_constants,
                "safetensors_sha256": safetensors_sha256,
                "forge_version": env!("CARGO_PKG_VERSION"),
            });
            if !warnings.is_empty() {
                report["warnings"] = json!(warnings);
            }
            create_atomically(&report_path, |file| writeln!(file, "{report:#}"))
                .map_err(|error| checkpoint::Error::new(&report_path, error))?;
            Ok(report)
        });
        // Weights without their report are half a result.
        let report = report.inspect_err(|_| drop(fs::remove_file(&self.out)))?;
        // Standard output is the report alone, so that it stays JSON.
        for warning in warnings {
            let _ = writeln!(io::stderr(), "warning: {}", printable(&warning));
        }
        Ok(writeln!(printed, "{report:#}")?)
    }
}

/// The SHA-256 of the file at `path`, which must be `pin` if there is one.
fn pinned_hash(path: &Path, pin: Option<&str>) -> Result<String, Failure> {
    let hash = hash_file(path).map_err(|error| checkpoint::Error::new(path, error))?;
    match pin.filter(|pin| !pin.trim().eq_ignore_ascii_case(&hash)) {
        Some(pin) => {
            Err(format!("{}: its sha256 hash is {hash}, not the pinned {pin}", path.display())
                .into())
        }
        None => Ok(hash),
    }
}

fn hash_file(path: &Path) -> io::Result<String> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("this is not a file"));
    }
    let (mut file, mut hasher) =
        (BufReader::with_capacity(1 << 20, File::open(path)?), Sha256::new());
    while let chunk @ [_, ..] = file.fill_buf()? {
        hasher.update(chunk);
        let len = chunk.len();
        file.consume(len);
    }
    Ok(hex(hasher))
}

/// Requires `state` to load strictly into the model that the file `config` describes.
fn check_fits(state: &StateDict, config: &Path) -> Result<(), Failure> {
    BertConfig::from_json(&fs::read_to_string(config)?)?.check_weights(state)?;
    // A load would convert these, but no weight of BERT's is an integer.
    match state.iter().find(|(_, tensor)| !tensor.dtype().is_float()) {
        Some((key, tensor)) => Err(format!("{key} is {}, not a float", tensor.dtype()).into()),
        None => Ok(()),
    }
}
