//! What one of the giver's files has to offer to one of the receiver's, besides exercises.

use super::parsed::Parsed;
use super::{Need, Piece};
use crate::source::{Function, Import, Item, Kind};

/// A file of the giver's, and a file of the receiver's that has taken over some of its code.
pub struct Route<'a> {
    pub from: &'a str,
    pub to: &'a str,
    /// Whether `from` has other routes too, as it has been split.
    pub is_split: bool,
    pub giver: &'a Parsed<'a>,
    pub receiver: &'a Parsed<'a>,
    /// What the giver was handed out. If that is not known, nothing counts as their own.
    pub provided: Option<&'a Parsed<'a>>,
}

/// The items at one level of a file, in the receiver's version and as handed out to the giver.
struct Level<'a> {
    /// The key of the block and a slash, or nothing at the top of the file.
    prefix: String,
    /// Where the receiver's block starts. If the receiver's file has none, each piece brings its own.
    start: usize,
    wrapper: Option<String>,
    receiver: Vec<&'a Item>,
    provided: Vec<&'a Item>,
}

impl Route<'_> {
    /// Each item and import that the receiver lacks, placed after the last item that it has.
    pub fn offers(&self) -> Vec<Piece> {
        let top = Level {
            prefix: String::new(),
            start: 0,
            wrapper: None,
            receiver: self.receiver.items(self.to),
            provided: self.provided.map(|provided| provided.items(self.from)).unwrap_or_default(),
        };
        let mut pieces = Vec::new();
        self.offer_all(&self.giver.files[self.from].items, &top, &mut pieces);
        pieces
    }

    fn offer_all(&self, items: &[Item], level: &Level, pieces: &mut Vec<Piece>) {
        let is_preamble = |item: &Item| matches!(item.kind, Kind::InnerAttribute);
        let preamble = level.receiver.iter().rfind(|item| is_preamble(item));
        let mut at = preamble.map_or(level.start, |item| item.span.end);
        for item in items.iter().filter(|item| !is_preamble(item)) {
            let twin = level.receiver.iter().find(|other| other.key == item.key);
            at = twin.map_or(at, |twin| twin.span.end);
            // A new method in a trait's `impl` would replace a default one, so it is not a helper.
            let is_open = !item.key.contains(" for ");
            let has_moved = item.name.is_none() && self.receiver.has_key(&item.key);
            match (&item.kind, twin.map(|twin| &twin.kind)) {
                (Kind::Use(imports), _) => {
                    let new = imports.iter().filter(|new| !defines(&level.receiver, &new.name));
                    pieces.extend(new.filter_map(|import| self.import(import, level, at)));
                }
                (_, Some(Kind::Block(start, _))) if is_open => {
                    self.offer_all(item.members(), &level.inside(item, *start, false), pieces)
                }
                (Kind::Block(..), None) if is_open && has_moved => {
                    self.offer_all(item.members(), &level.inside(item, at, true), pieces)
                }
                (_, None) if !has_moved => pieces.extend(self.item(item, level, at)),
                _ => {}
            }
        }
    }

    fn import(&self, import: &Import, level: &Level, at: usize) -> Option<Piece> {
        let is_own = self.provided.is_some() && !defines(&level.provided, &import.name);
        let is_local = ["use crate::", "use self::", "use super::"];
        let is_local = is_local.iter().any(|start| import.line.contains(start));
        // A trait, or a glob, is used without being named.
        let may_be_trait = !is_local
            || import.name.contains("::")
            || self.giver.has_key(&format!("trait {}", import.name));
        let is_gone = is_local && !may_be_trait && !self.receiver.has_name(&import.name);
        if is_gone && !is_own && self.provided.is_some() {
            return None;
        }
        let line = rebase(&import.line, self.from, self.to);
        // The receiver may have dropped the import of a trait that only the giver's answer needs.
        let is_silent = may_be_trait && (is_own || !is_local && !import.name.contains("::*"));
        let is_prelude = import.name.ends_with("::prelude::*");
        let need = if is_silent || is_prelude { Need::WithItsFile } else { Need::IfNamed };
        Some(Piece { need, is_own, ..self.piece(&line, Some(&import.name), at) })
            .filter(|_| !level.receiver.iter().any(|item| imports(item, &line)))
    }

    fn item(&self, item: &Item, level: &Level, at: usize) -> Option<Piece> {
        let is_own =
            self.provided.is_some() && level.provided.iter().all(|other| other.key != item.key);
        let is_method = level.prefix.starts_with("impl");
        let is_taken = match &item.name {
            Some(_) if is_method => self.receiver.has_key(&format!("{}{}", level.prefix, item.key)),
            Some(name) => defines(&level.receiver, name),
            None => false,
        };
        let is_module = matches!(item.kind, Kind::FileModule);
        let is_superseded = self.giver.files.iter().any(|(path, source)| {
            let is_its_file =
                |module: &String| *path == *module || *path == format!("{module}/mod.rs");
            item.module_files(self.from).iter().any(is_its_file)
                && self.receiver.supersedes(path, source)
        });
        let is_outdated = is_module && self.provided.is_some() && (!is_own || is_superseded);
        if is_taken || is_outdated || matches!(&item.kind, Kind::Function(f) if self.is_exercise(f))
        {
            return None;
        }

        let source = self.giver.files[self.from].text;
        // A call of `new` is no reason to bring back a provided `new` that has since been removed.
        let is_common = item.name.as_ref().is_some_and(|name| self.receiver.has_name(name));
        if !is_own && is_method && is_common {
            return None;
        }
        let mut text = source[item.span.clone()].to_owned();
        // A method is defined once, so the other parts of a file that was split must see it.
        if let Kind::Function(function) = &item.kind
            && is_method
            && self.is_split
        {
            let keyword = function.signature.start;
            if source[..keyword].trim_end_matches([' ', '\t']).ends_with('\n') {
                text.insert_str(keyword - item.span.start, "pub(crate) ");
            }
        }
        if let Some(header) = &level.wrapper {
            text = format!("\n\n{header} {{\n{}\n}}", text.trim_start_matches('\n'));
        }
        let need = if is_own && item.name.is_none() { Need::WithItsFile } else { Need::IfNamed };
        // An `impl` block for a type that is copied into each part is copied with it.
        let for_own_type =
            item.key.split(|c: char| !c.is_alphanumeric() && c != '_').find(|word| {
                let is_type = |kind| self.giver.has_key(&format!("{kind} {word}"));
                ["struct", "enum"].into_iter().any(is_type) && !self.receiver.has_name(word)
            });
        let mut piece = self.piece(&text, item.name.as_deref().or(for_own_type), at);
        piece.is_new = self.provided.is_none() && !is_common;
        piece.origin.1 = source[item.span.clone()].to_owned();
        Some(match (&item.name, for_own_type) {
            (None, Some(_)) => Piece { is_own, ..piece },
            _ => Piece {
                need,
                is_own,
                is_unique: is_method || is_module || item.name.is_none(),
                ..piece
            },
        })
    }

    fn is_exercise(&self, function: &Function) -> bool {
        function.marker.as_deref().is_some_and(|name| self.receiver.marked(name).is_some())
    }

    fn piece(&self, text: &str, name: Option<&str>, at: usize) -> Piece {
        let placed = if at == 0 {
            format!("{}\n", text.trim_start())
        } else if text.starts_with('\n') {
            text.to_owned()
        } else {
            format!("\n{text}")
        };
        Piece {
            origin: (self.from.to_owned(), text.to_owned()),
            name: name.map(str::to_owned),
            ..Piece::new(self.to, at..at, placed, Need::IfNamed)
        }
    }
}

impl Level<'_> {
    /// The members of all the blocks with the key of `block`: a type may have several.
    fn inside(&self, block: &Item, start: usize, is_absent: bool) -> Self {
        Self {
            prefix: format!("{}/", block.key),
            start,
            wrapper: is_absent.then(|| block.key.clone()),
            receiver: members(&self.receiver, &block.key),
            provided: members(&self.provided, &block.key),
        }
    }
}

fn members<'a>(items: &[&'a Item], key: &str) -> Vec<&'a Item> {
    items.iter().filter(|item| item.key == key).flat_map(|item| item.members()).collect()
}

pub fn defines(items: &[&Item], name: &str) -> bool {
    items.iter().any(|item| item.names().iter().any(|other| other == name))
}

fn imports(item: &Item, line: &str) -> bool {
    matches!(&item.kind, Kind::Use(imports) if imports.iter().any(|import| import.line == line))
}

/// The steps from the crate's root to the module in the file at `path`.
fn module(path: &str) -> Vec<&str> {
    let steps = path.trim_end_matches(".rs").split('/').skip(1);
    steps.filter(|step| !["mod", "lib"].contains(step)).collect()
}

/// A `use` line of the file `from`, as it must read in the file `to`.
fn rebase(line: &str, from: &str, to: &str) -> String {
    let (mut steps, (before, path)) = (module(from), line.split_once("use ").unwrap_or(("", line)));
    let mut rest = path.strip_prefix("self::").unwrap_or(path);
    while let Some(above) = rest.strip_prefix("super::") {
        steps.pop();
        rest = above;
    }
    if rest == path || module(from) == module(to) {
        return line.to_owned();
    }
    let steps: String = steps.iter().map(|step| format!("{step}::")).collect();
    format!("{before}use crate::{steps}{rest}")
}
