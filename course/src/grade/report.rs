//! `--report`: one page on how the class did, for the next lecture. It names no student.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use forge_harness::runner::Verdict;
use forge_harness::syllabus::Week;

use super::{Grade, Mark};
use crate::handout::template;

const MISTAKES_SHOWN: usize = 15;

pub fn html(week: &Week, grades: &[Grade]) -> String {
    let mut scores: Vec<u32> = grades.iter().map(|grade| grade.points(None).0).collect();
    scores.sort_unstable();
    let (count, most) = (scores.len(), grades[0].points(None).1);
    let mean = f64::from(scores.iter().sum::<u32>()) / count as f64;
    let median = f64::from(scores[(count - 1) / 2] + scores[count / 2]) / 2.0;
    let ran: Vec<&Grade> = grades
        .iter()
        .filter(|grade| grade.marks.iter().any(|mark| mark.outcome.is_some()))
        .collect();

    let title = escape(&format!("Week {}: {}", week.number, week.title));
    let body = format!(
        "<title>{title}</title>\n<h1>{title}</h1>\n\
         <p>Submissions: {count}. Mean: {mean:.1} of {most} points. Median: {median}. \
         Not compiled or not readable: {}; those score 0, and count only in the spread.</p>\n\
         <h2>Spread of scores</h2>\n{}<h2>Hardest exercises</h2>\n{}<h2>Commonest mistakes</h2>\n{}",
        count - ran.len(),
        spread(&scores, most),
        hardest(week, &ran),
        mistakes(&ran),
    );
    template(include_str!("../../templates/report.html")) + &body
}

fn spread(scores: &[u32], most: u32) -> String {
    let mut bands = [0; 11];
    scores.iter().for_each(|score| bands[(score * 10 / most) as usize] += 1);
    let tallest = bands.iter().copied().max().unwrap_or(1);
    let row = |(band, count): (usize, &u32)| {
        let range = if band == 10 {
            "100%".to_owned()
        } else {
            format!("{}–{}%", band * 10, band * 10 + 9)
        };
        vec![range, count.to_string(), bar(f64::from(*count) / f64::from(tallest))]
    };
    table(&["Score", "Students", ""], bands.iter().enumerate().rev().map(row))
}

fn hardest(week: &Week, grades: &[&Grade]) -> String {
    let mut rows = Vec::new();
    for name in week.exercises.iter().map(|exercise| exercise.name.as_str()) {
        let points = || grades.iter().map(|grade| grade.points(Some(name)));
        let (earned, most) = points().fold((0, 0), |sum, one| (sum.0 + one.0, sum.1 + one.1));
        let share = f64::from(earned) / f64::from(most.max(1));
        let is_unwritten = |mark: &Mark| matches!(mark.verdict(), Some(Verdict::NotStarted { exercise, .. }) if exercise == name);
        let cells = vec![
            format!("<code>{}</code>", escape(name)),
            points().filter(|(earned, most)| earned == most).count().to_string(),
            grades.iter().filter(|grade| grade.marks.iter().any(is_unwritten)).count().to_string(),
            format!("{:.0}%", 100.0 * share),
            bar(share),
        ];
        rows.push((share, cells));
    }
    rows.sort_by(|a, b| a.0.total_cmp(&b.0));
    let header = ["Exercise", "Full marks", "Not started", "Points earned", ""];
    table(&header, rows.into_iter().map(|(_, cells)| cells))
}

/// What the tests gave as the likely cause, counted once for each student.
fn mistakes(grades: &[&Grade]) -> String {
    let mut counts: BTreeMap<(&str, &str), usize> = BTreeMap::new();
    for grade in grades {
        let diagnosed =
            grade.marks.iter().filter_map(|mark| Some((mark.test.exercise?, mark.diagnosis()?)));
        for mistake in diagnosed.collect::<BTreeSet<_>>() {
            *counts.entry(mistake).or_default() += 1;
        }
    }
    if counts.is_empty() {
        return "<p>The tests diagnosed none.</p>\n".to_owned();
    }
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|(_, count)| Reverse(*count));
    let row = |((exercise, advice), count): ((&str, &str), usize)| {
        vec![format!("<code>{}</code>", escape(exercise)), count.to_string(), escape(advice)]
    };
    table(
        &["Exercise", "Students", "Likely mistake"],
        counts.into_iter().take(MISTAKES_SHOWN).map(row),
    )
}

/// The cells are HTML.
fn table(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let rows: String =
        rows.map(|cells| format!("<tr><td>{}</td></tr>\n", cells.join("</td><td>"))).collect();
    format!("<table>\n<tr><th>{}</th></tr>\n{rows}</table>\n", header.join("</th><th>"))
}

fn bar(share: f64) -> String {
    format!("<div class=\"bar\" style=\"width: {:.0}%\"></div>", 100.0 * share)
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
