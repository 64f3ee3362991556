//! `forge grow`.

use std::fmt::Write;
use std::path::PathBuf;

use forge::checkpoint::{self, GrowOptions, Grown};
use forge::state::Value;

use crate::output::{Failure, destination, printable};

#[derive(clap::Args)]
pub struct Grow {
    /// The smaller model's weights or training checkpoint
    old: PathBuf,
    /// The larger model's, freshly made
    new: PathBuf,
    /// Where to save the result
    out: PathBuf,
    /// Move an old key and all under it, such as `layers.2=layers.4`. All renames happen at once
    #[arg(long, value_name = "FROM=TO", value_parser = pair)]
    rename: Vec<(String, String)>,
    /// A tensor that no optimizer holds: a buffer, a frozen layer or the repeat of a tied weight
    #[arg(long, value_name = "KEY")]
    buffer: Vec<String>,
    /// The old parameters, layers or models that an optimizer holds, in its order
    #[arg(long, value_name = "OPTIMIZER=KEY,KEY", value_parser = pair)]
    parameters: Vec<(String, String)>,
    /// Replace OUT if it exists
    #[arg(long)]
    force: bool,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (left, right) = text.split_once('=').ok_or("it needs an `=`")?;
    Ok((left.into(), right.into()))
}

impl Grow {
    pub fn run(self, report: &mut String) -> Result<(), Failure> {
        let destination = destination(&self.out, self.force)?;
        let mut options = GrowOptions::new();
        for (from, to) in &self.rename {
            options = options.rename(from, to);
        }
        for key in &self.buffer {
            options = options.buffer(key);
        }
        for (optimizer, keys) in &self.parameters {
            options = options.parameters(optimizer, keys.split(','));
        }
        let (old, new) = (checkpoint::load(&self.old)?, checkpoint::load(&self.new)?);
        let Grown { mut tree, copied, fresh, groups, .. } = checkpoint::grow(&old, &new, &options)
            .map_err(|error| {
                format!("cannot grow {} into {}: {error}", self.old.display(), self.new.display())
            })?;

        let mut lines = String::new();
        for (from, to) in copied {
            let source = if from == to { String::new() } else { format!(" (from {from})") };
            writeln!(lines, "copied  {to}{source}")?;
        }
        for name in fresh {
            writeln!(lines, "new     {name}")?;
        }
        for group in groups {
            writeln!(
                lines,
                "{} group {}: {}",
                group.optimizer,
                group.index,
                group.parameters.join(", ")
            )?;
        }
        for (path, object) in tree.find_all_mut(|value| matches!(value, Value::Opaque(_))) {
            let object = std::mem::take(object);
            writeln!(lines, "warning: {path} is a Python object, {object}, and is saved as None")?;
        }
        destination.save(tree, &self.out)?;
        Ok(writeln!(report, "{}wrote {}", printable(&lines), self.out.display())?)
    }
}
