//! Line charts.

use super::svg::{Anchor, BLUE, CHAR_WIDTH, Canvas, FAINT, INK, MUTED};
use super::text::{finite_range, longest, number};
use super::{History, Picture};

const SIZE: [f64; 2] = [480.0, 300.0];
const COLOURS: [&str; 5] = [BLUE, "#ea580c", "#16a34a", "#9333ea", "#0891b2"];
/// A curve of more points than this has no dots on them.
const MOST_DOTS: usize = 30;

/// A chart with a curve for each of `names`. A NaN or an infinity leaves a gap.
///
/// ```
/// use forge::viz::{History, curves};
///
/// let mut history = History::new("epoch");
/// (1..=5).for_each(|epoch| history.record(epoch, &[("loss", 1.0 / epoch as f64)]));
/// assert!(curves(&history, &["loss"]).to_string().starts_with("<svg"));
/// ```
pub fn curves(history: &History, names: &[&str]) -> Picture {
    let series: Vec<_> = names.iter().map(|name| history.points(name)).collect();
    let range = |i: usize| finite_range(series.iter().flatten().map(|point| point[i]));
    let (first, last) = range(0).unwrap_or((0.0, 1.0));
    let last = last.max(first + 1.0);
    let mut times = round_numbers(first, last);
    times.retain(|time| time.fract() == 0.0 && (first..=last).contains(time));
    let (low, high) = range(1).unwrap_or((0.0, 1.0));
    let levels = round_numbers(low, high);
    let (low, high) = (levels[0], levels[levels.len() - 1]);

    let labels: Vec<_> = levels.iter().map(|&level| number(level, 6)).collect();
    let (left, right) = (longest(&labels) * CHAR_WIDTH + 24.0, SIZE[0] - 24.0);
    let (top, bottom) = (44.0, SIZE[1] - 48.0);
    let x_of = |time: f64| left + 8.0 + (right - left - 16.0) * (time - first) / (last - first);
    let y_of =
        |value: f64| bottom - (bottom - top) * ((value - low) / (high - low)).clamp(0.0, 1.0);

    let mut canvas = Canvas::default();
    for (&level, label) in levels.iter().zip(&labels) {
        canvas.stroke(&format!("M{left:.1} {:.1}H{right}", y_of(level)), FAINT, 1.0);
        canvas.text([left - 8.0, y_of(level)], Anchor::End, MUTED, label);
    }
    for &time in &times {
        canvas.text([x_of(time), bottom + 15.0], Anchor::Middle, MUTED, &number(time, 6));
    }
    canvas.text([(left + right) / 2.0, bottom + 33.0], Anchor::Middle, MUTED, &history.unit);

    let mut legend = left;
    for ((name, points), colour) in names.iter().zip(&series).zip(COLOURS.iter().cycle()) {
        canvas.stroke(&format!("M{legend:.1} 21h16"), colour, 3.0);
        canvas.text([legend + 22.0, 21.0], Anchor::Start, INK, name);
        legend += longest([name]) * CHAR_WIDTH + 44.0;
        for run in points.split(|[_, y]| !y.is_finite()).filter(|run| !run.is_empty()) {
            let places: Vec<_> = run.iter().map(|&[x, y]| (x_of(x), y_of(y))).collect();
            let corners: Vec<_> = places.iter().map(|(x, y)| format!("{x:.1} {y:.1}")).collect();
            canvas.stroke(&format!("M{}", corners.join("L")), colour, 2.0);
            for (x, y) in places.iter().filter(|_| points.len() <= MOST_DOTS || run.len() == 1) {
                canvas
                    .markup(format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="3" fill="{colour}"/>"#));
            }
        }
    }
    canvas.finish(&names.join(", "), [SIZE[0].max(legend), SIZE[1]])
}

/// A few evenly spaced round numbers, from at most `low` to at least `high`.
fn round_numbers(low: f64, high: f64) -> Vec<f64> {
    // Within these limits nothing below can overflow, or divide by zero.
    let [low, high] = [low, high].map(|x| x.clamp(-1e300, 1e300));
    let least_span = (high.abs() * 1e-4).max(1e-300);
    let room = match high - low < least_span {
        true if high.abs() < 1e-200 => 1.0,
        true => high.abs() * 0.01,
        false => 0.0,
    };
    let (low, high) = (low - room, high + room);
    let rough = (high - low) / 6.0;
    let power = 10f64.powf(rough.log10().floor());
    let step = power * [1.0, 2.0, 5.0].into_iter().find(|m| m * power >= rough).unwrap_or(10.0);
    ((low / step).floor() as i64..=(high / step).ceil() as i64).map(|i| i as f64 * step).collect()
}
