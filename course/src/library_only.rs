//! Takes out what only the full library has: the tuned paths, and whatever is marked
//! `// LIBRARY ONLY`. No copy, graded build or proof ever sees those.

use std::collections::BTreeSet;

use anyhow::{Context, Result};

use crate::source::{Item, Source, is_library_only, library_only_lines, splice};
use crate::tree::{Tree, is_under};

/// Removes the library's own code from `files`, and the links to it from their doc comments.
pub fn strip(files: &mut Tree) -> Result<()> {
    let full = files.clone();
    let (mut dropped, mut marked) = (vec!["src/tuned".to_owned()], BTreeSet::new());
    // The tool's own source speaks of the marker, and has no use for it.
    for path in full.rust_files("").into_iter().filter(|path| !is_under(path, "course")) {
        let text = full.text(&path)?;
        if is_library_only(text) {
            dropped.push(path.strip_suffix("/main.rs").unwrap_or(&path).to_owned());
            continue;
        }
        let cuts = library_only_lines(text).context(path.clone())?;
        if cuts.is_empty() {
            continue;
        }
        let source = Source::parse_leniently(text).context(path.clone())?;
        let is_cut = |item: &&Item| cuts.iter().any(|cut| cut.contains(&(item.span.end - 1)));
        for item in source.all_items().filter(is_cut) {
            marked.extend(item.names());
            dropped.extend(item.module_files(&path));
        }
        files
            .insert(path, splice(text, cuts.into_iter().map(|cut| (cut, String::new())).collect()));
    }
    files.retain(|path| !dropped.iter().any(|module| is_under(path, module)));

    if *files != full {
        let mut gone = &defined(&full) - &defined(files);
        gone.extend(marked);
        for path in files.rust_files("src") {
            let lines = files.text(&path)?.split_inclusive('\n');
            let text: String = lines.map(|line| unlink(line, &gone)).collect();
            files.insert(path, text);
        }
    }
    Ok(())
}

/// Every name that the library defines.
fn defined(files: &Tree) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for path in files.rust_files("src") {
        if let Ok(source) = files.text(&path).and_then(Source::parse_leniently) {
            found.extend(source.all_items().flat_map(Item::names));
        }
    }
    found
}

/// A line in which each doc link through one of the names `gone` is plain text.
fn unlink(line: &str, gone: &BTreeSet<String>) -> String {
    if !["///", "//!"].iter().any(|start| line.trim_start().starts_with(start)) {
        return line.to_owned();
    }
    let leads_nowhere = |target: &str| {
        let mut steps = target.split(|c: char| !c.is_alphanumeric() && c != '_');
        !target.contains('/') && steps.any(|step| gone.contains(step))
    };
    let link = |(start, _): (usize, &str)| {
        let (label, rest) = line[start + 1..].split_once(']')?;
        let target = rest.strip_prefix('(').and_then(|rest| Some(rest.split_once(')')?.0));
        let end = start + label.len() + 2 + target.map_or(0, |target| target.len() + 2);
        let is_link = target.is_some() || label.starts_with('`');
        (is_link && leads_nowhere(target.unwrap_or(label))).then(|| (start..end, label.to_owned()))
    };
    splice(line, line.match_indices('[').filter_map(link).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Lines that start with `-` must go.
    const LIBRARY: &str = r#"//! Has [`kept`], `Fast` and `x[0]`.
-// LIBRARY ONLY
-#[macro_use]
-mod tuned;
-/// Docs.
-#[cfg(feature = "extra")]
-// LIBRARY ONLY: it would give the answer away.
-pub mod extra;
-use crate::tuned::{Plan, tuned};
-// LIBRARY ONLY
-pub use extra::{Fast, Other};

struct Layer {
-    /// Packed weights.
-    // LIBRARY ONLY
-    pub(crate) cache: Map<u8, u8>,
    size: u8,
}

-// LIBRARY ONLY
-impl<T, U> Pair<T, U>
-where
-    T: Copy,
-{
-    fn first() {}
-}
-
fn kept(x: u8) -> u8 {
-    tuned!(kept(
-        x,
-    )); // Returns, if it can.
-    crate::tuned!(kept(x));
-    // Why.
-    // LIBRARY ONLY
-    if let Some(y) = pick::<u8, u8>(x) {
-        return y;
-    } else {
-        note();
-    }
-    // LIBRARY ONLY
-    let Some(z) = Layer { size: 1 }.get() else { return 0 };
    let (tuned, text) = (1, "
// LIBRARY ONLY
tuned!(no);");
    match x {
-        // LIBRARY ONLY
-        1 | 2 => {
-            fast()
-        }
-        // LIBRARY ONLY
-        3 => fast(),
        _ => 0,
    }
}

-// LIBRARY ONLY
-fn last() {}
-
-// LIBRARY ONLY
-fn very_last() {}
"#;

    #[test]
    fn marked_code_goes_with_its_files_and_links() {
        let lines = || LIBRARY.split_inclusive('\n');
        let full: String = lines().map(|line| line.trim_start_matches('-')).collect();
        let mut files = Tree::default();
        files.insert("src/lib.rs", full.replace("`Fast`", "[`Fast`](extra::Fast)"));
        for path in ["src/tuned/mod.rs", "src/extra.rs", "src/extra/a.rs", "examples/b/part.rs"] {
            files.insert(path, "");
        }
        files.insert("examples/a.rs", "// LIBRARY ONLY\n//! An example.\n");
        files.insert("examples/b/main.rs", "//! An example.\n// LIBRARY ONLY\n\nmod part;\n");
        strip(&mut files).unwrap();
        assert_eq!(files.rust_files(""), ["src/lib.rs"]);
        let expected: String = lines().filter(|line| !line.starts_with('-')).collect();
        assert_eq!(files.text("src/lib.rs").unwrap(), expected);
    }

    #[test]
    fn a_marker_before_nothing_is_an_error() {
        let mut files = Tree::default();
        files.insert("src/lib.rs", "fn f() {\n    g();\n    // LIBRARY ONLY\n}\n");
        let error = format!("{:#}", strip(&mut files).unwrap_err());
        assert_eq!(error, "src/lib.rs: line 3: nothing follows `// LIBRARY ONLY`");
    }
}
