//! The parsed files under `src/`, in which things are found by name wherever they stand.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, anyhow};

use crate::source::{Function, Item, Kind, Source};
use crate::tree::Tree;

const FILES_REMEMBERED: usize = 2000;

/// An exercise, and the file that holds it.
#[derive(Clone, Copy)]
pub struct Located<'a> {
    pub path: &'a str,
    pub text: &'a str,
    pub function: &'a Function,
}

impl<'a> Located<'a> {
    pub fn signature(&self) -> &'a str {
        &self.text[self.function.signature.clone()]
    }

    pub fn body(&self) -> &'a str {
        &self.text[self.function.body.clone()]
    }
}

#[derive(Default)]
pub struct Parsed<'t> {
    pub files: BTreeMap<String, Source<'t>>,
    /// Why each of the other files cannot be parsed.
    broken: BTreeMap<String, String>,
    /// The key of every item at the top of a file, and `key/key` for the members of those.
    keys: BTreeSet<String>,
    names: BTreeSet<String>,
}

impl<'t> Parsed<'t> {
    pub fn new(tree: &'t Tree) -> Self {
        let mut parsed = Self::default();
        for path in tree.rust_files("src") {
            let parse = |text| parse(text).context(path.clone());
            match tree.text(&path).and_then(parse) {
                Ok(source) => {
                    parsed.keys.extend(keys(&source));
                    parsed.names.extend(source.all_items().flat_map(Item::names));
                    parsed.files.insert(path, source);
                }
                Err(error) => drop(parsed.broken.insert(path, format!("{error:#}"))),
            }
        }
        parsed
    }

    pub fn has_file(&self, path: &str) -> bool {
        self.files.contains_key(path) || self.broken.contains_key(path)
    }

    /// Whether any file has an item with this key, such as `trait Layer` or `impl Array/fn sum`.
    pub fn has_key(&self, key: &str) -> bool {
        self.keys.contains(key)
    }

    /// Whether any file defines or imports this name.
    pub fn has_name(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    /// The items at the top of a file.
    pub fn items(&self, path: &str) -> Vec<&Item> {
        self.files.get(path).into_iter().flat_map(|source| &source.items).collect()
    }

    /// The function that is marked as `name`.
    pub fn marked(&self, name: &str) -> Option<Located<'_>> {
        self.files.keys().find_map(|path| self.marked_in(path, name))
    }

    fn marked_in(&self, path: &str, name: &str) -> Option<Located<'_>> {
        let (path, source) = self.files.get_key_value(path)?;
        let function = source.exercises().find(|other| other.marker.as_deref() == Some(name))?;
        Some(Located { path, text: source.text, function })
    }

    /// This version of the exercise `name`, which another version has at `known`. It may have moved
    /// to another file, or lost its marker. It is an error if its file cannot be parsed.
    pub fn find(&self, name: &str, known: Located) -> Result<Option<Located<'_>>> {
        let marked = self.marked_in(known.path, name).or_else(|| self.marked(name));
        let path = marked.map_or(known.path, |marked| marked.path);
        if let Some(error) = self.broken.get(known.path).or(self.broken.get(path)) {
            return Err(anyhow!("{error}"));
        }
        let twin = self.files.get_key_value(path).and_then(|(path, source)| {
            Some(Located { path, text: source.text, function: source.twin_of(known.function)? })
        });
        Ok(twin.or(marked))
    }

    /// Whether another version's file is one of these, even if it has been renamed or split.
    pub fn supersedes(&self, path: &str, source: &Source) -> bool {
        let module = path.trim_end_matches(".rs").trim_end_matches("/mod");
        let (kept, lost): (Vec<_>, Vec<_>) = keys(source).partition(|key| self.has_key(key));
        [".rs", "/mod.rs"].iter().any(|ending| self.has_file(&format!("{module}{ending}")))
            || kept.len() > 2 * lost.len() + 2
    }

    /// The file that has taken the place of another version's `source`: the one at the same path,
    /// or else the one that has most of its items.
    pub fn successor(&self, path: &str, source: &Source) -> Option<&str> {
        if self.has_file(path) {
            return self.files.get_key_value(path).map(|(path, _)| path.as_str());
        }
        let wanted: BTreeSet<String> = keys(source).collect();
        let shared = |other: &Source| keys(other).filter(|key| wanted.contains(key)).count();
        let best = self.files.iter().map(|(path, other)| (shared(other), path.as_str())).max();
        best.filter(|(count, _)| *count > 0).map(|(_, path)| path)
    }
}

/// Parses a file, unless it has been seen: most files are the same on each side, and in a whole class.
fn parse(text: &str) -> Result<Source<'_>> {
    static SEEN: Mutex<BTreeMap<String, Vec<Item>>> = Mutex::new(BTreeMap::new());
    let mut seen = SEEN.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(items) = seen.get(text) {
        return Ok(Source { text, items: items.clone() });
    }
    let source = Source::parse_leniently(text)?;
    if seen.len() == FILES_REMEMBERED {
        seen.clear();
    }
    seen.insert(text.to_owned(), source.items.clone());
    Ok(source)
}

fn keys<'a>(source: &'a Source) -> impl Iterator<Item = String> + 'a {
    let items = source.items.iter();
    items.filter(|item| !matches!(item.kind, Kind::Use(_) | Kind::InnerAttribute)).flat_map(
        |item| {
            let members =
                item.members().iter().map(|member| format!("{}/{}", item.key, member.key));
            members.chain([item.key.clone()])
        },
    )
}
