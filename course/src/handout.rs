//! Turns the course's files into a student's copy.

use anyhow::{Context, Result};

use crate::course::Course;
use crate::manifest;
use crate::source::{Kind, Source, may_have_exercises, splice};
use crate::tree::{Tree, is_under};

/// The files of a student's copy in which the weeks from `first_open` on are unwritten.
pub fn handout(course: &Course, first_open: u32) -> Result<Tree> {
    let (mut files, open) = (course.files.clone(), course.exercises(first_open..));
    let mut unit_tests = Vec::new();
    for path in course.files.rust_files("") {
        let text = course.files.text(&path)?;
        if !may_have_exercises(text)
            && !["test)", "test,", "test]"].iter().any(|end| text.contains(end))
        {
            continue;
        }
        let source = Source::parse_leniently(text).context(path.clone())?;
        let mut edits = Vec::new();
        // Unit tests check the library against plain versions of the exercises.
        for item in source.all_items().filter(|item| item.is_test_only()) {
            let whole_file = matches!(item.kind, Kind::InnerAttribute);
            edits.push((
                if whole_file { 0..source.text.len() } else { item.span.clone() },
                String::new(),
            ));
            unit_tests.extend(item.module_files(&path));
        }
        for function in source.exercises().filter(|_| is_under(&path, "src")) {
            if function.marker.as_ref().is_some_and(|name| open.contains(name)) {
                edits.push((function.body.clone(), source.unwritten_body(function)));
            }
        }
        files.insert(path, splice(source.text, edits));
    }
    files.retain(|path| !unit_tests.iter().any(|module| is_under(path, module)));
    files.insert("README.md", template(include_str!("../templates/README.md")));
    files.insert(".gitignore", template(include_str!("../templates/gitignore")));
    manifest::for_student(&mut files, &course.syllabus)?;
    Ok(files)
}

/// A template with `\n` line ends, which a checkout on Windows may have changed.
pub fn template(text: &str) -> String {
    text.replace("\r\n", "\n")
}
