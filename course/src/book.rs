//! The mdBook preprocessor for maths.
//!
//! Markdown would read the `_`, `*` and `\\` of a formula as its own. This puts each formula in a
//! `<span>` with its punctuation escaped, and the book's theme has KaTeX typeset those.

use std::io;

use anyhow::{Context, Result};
use pulldown_cmark::{Event, Options, Parser};
use serde_json::Value;

use crate::source::splice;

/// Reads `[context, book]` from standard input, and writes the book.
pub fn preprocess() -> Result<()> {
    let (_, mut book): (Value, Value) =
        serde_json::from_reader(io::stdin().lock()).context("this command is for mdBook")?;
    let mut pending = vec![&mut book];
    while let Some(value) = pending.pop() {
        if let Some(Value::String(content)) = value.pointer_mut("/Chapter/content") {
            *content = protect_maths(content);
        }
        match value {
            Value::Array(items) => pending.extend(items),
            Value::Object(fields) => pending.extend(fields.values_mut()),
            _ => {}
        }
    }
    Ok(serde_json::to_writer(io::stdout().lock(), &book)?)
}

fn protect_maths(page: &str) -> String {
    let events =
        Parser::new_ext(page, Options::ENABLE_MATH | Options::ENABLE_TABLES).into_offset_iter();
    let edits = events.filter_map(|(event, range)| {
        let (class, formula) = match event {
            Event::InlineMath(formula) => ("maths", formula),
            Event::DisplayMath(formula) => ("maths display", formula),
            _ => return None,
        };
        let escape = |c: char| {
            if c.is_ascii_punctuation() || c == '\n' {
                format!("&#{};", u32::from(c))
            } else {
                c.to_string()
            }
        };
        Some((
            range,
            format!(
                "<span class=\"{class}\">{}</span>",
                formula.chars().map(escape).collect::<String>()
            ),
        ))
    });
    splice(page, edits.collect())
}

#[cfg(test)]
mod tests {
    #[test]
    fn formulas_are_escaped_and_code_is_left_alone() {
        let page = super::protect_maths("$a_i<b$ or `$x$` costs $5\n\n$$\nc\n$$");
        let expected = "<span class=\"maths\">a&#95;i&#60;b</span> or `$x$` costs $5\n\n\
                        <span class=\"maths display\">&#10;c&#10;</span>";
        assert_eq!(page, expected);
    }
}
