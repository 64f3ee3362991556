//! `grade`: scores students' exercises against the instructor's tests.

mod cache;
mod formats;
mod grader;
mod private;
mod report;
mod separately;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use forge_harness::runner::Outcome;
use forge_harness::syllabus::{Test, Week};

use self::formats::Format;
use self::grader::Grader;
pub use self::private::Private;
use crate::class::{Class, FileNames, Gradebook, Score, name_skipped, printable};
use crate::course::Course;
use crate::tree::{parent_of, write_whole};

#[derive(clap::Args)]
pub struct Args {
    /// The week to grade
    #[arg(long, value_name = "N")]
    week: u32,
    /// Students' copies or zips, one folder that holds them all, or the archive that Canvas or
    /// Moodle exports. By default, this copy
    #[arg(value_name = "DIR")]
    dirs: Vec<PathBuf>,
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Score each exercise with the reference standing in for the others
    #[arg(long, conflicts_with = "cumulative")]
    separately: bool,
    /// Take the student's earlier weeks too, instead of the reference
    #[arg(long)]
    cumulative: bool,
    /// A folder with more tests: weekN.rs, and their points in weekN.toml
    #[arg(long, value_name = "DIR")]
    private: Option<PathBuf>,
    /// Print Canvas's gradebook or Moodle's grading worksheet with the scores in it
    #[arg(long, value_name = "FILE.csv", conflicts_with = "format")]
    gradebook: Option<PathBuf>,
    /// The assignment to fill in, if the gradebook has several
    #[arg(long, value_name = "NAME", requires = "gradebook")]
    column: Option<String>,
    /// Write a page with the spread of scores, the hardest exercises and the commonest mistakes
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Write each student's failures to a file of their own in this folder
    #[arg(long, value_name = "DIR")]
    feedback: Option<PathBuf>,
    /// Finish each submission within this time, and run its tests one by one
    #[arg(long, value_name = "SECONDS")]
    time_limit: Option<u32>,
    /// Run the tests as the Unix user with this number (needs root)
    #[arg(long, value_name = "UID")]
    user: Option<u32>,
}

/// One submission's result.
pub struct Grade<'a> {
    name: String,
    is_late: bool,
    /// Why no test could run, or what else the grader should know.
    note: String,
    marks: Vec<Mark<'a>>,
    seconds: u64,
    /// Whether the same code had been graded before.
    is_remembered: bool,
}

/// One test's result.
struct Mark<'a> {
    test: Test<'a>,
    private: bool,
    /// `None` if it did not run.
    outcome: Option<Outcome>,
    /// The failing exercise that explains its failure, if that is not its own.
    awaited: Option<&'a str>,
}

pub fn run(root: &Path, args: &Args) -> Result<()> {
    ensure!(args.user.is_none() || cfg!(unix), "--user works only on Unix");
    let course = Course::open(root)?;
    let week = course.week(args.week)?;
    let gradebook =
        args.gradebook.as_deref().map(|file| Gradebook::read(file, args.column.as_deref()));
    let gradebook = gradebook.transpose()?;
    let dirs = if args.dirs.is_empty() { vec![root.to_owned()] } else { args.dirs.clone() };
    let mut class = Class::find(&dirs, args.format.takes_a_class(), gradebook.as_ref())?;
    ensure!(
        !class.is_class || args.format.takes_a_class(),
        "this format holds one submission: use text, json or csv for a class"
    );
    prepare_outputs(args)?;

    let private = args.private.as_deref().map(|dir| Private::read(dir, week)).transpose()?;
    let (grader, mut grades) = (Grader::new(root, args, &course, private.as_ref())?, Vec::new());
    for (number, student) in (1..).zip(&class.students) {
        let submission = student.open(&mut class.skipped);
        if class.is_class {
            eprintln!("[{number}/{}] {}", class.students.len(), submission.name.escape_debug());
        }
        grades.push(grader.grade(submission)?);
    }
    let remembered = grades.iter().filter(|grade| grade.is_remembered).count();
    if class.is_class && remembered > 0 {
        eprintln!("{remembered} of {} had code that was graded before.", grades.len());
    }
    name_skipped("Not graded", &class.skipped);

    let text = match gradebook {
        Some(gradebook) => fill(gradebook, &class, &grades)?,
        None => formats::write(args.format, week, &grades, class.is_class)?,
    };
    forge_harness::write_out(format_args!("{text}"))?;
    write_outputs(args, week, &grades)
}

fn fill(gradebook: Gradebook, class: &Class, grades: &[Grade]) -> Result<String> {
    let scores = class.students.iter().zip(grades).map(|(student, grade)| Score {
        row: student.row,
        submission: &grade.name,
        points: grade.points(None),
        is_late: grade.is_late,
        note: grade.short_note(),
    });
    let (text, remarks) = gradebook.filled(&scores.collect::<Vec<_>>())?;
    remarks.iter().for_each(|remark| eprintln!("{}", printable(remark)));
    Ok(text)
}

/// Finds a mistake in `--report` or `--feedback` before the class is graded.
fn prepare_outputs(args: &Args) -> Result<()> {
    if let Some(file) = &args.report {
        let extension = file.extension().unwrap_or_default().to_ascii_lowercase();
        ensure!(
            extension == "html" || extension == "htm",
            "--report would overwrite or create {}: its name must end in .html",
            file.display()
        );
        parent_of(&std::path::absolute(file)?)?;
    }
    if let Some(dir) = &args.feedback {
        std::fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
    }
    Ok(())
}

fn write_outputs(args: &Args, week: &Week, grades: &[Grade]) -> Result<()> {
    if let Some(file) = &args.report {
        write_whole(file, report::html(week, grades).as_bytes())?;
    }
    if let Some(dir) = &args.feedback {
        let mut names = FileNames::default();
        // On Classroom 50 a student reads it at once, and may then submit again.
        let with_private = args.format != Format::Classroom50;
        for grade in grades {
            let text = formats::in_full(week, grade, with_private);
            write_whole(&dir.join(names.for_student(&grade.name, "txt")), text.as_bytes())?;
        }
    }
    Ok(())
}
