//! A listing of a checkpoint, made without reading its tensors.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use super::contents::Contents;
use super::error::Error;
use super::format::Format;
use super::input::with_file;
use crate::state::{StoredDType, Value};

/// What a checkpoint holds. It prints as `forge inspect` does.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// The kind of file.
    pub format: Format,
    /// The size of the file.
    pub file_bytes: u64,
    /// The name and the unpacked size of each entry, if the file is an archive.
    pub entries: Vec<(String, u64)>,
    /// The tensors, in order.
    pub tensors: Vec<TensorSummary>,
    /// Everything in the tree but the tensors, by path.
    pub values: Vec<(String, Value)>,
    /// The metadata of a safetensors or ONNX file.
    pub metadata: BTreeMap<String, String>,
}

/// One tensor in a [`Summary`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TensorSummary {
    /// Its path in the tree.
    pub name: String,
    /// Its element type.
    pub dtype: StoredDType,
    /// The size of each dimension.
    pub shape: Vec<usize>,
}

impl TensorSummary {
    /// The number of elements.
    pub fn numel(&self) -> u64 {
        self.shape.iter().product::<usize>() as u64
    }

    /// The size of its values.
    pub fn bytes(&self) -> u64 {
        self.numel() * self.dtype.size() as u64
    }
}

/// Lists a checkpoint of any format. Tensor data is not read, so its checksums are not checked.
pub fn inspect(path: impl AsRef<Path>) -> Result<Summary, Error> {
    with_file(path.as_ref(), |input| {
        let Contents { tree, tensors, entries, metadata, .. } = Contents::read(input)?;
        let tensors = tensors.into_iter().map(|tensor| TensorSummary {
            shape: tensor.shape().to_vec(),
            dtype: tensor.dtype,
            name: tensor.name,
        });
        let values = tree.leaves().into_iter().filter(|(_, value)| !value.is_tensor());
        Ok(Summary {
            format: Format::detect(input)?,
            file_bytes: input.len(),
            entries,
            tensors: tensors.collect(),
            values: values.map(|(path, value)| (path, value.clone())).collect(),
            metadata,
        })
    })
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "format {}, {} bytes", self.format, self.file_bytes)?;
        let entries = self.entries.iter().map(|(name, bytes)| [name.clone(), bytes.to_string()]);
        table(f, ["entry", "bytes"], 1, entries.collect())?;

        let tensors = self.tensors.iter().map(|tensor| {
            let (count, bytes) = (tensor.numel().to_string(), tensor.bytes().to_string());
            [
                tensor.name.clone(),
                format!("{:?}", tensor.shape),
                tensor.dtype.to_string(),
                count,
                bytes,
            ]
        });
        let sum = |size: fn(&TensorSummary) -> u64| self.tensors.iter().map(size).sum::<u64>();
        let total = [
            format!("total of {}", self.tensors.len()),
            String::new(),
            String::new(),
            sum(TensorSummary::numel).to_string(),
            sum(TensorSummary::bytes).to_string(),
        ];
        table(
            f,
            ["tensor", "shape", "dtype", "count", "bytes"],
            3,
            tensors.chain([total]).collect(),
        )?;

        let values = self.values.iter().map(|(path, value)| [path.clone(), value.brief()]);
        table(f, ["value", ""], 2, values.collect())?;
        let metadata = self.metadata.iter().map(|(key, text)| [key.clone(), text.clone()]);
        table(f, ["metadata", ""], 2, metadata.collect())
    }
}

/// Writes `rows` in columns, unless there are none. The first `text_columns` are flush left.
fn table<const N: usize>(
    f: &mut fmt::Formatter<'_>,
    titles: [&str; N],
    text_columns: usize,
    mut rows: Vec<[String; N]>,
) -> fmt::Result {
    /// One very long name should not push every other row off the screen.
    const WIDEST: usize = 100;
    if rows.is_empty() {
        return Ok(());
    }
    rows.insert(0, titles.map(String::from));
    // A file must not be able to send commands to the terminal.
    for cell in rows.iter_mut().flatten().filter(|cell| cell.contains(char::is_control)) {
        *cell = cell.escape_debug().to_string();
    }
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(WIDEST)
    });
    writeln!(f)?;
    for row in rows {
        let cells = row.iter().zip(widths).enumerate().map(|(column, (cell, width))| {
            if column < text_columns {
                format!("{cell:<width$}")
            } else {
                format!("{cell:>width$}")
            }
        });
        writeln!(f, "{}", cells.collect::<Vec<_>>().join("  ").trim_end())?;
    }
    Ok(())
}
