//! Rust source as tokens.

use anyhow::{Result, anyhow};
use proc_macro2::{Delimiter, TokenStream, TokenTree};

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

/// The offsets at which `name` stands as an identifier.
pub(crate) fn places_of(text: &str, name: &str) -> Vec<usize> {
    let search = |tokens: TokenStream| {
        let (mut places, mut pending) = (Vec::new(), Vec::from_iter(tokens));
        while let Some(token) = pending.pop() {
            let place = token.span().byte_range();
            match token {
                TokenTree::Group(group) => pending.extend(group.stream()),
                _ if text.get(place.clone()) == Some(name) => places.push(place.start),
                _ => {}
            }
        }
        places
    };
    with_tokens(text, search).unwrap_or_default()
}

pub(super) fn with_tokens<T>(text: &str, work: impl FnOnce(TokenStream) -> T) -> Result<T> {
    let tokens = text.parse::<TokenStream>();
    let result = tokens.map(work).map_err(|error| {
        anyhow!("line {}: a bracket or a quote is unbalanced", error.span().start().line)
    });
    // The lexer keeps every text that it has seen, until it is told otherwise.
    proc_macro2::extra::invalidate_current_thread_spans();
    result
}
