//! Takes out of `Cargo.toml` what a copy lacks: crates, the features that need them, and targets.

use toml_edit::{Array, Decor, InlineTable, Item, Table, value};

use super::table;
use crate::tree::{Tree, is_under};

const MARKER: &str = "# LIBRARY ONLY";

/// Removes what is marked `# LIBRARY ONLY` or has no files, and all that depends on it. A target
/// that goes takes its files along.
pub fn prune(manifest: &mut Table, files: &mut Tree) {
    let has_crate = |dir: &str| files.get(&format!("{dir}/Cargo.toml")).is_some();
    for list in ["members", "default-members", "exclude"] {
        if let Some(dirs) = table(manifest, "workspace").get_mut(list).and_then(Item::as_array_mut)
        {
            dirs.retain(|dir| dir.as_str().is_some_and(has_crate));
        }
    }
    let is_absent =
        |item: &Item| item.get("path").and_then(Item::as_str).is_some_and(|dir| !has_crate(dir));
    remove(table(manifest, "dev-dependencies"), is_absent);
    let mut gone = remove(table(manifest, "dependencies"), is_absent);

    let mut features = Vec::new();
    loop {
        let more = remove(table(manifest, "features"), |needs| mentions(Some(needs), &gone));
        if more.is_empty() {
            break;
        }
        gone.extend(more.clone());
        features.extend(more);
    }
    if !features.is_empty() {
        // Code behind those features stays, and must not cause a warning.
        let values: Vec<String> = features.iter().map(|name| format!("{name:?}")).collect();
        let mut lint = InlineTable::from_iter([("level", "warn")]);
        let known = Array::from_iter([format!("cfg(feature, values({}))", values.join(", "))]);
        lint.insert("check-cfg", known.into());
        table(table(manifest, "lints"), "rust")["unexpected_cfgs"] = value(lint);
    }

    for (kind, folder) in [("example", "examples"), ("bin", "src/bin")] {
        let Some(targets) = manifest.get_mut(kind).and_then(Item::as_array_of_tables_mut) else {
            continue;
        };
        targets.retain(|target| {
            let text = |key: &str| target.get(key).and_then(Item::as_str);
            let named = format!("{folder}/{}", text("name").unwrap_or_default());
            let stem = text("path").unwrap_or(&named).trim_end_matches(".rs");
            let stem = stem.strip_suffix("/main").filter(|dir| *dir != "src").unwrap_or(stem);
            let is_own = |path: &str| is_under(path, stem) || path == format!("{stem}.rs");
            if is_marked(target.decor()) || mentions(target.get("required-features"), &gone) {
                files.retain(|path| !is_own(path));
            }
            files.iter().any(|(path, _)| is_own(path))
        });
    }
}

/// Removes the entries that are marked or `unwanted`, and returns their keys.
fn remove(entries: &mut Table, unwanted: impl Fn(&Item) -> bool) -> Vec<String> {
    let goes = |(key, item): &(&str, &Item)| {
        unwanted(item) || entries.key(key).is_some_and(|key| is_marked(key.leaf_decor()))
    };
    let keys: Vec<String> = entries.iter().filter(goes).map(|(key, _)| key.to_owned()).collect();
    entries.retain(|key, _| !keys.iter().any(|other| other == key));
    keys
}

fn is_marked(decor: &Decor) -> bool {
    decor.prefix().and_then(|above| above.as_str()).is_some_and(|above| above.contains(MARKER))
}

/// Whether a list of features has one of `names`, as `name`, `dep:name` or `name/feature`.
fn mentions(list: Option<&Item>, names: &[String]) -> bool {
    let entries = list.and_then(Item::as_array).into_iter().flatten();
    let mut needed = entries
        .filter_map(|entry| entry.as_str()?.trim_start_matches("dep:").split(['/', '?']).next());
    needed.any(|name| names.iter().any(|other| other == name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_needs_an_absent_crate_goes_with_it() {
        let text = r#"
            workspace = { members = ["course", "mpi"] }
            [features]
            cli = []
            cluster = ["mpi"]
            mpi = ["dep:wire"]
            # LIBRARY ONLY
            onnx = []
            [dependencies]
            wire = { path = "mpi", optional = true }
            [[example]]
            name = "ring"
            required-features = ["cluster"]
            [[example]]
            name = "withheld"
            [[example]]
            name = "kept"
        "#;
        let (mut manifest, mut files) = (text.parse().unwrap(), Tree::default());
        let manifest: &mut toml_edit::DocumentMut = &mut manifest;
        for path in ["course/Cargo.toml", "examples/kept.rs", "examples/ring/main.rs"] {
            files.insert(path, "");
        }
        prune(manifest, &mut files);
        assert_eq!(files.rust_files(""), ["examples/kept.rs"]);
        assert_eq!(manifest["features"].to_string().trim(), "cli = []");
        let text = manifest.to_string();
        assert!(["wire", "ring", "withheld"].iter().all(|name| !text.contains(name)), "{text}");
        assert!(text.contains(r#"["course"]"#) && text.contains(r#""mpi", "onnx", "cluster""#));
    }
}
