//! One HTML page that holds a run's pictures.

use std::io;
use std::path::Path;

use super::Picture;
use super::svg::save_text;
use super::text::escape;
use crate::files::check_extension;

const STYLE: &str = "
body { margin: 0; background: #f1f5f9; color: #1f2937; font: 15px/1.5 system-ui, sans-serif }
main { max-width: 1080px; margin: auto; padding: 24px 16px; display: flex; flex-wrap: wrap; gap: 16px }
h1 { width: 100%; margin: 8px 4px 0; font-size: 28px; overflow-wrap: anywhere }
h2 { margin: 0; font-size: 17px }
section { flex: 1 1 auto; min-width: 0; padding: 16px 20px; background: white;
  border: 1px solid #e2e8f0; border-radius: 10px }
section.text { width: 100% }
p { width: 0; min-width: 100%; margin: 2px 0 8px; color: #64748b }
pre { margin: 8px 0 0; font-size: 13px; white-space: pre-wrap; overflow-wrap: anywhere }
svg { display: block; max-width: 100%; height: auto; margin: auto }
";

/// A page of pictures and text, in one file that needs no other and runs no script.
///
/// ```
/// use forge::viz::{History, Report, curves};
///
/// let mut history = History::new("epoch");
/// history.record(1, &[("loss", 0.7)]);
/// let report = Report::new("My run")
///     .picture("Loss", "Lower is better.", &curves(&history, &["loss"]))
///     .text("Settings", "lr = 0.01");
/// assert!(report.to_html().contains("<h1>My run</h1>"));
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing is written until `save` is called"]
pub struct Report {
    title: String,
    sections: String,
}

impl Report {
    /// An empty page.
    pub fn new(title: &str) -> Report {
        Report { title: escape(title), sections: String::new() }
    }

    /// Adds a picture, under a sentence on how to read it.
    pub fn picture(mut self, heading: &str, caption: &str, picture: &Picture) -> Report {
        let (heading, caption) = (escape(heading), escape(caption));
        self.sections +=
            &format!("<section><h2>{heading}</h2><p>{caption}</p>\n{picture}</section>\n");
        self
    }

    /// Adds plain text, with its lines and columns kept.
    pub fn text(mut self, heading: &str, text: &str) -> Report {
        let (heading, text) = (escape(heading), escape(text));
        self.sections +=
            &format!("<section class=\"text\"><h2>{heading}</h2><pre>\n{text}</pre></section>\n");
        self
    }

    /// The whole page.
    pub fn to_html(&self) -> String {
        let Report { title, sections } = self;
        format!(
            r#"<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>{STYLE}</style>
</head>
<body><main>
<h1>{title}</h1>
{sections}</main></body>
</html>
"#
        )
    }

    /// Writes an `.html` file.
    pub fn save(&self, path: impl AsRef<Path>) -> io::Result<()> {
        check_extension(&path, &["html", "htm"])?;
        save_text(path, &self.to_html())
    }
}
