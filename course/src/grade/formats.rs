//! Grades as text, JSON, CSV, and in the forms that grading services read.

use std::env;
use std::time::SystemTime;

use anyhow::Result;
use forge_harness::runner::{Outcome, Verdict};
use forge_harness::syllabus::Week;
use serde_json::{Value, json};

use super::{Grade, Mark};
use crate::class::printable;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Csv,
    Gradescope,
    Classroom50,
}

impl Format {
    pub fn takes_a_class(self) -> bool {
        matches!(self, Self::Text | Self::Json | Self::Csv)
    }
}

/// `grades` has one element unless `is_class`.
pub fn write(format: Format, week: &Week, grades: &[Grade], is_class: bool) -> Result<String> {
    let value = match format {
        Format::Text => {
            return Ok(if is_class {
                grades.iter().map(in_brief).collect()
            } else {
                in_full(week, &grades[0], true)
            });
        }
        Format::Csv => return csv(week, grades),
        Format::Json if is_class => grades.iter().map(|grade| plain_json(week, grade)).collect(),
        Format::Json => plain_json(week, &grades[0]),
        Format::Gradescope => gradescope(week, &grades[0]),
        Format::Classroom50 => classroom50(&grades[0]),
    };
    Ok(serde_json::to_string_pretty(&value)? + "\n")
}

impl Mark<'_> {
    pub(super) fn verdict(&self) -> Option<&Verdict> {
        self.outcome.as_ref().map(|outcome| &outcome.verdict)
    }

    pub(super) fn has_failed(&self) -> bool {
        matches!(self.verdict(), Some(Verdict::Failed(_)))
    }

    /// The likely mistake, if the test failed and named one.
    pub(super) fn diagnosis(&self) -> Option<&str> {
        let (Some(Verdict::Failed(why)), None) = (self.verdict(), self.awaited) else {
            return None;
        };
        why.lines().find_map(|line| line.strip_prefix("  likely:")).map(str::trim)
    }

    fn passed(&self) -> bool {
        self.outcome.as_ref().is_some_and(Outcome::passed)
    }

    fn score(&self) -> u32 {
        if self.passed() { self.test.points } else { 0 }
    }

    fn title(&self) -> String {
        let private = if self.private { " (private)" } else { "" };
        format!("{}: {}{private}", self.test.exercise.unwrap_or_default(), self.test.name)
    }

    fn output(&self) -> String {
        match self.awaited {
            Some(other) => {
                format!("waiting for `{other}`, which this test runs and which is failing")
            }
            None => self.outcome.as_ref().map_or("not run".to_owned(), Outcome::explain),
        }
    }
}

impl Grade<'_> {
    /// The score and the most there is, for one exercise or for all.
    pub(super) fn points(&self, exercise: Option<&str>) -> (u32, u32) {
        let marks =
            self.marks.iter().filter(|mark| exercise.is_none() || mark.test.exercise == exercise);
        marks.fold((0, 0), |(score, most), mark| (score + mark.score(), most + mark.test.points))
    }

    /// The note in one line, with the compiler's first error.
    pub(super) fn short_note(&self) -> String {
        let mut lines = self.note.lines();
        match (lines.next().unwrap_or_default(), lines.next()) {
            (first, Some(error)) => {
                format!("{}: {error}", first.split('.').next().unwrap_or(first))
            }
            (only, None) => only.to_owned(),
        }
    }
}

/// Each failure, the points of each exercise, and the total.
pub fn in_full(week: &Week, grade: &Grade, with_private: bool) -> String {
    let is_shown = |mark: &&Mark| {
        mark.has_failed() && mark.awaited.is_none() && (with_private || !mark.private)
    };
    let failure = |mark: &Mark| format!("---- {} FAILED ----\n{}\n", mark.title(), mark.output());
    let mut lines: Vec<String> = grade.marks.iter().filter(is_shown).map(failure).collect();
    for name in week.exercises.iter().map(|exercise| exercise.name.as_str()) {
        let (score, most) = grade.points(Some(name));
        let mut own = grade.marks.iter().filter(|mark| mark.test.exercise == Some(name));
        let state = own.find_map(|mark| match mark.verdict()? {
            Verdict::NotStarted { exercise, .. } if exercise == name => {
                Some(" (not started)".to_owned())
            }
            Verdict::NotStarted { exercise, .. } => Some(format!(" (waiting for {exercise})")),
            _ => mark.awaited.map(|other| format!(" (waiting for {other})")),
        });
        lines.push(format!("{score:>4}/{most:<3} {name}{}", state.unwrap_or_default()));
    }
    let (score, most) = grade.points(None);
    lines.extend(Some(grade.note.clone()).filter(|note| !note.is_empty()));
    lines.push(format!("{}: {score}/{most} points in week {}\n", grade.name, week.number));
    printable(&lines.join("\n"))
}

fn in_brief(grade: &Grade) -> String {
    let (score, most) = grade.points(None);
    printable(format!("{score:>4}/{most:<3} {}  {}", grade.name, grade.short_note()).trim_end())
        + "\n"
}

fn csv(week: &Week, grades: &[Grade]) -> Result<String> {
    let mut writer =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
    let exercises = || week.exercises.iter().map(|exercise| exercise.name.as_str());
    writer.write_record(
        ["submission", "score", "max_score", "note"].into_iter().chain(exercises()),
    )?;
    for grade in grades {
        let (score, most) = grade.points(None);
        let start = [
            as_text(&grade.name),
            score.to_string(),
            most.to_string(),
            as_text(&grade.short_note()),
        ];
        writer.write_record(
            start.into_iter().chain(exercises().map(|name| grade.points(Some(name)).0.to_string())),
        )?;
    }
    let table = String::from_utf8(writer.into_inner()?)?;
    // Without a byte order mark, Excel reads accents in another encoding.
    Ok(if table.is_ascii() { table } else { format!("\u{feff}{table}") })
}

/// An apostrophe keeps a spreadsheet from reading a cell as a formula, or `007` as 7.
fn as_text(cell: &str) -> String {
    let risky = cell.trim_start().starts_with(['=', '+', '-', '@'])
        || (cell.starts_with('0') && cell.parse::<f64>().is_ok());
    if risky { format!("'{cell}") } else { cell.to_owned() }
}

fn plain_json(week: &Week, grade: &Grade) -> Value {
    let test = |mark: &Mark| {
        json!({
            "name": mark.test.name, "exercise": mark.test.exercise, "private": mark.private, "passed": mark.passed(),
            "score": mark.score(), "max_score": mark.test.points, "output": mark.output(),
        })
    };
    let (score, most) = grade.points(None);
    json!({
        "submission": grade.name, "week": week.number, "score": score, "max_score": most, "note": grade.note,
        "tests": grade.marks.iter().map(test).collect::<Value>(),
    })
}

fn gradescope(week: &Week, grade: &Grade) -> Value {
    let test = |(number, mark): (u32, &Mark)| {
        json!({
            "name": mark.title(), "number": format!("{}.{number}", week.number),
            "score": f64::from(mark.score()), "max_score": f64::from(mark.test.points),
            "status": if mark.passed() { "passed" } else { "failed" },
            "output": mark.output(), "output_format": "text",
            "visibility": if mark.private { "after_published" } else { "visible" },
        })
    };
    json!({
        "score": f64::from(grade.points(None).0), "execution_time": grade.seconds,
        "output": grade.note, "output_format": "text",
        "tests": (1..).zip(&grade.marks).map(test).collect::<Value>(),
    })
}

fn classroom50(grade: &Grade) -> Value {
    // The format has no place for messages. They go to the job's log, and to `--feedback`.
    let failed =
        grade.marks.iter().filter(|mark| !mark.private && !mark.passed() && mark.outcome.is_some());
    failed.for_each(|mark| eprintln!("---- {} ----\n{}\n", mark.title(), mark.output()));
    eprintln!("{}", grade.note);

    let test = |mark: &Mark| json!({ "test-name": mark.title(), "passed": mark.passed(), "score": mark.score(), "max-score": mark.test.points });
    let variable = |name: &str| env::var(name).unwrap_or_default();
    let (score, most) = grade.points(None);
    json!({
        "schema": "classroom50/result/v1",
        "classroom": variable("CLASSROOM"), "assignment": variable("ASSIGNMENT"), "submission": variable("SUBMISSION_TAG"),
        "commit": variable("COMMIT_URL"), "release": variable("RELEASE_URL"), "review": variable("REVIEW_URL"),
        "datetime": humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        "score": score, "max-score": most, "tests": grade.marks.iter().map(test).collect::<Value>(),
    })
}
