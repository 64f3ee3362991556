//! Pictures of what a model looks for, and of where it looks.

use super::Picture;
use super::pixels::{self, COOL, Images, Sheet, WARM, tint};
use super::svg::{Anchor, CHAR_WIDTH, Canvas, INK, MUTED};
use super::text::{finite_range, longest};
use crate::autograd::Tensor;

/// Each filter of a `[count, channels, height, width]` weight, scaled by its own largest value.
///
/// Positive weights are blue and negative ones red, but filters of three channels are in colour.
/// Reshape a Linear's weight to the shape of its input first.
///
/// ```
/// use forge::prelude::*;
///
/// let layer = Linear::new(784, 8);
/// let picture = forge::viz::filters(&layer.weight.reshape(&[8, 1, 28, 28]));
/// ```
#[track_caller]
pub fn filters(weight: &Tensor) -> Picture {
    let filters = Images::new("filters", weight);
    let (scale, size) = filters.scaled();
    let (mut canvas, sheet) = (Canvas::default(), Sheet::new(filters.count, size));
    for i in 0..filters.count {
        let sizes = filters.values(i).iter().map(|x| x.abs()).chain([f64::MIN_POSITIVE]);
        let (_, largest) = finite_range(sizes).unwrap_or_default();
        let shade = |x: f64| tint(if x < 0.0 { WARM } else { COOL }, x.abs() / largest);
        let image = filters.pixels(i, |x| 0.5 + 0.5 * x / largest, shade);
        pixels::draw(&mut canvas, sheet.corner(i), scale, filters.width, &image);
    }
    canvas.finish("Filters", sheet.size())
}

/// A map for each head of `weights`, which is `[heads, queries, keys]`.
///
/// Each row is a query, and is darkest at the keys that it attends to most. `queries` and `keys`
/// are the tokens to write beside the rows and above the columns.
#[track_caller]
pub fn attention_maps(
    weights: &Tensor,
    queries: &[impl AsRef<str>],
    keys: &[impl AsRef<str>],
) -> Picture {
    const CELL: f64 = 14.0;
    let (rows, columns, shape) = (queries.len(), keys.len(), weights.shape());
    assert!(
        shape.len() == 3 && shape[1..] == [rows, columns] && rows * columns > 0,
        "attention_maps: {rows} queries and {columns} keys need weights of \
         [heads, {rows}, {columns}] that are not empty, but they are {shape:?}"
    );
    let (queries, keys) = (visible(queries), visible(keys));
    let (left, top) = (longest(&queries) * CHAR_WIDTH + 8.0, longest(&keys) * CHAR_WIDTH + 8.0);
    let size = [left + (columns as f64 * CELL).max(56.0), top + rows as f64 * CELL + 24.0];
    let (mut canvas, sheet) = (Canvas::default(), Sheet::new(shape[0], size));
    for (head, weights) in weights.to_vec::<f64>().chunks(rows * columns).enumerate() {
        let [x, y] = sheet.corner(head);
        let (x, y, middle) = (x + left, y + top, |i: usize| (i as f64 + 0.5) * CELL);
        // The root keeps small weights in sight.
        let map: Vec<_> = weights.iter().map(|weight| tint(COOL, weight.sqrt())).collect();
        pixels::draw(&mut canvas, [x, y], CELL, columns, &map);
        for (i, query) in queries.iter().enumerate() {
            canvas.text([x - 5.0, y + middle(i)], Anchor::End, INK, query);
        }
        for (i, key) in keys.iter().enumerate() {
            match longest(&keys) > 1.0 {
                true => canvas.text([x + middle(i), y - 5.0], Anchor::Upward, INK, key),
                false => canvas.text([x + middle(i), y - 9.0], Anchor::Middle, INK, key),
            }
        }
        canvas.text([x, y + middle(rows) + 6.0], Anchor::Start, MUTED, &format!("head {head}"));
    }
    canvas.finish("Attention maps", sheet.size())
}

/// Tokens with their white space shown.
fn visible(tokens: &[impl AsRef<str>]) -> Vec<String> {
    let show = |token: &str| token.replace('\n', "↵").replace(char::is_whitespace, "·");
    tokens.iter().map(|token| show(token.as_ref())).collect()
}
