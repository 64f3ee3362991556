//! Puts all the variants of each exercise into its body, behind the harness's switch.

use anyhow::Result;
use forge_harness::markers::placeholder;
use forge_harness::syllabus::Week;

use super::catalogue::Entry;
use crate::course::Course;
use crate::handout::handout;
use crate::manifest;
use crate::source::{Source, splice};
use crate::tree::Tree;

const REFERENCE: usize = 0;
const UNWRITTEN: usize = 1;
/// An entry's number is this plus its position in the catalogue.
const FIRST_ENTRY: usize = 2;
/// Starts the line above each variant, so that the compiler's messages can be traced to it.
const LABEL: &str = "// variant ";

/// How the exercises of the week under test are written.
#[derive(Clone, Copy)]
pub enum Choice<'a> {
    Reference,
    Untouched,
    /// The reference, but for this unwritten exercise.
    Without(&'a str),
    Entry(&'a Entry),
}

pub struct Switch<'a> {
    /// The exercises that have a switch, each with its week.
    exercises: Vec<(u32, &'a str)>,
    entries: &'a [Entry],
}

impl<'a> Switch<'a> {
    pub fn new(course: &'a Course, weeks: &[&Week], entries: &'a [Entry]) -> Self {
        // Earlier weeks get a switch too, which tells what a test has called.
        let switched = course
            .syllabus
            .exercises()
            .filter(|(number, _)| weeks.iter().any(|week| week.number >= *number));
        Self {
            exercises: switched.map(|(week, exercise)| (week, exercise.name.as_str())).collect(),
            entries,
        }
    }

    /// A student's copy with the switches in it. Weeks after the last switched one are unwritten.
    pub fn files(&self, course: &Course) -> Result<Tree> {
        let mut files = handout(course, self.exercises.last().map_or(0, |(week, _)| week + 1))?;
        for path in files.rust_files("src") {
            let source = Source::parse(files.text(&path)?)?;
            let edits = source.exercises().filter_map(|function| {
                let index = self
                    .exercises
                    .iter()
                    .position(|(_, name)| function.marker.as_deref() == Some(name))?;
                Some((function.body.clone(), self.body(index, &source.text[function.body.clone()])))
            });
            let text = splice(source.text, edits.collect());
            files.insert(path, text);
        }
        manifest::with_switch(&mut files)?;
        manifest::without_binaries(&mut files)?;
        Ok(files)
    }

    fn body(&self, index: usize, reference: &str) -> String {
        let name = self.exercises[index].1;
        let mut arms = format!("{UNWRITTEN} => {},\n", placeholder(name));
        for (number, entry) in (FIRST_ENTRY..).zip(self.entries) {
            for (_, body) in entry.bodies.iter().filter(|(exercise, _)| exercise == name) {
                arms += &format!("{LABEL}{number}: {entry}\n{number} => {body},\n");
            }
        }
        let chosen = format!("forge_harness::variant::chosen({index})");
        format!(
            "{{ match {chosen} {{\n{arms}{LABEL}{REFERENCE}: the reference\n_ => {reference} }} }}"
        )
    }

    /// The position of the entry that holds a line, counted from 1, of one of [`Self::files`].
    pub fn entry_at(text: &str, line: usize) -> Option<usize> {
        let label = text.lines().take(line).filter_map(|line| line.strip_prefix(LABEL)).last()?;
        label.split_once(':')?.0.parse::<usize>().ok()?.checked_sub(FIRST_ENTRY)
    }

    /// The name of the exercise at a position of the switch.
    pub fn exercise(&self, position: usize) -> &'a str {
        self.exercises[position].1
    }

    /// The value of the switch's variable for this choice in `week`, with later weeks unwritten.
    pub fn setting(&self, week: u32, choice: Choice) -> String {
        let number = |&(own_week, name): &(u32, &str)| match choice {
            _ if own_week > week => UNWRITTEN,
            Choice::Untouched if own_week == week => UNWRITTEN,
            Choice::Without(unwritten) if unwritten == name => UNWRITTEN,
            Choice::Entry(entry) if entry.changes(name) => {
                FIRST_ENTRY
                    + self.entries.iter().take_while(|other| !std::ptr::eq(*other, entry)).count()
            }
            _ => REFERENCE,
        };
        self.exercises
            .iter()
            .map(|exercise| number(exercise).to_string())
            .collect::<Vec<_>>()
            .join(",")
    }
}
