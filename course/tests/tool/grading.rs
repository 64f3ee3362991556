//! `grade` and `bundle`.

use std::fs;

use serde_json::{Value, json};

use crate::scene::*;

#[test]
fn every_row_of_a_class_of_thirty_is_right() {
    let scene = Scene::new();
    let mut expected: Vec<(String, u32, &str)> = Vec::new();
    let mut submit = |name: &str, total: &str, mean: &str, score: u32, note: &'static str| {
        let shown = name.split('/').next().unwrap();
        let quoted = if shown.starts_with(['=', '+', '-', '@', '0']) {
            format!("'{shown}")
        } else {
            shown.to_owned()
        };
        expected.push((quoted, score, note));
        scene.student(&format!("class/{name}"), 1, &[("total", total), ("mean", mean)])
    };
    for name in [
        "Doe, Jane",
        "Zoë Müller",
        "=1+1",
        "+44",
        "-dash",
        "@home",
        "007",
        "a;b",
        "nested/forge-main",
    ] {
        submit(name, TOTAL, MEAN, 7, "");
    }
    submit("untouched", "todo!(\"exercise total\")", "todo!(\"exercise mean\")", 0, "");
    submit("half done", TOTAL, "todo!(\"exercise mean\")", 3, "");
    submit("type error", TOTAL, "\"three\"", 0, "mismatched types");
    submit("open brace", TOTAL, "if true { 3.0", 0, "unclosed delimiter");
    submit("endless loop", TOTAL, "loop { println!(\"again\") }", 3, "");
    submit("overflow", TOTAL, "std::hint::black_box(self.mean()) + 1.0", 3, "");
    submit("glutton", TOTAL, "loop { std::mem::forget(vec![0u8; 1 << 26]) }", 3, "");
    submit("early exit", TOTAL, "println!(\"ok\"); std::process::exit(0)", 3, "");
    submit("reads files", TOTAL, "include_str!(\"lib.rs\").len() as f64", 0, "include_str");
    submit("new names", TOTAL, "let include = total(&self.0); include / self.len() as f64", 7, "");

    let dir = submit("edited tests", TOTAL, "0.0", 3, "");
    edit(&dir.join("tests/week1.rs"), ".expect(3.0)", ".expect(0.0)");
    edit(&dir.join("course/syllabus.toml"), "total_adds = 2", "total_adds = 200");
    let dir = submit("edited provided code", TOTAL, "total(&self.0) / self.len() as f64", 7, "");
    edit(&dir.join("src/sample.rs"), "self.0.len()", "1");
    let dir = submit("edited manifest", TOTAL, MEAN, 7, "");
    fs::write(dir.join("Cargo.toml"), "not even TOML").unwrap();
    fs::remove_dir_all(dir.join(".forge")).unwrap();
    let dir = submit("windows", TOTAL, MEAN, 7, "");
    for file in [dir.join("src/lib.rs"), dir.join("src/sample.rs")] {
        fs::write(&file, format!("\u{feff}{}", read(&file).replace('\n', "\r\n"))).unwrap();
    }
    let dir = submit("no marker", TOTAL, MEAN, 7, "");
    edit(&dir.join("src/sample.rs"), "// EXERCISE mean", "");
    let dir = submit(
        "renamed parameter",
        "xs = &xs[..]; xs.iter().map(|&x| x.into()).sum()",
        MEAN,
        7,
        "",
    );
    edit(&dir.join("src/lib.rs"), "(values:", "(mut xs:");
    let dir = submit(
        "helpers",
        TOTAL,
        "ratio!(total(&self.0), self.count()).div(Unit::default().0) * crate::extra::ONE",
        7,
        "",
    );
    edit(
        &dir.join("src/sample.rs"),
        "use crate::total;",
        "use {crate::total, std::ops::Div};
        macro_rules! ratio { ($a:expr, $b:expr) => { $a / $b } }
        struct Unit(f64);
        impl Default for Unit { fn default() -> Self { Self(1.0) } }
        fn unused_and_broken() -> u8 { \"\" }",
    );
    edit(
        &dir.join("src/sample.rs"),
        "fn len(",
        "fn count(&self) -> f64 { self.len() as f64 }\nfn len(",
    );
    append(&dir.join("src/lib.rs"), "mod extra;");
    append(&dir.join("src/extra.rs"), "pub const ONE: f64 = 1.0;");
    let dir = submit("broken later week", TOTAL, MEAN, 7, "");
    edit(&dir.join("src/sample.rs"), "todo!(\"exercise variance\")", "no such thing");
    let dir = submit("lost file", TOTAL, MEAN, 3, "Not found in the submission: mean");
    fs::remove_file(dir.join("src/sample.rs")).unwrap();
    submit("two copies/a", TOTAL, MEAN, 0, "several copies");
    scene.student("class/two copies/b", 1, &[]);
    fs::create_dir(scene.path("class/empty")).unwrap();
    expected.push(("empty".to_owned(), 0, "no src folder"));

    let table = succeeds(
        tool(&scene.course)
            .args(["grade", "--week", "1", "--format", "csv"])
            .arg(scene.path("class")),
    );
    assert!(
        table.starts_with(
            "\u{feff}\"submission\",\"score\",\"max_score\",\"note\",\"total\",\"mean\"\n"
        ),
        "{table}"
    );
    let rows: Vec<_> =
        csv::Reader::from_reader(table.as_bytes()).records().map(Result::unwrap).collect();
    assert_eq!((rows.len(), expected.len()), (30, 30));
    for (name, score, note) in expected {
        let row = rows
            .iter()
            .find(|row| row[0] == name)
            .unwrap_or_else(|| panic!("no `{name}` in\n{table}"));
        assert_eq!((&row[1], &row[2]), (score.to_string().as_str(), "7"), "{row:?}");
        assert!(row[3].contains(note) && row[3].is_empty() == note.is_empty(), "{row:?}");
    }
}

#[test]
fn an_old_bug_costs_marks_once_unless_cumulative() {
    let scene = Scene::new();
    let dir = scene.student("ada", 1, &[("total", TOTAL), ("mean", "0.0"), ("variance", VARIANCE)]);
    let grade = |more: &[&str]| -> Value {
        let json = succeeds(
            tool(&scene.course)
                .args(["grade", "--week", "2", "--format", "json"])
                .args(more)
                .arg(&dir),
        );
        serde_json::from_str(&json).unwrap()
    };
    let (alone, cumulative) = (grade(&[]), grade(&["--cumulative"]));
    assert_eq!([&alone["score"], &alone["max_score"], &cumulative["score"]], [5, 5, 0]);
}

#[test]
fn an_autograder_has_private_tests_and_no_answer() {
    let scene = Scene::new();
    append(&scene.path("secret/week2.rs"), "use tiny::Spread;
        fn of_three() { forge_harness::numbers(\"it\", tiny::Sample(vec![0.0, 3.0, 6.0]).variance()).expect(6.0) }
        forge_harness::suite!(of_three);");
    append(&scene.path("secret/week2.toml"), "[variance]\nof_three = 3\n");
    succeeds(tool(&scene.course).args([
        "bundle",
        "--week",
        "2",
        "--private",
        "../secret",
        "../out.zip",
    ]));
    assert_has(
        &ends_with(2, tool(&scene.course).args(["bundle", "--week", "2", "../out.zip"])),
        &["already exists"],
    );
    zip::ZipArchive::new(fs::File::open(scene.path("out.zip")).unwrap())
        .unwrap()
        .extract(scene.path("out"))
        .unwrap();
    assert_has(&read(&scene.path("out/run_autograder")), &["grade --week 2 --private private"]);
    assert_has(&read(&scene.path("out/setup.sh")), &["#!/usr/bin/env bash\n"]);
    assert_has(&read(&scene.path("out/forge/src/sample.rs")), &["todo!(\"exercise variance\")"]);

    let dir = scene.student("memoriser", 2, &[("variance", "4.0")]);
    let grade = |format: &str| -> Value {
        let mut command = tool(&scene.path("out/forge"));
        command.args([
            "grade",
            "--week",
            "2",
            "--private",
            "private",
            "--time-limit",
            "900",
            "--format",
            format,
        ]);
        serde_json::from_str(&succeeds(command.arg(&dir).env("SUBMISSION_TAG", "submit/1")))
            .unwrap()
    };
    let gradescope = grade("gradescope");
    let tests = gradescope["tests"].as_array().unwrap().iter();
    let tests: Value = tests
        .map(|test| json!([test["number"], test["status"], test["max_score"], test["visibility"]]))
        .collect();
    assert_eq!(
        tests,
        json!([["2.1", "passed", 5.0, "visible"], ["2.2", "failed", 3.0, "after_published"]])
    );
    assert_eq!(gradescope["score"], 5.0);
    let classroom = grade("classroom50");
    let fields: Value = ["schema", "submission", "score", "max-score"]
        .iter()
        .map(|key| classroom[key].clone())
        .collect();
    assert_eq!(fields, json!(["classroom50/result/v1", "submit/1", 5, 8]));

    // A mistake in the instructor's own tests is an error, not a 0 for the student.
    append(&scene.path("secret/week2.rs"), "fn broken() -> u8 {}");
    let error = ends_with(
        2,
        tool(&scene.course).args(["grade", "--week", "2", "--private", "../secret"]).arg(&dir),
    );
    assert_has(&error, &["even without a submission"]);
}

#[test]
fn separately_a_mistake_costs_only_its_own_exercise() {
    let scene = Scene::new();
    scene.student("class/unwritten", 1, &[("mean", MEAN)]);
    let dir = scene.student(
        "class/renamed",
        1,
        &[("total", "xs = &xs[..1]; xs[0].into()"), ("mean", MEAN)],
    );
    edit(&dir.join("src/lib.rs"), "(values:", "(mut xs:");
    scene.student("class/type error", 1, &[("total", "\"nine\""), ("mean", MEAN)]);
    let dir = scene.student("class/wrong helper", 1, &[("total", TOTAL), ("mean", "three()")]);
    append(&dir.join("src/sample.rs"), "\nfn three() -> f64 {\n    3\n}\n");
    scene.student("class/untouched", 1, &[]);

    let bundle = ["bundle", "--week", "1", "--separately"];
    let for_students = ["--format", "classroom50", "../seen"];
    assert_has(
        &ends_with(2, tool(&scene.course).args(bundle).args(for_students)),
        &["students can see"],
    );
    succeeds(tool(&scene.course).args(bundle).arg("../out.zip"));
    let mut archive = zip::ZipArchive::new(fs::File::open(scene.path("out.zip")).unwrap()).unwrap();
    archive.extract(scene.path("out")).unwrap();
    assert_has(&read(&scene.path("out/run_autograder")), &["grade --week 1 --separately"]);

    let grade = ["grade", "--week", "1", "--separately", "--format", "json", "../../class"];
    let json = succeeds(tool(&scene.path("out/forge")).args(grade));
    let grades: Vec<Value> = serde_json::from_str(&json).unwrap();
    let scores: Value =
        grades.iter().map(|grade| json!([grade["submission"], grade["score"]])).collect();
    let expected = json!([
        ["renamed", 4],
        ["type error", 4],
        ["untouched", 0],
        ["unwritten", 4],
        ["wrong helper", 3]
    ]);
    assert_eq!(scores, expected, "{json}");
    assert_has(&json, &["count as unwritten: total.", "count as unwritten: mean."]);
    assert!(!json.contains("sum +=") && !json.contains("chosen("), "{json}");
}

#[test]
fn the_real_course_fits_classroom_50() {
    let dir = tempfile::tempdir().unwrap();
    let (root, zip) =
        (std::path::Path::new(env!("CARGO_MANIFEST_DIR")), dir.path().join("out.zip"));
    succeeds(tool(root).args(["bundle", "--week", "9", "--format", "classroom50"]).arg(&zip));
    assert!(fs::metadata(zip).unwrap().len() <= 10_485_760);
}

#[test]
fn an_exercise_that_runs_a_wrong_one_gets_no_advice() {
    let scene = Scene::new();
    let dir =
        scene.student("ada", 1, &[("total", "27.0 * values.len() as f64 / 3.0"), ("mean", MEAN)]);
    let text = succeeds(tool(&scene.course).args(["grade", "--week", "1"]).arg(dir));
    assert_has(&text, &["total_adds FAILED", "0/4   mean (waiting for total)"]);
    assert!(!text.contains("divide by the count"), "{text}");
}

#[test]
fn a_trait_of_the_students_own_is_taken_without_being_named() {
    let scene = Scene::new();
    let dir = scene.student("ada", 1, &[("total", TOTAL), ("mean", "total(&self.0).third()")]);
    let third = "trait Third { fn third(self) -> f64; }
        impl Third for f64 { fn third(self) -> f64 { self / 3.0 } }";
    append(&dir.join("src/sample.rs"), third);
    let grade = || succeeds(tool(&scene.course).args(["grade", "--week", "1"]).arg(&dir));
    assert_has(&grade(), &["ada: 7/7"]);
    fs::remove_dir_all(dir.join(".forge")).unwrap();
    assert_has(&grade(), &["ada: 7/7"]);
}
