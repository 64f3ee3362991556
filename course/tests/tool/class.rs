//! A class as Canvas and Moodle export it, and what `grade` and `extract` make of it.

use std::fs;
use std::io::{Cursor, Write};
use std::path::Path;
use std::process::Command;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipWriter};

use crate::scene::*;

type Files = Vec<(String, Vec<u8>)>;

/// Each entry is dated on the day of the month that `day` gives for its name.
fn zipped(files: &Files, day: impl Fn(&str) -> u8) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (path, bytes) in files {
        let time = DateTime::from_date_and_time(2026, 3, day(path), 12, 0, 0).unwrap();
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        zip.start_file(path, options.last_modified_time(time)).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// Makes students' zips from a new copy's sources.
struct Starter(Files);

/// Bodies for `mean`, with what they score out of 7 beside a right `total`.
const ANSWERS: [(&str, u32); 4] =
    [(MEAN, 7), ("total(&self.0)", 3), ("todo!(\"exercise mean\")", 3), ("\"three\"", 0)];

impl Starter {
    fn new(scene: &Scene) -> Self {
        let dir = scene.student("starter", 1, &[("total", TOTAL)]);
        let file = |path: &str| (path.to_owned(), fs::read(dir.join(path)).unwrap());
        Self(["src/lib.rs", "src/sample.rs"].map(file).into())
    }

    fn zip(&self, mean: &str, more: &[(&str, &str)]) -> Vec<u8> {
        let answer = |(path, bytes): &(String, Vec<u8>)| {
            let text = str::from_utf8(bytes).unwrap().replace("todo!(\"exercise mean\")", mean);
            (format!("my forge/{path}"), text.into_bytes())
        };
        let more = more.iter().map(|(path, text)| (path.to_string(), text.as_bytes().to_vec()));
        zipped(&self.0.iter().map(answer).chain(more).collect(), |_| 1)
    }
}

const LATE: u32 = 4;
const REPEATED: u32 = 8;
const WITH_TARGET: u32 = 12;
const BROKEN: u32 = 16;
const ESCAPING: u32 = 20;
const SWOLLEN: u32 = 24;
const MISSING: u32 = 28;
const STRANGER: u32 = 101;

fn name(id: u32) -> (&'static str, &'static str) {
    [("Zoë", "Müller"), ("José", "Núñez"), ("明", "李"), ("Seán", "O'Brien"), ("Ada", "Late")]
        [id as usize % 5]
}

/// A student's uploads, the latest last, and the points that they should get.
fn uploads(starter: &Starter, id: u32) -> (Vec<Vec<u8>>, Option<u32>) {
    let (mean, points) = ANSWERS[id as usize % 4];
    let plain = starter.zip(mean, &[]);
    match id {
        REPEATED => (vec![plain, starter.zip(ANSWERS[1].0, &[])], Some(3)),
        WITH_TARGET => (vec![starter.zip(mean, &[("my forge/target/x/src/lib.rs", "{")])], Some(7)),
        BROKEN => (vec![plain[..plain.len() / 2].to_vec()], Some(0)),
        ESCAPING => (vec![starter.zip(mean, &[("my forge/../../src/lib.rs", "")])], Some(0)),
        SWOLLEN => {
            let mut zip = plain;
            let header = zip.windows(4).position(|bytes| bytes == b"PK\x01\x02").unwrap();
            zip[header + 24..header + 28].copy_from_slice(&(1_u32 << 30).to_le_bytes());
            (vec![zip], Some(0))
        }
        MISSING => (Vec::new(), None),
        _ => (vec![plain], Some(points)),
    }
}

/// Writes the archive and the gradebook of 100 students, and returns the gradebook as it should end.
fn export(
    scene: &Scene,
    head: &str,
    path: impl Fn(u32, usize) -> String,
    row: impl Fn(u32, Option<u32>) -> String,
) -> String {
    let (starter, mut files) = (Starter::new(scene), Files::new());
    let (mut before, mut after) = (head.to_owned(), head.to_owned());
    for id in 1..=STRANGER {
        let (zips, points) = uploads(&starter, id);
        files.extend(zips.into_iter().enumerate().map(|(attempt, zip)| (path(id, attempt), zip)));
        if id != STRANGER {
            before += &row(id, None);
            after += &row(id, points);
        }
    }
    files.push(("notes.txt".to_owned(), Vec::new()));
    let day = |path: &str| if path.contains("again") { 9 } else { 2 };
    fs::write(scene.path("class.zip"), zipped(&files, day)).unwrap();
    fs::write(scene.path("book.csv"), before).unwrap();
    after
}

fn grade(scene: &Scene) -> Command {
    let mut command = tool(&scene.course);
    command.args(["grade", "--week", "1"]);
    command
}

/// What it prints, and what it tells the instructor.
fn outputs(command: &mut Command) -> (String, String) {
    let output = command.output().unwrap();
    let [printed, told] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{told}");
    (printed, told)
}

const REMARKS: [&str; 5] = [
    "Not graded: notes.txt",
    "is refused: it is damaged, or not a zip",
    "escapes its folder",
    "expands to more than 200 MB",
    "The code does not compile",
];

#[test]
fn every_row_of_a_canvas_gradebook_is_right() {
    let scene = Scene::new();
    let head = "\u{feff}Student,ID,SIS User ID,SIS Login ID,Section,Week 1 (71),Week 2 (72),Current Score\n\
                ,,,,,Manual Posting,,\n    Points Possible,,,,,10.00,20.00,(read only)\n";
    let path = |id: u32, attempt: usize| {
        let ((first, last), late) = (name(id), if id == LATE { "_LATE" } else { "" });
        let student = format!("{last}{first}").to_lowercase().replace('\'', "");
        format!("{student}{late}_{id}_{}_week_1_{id}.zip", 999 + attempt)
    };
    let row = |id: u32, points: Option<u32>| {
        let score = points.map_or("1.50", |points| ["0.00", "4.29", "10.00"][points as usize / 3]);
        format!("\"{}, {}\",{id},00{id},user{id},A,{score},EX,\n", name(id).1, name(id).0)
    };
    let expected = export(&scene, head, path, row);
    let args = ["../class.zip", "--gradebook", "../book.csv"];
    assert_has(&ends_with(2, grade(&scene).args(args)), &["`Week 1 (71)`, `Week 2 (72)`"]);

    let more = ["--column", "week 1", "--report", "../report.html", "--feedback", "../feedback"];
    let (printed, told) = outputs(grade(&scene).args(args).args(more));
    assert_eq!(printed, expected);
    assert_has(&told, &REMARKS);
    assert_has(
        &told,
        &[
            "Late, at no penalty: Late, Ada, 4\n",
            "No submission: O'Brien, Seán, 28\n",
            "No student: núñezjosé_101_999_week_1_101 (3/7 points)",
            "Not graded: obrienseán_8_999_week_1_8.zip (obrienseán_8_1000_week_1_8.zip is later)",
        ],
    );
    assert_eq!((told.matches("Late, at").count(), told.matches("No s").count()), (1, 2), "{told}");

    assert_has(
        &read(&scene.path("report.html")),
        &[
            "Submissions: 100.",
            "<td>100%</td><td>20</td>",
            "<td><code>mean</code></td><td>27</td><td>divide by the count</td>",
        ],
    );
    assert_eq!(files(&scene.path("feedback")).len(), 100);
    let feedback = read(&scene.path("feedback/núñezjosé_1_999_week_1_1.txt"));
    assert_has(&feedback, &["likely:   divide by the count", "3/7 points"]);
}

#[test]
fn every_row_of_a_moodle_worksheet_is_right() {
    let scene = Scene::new();
    let head = "\u{feff}Identifier,Full name,Email address,Status,Grade,Maximum grade,\
                Grade can be changed,Last modified (submission),Last modified (grade),Feedback comments\r\n";
    let path = |id: u32, attempt: usize| {
        let file = ["forge.zip", "again.zip"][attempt];
        format!("{} {}_{id}_assignsubmission_file/{file}", name(id).0, name(id).1)
    };
    let row = |id: u32, points: Option<u32>| {
        let score = points
            .map_or("", |points| ["\"0,00\"", "\"42,86\"", "\"100,00\""][points as usize / 3]);
        let ((first, last), late) = (name(id), if id == LATE { " - 2 hours late" } else { "" });
        format!(
            "Participant {id},{first} {last},user{id}@example.org,Submitted for grading{late},{score},\
             \"100,00\",Yes,\"Monday, 2 March 2026, 12:00 PM\",-,\"Two\nlines\"\r\n"
        )
    };
    let expected = export(&scene, head, path, row);
    let (printed, told) =
        outputs(grade(&scene).args(["../class.zip", "--gradebook", "../book.csv"]));
    assert_eq!(printed, expected);
    assert_has(&told, &REMARKS);
    assert_has(
        &told,
        &[
            "Late, at no penalty: Ada Late, Participant 4\n",
            "No submission: Seán O'Brien, Participant 28\n",
            "No student: José Núñez_101_assignsubmission_file",
            "_8_assignsubmission_file/forge.zip (again.zip is later)",
        ],
    );
}

#[test]
fn zips_are_found_among_folders_and_the_rest_is_named() {
    let scene = Scene::new();
    let starter = Starter::new(&scene);
    scene.student("class/ada", 1, &[("total", TOTAL), ("mean", MEAN)]);
    let write = |path: &str, bytes: &[u8]| {
        append(&scene.path(path), "");
        fs::write(scene.path(path), bytes).unwrap();
    };
    write("class/bo.ZIP", &starter.zip(ANSWERS[1].0, &[]));
    write("class/cy/final/forge.zip", &starter.zip(MEAN, &[]));
    write("class/cy/final/pictures.zip", &zipped(&vec![("a.png".to_owned(), Vec::new())], |_| 1));
    write("class/di.tar.gz", b"");
    let (printed, told) = outputs(grade(&scene).arg("../class"));
    assert_eq!(printed, "   7/7   ada\n   3/7   bo\n   7/7   cy\n");
    assert_has(&told, &["Not graded: di.tar.gz", "Not graded: cy/pictures.zip (no code)"]);
    assert_has(&succeeds(grade(&scene).arg("../class/bo.ZIP")), &["bo: 3/7 points"]);

    write(
        "book.csv",
        b"Student;ID;SIS Login ID;Quiz (1)\nPoints Possible;;;7\nA;1;ada;\nB;2;bo;EX\n",
    );
    let (printed, told) = outputs(grade(&scene).args(["../class", "--gradebook", "../book.csv"]));
    assert!(printed.ends_with("A;1;ada;7.00\nB;2;bo;EX\n"), "{printed}");
    assert_has(&told, &["Kept as EX: B, 2 (3/7 points)", "No student: cy"]);
}

#[test]
fn a_result_is_remembered_unless_something_changed_or_timed_out() {
    let scene = Scene::new();
    let log = scene.path("runs.txt");
    let mean = format!(
        "let log = {log:?}; let runs = std::fs::read_to_string(log).unwrap_or_default();
        std::fs::write(log, runs + \"x\").unwrap(); 3.0"
    );
    let dir = scene.student("ada", 1, &[("total", TOTAL), ("mean", &mean)]);
    let runs_after = |more: &[&str]| {
        succeeds(grade(&scene).args(more).arg(&dir));
        read(&log).len()
    };
    assert_eq!([runs_after(&[]), runs_after(&[]), runs_after(&["--cumulative"])], [1, 1, 2]);
    append(&scene.course.join("tests/week1.rs"), "// A correction.\n");
    assert_eq!(runs_after(&[]), 3);
    edit(&dir.join("src/sample.rs"), "3.0", "loop {}");
    assert_eq!([runs_after(&[]), runs_after(&[])], [4, 5]);
}

#[test]
fn extract_writes_only_what_each_student_wrote() {
    let scene = Scene::new();
    let ada = scene.student("class/ada", 1, &[("mean", "half(6.0)"), ("variance", VARIANCE)]);
    append(&ada.join("src/sample.rs"), "\nfn half(x: f64) -> f64 { x / 2.0 }\n");
    scene.student("class/bo", 1, &[]);
    let extract = ["extract", "--week", "1", "../class", "--out", "../code"];
    assert_has(&ends_with(0, tool(&scene.course).args(extract)), &["Left out: bo (no exercise"]);
    let expected = "fn mean() {\n        half(6.0)\n    }\n\nfn half(x: f64) -> f64 { x / 2.0 }\n";
    assert_eq!(
        files(&scene.path("code")),
        [(Path::new("ada.rs").to_owned(), expected.to_owned())].into()
    );
    assert_has(&ends_with(2, tool(&scene.course).args(extract)), &["already exists"]);
}
