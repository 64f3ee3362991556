//! Canvas's gradebook and Moodle's grading worksheet, read as exported and written back with scores.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::platform::{Label, Platform};
use super::upload::Upload;

const MAX_BYTES: u64 = 50 << 20;
const BOM: &str = "\u{feff}";
/// The other columns by which a folder or a zip that no platform named may be called.
const ALIASES: [&str; 5] =
    ["SIS User ID", "SIS Login ID", "ID number", "Username", "Email address"];
/// Canvas's marks for a student who is excused, or who does not have the assignment.
const EXEMPT: [&str; 2] = ["EX", "N/A"];

pub struct Gradebook {
    platform: Platform,
    /// Every row of the file, of which only the scores change.
    rows: Vec<Vec<String>>,
    header: usize,
    /// The column for the scores.
    column: usize,
    /// Each student's row by their id, and by their aliases.
    ids: BTreeMap<String, usize>,
    aliases: BTreeMap<String, BTreeSet<usize>>,
    /// The assignment's maximum in each student's row.
    maxima: BTreeMap<usize, Maximum>,
    delimiter: u8,
    has_bom: bool,
    has_crlf: bool,
}

#[derive(Clone, Copy)]
struct Maximum {
    points: f64,
    has_decimal_comma: bool,
}

/// What one submission earned.
pub struct Score<'a> {
    pub row: Option<usize>,
    pub submission: &'a str,
    pub points: (u32, u32),
    pub is_late: bool,
    pub note: String,
}

impl Gradebook {
    /// `column` names the assignment, which Canvas needs if it has several.
    pub fn read(path: &Path, column: Option<&str>) -> Result<Self> {
        let read = || {
            let file = File::open(path)?;
            ensure!(
                file.metadata()?.len() <= MAX_BYTES,
                "it is larger than {} MB",
                MAX_BYTES >> 20
            );
            let text = io::read_to_string(file.take(MAX_BYTES));
            Self::parse(&text.context("export it again, or save it as \"CSV UTF-8\"")?, column)
        };
        read().with_context(|| format!("cannot read the gradebook {}", path.display()))
    }

    fn parse(text: &str, column: Option<&str>) -> Result<Self> {
        let with_delimiter = |delimiter: u8| {
            let mut reader = csv::ReaderBuilder::new();
            let reader = reader.delimiter(delimiter).has_headers(false).flexible(true);
            let records = reader.from_reader(text.as_bytes()).into_records().map_while(Result::ok);
            let rows: Vec<Vec<String>> =
                records.map(|row| row.iter().map(str::to_owned).collect()).collect();
            let (header, platform) =
                (0..).zip(&rows).find_map(|(at, row)| Some((at, platform_of(row)?)))?;
            Some((delimiter, rows, header, platform))
        };
        let (delimiter, rows, header, platform) = b",;\t".iter().copied().find_map(with_delimiter).context(
            "it has neither Canvas's columns `Student` and `ID` nor Moodle's `Identifier` and `Grade`. \
             Export the gradebook from Canvas, or the grading worksheet from Moodle with the site in English",
        )?;
        let mut book = Self {
            platform,
            rows,
            header,
            column: 0,
            ids: BTreeMap::new(),
            aliases: BTreeMap::new(),
            maxima: BTreeMap::new(),
            delimiter,
            has_bom: text.starts_with(BOM),
            has_crlf: text.split('\n').next().is_some_and(|line| line.ends_with('\r')),
        };
        book.find_students(column)?;
        Ok(book)
    }

    fn find_students(&mut self, column: Option<&str>) -> Result<()> {
        let is_points = |row: &Vec<String>| position(row, "Points Possible").is_some();
        let points_row = self.rows.iter().position(is_points);
        self.column = match self.platform {
            Platform::Canvas => self.assignment(column)?,
            Platform::Moodle => {
                let is_grade = column.is_none_or(|name| name.eq_ignore_ascii_case("Grade"));
                ensure!(is_grade, "a Moodle worksheet is for one assignment: leave out --column");
                self.column_called("Grade").context("it has no column `Grade`")?
            }
        };
        for row in self.header + 1..self.rows.len() {
            let (id, maximum) = match self.platform {
                Platform::Canvas => {
                    let points = points_row.context("it has no row `Points Possible`")?;
                    (self.text(row, "ID"), self.cell(points, self.column))
                }
                // As in `Participant 17`.
                Platform::Moodle => (
                    self.text(row, "Identifier").trim_start_matches(|c: char| !c.is_ascii_digit()),
                    self.text(row, "Maximum grade"),
                ),
            };
            if id.is_empty() || self.rows[row] == self.rows[self.header] {
                continue;
            }
            let place = format!("row {} ({})", row + 1, self.student(row));
            let id = id.parse::<u64>().ok().with_context(|| {
                format!("{place}: the id `{id}` is not a whole number. If a spreadsheet changed it, export again")
            })?;
            let maximum = Maximum::parse(maximum).context(place.clone())?;
            let mut beyond = self.rows[row].iter().skip(self.rows[self.header].len());
            ensure!(beyond.all(String::is_empty), "{place} has more cells than the header");
            let aliases = ALIASES.map(|column| self.text(row, column).to_lowercase());
            for alias in
                aliases.into_iter().filter(|alias| !alias.is_empty()).chain([id.to_string()])
            {
                self.aliases.entry(alias).or_default().insert(row);
            }
            ensure!(
                self.ids.insert(id.to_string(), row).is_none(),
                "{place}: the id {id} is there twice"
            );
            self.maxima.insert(row, maximum);
        }
        ensure!(!self.ids.is_empty(), "it has no students");
        Ok(())
    }

    /// The column of a Canvas assignment, whose title ends with its id: `Week 3 (4711)`.
    fn assignment(&self, wanted: Option<&str>) -> Result<usize> {
        let titles = self.rows[self.header].iter().map(|title| title.trim()).enumerate();
        let all: Vec<(usize, [&str; 3])> = titles
            .filter_map(|(column, title)| {
                let (name, id) = title.strip_suffix(')')?.rsplit_once('(')?;
                // The totals of a grading period may end in a year too.
                let is_total = self
                    .rows
                    .iter()
                    .any(|row| row.get(column).is_some_and(|cell| cell == "(read only)"));
                (id.parse::<u64>().is_ok() && !is_total)
                    .then_some((column, [title, name.trim(), id]))
            })
            .collect();
        let fits = |names: &[&str; 3]| {
            wanted.is_none_or(|wanted| {
                names.iter().any(|name| name.to_lowercase() == wanted.trim().to_lowercase())
            })
        };
        let titles: Vec<String> = all.iter().map(|(_, [title, ..])| format!("`{title}`")).collect();
        match all.iter().filter(|(_, names)| fits(names)).collect::<Vec<_>>()[..] {
            [(column, _)] => Ok(*column),
            _ if all.is_empty() => {
                bail!("it has no assignment: publish one in Canvas, and export again")
            }
            _ => bail!("--column must name one of its assignments: {}", titles.join(", ")),
        }
    }

    fn column_called(&self, name: &str) -> Option<usize> {
        position(&self.rows[self.header], name)
    }

    fn cell(&self, row: usize, column: usize) -> &str {
        self.rows[row].get(column).map_or("", |cell| cell.trim())
    }

    fn text(&self, row: usize, column: &str) -> &str {
        self.column_called(column).map_or("", |column| self.cell(row, column))
    }

    fn student(&self, row: usize) -> String {
        let columns = ["Student", "LastName", "FirstName", "Full name", "ID", "Identifier"];
        let parts: Vec<&str> = columns.iter().map(|column| self.text(row, column)).collect();
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", ")
    }

    /// The row of the student who handed this in.
    pub(super) fn row_of(&self, upload: &Upload) -> Option<usize> {
        // Canvas's zips may have been unpacked into folders of the same name.
        match Label::read(&upload.name) {
            Some(label) => {
                self.ids.get(label.id).copied().filter(|_| label.platform == self.platform)
            }
            None => {
                let rows = self.aliases.get(&upload.stem().to_lowercase())?;
                rows.first().copied().filter(|_| rows.len() == 1)
            }
        }
    }

    /// The file with the scores in it, and what the instructor should know of them.
    pub fn filled(mut self, scores: &[Score]) -> Result<(String, Vec<String>)> {
        let mut remarks = Vec::new();
        let mut missing: BTreeSet<usize> = self.maxima.keys().copied().collect();
        for Score { row, submission, points: (score, most), is_late, note } in scores {
            let Some(row) = *row else {
                remarks.push(format!("No student: {submission} ({score}/{most} points)"));
                continue;
            };
            missing.remove(&row);
            let student = self.student(row);
            // As in `Submitted for grading - 2 hours 5 mins late`.
            if *is_late || self.text(row, "Status").split_whitespace().any(|word| word == "late") {
                remarks.push(format!("Late, at no penalty: {student}"));
            }
            if !note.is_empty() {
                remarks.push(format!("Note: {student}: {note}"));
            }
            let was = self.cell(row, self.column);
            if EXEMPT.iter().any(|mark| mark.eq_ignore_ascii_case(was)) {
                remarks.push(format!("Kept as {was}: {student} ({score}/{most} points)"));
                continue;
            }
            let cells = &mut self.rows[row];
            cells.resize(cells.len().max(self.column + 1), String::new());
            cells[self.column] = self.maxima[&row].scale(*score, *most);
        }
        remarks
            .extend(missing.into_iter().map(|row| format!("No submission: {}", self.student(row))));
        remarks.sort();

        let end = if self.has_crlf { csv::Terminator::CRLF } else { csv::Terminator::Any(b'\n') };
        let mut writer = csv::WriterBuilder::new();
        let writer = writer.delimiter(self.delimiter).terminator(end).flexible(true);
        let mut writer = writer.from_writer(Vec::from(if self.has_bom { BOM } else { "" }));
        // Both platforms take the first row for the header.
        self.rows[self.header..].iter().try_for_each(|row| writer.write_record(row))?;
        Ok((String::from_utf8(writer.into_inner()?)?, remarks))
    }
}

impl Maximum {
    /// Both platforms write it with two decimals, in the user's locale.
    fn parse(text: &str) -> Result<Self> {
        let is_grouped = text.rsplit_once([',', '.']).is_some_and(|(_, end)| end.len() == 3);
        ensure!(!is_grouped, "the maximum `{text}` is ambiguous: write it with two decimals");
        let points = text.replace(',', ".").parse::<f64>().ok();
        let points =
            points.filter(|points| points.is_finite() && *points > 0.0).with_context(|| {
                format!("the assignment's maximum is `{text}`: give it points, and export again")
            })?;
        Ok(Self { points, has_decimal_comma: text.contains(',') })
    }

    fn scale(self, score: u32, most: u32) -> String {
        let hundredths = (100.0 * self.points * f64::from(score) / f64::from(most)).round();
        format!("{:.2}", hundredths / 100.0)
            .replace('.', if self.has_decimal_comma { "," } else { "." })
    }
}

fn position(row: &[String], name: &str) -> Option<usize> {
    row.iter().position(|cell| cell.trim().eq_ignore_ascii_case(name))
}

/// The platform whose header this row is.
fn platform_of(row: &[String]) -> Option<Platform> {
    let has = |name| position(row, name).is_some();
    if has("ID") && (has("Student") || has("LastName")) {
        Some(Platform::Canvas)
    } else {
        (has("Identifier") && has("Grade")).then_some(Platform::Moodle)
    }
}
