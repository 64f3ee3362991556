//! Pictures of where a classifier goes wrong.

use super::Picture;
use super::pixels::{self, COOL, DARK, Images, Sheet, WARM, hex, tint};
use super::svg::{Anchor, CHAR_WIDTH, Canvas, INK, MUTED, ORANGE};
use super::text::{finite_range, longest};
use crate::autograd::Tensor;

/// How often each class was taken for each other: a row for each label, a column for each answer.
///
/// `logits` is `[examples, classes]`, `labels` is `[examples]`, and `classes` has their names.
///
/// ```
/// use forge::{Tensor, viz::confusion_matrix};
///
/// let logits = Tensor::from_vec(vec![2.0, 1.0, 0.5, 0.0], &[2, 2]);
/// let picture = confusion_matrix(&logits, &Tensor::new([0i64, 1]), &["cat", "dog"]);
/// ```
#[track_caller]
pub fn confusion_matrix(logits: &Tensor, labels: &Tensor, classes: &[impl AsRef<str>]) -> Picture {
    let n = classes.len();
    let mut counts = vec![vec![0usize; n]; n];
    for (label, answer) in outcomes("confusion_matrix", logits, labels, n) {
        counts[label][answer] += 1;
    }
    // Right and wrong answers each have a scale of their own, or the wrong would be invisible.
    let mut most = [1, 1];
    let cells = || (0..n).flat_map(|row| (0..n).map(move |column| (row, column)));
    for (row, column) in cells() {
        let most = &mut most[usize::from(row == column)];
        *most = counts[row][column].max(*most);
    }

    let cell = (longest(most.map(|count| count.to_string())) * CHAR_WIDTH + 10.0).max(32.0).ceil();
    let name_width = longest(classes) * CHAR_WIDTH;
    let names_fit = name_width < cell;
    let (left, top) = (name_width + 46.0, if names_fit { 54.0 } else { name_width + 46.0 });
    let (mut canvas, side) = (Canvas::default(), n as f64 * cell);
    let middle = |i: usize| (i as f64 + 0.5) * cell;
    canvas.text([left + side / 2.0, 20.0], Anchor::Middle, MUTED, "answer");
    canvas.text([20.0, top + side / 2.0 + 18.0], Anchor::Upward, MUTED, "label");
    for (i, name) in classes.iter().map(AsRef::as_ref).enumerate() {
        canvas.text([left - 8.0, top + middle(i)], Anchor::End, INK, name);
        let anchor = if names_fit { Anchor::Middle } else { Anchor::Upward };
        canvas.text([left + middle(i), top - 10.0], anchor, INK, name);
    }
    for (row, column) in cells() {
        let (count, is_right) = (counts[row][column], row == column);
        let strength = (count as f64 / most[usize::from(is_right)] as f64).sqrt();
        let fill = match count {
            0 => "#f8fafc".into(),
            _ if is_right => hex(tint(COOL, strength)),
            _ => hex(tint(WARM, 0.6 * strength)),
        };
        let corner = [left + column as f64 * cell + 1.0, top + row as f64 * cell + 1.0];
        canvas.rect(corner, [cell - 2.0; 2], &format!(r#"rx="4" fill="{fill}""#));
        if count > 0 {
            let colour = if is_right && strength > 0.6 { "white" } else { INK };
            let centre = [left + middle(column), top + middle(row)];
            canvas.text(centre, Anchor::Middle, colour, &count.to_string());
        }
    }
    canvas.finish("Confusion matrix", [left + side + 16.0, top + side + 16.0])
}

/// Up to `count` wrongly classified images, starting with the one whose label got the least chance.
///
/// `images` is `[examples, channels, height, width]`, and the rest are as for [`confusion_matrix`].
#[track_caller]
pub fn worst_mistakes(
    images: &Tensor,
    logits: &Tensor,
    labels: &Tensor,
    classes: &[impl AsRef<str>],
    count: usize,
) -> Picture {
    let outcomes = outcomes("worst_mistakes", logits, labels, classes.len());
    let images = Images::new("worst_mistakes", images);
    let examples = outcomes.len();
    assert!(images.count == examples, "worst_mistakes: {} images, {examples} labels", images.count);
    let log_chances = logits.value().log_softmax(1);
    let log_chance = |i: usize, class: usize| log_chances.get::<f64>(&[i, class]);
    let mut wrong: Vec<_> = (0..examples).filter(|&i| outcomes[i].0 != outcomes[i].1).collect();
    wrong.sort_by(|&a, &b| log_chance(a, outcomes[a].0).total_cmp(&log_chance(b, outcomes[b].0)));
    wrong.truncate(count);

    let (scale, [width, height]) = images.scaled();
    let tile = [width.max((longest(classes) + 10.0) * CHAR_WIDTH), height + 38.0];
    let (mut canvas, sheet) = (Canvas::default(), Sheet::new(wrong.len(), tile));
    for (place, &i) in wrong.iter().enumerate() {
        let ([x, y], (label, answer)) = (sheet.corner(place), outcomes[i]);
        let (low, high) = finite_range(images.values(i).iter().copied()).unwrap_or_default();
        let level = |value: f64| (value - low) / (high - low).max(f64::MIN_POSITIVE);
        let image = images.pixels(i, level, |value| tint(DARK, level(value)));
        pixels::draw(&mut canvas, [x, y], scale, images.width, &image);
        let percent = 100.0 * log_chance(i, answer).exp();
        let said = format!("said {} {percent:.0}%", classes[answer].as_ref());
        let label = format!("label {}", classes[label].as_ref());
        canvas.text([x, y + height + 12.0], Anchor::Start, INK, &label);
        canvas.text([x, y + height + 27.0], Anchor::Start, ORANGE, &said);
    }
    if wrong.is_empty() {
        canvas.text(sheet.size().map(|side| side / 2.0), Anchor::Middle, MUTED, "no mistakes");
    }
    canvas.finish("The worst mistakes", sheet.size())
}

/// The label and the answer for each example.
#[track_caller]
fn outcomes(op: &str, logits: &Tensor, labels: &Tensor, classes: usize) -> Vec<(usize, usize)> {
    let (shape, examples) = (logits.shape(), labels.numel());
    assert!(
        shape == [examples, classes],
        "{op}: {examples} labels and {classes} classes need logits of [{examples}, {classes}], \
         not {shape:?}"
    );
    let labels = labels.to_vec::<i64>();
    if let Some(label) = labels.iter().find(|label| !(0..classes as i64).contains(label)) {
        panic!("{op}: the label {label} is not one of the {classes} classes");
    }
    let answers = logits.value().argmax_dim(1, false).to_vec::<i64>();
    labels.into_iter().zip(answers).map(|(a, b)| (a as usize, b as usize)).collect()
}
