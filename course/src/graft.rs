//! Moves exercises from one set of files into another, with the helpers that they need.
//!
//! Grading moves a student's exercises into the instructor's files, `catch-up` moves the reference
//! into a student's, and `update` moves a student's into corrected ones. A helper is any item or
//! import under `src/` that the giver has and the receiver lacks.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::{Context, Result};

use crate::source::{Function, Item, Kind, Source, may_have_exercises, splice, tokens_of};
use crate::tree::Tree;

/// What to move.
pub struct Graft<'a> {
    pub from: &'a Tree,
    /// What the giver was handed out, which tells their own additions from outdated provided code.
    /// `None` is for putting back a known version, which brings its signature and imports along.
    pub provided: Option<&'a Tree>,
    pub exercises: &'a BTreeSet<String>,
    /// Whether to move every helper of the giver's own, or only those that the exercises mention.
    pub all_helpers: bool,
}

/// What was moved.
#[derive(Default)]
pub struct Moved {
    /// The exercises that both sides have.
    pub found: BTreeSet<String>,
    /// Those of them whose text differed.
    pub changed: BTreeSet<String>,
    /// The tokens of all the code that was moved, each between spaces.
    pub code: String,
}

/// A piece of the giver's code, and where it would go.
struct Piece {
    path: String,
    at: Range<usize>,
    text: String,
    /// The word by which other code would call for it.
    name: Option<String>,
    need: Need,
}

#[derive(Clone, Copy, PartialEq)]
enum Need {
    Always,
    /// Imports and `impl` blocks can be used without being named.
    WithItsFile,
    IfNamed,
}

impl Graft<'_> {
    /// Changes `into`. It fails if a file with one of the exercises cannot be parsed.
    pub fn apply(&self, into: &mut Tree) -> Result<Moved> {
        let (mut moved, mut pieces) = (Moved::default(), Vec::new());
        for path in self.from.rust_files("src") {
            let is_same = into.get(&path) == self.from.get(&path);
            if is_same && !into.text(&path).is_ok_and(may_have_exercises) {
                continue;
            } else if into.get(&path).is_some() {
                self.compare(&path, into, &mut moved, &mut pieces)?;
            } else if let Ok(text) = self.from.text(&path) {
                let name = path
                    .trim_end_matches(".rs")
                    .trim_end_matches("/mod")
                    .rsplit('/')
                    .next()
                    .map(str::to_owned);
                pieces.push(Piece {
                    path,
                    at: 0..0,
                    text: text.to_owned(),
                    name,
                    need: Need::IfNamed,
                });
            }
        }

        let mut taken = vec![false; pieces.len()];
        let (mut touched, mut words) = (BTreeSet::new(), BTreeSet::new());
        while let Some(index) = (0..pieces.len()).find(|&index| {
            let Piece { path, name, need, .. } = &pieces[index];
            let named = name.as_ref().is_some_and(|name| words.contains(name));
            let with_file = *need == Need::WithItsFile && touched.contains(path.as_str());
            !taken[index] && (*need == Need::Always || named || with_file)
        }) {
            taken[index] = true;
            touched.insert(pieces[index].path.as_str());
            let tokens = tokens_of(&pieces[index].text);
            moved.code += &format!(" {} ", tokens.join(" "));
            words.extend(tokens);
        }

        let mut edits: BTreeMap<String, Vec<_>> = BTreeMap::new();
        for (piece, _) in pieces.into_iter().zip(taken).filter(|(_, taken)| *taken) {
            edits.entry(piece.path).or_default().push((piece.at, piece.text));
        }
        for (path, edits) in edits {
            let text = splice(into.text(&path).unwrap_or_default(), edits);
            into.insert(path, text);
        }
        Ok(moved)
    }

    /// Finds what the giver's version of one file has to offer.
    fn compare(
        &self,
        path: &str,
        into: &Tree,
        moved: &mut Moved,
        pieces: &mut Vec<Piece>,
    ) -> Result<()> {
        let (receiver, giver) = match (parse(into, path), parse(self.from, path)) {
            (Ok(receiver), Ok(giver)) => (receiver, giver),
            (Err(error), other) | (other, Err(error)) => {
                // A broken file matters only if it holds one of the exercises.
                let holds_one = other.is_ok_and(|source| {
                    source.exercises().any(|function| self.wants(function).is_some())
                });
                return if holds_one { Err(error) } else { Ok(()) };
            }
        };
        let provided = self.provided.and_then(|provided| parse(provided, path).ok());

        // Either side may be a student's, who may have deleted a marker.
        let forward = receiver
            .exercises()
            .filter_map(|old| Some((self.wants(old)?, old, giver.twin_of(old)?)));
        let backward = giver
            .exercises()
            .filter_map(|new| Some((self.wants(new)?, receiver.twin_of(new)?, new)));
        for (name, old, new) in forward.chain(backward) {
            if !moved.found.insert(name.clone()) {
                continue;
            }
            // A student may rename a parameter or add `mut`. Otherwise a corrected signature stays.
            let signature = &giver.text[new.signature.clone()];
            let as_provided = |source: &Source| {
                source
                    .twin_of(new)
                    .is_some_and(|was| &source.text[was.signature.clone()] == signature)
            };
            let start = |function: &Function| match provided.as_ref().is_some_and(as_provided) {
                true => function.body.start,
                false => function.signature.start,
            };
            let (at, text) =
                (start(old)..old.body.end, giver.text[start(new)..new.body.end].to_owned());
            if receiver.text[at.clone()] != text {
                moved.changed.insert(name.clone());
            }
            pieces.push(Piece { path: path.to_owned(), at, text, name: None, need: Need::Always });
        }

        let siblings = Siblings {
            receiver: receiver.items.iter().collect(),
            provided: provided.iter().flat_map(|source| &source.items).collect(),
        };
        self.helpers(path, giver.text, &giver.items, &siblings, 0, pieces);
        Ok(())
    }

    fn wants<'f>(&self, function: &'f Function) -> Option<&'f String> {
        function.marker.as_ref().filter(|name| self.exercises.contains(*name))
    }

    /// Offers each of `items` that the receiver lacks, placed after the last item that it has.
    fn helpers(
        &self,
        path: &str,
        text: &str,
        items: &[Item],
        siblings: &Siblings,
        start: usize,
        pieces: &mut Vec<Piece>,
    ) {
        let preamble =
            siblings.receiver.iter().rfind(|item| matches!(item.kind, Kind::InnerAttribute));
        let mut at = preamble.map_or(start, |item| item.span.end);
        for item in items.iter().filter(|item| !matches!(item.kind, Kind::InnerAttribute)) {
            let twin = siblings.receiver.iter().find(|other| other.key == item.key);
            at = twin.map_or(at, |twin| twin.span.end);
            let mut offer = |text: &str, name: Option<&String>, is_own: bool, unnamed_use: bool| {
                let need = match (is_own, self.all_helpers, unnamed_use) {
                    (true, true, _) => Need::Always,
                    (true, _, true) => Need::WithItsFile,
                    _ => Need::IfNamed,
                };
                let text = if at == 0 {
                    format!("{}\n", text.trim_start())
                } else if text.starts_with('\n') {
                    text.to_owned()
                } else {
                    format!("\n{text}")
                };
                pieces.push(Piece {
                    path: path.to_owned(),
                    at: at..at,
                    text,
                    name: name.cloned(),
                    need,
                });
            };
            match (&item.kind, twin.map(|twin| &twin.kind)) {
                (Kind::Use(imports), _) => {
                    for import in
                        imports.iter().filter(|import| !defines(&siblings.receiver, &import.name))
                    {
                        offer(
                            &import.line,
                            Some(&import.name),
                            !defines(&siblings.provided, &import.name),
                            true,
                        );
                    }
                }
                // A new method in a trait's `impl` would replace a default one, so it is not a helper.
                (_, Some(Kind::Block(inside, _))) if !item.key.contains(" for ") => {
                    self.helpers(
                        path,
                        text,
                        item.members(),
                        &siblings.inside(&item.key),
                        *inside,
                        pieces,
                    );
                }
                (_, None) => {
                    let is_own = self.provided.is_some()
                        && siblings.provided.iter().all(|other| other.key != item.key);
                    offer(
                        &text[item.span.clone()],
                        item.name.as_ref(),
                        is_own,
                        item.name.is_none(),
                    );
                }
                _ => {}
            }
        }
    }
}

/// The items at one level of a file, in the receiver's version and as handed out to the giver.
struct Siblings<'a> {
    receiver: Vec<&'a Item>,
    provided: Vec<&'a Item>,
}

impl<'a> Siblings<'a> {
    /// The members of all the blocks with this key: a type may have several `impl` blocks.
    fn inside(&self, key: &str) -> Self {
        let members = |items: &[&'a Item]| {
            items.iter().filter(|item| item.key == key).flat_map(|item| item.members()).collect()
        };
        Self { receiver: members(&self.receiver), provided: members(&self.provided) }
    }
}

fn defines(items: &[&Item], name: &str) -> bool {
    items.iter().any(|item| match &item.kind {
        Kind::Use(imports) => imports.iter().any(|import| import.name == name),
        _ => item.name.as_deref() == Some(name),
    })
}

fn parse<'t>(tree: &'t Tree, path: &str) -> Result<Source<'t>> {
    Source::parse_leniently(tree.text(path)?).context(path.to_owned())
}
