//! `verify` passes a sound course, and each of its proofs can fail.

use crate::scene::*;

#[test]
fn a_sound_course_is_proven() {
    let scene = Scene::new();
    assert_has(
        &succeeds(tool(&scene.course).arg("verify")),
        &["Everything holds, with 3 bugs and 1 other solutions."],
    );
    assert_has(
        &succeeds(tool(&scene.course).args(["verify", "--week", "1", "assigned"])),
        &["with 1 bugs and 0 other"],
    );
}

#[test]
fn every_flaw_is_reported() {
    let scene = Scene::new();
    let file = |path: &str| scene.course.join(path);
    append(
        &file("course/catalogue/week1.rs"),
        r#"
        #[bug(total, says = "anything", replace = "0.0", with = "-0.0")] fn harmless() {}
        #[bug(mean, says = "other words")] fn misleading() { 1.0 }
        #[solution(mean)] fn not_right() { 2.0 }"#,
    );
    append(&file("tests/week1.rs"), "fn free_points() {}");
    edit(&file("tests/week1.rs"), "suite!(", "suite!(free_points, ");
    edit(&file("course/syllabus.toml"), "total_adds = 2", "total_adds = 2, free_points = 1");
    edit(&file("course/syllabus.toml"), "networks = [\"constant_has_no_spread\"]", "");
    edit(
        &file("course/syllabus.toml"),
        "variance_of_two = 5",
        "variance_of_two = 5, constant_has_no_spread = 1",
    );
    append(
        &file("book/src/week1.md"),
        "let mut sum=0.0; for &value in values { sum += value.into(); }\n",
    );
    append(
        &file("book/src/week2.md"),
        "{{#include ../../src/sample.rs}} {{#include ../../benches/speed.rs}}",
    );
    append(&file("src/lib.rs"), "// EXERCISE forgotten\npub fn Forgotten() {}\n");
    assert_has(
        &ends_with(1, tool(&scene.course).arg("verify")),
        &[
            "`harmless` (course/catalogue/week1.rs:19) fails no graded test",
            "none says \"other words\"",
            "`not_right` (course/catalogue/week1.rs:21): mean_on_another_thread",
            "`free_points` passes",
            "`free_points` gives points for `total` without calling it",
            "neither a network nor the example calls `variance`",
            "book/src/week1.md has the answer to `total`",
            "`../../src/sample.rs`, which holds an exercise's body",
            "`../../benches/speed.rs`, which a student's copy does not have",
            "should have a snake case name",
            "`forgotten` is not",
        ],
    );
}

#[test]
fn a_week_may_not_need_a_later_one() {
    let scene = Scene::new();
    edit(
        &scene.course.join("examples/mean.rs"),
        "fn main() {",
        "fn main() { tiny::Spread::variance(&tiny::Sample(vec![]));",
    );
    let report = ends_with(1, tool(&scene.course).args(["verify", "--week", "1"]));
    assert_has(&report, &["FAILED  so does the example", "exercise variance"]);
}

#[test]
fn every_test_is_accounted_for() {
    let scene = Scene::new();
    edit(&scene.course.join("course/syllabus.toml"), "total_adds = 2, ", "");
    assert_has(
        &ends_with(2, tool(&scene.course).arg("verify")),
        &["`total_adds` is in `suite!`, but not listed"],
    );
}

#[test]
fn a_bug_must_be_charged_to_its_own_exercise() {
    let scene = Scene::new();
    let file = |path: &str| scene.course.join(path);
    append(
        &file("course/catalogue/week1.rs"),
        r#"#[bug(total, says = "wrong", replace = "let mut sum = 0.0;",
                 with = "let mut sum = f64::from(values.len() == 2);")]
        fn only_for_pairs() {}"#,
    );
    edit(&file("tests/week1.rs"), "Sample(vec![1.0, 2.0, 6.0])", "Sample(vec![1.0, 5.0])");
    edit(&file("course/syllabus.toml"), "needs = [\"total\"]", "");
    assert_has(
        &ends_with(1, tool(&scene.course).args(["verify", "--week", "1", "pairs"])),
        &["is charged to `mean`", "calls `total`: add it to `needs`"],
    );
}

#[test]
fn every_surviving_mutant_must_be_explained() {
    let scene = Scene::new();
    let mutants =
        |status| ends_with(status, tool(&scene.course).args(["verify", "--mutants", "total"]));
    edit(&scene.course.join("src/lib.rs"), "    sum\n", "    f64::max(sum, -1.0)\n");
    let list = scene.course.join("course/catalogue/equivalents.toml");
    append(&list, "[[total]]\nwhy = 'A guess.'\nmutants = ['sum -= value.into();', 'gone']\n");
    assert_has(
        &mutants(1),
        &[
            "survives: f64::max(sum, -2.0)",
            "is killed, though listed as equivalent: sum -= value.into();",
            "is no mutant: gone",
        ],
    );
    let explained = "[[total]]\nwhy = 'No total is negative.'\nmutants = ['f64::max(-1.0, sum)', 'f64::max(sum, -0.0)', 'f64::max(sum, -2.0)']";
    std::fs::write(list, explained).unwrap();
    assert_has(&mutants(0), &["3 are listed as equivalent. No survivor is unexplained."]);
}
