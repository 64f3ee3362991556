//! What one box of the picture says.

use super::trace::Step;
use crate::array::{Array, DType};
use crate::viz::text::{finite_range, number};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// A tensor from outside that needs no gradient.
    Constant,
    /// A tensor from outside that needs one.
    Parameter,
    Op,
    /// Many steps in one box.
    Folded,
}

pub(super) struct Card {
    pub(super) kind: Kind,
    pub(super) title: String,
    /// Empty for a single number.
    pub(super) shape: String,
    /// A label, which may be empty, and its text.
    pub(super) rows: Vec<(&'static str, String)>,
    /// The positions of earlier cards.
    pub(super) inputs: Vec<usize>,
}

impl Card {
    /// A card with no inputs yet.
    pub(super) fn of(step: &Step) -> Card {
        let value = step.tensor.value();
        let kind = match step.op {
            Some(_) => Kind::Op,
            None if step.tensor.requires_grad() => Kind::Parameter,
            None => Kind::Constant,
        };
        let mut rows = vec![("value", summary(&value))];
        rows.extend(step.grad.iter().map(|grad| ("grad", summary(grad))));
        let title = match (&step.name, step.op) {
            (Some(name), Some(op)) => format!("{name} = {op}"),
            (Some(name), None) => name.clone(),
            (None, Some(op)) => op.into(),
            (None, None) if kind == Kind::Parameter => "leaf".into(),
            (None, None) if value.ndim() == 0 => rows.remove(0).1,
            (None, None) => "input".into(),
        };
        let shape = if value.ndim() == 0 { String::new() } else { format!("{:?}", value.shape()) };
        Card { kind, title, shape, rows, inputs: Vec::new() }
    }
}

/// A few elements in full, with `;` between rows, and many as their range.
fn summary(array: &Array) -> String {
    const MOST_LISTED: usize = 4;
    let values = array.to_vec::<f64>();
    let show = |x: f64, digits| match array.dtype() {
        DType::Bool => (x != 0.0).to_string(),
        _ => number(x, digits),
    };
    match (array.shape(), values.len()) {
        ([], _) => show(values[0], 4),
        (_, 0) => "[]".into(),
        ([.., width], ..=MOST_LISTED) => {
            let row = |row: &[f64]| row.iter().map(|&x| show(x, 3)).collect::<Vec<_>>().join(", ");
            format!("[{}]", values.chunks(*width).map(row).collect::<Vec<_>>().join("; "))
        }
        _ => {
            let range = finite_range(values.iter().copied());
            let range = range.map(|(low, high)| match low == high {
                true => show(low, 3) + " …",
                false => format!("{} … {}", show(low, 3), show(high, 3)),
            });
            let nan = values.iter().any(|x| x.is_nan()).then(|| "NaN".into());
            let infinity = values.iter().find(|x| x.is_infinite()).map(f64::to_string);
            [range, infinity, nan].into_iter().flatten().collect::<Vec<_>>().join(", ")
        }
    }
}
