//! Recording the ops that a piece of code runs.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use crate::array::Array;
use crate::autograd::watch::{Event, Identity, snapshot, watch};
use crate::autograd::{Phase, Tensor};

/// One tensor of the computation.
pub(super) struct Step {
    /// `None` for a tensor that came from outside.
    pub(super) op: Option<&'static str>,
    /// The positions of earlier steps.
    pub(super) inputs: Vec<usize>,
    pub(super) identity: Identity,
    /// The tensor as it was at the time.
    pub(super) tensor: Tensor,
    pub(super) grad: Option<Array>,
    pub(super) name: Option<String>,
    /// For a parameter or a buffer, the path of its module.
    pub(super) owner: Option<String>,
    /// While this lives, no new tensor can be given the same identity.
    _original: Tensor,
}

/// The steps that `body`'s result was computed from, in the order in which they were first seen.
pub(super) fn steps(body: impl FnOnce() -> Tensor) -> Vec<Step> {
    // LIBRARY ONLY: a picture shows what an op is made of.
    let _plain = crate::tuned::PlainPaths::start();
    let shared = Rc::new(RefCell::new(Recorder::default()));
    let recorder = shared.clone();
    let result = watch(move |event| recorder.borrow_mut().record(event), body);
    let mut recorder = shared.take();
    let last = recorder.position_of(&result);
    recorder.steps.truncate(last + 1);
    without_dead_ends(recorder.steps)
}

#[derive(Default)]
struct Recorder {
    steps: Vec<Step>,
    positions: HashMap<Identity, usize>,
}

impl Recorder {
    fn record(&mut self, event: &Event) {
        if let (Phase::Forward, [output]) = (event.phase, event.outputs) {
            let inputs = event.inputs.iter().map(|input| self.position_of(input)).collect();
            self.add(output, Some(event.op), inputs);
        }
    }

    fn position_of(&mut self, tensor: &Tensor) -> usize {
        // We hold the old value, so a tensor that was written to since has moved to new storage.
        let is_unchanged =
            |&i: &usize| self.steps[i].tensor.value().shares_storage(&tensor.value());
        let known = self.positions.get(&Identity::of(tensor)).copied();
        let current = known.filter(|i| tensor.requires_grad() || is_unchanged(i));
        current.unwrap_or_else(|| self.add(tensor, None, Vec::new()))
    }

    fn add(&mut self, tensor: &Tensor, op: Option<&'static str>, inputs: Vec<usize>) -> usize {
        let (identity, position) = (Identity::of(tensor), self.steps.len());
        self.positions.insert(identity, position);
        self.steps.push(Step {
            op,
            inputs,
            identity,
            tensor: snapshot(tensor),
            grad: None,
            name: None,
            owner: None,
            _original: tensor.clone(),
        });
        position
    }
}

/// Only the steps that the last one depends on.
fn without_dead_ends(steps: Vec<Step>) -> Vec<Step> {
    let mut is_used = vec![false; steps.len()];
    is_used[steps.len() - 1] = true;
    for (i, step) in steps.iter().enumerate().rev() {
        if is_used[i] {
            step.inputs.iter().for_each(|&input| is_used[input] = true);
        }
    }
    let (mut kept, mut new_positions) = (Vec::new(), Vec::new());
    for (mut step, is_used) in steps.into_iter().zip(is_used) {
        new_positions.push(kept.len());
        if is_used {
            step.inputs.iter_mut().for_each(|input| *input = new_positions[*input]);
            kept.push(step);
        }
    }
    kept
}
