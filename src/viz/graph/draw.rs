//! Cards as SVG, and as DOT.

use super::card::{Card, Kind};
use super::layout::{self, Layout, Slot};
use crate::viz::Picture;
use crate::viz::svg::{Anchor, CHAR_WIDTH, Canvas, INK, MUTED, ORANGE};
use crate::viz::text::longest;

const MARGIN: f64 = 18.0;
const PADDING: f64 = 10.0;
const HEADER: f64 = 26.0;
const LINE: f64 = 17.0;
/// The characters that a row's label takes.
const LABEL: usize = 6;
const ARROW: &str = "#94a3b8";

/// A card's fill and its outline.
fn colours(kind: Kind) -> [&'static str; 2] {
    match kind {
        Kind::Constant => ["#f1f5f9", "#94a3b8"],
        Kind::Parameter => ["#dcfce7", "#4ead72"],
        Kind::Op => ["#dbeafe", "#6b9bf0"],
        Kind::Folded => ["#ede9fe", "#9b83ee"],
    }
}

/// A card's text, line by line.
fn lines(card: &Card) -> impl Iterator<Item = String> {
    let rows = card.rows.iter().map(|(label, text)| match *label {
        "" => text.clone(),
        _ => format!("{label:LABEL$}{text}"),
    });
    [format!("{}  {}", card.title, card.shape).trim_end().into()].into_iter().chain(rows)
}

fn size(card: &Card) -> [f64; 2] {
    let body = if card.rows.is_empty() { 0.0 } else { card.rows.len() as f64 * LINE + PADDING };
    [longest(lines(card)) * CHAR_WIDTH + 2.0 * PADDING, HEADER + body]
}

pub(super) fn svg(cards: &[Card]) -> Picture {
    let sizes: Vec<_> = cards.iter().map(size).collect();
    let inputs: Vec<_> = cards.iter().map(|card| &card.inputs[..]).collect();
    let layout = layout::arrange(&sizes, &inputs);

    let mut canvas = Canvas::default();
    canvas.markup(format!(r#"<g transform="translate({MARGIN} {MARGIN})">"#));
    (0..layout.arrows.len()).for_each(|arrow| draw_arrow(&mut canvas, &layout, arrow));
    cards.iter().zip(&layout.slots).for_each(|(card, slot)| draw_card(&mut canvas, card, slot));
    canvas.markup("</g>");
    canvas.finish("A computation graph", layout.size.map(|side| side + 2.0 * MARGIN))
}

fn draw_card(canvas: &mut Canvas, card: &Card, slot: &Slot) {
    let ([fill, outline], [width, _]) = (colours(card.kind), slot.size);
    let (x, y) = (slot.x - width / 2.0, slot.y);
    canvas.rect([x, y], slot.size, &format!(r#"rx="7" fill="{fill}" stroke="{outline}""#));
    if !card.rows.is_empty() {
        let body = [width - 6.0, slot.size[1] - HEADER - 3.0];
        canvas.rect([x + 3.0, y + HEADER], body, r#"rx="4.5" fill="white""#);
    }
    let (left, right) = (x + PADDING, x + width - PADDING);
    canvas.markup(r#"<g font-weight="bold">"#);
    canvas.text([left, y + HEADER / 2.0], Anchor::Start, INK, &card.title);
    canvas.markup("</g>");
    if !card.shape.is_empty() {
        canvas.text([right, y + HEADER / 2.0], Anchor::End, MUTED, &card.shape);
    }
    for (i, (label, text)) in card.rows.iter().enumerate() {
        let y = y + HEADER + 3.5 + (i as f64 + 0.5) * LINE;
        if label.is_empty() {
            canvas.text([left, y], Anchor::Start, MUTED, text);
        } else {
            canvas.text([left, y], Anchor::Start, MUTED, label);
            canvas.text([right, y], Anchor::End, if *label == "grad" { ORANGE } else { INK }, text);
        }
    }
}

fn draw_arrow(canvas: &mut Canvas, layout: &Layout, arrow: usize) {
    const HEAD: f64 = 7.0;
    let way: Vec<_> = layout.arrows[arrow].iter().map(|&slot| &layout.slots[slot]).collect();
    let (mut x, mut y) = (port(layout, arrow, false), way[0].y + way[0].size[1]);
    let mut path = format!("M{x:.1} {y:.1}");
    for (i, slot) in way.iter().enumerate().skip(1) {
        let (next_x, top, bottom) = match i + 1 == way.len() {
            true => (port(layout, arrow, true), slot.y - HEAD, slot.y - HEAD),
            false => (slot.x, slot.y, slot.y + slot.size[1]),
        };
        let bend = (y + top) / 2.0;
        path +=
            &format!("C{x:.1} {bend:.1} {next_x:.1} {bend:.1} {next_x:.1} {top:.1}V{bottom:.1}");
        (x, y) = (next_x, bottom);
    }
    canvas.stroke(&path, ARROW, 1.4);
    canvas.markup(format!(r#"<path d="M{x:.1} {y:.1}h-4l4 {HEAD}l4 -{HEAD}z" fill="{ARROW}"/>"#));
}

/// Where an arrow meets the box at its head, or at its tail. Those that share an edge of a box
/// are spread along it, in the order that keeps them from crossing.
fn port(layout: &Layout, arrow: usize, at_head: bool) -> f64 {
    let end = |arrow: usize| match layout.arrows[arrow][..] {
        [.., next, slot] if at_head => (slot, layout.slots[next].x),
        [slot, next, ..] => (slot, layout.slots[next].x),
        _ => unreachable!("an arrow has two ends"),
    };
    let (slot, toward) = end(arrow);
    let sharing: Vec<_> = (0..layout.arrows.len()).filter(|&other| end(other).0 == slot).collect();
    let place = sharing.iter().filter(|&&other| (end(other).1, other) < (toward, arrow)).count();
    let slot = &layout.slots[slot];
    slot.x + slot.size[0] * ((place + 1) as f64 / (sharing.len() + 1) as f64 - 0.5)
}

pub(super) fn dot(cards: &[Card]) -> String {
    let quote = |line: String| {
        let line = line.replace('\\', r"\\").replace('"', r#"\""#).replace('&', "&amp;");
        line.replace(char::is_control, " ") + r"\l"
    };
    let mut dot = String::from("digraph {\n");
    dot += "  node [shape=box, style=\"rounded,filled\", fontname=monospace];\n";
    for (i, card) in cards.iter().enumerate() {
        let ([fill, outline], label) =
            (colours(card.kind), String::from_iter(lines(card).map(quote)));
        dot += &format!("  n{i} [label=\"{label}\", fillcolor=\"{fill}\", color=\"{outline}\"];\n");
        card.inputs.iter().for_each(|input| dot += &format!("  n{input} -> n{i};\n"));
    }
    dot + "}\n"
}
