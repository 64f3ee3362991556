//! The parameters in a function's signature.

use std::ops::Range;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

use super::parser::{group, is_punct, range};
use super::tokens::with_tokens;

/// Where the pattern of each parameter is, such as `mut x` or `(a, b)`. A plain `self` has none.
pub(crate) fn parameters(signature: &str) -> Vec<Range<usize>> {
    let patterns = |tokens: TokenStream| {
        let tokens = outside_angles(tokens);
        let list = tokens.iter().find_map(|token| group(token, Delimiter::Parenthesis))?;
        let tokens = outside_angles(list.stream());
        let pattern = |parameter: &[TokenTree]| {
            let is_colon = |at: usize| is_punct(parameter.get(at), ':');
            let colon = (1..parameter.len())
                .find(|&at| is_colon(at) && !is_colon(at - 1) && !is_colon(at + 1))?;
            Some(range(&parameter[0]).start..range(&parameter[colon - 1]).end)
        };
        Some(tokens.split(|token| is_punct(Some(token), ',')).filter_map(pattern).collect())
    };
    with_tokens(signature, patterns).ok().flatten().unwrap_or_default()
}

/// The tokens that are not between `<` and `>`.
fn outside_angles(tokens: TokenStream) -> Vec<TokenTree> {
    let (mut kept, mut depth, mut after_dash) = (Vec::new(), 0_usize, false);
    for token in tokens {
        let is = |character| is_punct(Some(&token), character);
        if is('<') {
            depth += 1;
        } else if is('>') && !after_dash {
            depth = depth.saturating_sub(1);
        }
        after_dash = is('-');
        if depth == 0 {
            kept.push(token);
        }
    }
    kept
}
