//! The graph. Nodes point back at their inputs, and tensors point at their nodes.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::panic::Location;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use smallvec::SmallVec;

use super::Hooks;
use super::op::{Rule, Saved};
use crate::array::shape::{self, Dims};
use crate::array::{Array, DType};

/// A handle to one tensor's place in the graph. Cloning it is cheap, and gives the same node.
#[derive(Clone)]
pub(super) struct Node(Arc<Data>);

/// Tells nodes apart, even where their values are equal. It can be the key of a map or a set.
#[derive(Clone, Copy, Debug, Eq, PartialOrd, Ord, Hash)]
#[expect(clippy::derived_hash_with_manual_eq, reason = "`eq` compares what is hashed")]
pub(super) struct NodeId(usize);

thread_local! {
    /// Counts comparisons of ids and looks at inputs, so that tests need no clock to see how the
    /// cost of a walk grows.
    pub(super) static STEPS: Cell<usize> = const { Cell::new(0) };
}

fn count_step() {
    STEPS.set(STEPS.get().wrapping_add(1));
}

impl PartialEq for NodeId {
    fn eq(&self, other: &NodeId) -> bool {
        count_step();
        self.0 == other.0
    }
}

struct Data {
    shape: Dims,
    /// A `DType`. A leaf's changes when its module is converted.
    dtype: AtomicU8,
    /// `None` for a leaf: a tensor that the user made, rather than an op.
    op: Option<Op>,
    state: Mutex<NodeState>,
}

/// How a tensor was computed.
pub(super) struct Op {
    pub(super) name: &'static str,
    pub(super) location: &'static Location<'static>,
    /// `None` for an input that needs no gradient.
    pub(super) inputs: SmallVec<[Option<Node>; 2]>,
    pub(super) rule: Rule,
}

#[derive(Default)]
pub(super) struct NodeState {
    /// `None` once a backward pass has freed them.
    pub(super) saved: Option<Saved>,
    pub(super) grad: Option<Array>,
    pub(super) retains_grad: bool,
    pub(super) hooks: Option<Hooks>,
    /// Set on a leaf that was frozen, perhaps after a graph had linked to it.
    pub(super) refuses_grad: bool,
}

impl Node {
    pub(super) fn new(value: &Array, op: Option<Op>, saved: Option<Saved>) -> Node {
        let state = Mutex::new(NodeState { saved, ..NodeState::default() });
        Node(Arc::new(Data {
            shape: shape::copied(value.shape()),
            dtype: AtomicU8::new(value.dtype() as u8),
            op,
            state,
        }))
    }

    pub(super) fn id(&self) -> NodeId {
        NodeId(Arc::as_ptr(&self.0).addr())
    }

    pub(super) fn is_leaf(&self) -> bool {
        self.0.op.is_none()
    }

    /// The nodes that this one was computed from. In `x * x`, the node of `x` comes twice.
    pub(super) fn inputs(&self) -> impl Iterator<Item = &Node> {
        count_step();
        self.0.op.iter().flat_map(|op| op.inputs.iter().flatten())
    }

    pub(super) fn op(&self) -> Option<&Op> {
        self.0.op.as_ref()
    }

    pub(super) fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    pub(super) fn dtype(&self) -> DType {
        DType::ALL[usize::from(self.0.dtype.load(Ordering::Relaxed))]
    }

    /// Converts a leaf's gradient, and those that will reach it from graphs recorded earlier.
    pub(super) fn convert(&self, dtype: DType) {
        self.0.dtype.store(dtype as u8, Ordering::Relaxed);
        let grad = &mut self.state().grad;
        *grad = grad.take().map(|grad| grad.to(dtype));
    }

    pub(super) fn state(&self) -> MutexGuard<'_, NodeState> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Shows the node alone, as its inputs may go back a million nodes.
impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let name = self.op().map_or("leaf", |op| op.name);
        write!(f, "{name} {:?} {:?}", self.shape(), self.id())
    }
}

/// Dropping a node drops its inputs, and theirs, which in a long chain would overflow the stack.
/// Past a modest depth we leave the rest for the outermost drop to finish in a loop.
impl Drop for Data {
    fn drop(&mut self) {
        const MAX_DEPTH: usize = 64;
        thread_local! {
            static DEPTH: Cell<usize> = const { Cell::new(0) };
            static POSTPONED: RefCell<Vec<(Option<Saved>, Op)>> = const { RefCell::new(Vec::new()) };
        }

        let Some(op) = self.op.take() else { return };
        // Saved values can lead to other nodes too, through the inputs of a `recompute`.
        let state = self.state.get_mut().unwrap_or_else(PoisonError::into_inner);
        let links = (state.saved.take(), op);
        let depth = DEPTH.get();
        if depth == MAX_DEPTH {
            // While the thread exits the list may be gone. Leaking is then better than recursing.
            let mut links = Some(links);
            _ = POSTPONED.try_with(|list| list.borrow_mut().extend(links.take()));
            return std::mem::forget(links);
        }
        DEPTH.set(depth + 1);
        drop(links);
        if depth == 0 {
            while let Ok(Some(links)) = POSTPONED.try_with(|list| list.borrow_mut().pop()) {
                drop(links);
            }
        }
        DEPTH.set(depth);
    }
}
