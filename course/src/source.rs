//! Splits a Rust file into its items, and finds the exercise markers.
//!
//! This works on tokens, so braces in strings and comments do not mislead it, and a mistake inside
//! a function's body is left for the compiler to report.
//!
//! ```
//! let text = "/// Doubles.\n// EXERCISE double\nfn double(x: f32) -> f32 { x + x }";
//! let source = forge_course::source::Source::parse(text)?;
//! let exercise = source.exercises().next().unwrap();
//! assert_eq!(exercise.marker.as_deref(), Some("double"));
//! assert_eq!(&text[exercise.body.clone()], "{ x + x }");
//! # Ok::<(), anyhow::Error>(())
//! ```

use std::ops::Range;

use anyhow::{Result, anyhow, bail};
use forge_harness::locate::{marker, placeholder};
use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};

/// How deeply modules, `impl` blocks and `use` lists may nest.
const MAX_DEPTH: usize = 32;

/// A parsed file. All ranges are byte offsets into its text.
#[derive(Clone, Debug)]
pub struct Source<'a> {
    /// The file's text.
    pub text: &'a str,
    pub(crate) items: Vec<Item>,
}

/// A function that has a body.
#[derive(Clone, Debug)]
pub struct Function {
    /// The exercise's name, if the function is marked as one.
    pub marker: Option<String>,
    /// From the keyword `fn` up to the body.
    pub signature: Range<usize>,
    /// The body, with its braces.
    pub body: Range<usize>,
    /// The keys of the items around it, then its own: what finds it in another version of the file.
    pub(crate) path: String,
}

/// An item at the top of a file, or inside a module, a trait or an `impl` block.
#[derive(Clone, Debug, Default)]
pub(crate) struct Item {
    /// What identifies it among its siblings, such as `fn mean` or `impl Array`.
    pub key: String,
    /// The name by which other code refers to it.
    pub name: Option<String>,
    /// All of it, with the comments above it.
    pub span: Range<usize>,
    /// Its attributes, without `#[` and `]`, and where they are.
    pub attributes: Vec<(String, Range<usize>)>,
    pub kind: Kind,
}

#[derive(Clone, Debug, Default)]
pub(crate) enum Kind {
    Function(Function),
    /// A module, a trait or an `impl` block: where its inside starts, and its items.
    Block(usize, Vec<Item>),
    /// `mod name;`
    FileModule,
    Use(Vec<Import>),
    /// `#![...]` or `//!`
    InnerAttribute,
    #[default]
    Other,
}

/// One name that a `use` brings in.
#[derive(Clone, Debug)]
pub(crate) struct Import {
    /// The name, or the whole path for `*` and `_`.
    pub name: String,
    /// A `use` line for this name alone.
    pub line: String,
}

impl<'a> Source<'a> {
    /// Parses a file. It fails if brackets or quotes are unbalanced, or if a marker is misplaced.
    pub fn parse(text: &'a str) -> Result<Self> {
        Self::parse_with(text, true)
    }

    /// Parses a student's file, in which a misplaced marker is only a comment.
    pub(crate) fn parse_leniently(text: &'a str) -> Result<Self> {
        Self::parse_with(text, false)
    }

    fn parse_with(text: &'a str, strict: bool) -> Result<Self> {
        let items = with_tokens(text, |tokens| {
            Parser { text, strict }.items(tokens, 0..text.len(), "", 0)
        })??;
        Ok(Self { text, items })
    }

    /// The marked functions, in order.
    pub fn exercises(&self) -> impl Iterator<Item = &Function> {
        self.functions().filter(|function| function.marker.is_some())
    }

    /// This file's version of a function from another version of the file.
    pub(crate) fn twin_of(&self, other: &Function) -> Option<&Function> {
        let likeness =
            |function: &&Function| (function.path == other.path, function.marker == other.marker);
        self.functions()
            .max_by_key(likeness)
            .filter(|function| likeness(function) != (false, false))
    }

    /// Whether the function's body is still the placeholder for its exercise.
    pub(crate) fn is_unwritten(&self, function: &Function) -> bool {
        let inside = &self.text[function.body.start + 1..function.body.end - 1];
        function.marker.as_deref().is_some_and(|name| inside.trim() == placeholder(name))
    }

    /// The body that a student gets for an exercise.
    pub(crate) fn unwritten_body(&self, function: &Function) -> String {
        let line = self.text[..function.signature.start].rsplit('\n').next().unwrap_or_default();
        let indent = &line[..line.len() - line.trim_start().len()];
        format!(
            "{{\n{indent}    {}\n{indent}}}",
            placeholder(function.marker.as_deref().unwrap_or_default())
        )
    }

    /// Every item, at any depth, in order.
    pub(crate) fn all_items(&self) -> impl Iterator<Item = &Item> {
        let mut pending: Vec<&Item> = self.items.iter().rev().collect();
        std::iter::from_fn(move || {
            let item = pending.pop()?;
            pending.extend(item.members().iter().rev());
            Some(item)
        })
    }

    fn functions(&self) -> impl Iterator<Item = &Function> {
        self.all_items().filter_map(|item| match &item.kind {
            Kind::Function(function) => Some(function),
            _ => None,
        })
    }
}

impl Item {
    pub(crate) fn members(&self) -> &[Item] {
        match &self.kind {
            Kind::Block(_, members) => members,
            _ => &[],
        }
    }

    /// Whether it is compiled only for unit tests or doctests.
    pub(crate) fn is_test_only(&self) -> bool {
        self.attributes.iter().any(|(attribute, _)| {
            let attribute: String = attribute.split_whitespace().collect();
            let all = attribute.strip_prefix("cfg(all(").unwrap_or_default();
            ["test", "cfg(test)", "cfg(doctest)"].contains(&attribute.as_str())
                || all.trim_end_matches(')').split(',').any(|condition| condition == "test")
        })
    }
}

/// A quick test that spares most files from being parsed.
pub(crate) fn may_have_exercises(text: &str) -> bool {
    text.contains("// EXERCISE ")
}

/// Replaces ranges of `text` that do not overlap. Insertions at one place keep their order.
pub(crate) fn splice(text: &str, mut edits: Vec<(Range<usize>, String)>) -> String {
    edits.sort_by_key(|(range, _)| (range.start, range.end));
    let (mut result, mut done) = (String::new(), 0);
    for (range, replacement) in edits {
        // What lies inside a range that was replaced has gone with it.
        if range.start >= done {
            result += &text[done..range.start];
            result += &replacement;
            done = range.end;
        }
    }
    result + &text[done..]
}

/// The tokens of a piece of Rust as text, in order and without comments. Empty if it has none.
pub(crate) fn tokens_of(text: &str) -> Vec<String> {
    let flatten = |tokens: TokenStream| {
        let (mut flat, mut open) = (Vec::new(), vec![(tokens.into_iter(), "")]);
        while let Some((tokens, closing)) = open.last_mut() {
            match tokens.next() {
                Some(TokenTree::Group(group)) => {
                    let (opening, closing) = match group.delimiter() {
                        Delimiter::Brace => ("{", "}"),
                        Delimiter::Bracket => ("[", "]"),
                        _ => ("(", ")"),
                    };
                    flat.push(opening.to_owned());
                    open.push((group.stream().into_iter(), closing));
                }
                Some(TokenTree::Ident(word)) => {
                    flat.push(word.to_string().trim_start_matches("r#").to_owned())
                }
                Some(token) => flat.push(token.to_string()),
                None => {
                    flat.extend(Some(closing.to_string()).filter(|closing| !closing.is_empty()));
                    open.pop();
                }
            }
        }
        flat
    };
    with_tokens(text, flatten).unwrap_or_default()
}

/// The line, from 1, of a byte offset.
pub(crate) fn line_of(text: &str, offset: usize) -> usize {
    text[..offset].matches('\n').count() + 1
}

fn with_tokens<T>(text: &str, work: impl FnOnce(TokenStream) -> T) -> Result<T> {
    let tokens = text.parse::<TokenStream>();
    let result = tokens.map(work).map_err(|error| {
        anyhow!("line {}: a bracket or a quote is unbalanced", error.span().start().line)
    });
    // The lexer keeps every text that it has seen, until it is told otherwise.
    proc_macro2::extra::invalidate_current_thread_spans();
    result
}

struct Parser<'a> {
    text: &'a str,
    strict: bool,
}

impl Parser<'_> {
    fn items(
        &self,
        tokens: TokenStream,
        inside: Range<usize>,
        path: &str,
        depth: usize,
    ) -> Result<Vec<Item>> {
        if depth > MAX_DEPTH {
            bail!(
                "line {}: items nest more than {MAX_DEPTH} deep",
                line_of(self.text, inside.start)
            );
        }
        let tokens: Vec<TokenTree> = tokens.into_iter().collect();
        let (mut items, mut rest, mut done) = (Vec::new(), &tokens[..], inside.start);
        while !rest.is_empty() {
            let (item, length) = self.item(rest, done, path, depth)?;
            (rest, done) = (&rest[length..], item.span.end);
            items.push(item);
        }
        self.refuse_stray(self.markers(done..inside.end))?;
        Ok(items)
    }

    /// The item at the front of `tokens`, and how many tokens it takes. The last item ended at `after`.
    fn item(
        &self,
        tokens: &[TokenTree],
        after: usize,
        path: &str,
        depth: usize,
    ) -> Result<(Item, usize)> {
        let mut item = Item::default();
        let (header, inner) = self.attributes(tokens, &mut item.attributes);
        let keyword_at = if inner { header } else { header + qualifiers(&tokens[header..]) };
        let keyword = if inner { String::new() } else { word(tokens.get(keyword_at)) };
        let length =
            if inner { header } else { keyword_at + extent(&keyword, &tokens[keyword_at..]) };
        let (tokens, own) = (&tokens[..length], &tokens[keyword_at..length]);
        let end = range(&tokens[length - 1]).end.max(after);
        item.span = self.start_after(after, range(&tokens[0]).start)..end;

        // Comments are not tokens, so markers lie in the gaps between the tokens before the keyword.
        let (mut markers, mut gap_start) = (Vec::new(), after);
        for token in tokens.iter().take(keyword_at + 1) {
            markers.extend(self.markers(gap_start..range(token).start));
            gap_start = gap_start.max(range(token).end);
        }

        let block = own.last().and_then(|last| group(last, Delimiter::Brace));
        let named = [
            "const",
            "enum",
            "fn",
            "macro_rules",
            "mod",
            "static",
            "struct",
            "trait",
            "type",
            "union",
        ];
        let name = own
            .iter()
            .skip(1)
            .map(|token| word(Some(token)))
            .find(|word| !word.is_empty() && word != "mut");
        item.name = name.filter(|name| named.contains(&keyword.as_str()) && name != "_");
        let head_end = block
            .filter(|_| keyword == "impl")
            .map_or(end, |block| block.span().byte_range().start);
        item.key = match (&item.name, own.first()) {
            (Some(name), _) => format!("{keyword} {name}"),
            (None, first) => {
                let start = range(first.unwrap_or(&tokens[0])).start;
                self.text[start..head_end].split_whitespace().collect::<Vec<_>>().join(" ")
            }
        };
        let path = format!("{path}/{}", item.key);
        item.kind = match (keyword.as_str(), block) {
            _ if inner => Kind::InnerAttribute,
            ("fn", Some(block)) => {
                let (marker, body) =
                    (markers.pop().map(|(name, _)| name), block.span().byte_range());
                Kind::Function(Function {
                    marker,
                    signature: range(&own[0]).start..body.start,
                    body,
                    path,
                })
            }
            ("impl" | "mod" | "trait", Some(block)) => {
                let inside =
                    block.span_open().byte_range().end..block.span_close().byte_range().start;
                Kind::Block(inside.start, self.items(block.stream(), inside, &path, depth + 1)?)
            }
            ("mod", None) => Kind::FileModule,
            ("use", _) => {
                let conditions = item.attributes.iter().filter(|(text, _)| text.starts_with("cfg"));
                let conditions: String =
                    conditions.map(|(text, _)| format!("#[{text}] ")).collect();
                let visibility = &self.text[range(&tokens[header]).start..range(&own[0]).start];
                Kind::Use(imports(&own[1..], &format!("{conditions}{visibility}use "), 0))
            }
            _ => Kind::Other,
        };
        self.refuse_stray(markers)?;
        Ok((item, length))
    }

    /// Collects the attributes at the front: how many tokens they take, and whether it is an inner one.
    fn attributes(
        &self,
        tokens: &[TokenTree],
        found: &mut Vec<(String, Range<usize>)>,
    ) -> (usize, bool) {
        let mut at = 0;
        while is_punct(tokens.get(at), '#') {
            let inner = at == 0 && is_punct(tokens.get(1), '!');
            let brackets_at = at + 1 + usize::from(inner);
            let Some(brackets) =
                tokens.get(brackets_at).and_then(|token| group(token, Delimiter::Bracket))
            else {
                break;
            };
            let place = brackets.span().byte_range();
            if let Some(inside) =
                self.text[place.clone()].strip_prefix('[').and_then(|text| text.strip_suffix(']'))
            {
                found.push((inside.to_owned(), place));
            }
            at = brackets_at + 1;
            if inner {
                return (at, true);
            }
        }
        (at, false)
    }

    /// Where an item starts with the comments above it: after the rest of the previous item's line.
    fn start_after(&self, previous_end: usize, first_token: usize) -> usize {
        let gap = self.text.get(previous_end..first_token).unwrap_or_default();
        match gap.find(['\r', '\n']) {
            Some(length) if previous_end > 0 && !gap[..length].contains("/*") => {
                previous_end + length
            }
            _ => previous_end,
        }
    }

    /// The names and offsets of the markers in a gap between tokens.
    fn markers(&self, gap: Range<usize>) -> Vec<(String, usize)> {
        let mut offset = gap.start;
        let lines = self.text.get(gap).unwrap_or_default().split_inclusive('\n');
        let found = |line: &str| {
            offset += line.len();
            Some((marker(line)?.to_owned(), offset - line.len()))
        };
        lines.filter_map(found).collect()
    }

    fn refuse_stray(&self, markers: Vec<(String, usize)>) -> Result<()> {
        match markers.first() {
            Some((name, offset)) if self.strict => {
                bail!(
                    "line {}: the marker of `{name}` is not alone above a function with a body",
                    line_of(self.text, *offset)
                )
            }
            _ => Ok(()),
        }
    }
}

/// How many tokens stand before an item's keyword, as in `pub(crate) const unsafe fn`.
fn qualifiers(tokens: &[TokenTree]) -> usize {
    let qualifies = |(at, token): (usize, &TokenTree)| match word(Some(token)).as_str() {
        "pub" | "unsafe" | "async" | "extern" => true,
        "const" => ["fn", "unsafe", "async", "extern"].contains(&word(tokens.get(at + 1)).as_str()),
        _ => {
            at > 0
                && (matches!(token, TokenTree::Literal(_))
                    || group(token, Delimiter::Parenthesis).is_some())
        }
    };
    tokens.iter().enumerate().take_while(|&pair| qualifies(pair)).count()
}

/// How many tokens an item takes from its keyword on: up to a semicolon, or to the end of its block.
fn extent(keyword: &str, tokens: &[TokenTree]) -> usize {
    let needs_semicolon = ["const", "static", "type", "use"].contains(&keyword);
    let ends = |at: usize| {
        // Braces before `>` or `,` are a const argument, as in `Tile<{ N }>`.
        let is_argument = is_punct(tokens.get(at + 1), '>') || is_punct(tokens.get(at + 1), ',');
        is_punct(tokens.get(at), ';')
            || (!needs_semicolon && !is_argument && group(&tokens[at], Delimiter::Brace).is_some())
    };
    (0..tokens.len()).find(|&at| ends(at)).map_or(tokens.len(), |at| at + 1)
}

/// Flattens a `use` tree such as `a::{b, c as d}`. `prefix` is the line so far.
fn imports(tokens: &[TokenTree], prefix: &str, depth: usize) -> Vec<Import> {
    let mut found = Vec::new();
    for tree in tokens.split(|token| is_punct(Some(token), ',') || is_punct(Some(token), ';')) {
        let mut line = prefix.to_owned();
        for token in tree {
            match token {
                TokenTree::Group(_) => {}
                _ if word(Some(token)) == "as" => line += " as ",
                _ => line += &token.to_string(),
            }
        }
        match tree.last() {
            Some(TokenTree::Group(list)) if depth < MAX_DEPTH => {
                found.extend(imports(
                    &list.stream().into_iter().collect::<Vec<_>>(),
                    &line,
                    depth + 1,
                ));
            }
            Some(TokenTree::Group(_)) | None => {}
            Some(_) => {
                let line =
                    line.strip_suffix("::self").unwrap_or(&line).replace("::self as ", " as ");
                let last = line.rsplit([':', ' ']).next().unwrap_or_default();
                let name = if last == "*" || last == "_" { &line } else { last };
                found.push(Import { name: name.to_owned(), line: format!("{line};") });
            }
        }
    }
    found
}

fn range(token: &TokenTree) -> Range<usize> {
    token.span().byte_range()
}

/// The token's text if it is an identifier or a keyword, and otherwise nothing.
fn word(token: Option<&TokenTree>) -> String {
    match token {
        Some(TokenTree::Ident(ident)) => ident.to_string(),
        _ => String::new(),
    }
}

fn is_punct(token: Option<&TokenTree>, character: char) -> bool {
    matches!(token, Some(TokenTree::Punct(punct)) if punct.as_char() == character)
}

fn group(token: &TokenTree, delimiter: Delimiter) -> Option<&Group> {
    match token {
        TokenTree::Group(group) if group.delimiter() == delimiter => Some(group),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const AWKWARD: &str = r##"//! Größe.
use a::{self, b::{c as d, *}};
const BRACE: S = S { c: '}' };
impl<const N: usize> Tile<{ N }> where [u8; N]: Sized {
    /// Doc with `// EXERCISE not_this`.
    // EXERCISE first
    #[inline(always)]
    pub(crate) fn first<F: Fn() -> u8>(f: F) -> Tile<{ N }> { r#"}"#; /* } */ é }
}
trait T {
    fn required(&self);
    // EXERCISE second
    fn second(&self) { "
// EXERCISE nor_this
" }
}
"##;

    fn bodies(text: &str) -> Vec<(String, String)> {
        let source = Source::parse(text).unwrap();
        let body =
            |f: &Function| (f.marker.clone().unwrap(), text[f.body.clone()].replace('\r', ""));
        source.exercises().map(body).collect()
    }

    #[test]
    fn markers_are_found_whatever_the_line_ends() {
        let found = bodies(AWKWARD);
        assert_eq!(found[0], ("first".to_owned(), r##"{ r#"}"#; /* } */ é }"##.to_owned()));
        assert_eq!((found.len(), found[1].0.as_str()), (2, "second"));
        assert_eq!(bodies(&AWKWARD.replace('\n', "\r\n")), found);
        assert_eq!(bodies(&format!("\u{feff}{AWKWARD}")), found);
    }

    #[test]
    fn use_trees_are_flattened() {
        let source = Source::parse(AWKWARD).unwrap();
        let Kind::Use(imports) = &source.items[1].kind else { panic!("{:?}", source.items[1]) };
        let lines: Vec<_> =
            imports.iter().map(|import| (import.name.as_str(), import.line.as_str())).collect();
        assert_eq!(
            lines,
            [("a", "use a;"), ("d", "use a::b::c as d;"), ("use a::b::*", "use a::b::*;")]
        );
    }

    #[test]
    fn a_misplaced_marker_is_an_error_with_its_line() {
        for rest in ["struct S;", "fn f();", "", "// EXERCISE y\nfn f() {}"] {
            let error = Source::parse(&format!("fn g() {{}}\n// EXERCISE x\n{rest}")).unwrap_err();
            assert!(error.to_string().starts_with("line 2: the marker of `x`"), "{error}");
        }
    }

    #[test]
    fn no_fragment_or_depth_panics() {
        let cuts: Vec<usize> = AWKWARD.char_indices().map(|(at, _)| at).collect();
        for &at in &cuts {
            for text in [&AWKWARD[..at], &AWKWARD[at..]] {
                if let Ok(source) = Source::parse(text) {
                    assert!(source.all_items().all(|item| text.get(item.span.clone()).is_some()));
                }
            }
        }
        let nested = |open: &str| format!("{}{}", open.repeat(50_000), "}".repeat(50_000));
        assert!(Source::parse(&nested("mod a {")).is_err());
        assert!(Source::parse(&format!("use {}; fn f() {}", nested("a::{"), nested("{"))).is_ok());
    }
}
