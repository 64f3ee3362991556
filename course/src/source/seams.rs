//! Finds the code that only the full library has: what follows `// LIBRARY ONLY`, and `tuned!(...);`.

use std::ops::Range;

use anyhow::{Result, bail};
use proc_macro2::{Delimiter, TokenTree};

use super::line_of;
use super::parser::{extent, group, is_punct, qualifiers, range, word};
use super::tokens::with_tokens;

const MARKER: &str = "// LIBRARY ONLY";

/// The keywords whose item or statement does not end at a comma.
const KEYWORDS: [&str; 12] = [
    "const",
    "enum",
    "fn",
    "impl",
    "let",
    "macro_rules",
    "mod",
    "static",
    "struct",
    "trait",
    "type",
    "use",
];

/// Whether the marker stands for the whole file: at its top, and with no item right below it.
pub(crate) fn is_library_only(text: &str) -> bool {
    let mut lines = text.lines().map(str::trim);
    let first = lines.find(|line| !line.is_empty() && !line.starts_with("//!"));
    first.is_some_and(is_marker)
        && lines.next().is_none_or(|next| next.is_empty() || next.starts_with("//!"))
}

/// The whole lines that a student's copy lacks, in order.
pub(crate) fn library_only_lines(text: &str) -> Result<Vec<Range<usize>>> {
    if !text.contains(MARKER) && !text.contains("tuned") {
        return Ok(Vec::new());
    }
    with_tokens(text, |tokens| {
        let (mut found, mut pending) = (Vec::new(), vec![(tokens, 0..text.len())]);
        while let Some((tokens, inside)) = pending.pop() {
            let tokens: Vec<TokenTree> = tokens.into_iter().collect();
            let (mut at, mut done) = (0, inside.start);
            while at < tokens.len() {
                let rest = &tokens[at..];
                let header = attributes(rest);
                let first = rest.get(header).map_or(inside.end, |token| range(token).start);
                let above = text.get(done..first).unwrap_or_default();
                let length = if above.lines().any(is_marker) || is_tuned(&rest[header..]) {
                    let length = header + element(text, &rest[header..]);
                    let end = range(&rest[length - 1]).end;
                    found.push(whole_lines(text, done, range(&rest[0]).start..end));
                    length
                } else {
                    if let TokenTree::Group(list) = &rest[0] {
                        let (open, close) = (list.span_open(), list.span_close());
                        pending
                            .push((list.stream(), open.byte_range().end..close.byte_range().start));
                    }
                    header.max(1)
                };
                at += length;
                done = done.max(range(&tokens[at - 1]).end);
            }
            if text.get(done..inside.end).unwrap_or_default().lines().any(is_marker) {
                bail!("line {}: nothing follows `{MARKER}`", line_of(text, done) + 1);
            }
        }
        found.sort_by_key(|lines| lines.start);
        // Two neighbours may both take the blank line between them.
        for i in 1..found.len() {
            found[i].start = found[i].start.max(found[i - 1].end);
        }
        Ok(found)
    })?
}

/// The marker may go on to give its reason: `// LIBRARY ONLY: it would give away week 3.`
fn is_marker(line: &str) -> bool {
    line.trim_start().starts_with(MARKER)
}

/// Whether the tokens start with `tuned!`, by any path, or with an import from `crate::tuned`.
fn is_tuned(tokens: &[TokenTree]) -> bool {
    let is_import = word(tokens.first()) == "use";
    let tokens = &tokens[usize::from(is_import)..];
    let in_path = |token: &&TokenTree| {
        is_punct(Some(token), ':') || ["crate", "tuned"].contains(&word(Some(token)).as_str())
    };
    let length = tokens.iter().take_while(in_path).count();
    if is_import {
        return length > 3 && word(tokens.get(3)) == "tuned";
    }
    let is_call = is_punct(tokens.get(length), '!') && is_punct(tokens.get(length + 2), ';');
    is_call && length > 0 && !word(tokens.first()).is_empty()
}

/// How many tokens the outer attributes and doc comments at the front take.
fn attributes(tokens: &[TokenTree]) -> usize {
    let is_attribute = |pair: &&[TokenTree]| {
        is_punct(pair.first(), '#') && group(&pair[1], Delimiter::Bracket).is_some()
    };
    2 * tokens.chunks_exact(2).take_while(is_attribute).count()
}

/// How many tokens the item, statement, field or match arm at the front takes.
fn element(text: &str, tokens: &[TokenTree]) -> usize {
    let keyword_at = qualifiers(tokens);
    let keyword = word(tokens.get(keyword_at));
    if KEYWORDS.contains(&keyword.as_str()) {
        return keyword_at + extent(&keyword, &tokens[keyword_at..]);
    }
    // After a comma or a block, it goes on only on the same line or on one that is indented further.
    let column = |token: &TokenTree| token.span().start().column;
    let ends = |at: usize| {
        let may_end =
            is_punct(tokens.get(at), ',') || group(&tokens[at], Delimiter::Brace).is_some();
        let starts_anew = |next: &TokenTree| {
            let gap = text.get(range(&tokens[at]).end..range(next).start).unwrap_or_default();
            gap.contains('\n') && column(next) <= column(&tokens[0]) && !is_punct(Some(next), '.')
        };
        is_punct(tokens.get(at), ';') || (may_end && tokens.get(at + 1).is_none_or(starts_anew))
    };
    (0..tokens.len()).find(|&at| ends(at)).map_or(tokens.len(), |at| at + 1)
}

/// Widens `code` to its lines, with the comments right above it. The token before ends at `after`.
fn whole_lines(text: &str, after: usize, code: Range<usize>) -> Range<usize> {
    let gap = &text[after.min(code.start)..code.start];
    let mut above: Vec<&str> = gap.split_inclusive('\n').collect();
    if after > 0 {
        if !gap.contains('\n') {
            return code;
        }
        above.remove(0);
    }
    let belongs = |line: &&&str| {
        !line.ends_with('\n') || (line.trim_start().starts_with("//") && !line.contains("ANCHOR"))
    };
    let start =
        code.start - above.iter().rev().take_while(belongs).map(|line| line.len()).sum::<usize>();
    let tail = text[code.end..].split_inclusive('\n').next().unwrap_or_default();
    let is_last = tail.trim().is_empty() || tail.trim_start().starts_with("//");
    let end = code.end + if is_last { tail.len() } else { 0 };

    // A blank line that set it apart goes too.
    let (before, rest) = (&text[..start], &text[end..]);
    let opens = before.is_empty() || before.ends_with("\n\n") || before.ends_with("{\n");
    if opens && rest.starts_with('\n') {
        start..end + 1
    } else if before.ends_with("\n\n") && (rest.is_empty() || rest.trim_start().starts_with('}')) {
        start - 1..end
    } else {
        start..end
    }
}
