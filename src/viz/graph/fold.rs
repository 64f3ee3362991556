//! Making a large graph small enough to read.
//!
//! A fold is always a run of steps that were next to each other in time, so folding cannot make a
//! cycle. A module's run goes from the first use of its parameters to the last.

use std::ops::Range;

use super::Graph;
use super::card::{Card, Kind};
use super::trace::Step;

/// Steps that share a box. It shows the value of the last.
struct Fold {
    steps: Range<usize>,
    /// `None` for the steps that were too early to fit.
    module: Option<String>,
}

/// The cards to draw: each after its inputs, and the result last.
pub(super) fn cards(graph: &Graph) -> Vec<Card> {
    let (steps, most) = (&graph.steps, graph.max_boxes.max(1));
    let owners: Vec<_> = steps.iter().map(|step| owner(steps, step)).collect();
    let mut depth = owners.iter().flatten().map(|path| path.split('.').count()).max().unwrap_or(0);
    let mut folds = Vec::new();
    loop {
        let hosts = hosts(steps, &folds);
        let shown: Vec<_> = (0..steps.len()).filter(|&i| hosts[i] == i).collect();
        if shown.len() <= most {
            return build(graph, &folds, &hosts);
        }
        if depth > 0 {
            folds = by_module(&owners, depth);
            depth -= 1;
        } else {
            let mut end = shown[shown.len() - most] + 1;
            // Take whole modules, and end on an op.
            while steps[end - 1].op.is_none() || folds.iter().any(|f| splits(f, end)) {
                end += 1;
            }
            folds.retain(|fold| fold.steps.start >= end);
            folds.insert(0, Fold { steps: 0..end, module: None });
        }
    }
}

fn splits(fold: &Fold, position: usize) -> bool {
    fold.steps.start < position && position < fold.steps.end
}

/// The module whose parameter or buffer `step` is or uses, even if transposed or reshaped first.
fn owner<'a>(steps: &'a [Step], step: &'a Step) -> Option<&'a str> {
    let through_view = |input: &'a Step| match input.op {
        Some("permute" | "reshape" | "flatten" | "unsqueeze") => &steps[input.inputs[0]],
        _ => input,
    };
    let inputs = step.inputs.iter().map(|&input| through_view(&steps[input]));
    inputs.chain([step]).find_map(|step| step.owner.as_deref())
}

/// A fold for each run of steps whose owners' paths agree in their first `depth` parts.
fn by_module(owners: &[Option<&str>], depth: usize) -> Vec<Fold> {
    let mut folds: Vec<Fold> = Vec::new();
    for (i, path) in owners.iter().enumerate() {
        let Some(path) = path else { continue };
        let module = Some(path.split('.').take(depth).collect::<Vec<_>>().join("."));
        match folds.last_mut() {
            Some(fold) if fold.module == module => fold.steps.end = i + 1,
            _ => folds.push(Fold { steps: i..i + 1, module }),
        }
    }
    folds
}

/// For each step, the step whose box it is in.
fn hosts(steps: &[Step], folds: &[Fold]) -> Vec<usize> {
    let mut hosts: Vec<_> = (0..steps.len()).collect();
    // The model's input stays outside its modules, as does any tensor that the user has named.
    // The other constants are a module's own business, such as its masks.
    let is_given = |step: &Step| step.op.is_none() && step.owner.is_none();
    let input = steps.iter().position(|step| is_given(step) && step.tensor.ndim() > 0);
    for fold in folds {
        for i in fold.steps.clone() {
            let stays_outside = input == Some(i) || is_given(&steps[i]) && steps[i].name.is_some();
            if !stays_outside || fold.module.is_none() {
                hosts[i] = fold.steps.end - 1;
            }
        }
    }
    hosts
}

fn build(graph: &Graph, folds: &[Fold], hosts: &[usize]) -> Vec<Card> {
    let (mut cards, mut card_of) = (Vec::new(), Vec::new());
    for (i, step) in graph.steps.iter().enumerate() {
        card_of.push(cards.len());
        if hosts[i] == i {
            cards.push(Card::of(step));
        }
    }
    for fold in folds {
        let card = &mut cards[card_of[fold.steps.end - 1]];
        card.kind = Kind::Folded;
        card.title = fold.module.clone().unwrap_or_else(|| {
            let ops = graph.steps[fold.steps.clone()].iter().filter(|step| step.op.is_some());
            format!("{} earlier ops", ops.count())
        });
        if let Some(about) = fold.module.as_ref().and_then(|path| graph.modules.get(path)) {
            card.rows.insert(0, ("", about.clone()));
        }
    }
    for (i, step) in graph.steps.iter().enumerate() {
        for &input in &step.inputs {
            let (from, to) = (card_of[hosts[input]], card_of[hosts[i]]);
            let is_folded = [from, to].iter().any(|&card| cards[card].kind == Kind::Folded);
            if from != to && !(is_folded && cards[to].inputs.contains(&from)) {
                cards[to].inputs.push(from);
            }
        }
    }
    cards
}
