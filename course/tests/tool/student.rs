//! The student's commands, and the suites as a student sees them.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::Stdio;
use std::time::Instant;
use std::{fs, thread};

use crate::scene::*;

#[test]
fn a_new_copy_holds_no_answer_and_overwrites_nothing() {
    let scene = Scene::new();
    append(&scene.course.join("src/sample.rs.orig"), "(x - mean) * (x - mean)");
    let dir = scene.student("ada", 2, &[]);
    assert_has(
        &read(&dir.join("src/sample.rs")),
        &["/ self.len() as f64", "        todo!(\"exercise variance\")\n    }"],
    );
    for (path, text) in files(&dir) {
        for secret in ["(x - mean)", "an_oracle", "#[cfg(test)]", "[[bench]]", "fn backwards"] {
            assert!(!text.contains(secret), "{} has `{secret}`", path.display());
        }
    }
    assert_has(&ends_with(2, tool(&scene.course).arg("new").arg(&dir)), &["already exists"]);
    assert_has(
        &ends_with(2, tool(&scene.course).args(["new", "x", "--week", "3"])),
        &["no week 3"],
    );
    assert_has(&ends_with(2, tool(&dir).arg("verify")), &["the reference for week 2 is not there"]);
}

/// The only test that builds a copy in place: cargo cannot tell two of them apart in one target folder.
#[test]
fn a_student_is_led_from_one_failure_to_the_next() {
    let scene = Scene::new();
    let dir = scene.student("ada", 1, &[]);
    let suite = |status: i32, args: &[&str]| {
        ends_with(status, command(env!("CARGO"), &dir).args(["test", "--test"]).args(args))
    };
    let report = suite(1, &["week1"]);
    assert_has(&report, &["not started  total   0/3   src/lib.rs:8", "Week 1: 0/7 points"]);
    assert!(!report.contains("warning"), "{report}");
    assert_has(&succeeds(tool(&dir).arg("hint")), &["Hint 1 of 2: Start from zero.", "next one"]);
    assert_has(&succeeds(tool(&dir).args(["hint", "total"])), &["Hint 2 of 2"]);

    let (lib, sample) = (dir.join("src/lib.rs"), dir.join("src/sample.rs"));
    edit(&lib, "todo!(\"exercise total\")", TOTAL);
    assert_has(&suite(0, &["week1", "total"]), &["3/3 points in the tests that ran"]);
    let (_, closed_pipe) = std::io::pipe().unwrap();
    let passing = ["test", "--test", "week1", "total"];
    succeeds(command(env!("CARGO"), &dir).args(passing).stdout(closed_pipe));
    edit(&sample, "todo!(\"exercise variance\")", VARIANCE);
    assert_has(&suite(1, &["week2"]), &["needs mean", "It belongs to week 1"]);
    edit(&sample, "todo!(\"exercise mean\")", "total(&self.0)");
    assert_has(&suite(1, &["week2"]), &["The likely cause is in week 1", "failing      mean"]);
    assert_has(
        &succeeds(tool(&dir).arg("status")),
        &["done         total", "failing      mean", "Week 2: 0/5"],
    );
    assert_has(&succeeds(tool(&dir).arg("hint")), &["You have a total."]);

    let mut watch =
        tool(&dir).arg("watch").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut screen = |last: &str| {
        lines.by_ref().take_while(|line| !line.starts_with(last)).collect::<Vec<_>>().join("\n")
    };
    let first = screen("Watching");
    writeln!(watch.stdin.take().unwrap()).unwrap();
    assert_has(&screen("Hint 1 of 1"), &["mean (src/sample.rs:"]);
    edit(&sample, "total(&self.0)", MEAN);
    let second = screen("Watching");
    watch.kill().and_then(|()| watch.wait()).unwrap();
    assert_has(&first, &["expected: 3.0", "actual:   9.0", "likely:   divide by the count"]);
    assert_has(&second, &["Week 1: 7/7", "Week 2: 5/5", "All done."]);

    assert!(!second.contains("Warning"), "{second}");
    edit(&sample, "Sample(pub Vec<f64>)", "Sample(pub std::vec::Vec<f64>)");
    assert_has(&suite(0, &["week1"]), &["may lean on your changes to provided code: `Sample` in"]);
}

#[test]
fn catch_up_takes_no_more_than_asked_and_can_be_undone() {
    let scene = Scene::new();
    let dir = scene.student("ada", 1, &[("total", "mine(xs) // étape 1"), ("mean", "1.0")]);
    let (lib, sample) = (dir.join("src/lib.rs"), dir.join("src/sample.rs"));
    edit(&lib, "(values:", "(xs:");
    fs::write(&lib, read(&lib).replace('\n', "\r\n")).unwrap();
    let own = files(&dir.join("src"));

    succeeds(tool(&scene.course).args([
        "bundle",
        "--week",
        "1",
        "--format",
        "solutions",
        "../week1.zip",
    ]));
    assert_has(
        &ends_with(2, tool(&dir).args(["catch-up", "2", "--from", "../week1.zip"])),
        &["week 2 is not there"],
    );
    for from in ["../week1.zip", "../course"] {
        succeeds(tool(&dir).args(["catch-up", "1", "--from", from]));
        assert_has(&read(&lib), &["(values: &[T])", "sum += value.into();\r\n"]);
        assert_has(&read(&sample), &["/ self.len() as f64", "todo!(\"exercise variance\")"]);
    }
    edit(&sample, "todo!(\"exercise variance\")", "later()");
    succeeds(tool(&dir).args(["catch-up", "1", "--restore"]));
    edit(&sample, "later()", "todo!(\"exercise variance\")");
    assert_eq!(files(&dir.join("src")), own);

    edit(&sample, "1.0", "{");
    assert_has(
        &ends_with(2, tool(&dir).args(["catch-up", "1", "--from", "../course"])),
        &["src/sample.rs: line", "nothing was changed"],
    );
    assert_has(
        &ends_with(2, tool(&scene.course).args(["catch-up", "1", "--from", "."])),
        &["not a student's copy"],
    );
    edit(&dir.join(".forge/workspace.json"), "\"format\": 1", "\"format\": 2");
    assert_has(
        &ends_with(2, tool(&dir).args(["update", "--from", "../course"])),
        &["has format 2"],
    );
}

/// Corrections to every kind of file, one of them on a line that the student changes too.
fn correct(course: &Path) {
    edit(
        &course.join("src/sample.rs"),
        "fn variance(&self) -> f64 {",
        "fn variance(&self) -> f64\n    where Self: Sized {",
    );
    edit(&course.join("src/sample.rs"), "self.0.len()", "self.0.iter().count()");
    edit(&course.join("src/lib.rs"), "let mut sum = 0.0;", "let mut sum = 0.0_f64;");
    edit(&course.join("tests/week2.rs"), "//! Week 2.", "//! Week 2: spreads.");
    append(&course.join("book/src/week2.md"), "# Week 2\n");
    fs::remove_file(course.join("book/src/week1.md")).unwrap();
}

#[test]
fn update_brings_corrections_and_keeps_every_line() {
    let scene = Scene::new();
    let dir = scene.student("ada", 2, &[("variance", "helper(self.sample())")]);
    let sample = dir.join("src/sample.rs");
    append(&sample, "\n// Mine.\nfn helper(sample: &Sample) -> f64 {\n    sample.mean()\n}\n");
    edit(&sample, "self.0.len()", "dbg!(self.0.len())");
    append(&dir.join("tests/week2.rs"), "// A note to myself.\n");
    assert_has(&succeeds(tool(&dir).args(["update", "--from", "../course"])), &["up to date"]);

    correct(&scene.course);
    assert_has(
        &succeeds(tool(&dir).args(["update", "--from", "../course"])),
        &["src/sample.rs: updated; some of your lines"],
    );
    let kept = [
        "where Self: Sized {\n        helper(self.sample())",
        "// Mine.\nfn helper(",
        "//         dbg!(self.0.len())",
    ];
    assert_has(&read(&sample), &kept);
    assert_has(&read(&sample), &["self.0.iter().count()"]);
    assert_has(&read(&dir.join("src/lib.rs")), &["0.0_f64"]);
    assert_has(&read(&dir.join("tests/week2.rs")), &["Week 2: spreads.", "A note to myself."]);
    assert!(dir.join("book/src/week2.md").exists() && !dir.join("book/src/week1.md").exists());
    assert!(files(&dir).values().all(|text| !text.contains("(x - mean)")));

    // A source without week 1's reference does not take it away.
    scene.student("fresh", 1, &[]);
    assert_has(&succeeds(tool(&dir).args(["update", "--from", "../fresh"])), &["up to date"]);
}

/// `FORGE_KILLS=200` makes this a longer trial.
#[test]
fn a_killed_change_tears_nothing_and_is_finished_by_the_next() {
    let scene = Scene::new();
    let start =
        scene.student("start", 1, &[("total", TOTAL), ("mean", MEAN), ("variance", VARIANCE)]);
    correct(&scene.course);
    let kills: u32 = std::env::var("FORGE_KILLS").map_or(8, |count| count.parse().unwrap());
    let work = |dir: &Path| {
        files(dir).into_iter().filter(|(path, _)| !path.starts_with(".forge")).collect::<Vec<_>>()
    };
    for args in [&["catch-up", "2", "--from", "../course"][..], &["update", "--from", "../course"]]
    {
        let dir = scene.path("copy");
        let reset = || {
            let _ = fs::remove_dir_all(&dir);
            copy(&start, &dir);
        };
        reset();
        let (before, clock) = (work(&dir), Instant::now());
        succeeds(tool(&dir).args(args));
        let (took, after) = (clock.elapsed(), work(&dir));
        for kill in 0..kills {
            reset();
            let mut child = tool(&dir).args(args).stdout(Stdio::null()).spawn().unwrap();
            // The writing comes last, so the kills crowd toward the end.
            thread::sleep(
                took.mul_f64(f64::from(kill + 1).sqrt().sqrt() / f64::from(kills).sqrt().sqrt()),
            );
            child.kill().and_then(|()| child.wait()).unwrap();
            assert!(work(&dir).iter().all(|file| before.contains(file) || after.contains(file)));
            succeeds(tool(&dir).args(args));
            assert!(work(&dir) == after, "{args:?} ended differently after kill {kill}");
            if args[0] == "catch-up" {
                succeeds(tool(&dir).args(["catch-up", "2", "--restore"]));
                assert_has(&read(&dir.join("src/lib.rs")), &[TOTAL]);
                assert_has(&read(&dir.join("src/sample.rs")), &[MEAN, VARIANCE]);
            }
        }
    }
}

#[test]
fn reset_starts_one_exercise_afresh_and_keeps_a_backup() {
    let scene = Scene::new();
    let dir = scene.student("ada", 1, &[]);
    let (file, mean) = (dir.join("src/sample.rs"), "todo!(\"exercise mean\")");
    edit(&file, "todo!(\"exercise variance\")", VARIANCE);
    let without_mean = read(&file);
    for (number, attempt) in [(1, "1.0"), (2, "if true { (1.0")] {
        edit(&file, mean, attempt);
        assert_has(&succeeds(tool(&dir).args(["reset", "Sample::mean"])), &["unwritten again"]);
        assert_eq!(read(&file), without_mean);
        assert_has(
            &read(&dir.join(format!(".forge/backups/{number}-reset/src/sample.rs"))),
            &[attempt],
        );
    }
    assert_has(&succeeds(tool(&dir).args(["reset", "mean"])), &["nothing to reset"]);
    assert_has(&ends_with(2, tool(&dir).args(["reset", "median"])), &["no exercise `median`"]);
}

#[test]
fn hint_takes_the_name_of_a_function() {
    let scene = Scene::new();
    let dir = scene.student("ada", 1, &[]);
    edit(&dir.join("src/sample.rs"), "fn variance(", "fn of(");
    assert_has(&succeeds(tool(&dir).args(["hint", "of"])), &["It is a mean."]);
    edit(&dir.join("src/sample.rs"), "fn mean(", "fn of(");
    assert_has(&ends_with(2, tool(&dir).args(["hint", "of"])), &["one of mean, variance"]);
    assert_has(&succeeds(tool(&dir).args(["hint", "Sample::of"])), &["You have a total."]);
}
