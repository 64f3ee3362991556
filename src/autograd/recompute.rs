//! Trading time for memory: the values that ops saved are dropped, and made again in backward.
//!
//! The graph itself is kept, so gradients reach whatever they would have reached.

use std::cell::RefCell;
use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::FxHashSet;

use super::node::Node;
use super::op::Saved;
use super::tensor::{State, WeakTensor};
use super::watch::{self, Event, OnExit, Phase};
use super::{Tensor, is_grad_enabled, with_grad_enabled};
use crate::array::shape::{self, Dims};
use crate::array::{Draw, record_draws, repeat_draws};

/// `body(inputs)`, but the graph keeps only the inputs, and backward runs `body` again for the
/// rest. This is `torch.utils.checkpoint`. [`nn::Recompute`](crate::nn::Recompute) does it for a layer.
///
/// The second run makes the same random draws, and sees parameters and buffers as the first did.
/// What it writes to them is undone, so BatchNorm's running averages move once. Otherwise `body`
/// must do the same each time: do not switch a model to `eval` before backward. Forward hooks fire
/// in both runs. `body` is kept until backward, so it must own what it uses, as through an `Arc`.
///
/// ```
/// use std::sync::Arc;
/// use forge::{autograd::recompute, prelude::*};
///
/// let block = Arc::new(TransformerEncoderLayer::new(16, 4, 64));
/// let (shared, x) = (block.clone(), Tensor::randn(&[2, 5, 16]));
/// let y = recompute(move |x| shared.forward(&x[0], &AttentionMask::causal()), &[&x]);
/// y.square().sum().backward();
/// assert!(block.linear1.weight.grad().is_some());
/// ```
#[track_caller]
pub fn recompute<R>(
    body: impl Fn(&[Tensor]) -> R + Send + Sync + 'static,
    inputs: &[&Tensor],
) -> R {
    let handles: Vec<Tensor> = inputs.iter().copied().cloned().collect();
    if !is_grad_enabled() {
        return body(&handles);
    }
    let inputs = handles.iter().map(watch::snapshot).collect();
    let ((result, log), draws) = record_draws(|| logged(|| body(&handles)));
    let segment = Arc::new(Segment {
        body: Box::new(move |inputs| drop(body(inputs))),
        inputs,
        draws,
        outside: log.outside.into_iter().filter(|(x, _)| x.upgrade().is_some()).collect(),
        ops: log.nodes.iter().map(signature).collect(),
        recomputed: Mutex::default(),
    });
    for (index, node) in log.nodes.iter().enumerate() {
        if let Some(saved) = node.state().saved.as_mut().filter(|saved| !saved.is_empty()) {
            *saved = Saved::dropped(Dropped { segment: segment.clone(), index });
        }
    }
    result
}

type Body = Box<dyn Fn(&[Tensor]) + Send + Sync>;

/// One call of [`recompute`], with all that is needed to repeat it.
struct Segment {
    body: Body,
    inputs: Vec<Tensor>,
    draws: Vec<Draw>,
    outside: Vec<(WeakTensor, State)>,
    ops: Vec<(&'static str, Dims)>,
    /// What each op saved in the second run, until its rule takes it.
    recomputed: Mutex<Vec<Option<Saved>>>,
}

/// Stands in for what op number `index` of a segment saved.
#[derive(Clone)]
pub(super) struct Dropped {
    segment: Arc<Segment>,
    index: usize,
}

impl Dropped {
    pub(super) fn recompute(&self) -> Saved {
        let lock = self.segment.recomputed.lock();
        let mut recomputed = lock.unwrap_or_else(PoisonError::into_inner);
        if recomputed.get(self.index).is_none_or(Option::is_none) {
            *recomputed = self.segment.run_again();
        }
        recomputed[self.index].take().expect("the op saved values in the first run")
    }
}

impl Segment {
    fn run_again(&self) -> Vec<Option<Saved>> {
        let mut present = Vec::new();
        for (tensor, then) in &self.outside {
            if let Some(tensor) = tensor.upgrade() {
                present.push((tensor.replace_state(then.clone()), tensor));
            }
        }
        let _restore = OnExit(|| present.drain(..).for_each(|(now, x)| _ = x.replace_state(now)));

        let inputs: Vec<Tensor> = self.inputs.iter().map(watch::snapshot).collect();
        let run = || with_grad_enabled(true, || (self.body)(&inputs));
        let ((), log) = repeat_draws(&self.draws, || logged(run));
        assert!(
            log.nodes.iter().map(signature).eq(self.ops.iter().cloned()),
            "recompute: the function ran other ops in backward than in forward: it must do the \
             same each time, so do not call train or eval in between",
        );
        log.nodes.iter().map(|node| node.state().saved.take()).collect()
    }
}

fn signature(node: &Node) -> (&'static str, Dims) {
    (node.op().map_or("", |op| op.name), shape::copied(node.shape()))
}

/// What one run of a function did.
#[derive(Default)]
struct Log {
    /// The nodes that it added to the graph, in order.
    nodes: Vec<Node>,
    /// The tensors that it used but did not compute, such as parameters, as it found them.
    outside: Vec<(WeakTensor, State)>,
    /// The ids of those, and of the tensors that it did compute.
    seen: FxHashSet<usize>,
}

thread_local! {
    /// One for each `recompute` that is running, since they may nest.
    static LOGS: RefCell<Vec<Log>> = const { RefCell::new(Vec::new()) };
}

fn logged<R>(body: impl FnOnce() -> R) -> (R, Log) {
    let depth = LOGS.with_borrow(Vec::len);
    LOGS.with_borrow_mut(|logs| logs.push(Log::default()));
    let _stop = OnExit(|| LOGS.with_borrow_mut(|logs| logs.truncate(depth)));
    let log_op = move |event: &Event| {
        if event.phase == Phase::Forward {
            event.inputs.iter().for_each(|input| note_use(input));
            LOGS.with_borrow_mut(|logs| {
                for output in event.outputs {
                    logs[depth].seen.insert(output.id());
                    logs[depth].nodes.extend(output.state().live_node().cloned());
                }
            });
        }
    };
    let result = watch::as_forward(|| watch::watch(log_op, body));
    (result, LOGS.with_borrow_mut(|logs| std::mem::take(&mut logs[depth])))
}

/// Remembers `tensor` as it is now, if a function under `recompute` has not met it before.
pub(super) fn note_use(tensor: &Tensor) {
    // A tensor may be written to while its thread exits, when the logs are gone.
    _ = LOGS.try_with(|logs| {
        for log in logs.borrow_mut().iter_mut() {
            if log.seen.insert(tensor.id()) {
                log.outside.push((tensor.downgrade(), tensor.state().clone()));
            }
        }
    });
}
