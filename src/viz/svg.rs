//! A finished picture, and the canvas that it is drawn on.

use std::path::Path;
use std::{fmt, io};

use super::text::escape;
use crate::files::{check_extension, write_atomically};

pub(super) const INK: &str = "#1f2937";
pub(super) const MUTED: &str = "#64748b";
pub(super) const FAINT: &str = "#e2e8f0";
pub(super) const BLUE: &str = "#2563eb";
pub(super) const ORANGE: &str = "#c2410c";

/// All text is in one monospace font, so that its width is known without measuring it.
pub(super) const CHAR_WIDTH: f64 = 7.25;
const FONT: &str = r#"font-family="ui-monospace,Menlo,Consolas,monospace" font-size="12""#;

/// An SVG image. It prints as its source.
#[derive(Clone, Debug)]
pub struct Picture(String);

impl Picture {
    /// Writes an `.svg` file. The name of another format, such as `.png`, is an error.
    pub fn save(&self, path: impl AsRef<Path>) -> io::Result<()> {
        // A browser shows an SVG image as a page too.
        check_extension(&path, &["svg", "html", "htm"])?;
        save_text(path, &self.0)
    }
}

impl fmt::Display for Picture {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

pub(super) fn save_text(path: impl AsRef<Path>, text: &str) -> io::Result<()> {
    write_atomically(path, |file| file.write_all(text.as_bytes()))
}

/// Which part of a text is at its position.
#[derive(Clone, Copy)]
pub(super) enum Anchor {
    Start,
    Middle,
    End,
    /// The text reads upward from there.
    Upward,
}

/// Positions are `[x, y]`, with y growing downward.
#[derive(Default)]
pub(super) struct Canvas(String);

impl Canvas {
    /// Adds markup as it is, so it must hold no text of the user's.
    pub(super) fn markup(&mut self, markup: impl AsRef<str>) {
        self.0 += markup.as_ref();
        self.0.push('\n');
    }

    pub(super) fn rect(&mut self, [x, y]: [f64; 2], [width, height]: [f64; 2], style: &str) {
        self.markup(format!(
            r#"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}" {style}/>"#
        ));
    }

    pub(super) fn stroke(&mut self, path: &str, colour: &str, width: f64) {
        self.markup(format!(
            r#"<path d="{path}" fill="none" stroke="{colour}" stroke-width="{width}"/>"#
        ));
    }

    /// One line of text, whose middle is at the height `y`.
    pub(super) fn text(&mut self, [x, y]: [f64; 2], anchor: Anchor, colour: &str, text: &str) {
        let placing = match anchor {
            Anchor::Start => String::new(),
            Anchor::Middle => r#" text-anchor="middle""#.into(),
            Anchor::End => r#" text-anchor="end""#.into(),
            Anchor::Upward => format!(r#" transform="rotate(-90 {x:.1} {y:.1})""#),
        };
        let (baseline, text) = (y + 4.0, escape(text));
        self.markup(format!(
            r#"<text x="{x:.1}" y="{baseline:.1}" fill="{colour}"{placing}>{text}</text>"#
        ));
    }

    /// The picture, on white so that it can be read on a dark page too.
    pub(super) fn finish(self, title: &str, size: [f64; 2]) -> Picture {
        let ([width, height], title, body) = (size.map(f64::ceil), escape(title), self.0);
        Picture(format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" role="img" aria-label="{title}" {FONT}>
<rect width="{width}" height="{height}" rx="8" fill="white"/>
{body}</svg>
"#
        ))
    }
}
