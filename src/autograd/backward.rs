//! The backward pass: the chain rule, applied from a result back to the leaves.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};

use smallvec::SmallVec;

use super::node::{Node, NodeId, Op};
use super::op::{Context, Saved};
use super::pieces::Pieces;
use super::watch::{self, Phase};
use super::{Hooks, Tensor, is_grad_enabled, with_grad_enabled};
use crate::array::{Array, shape};

/// Every node that `root` was computed from, and `root` itself, each exactly once.
///
/// A node must come before all of its `inputs()`, so `root` is first; any such order will do.
/// Tell nodes apart by `id()`. The graph may be a million nodes deep, so do not recurse, and it may
/// have far more paths than nodes, so do not follow each path. The work must grow in proportion to
/// the number of nodes and links, whatever the shape of the graph: never search a list for a node.
// EXERCISE topological_order
pub(super) fn topological_order(root: &Node) -> Vec<Node> {
    // `FxHashMap` is a `HashMap` with a cheaper hash.
    let mut uses_left = rustc_hash::FxHashMap::<NodeId, usize>::default();
    let mut unexplored = vec![root];
    while let Some(node) = unexplored.pop() {
        for input in node.inputs() {
            let uses = uses_left.entry(input.id()).or_default();
            *uses += 1;
            if *uses == 1 {
                unexplored.push(input);
            }
        }
    }

    // A node is ready once everything that uses it has been placed.
    let mut order = Vec::new();
    let mut ready = vec![root];
    while let Some(node) = ready.pop() {
        order.push(node.clone());
        for input in node.inputs() {
            let uses = uses_left.entry(input.id()).or_default();
            *uses -= 1;
            if *uses == 0 {
                ready.push(input);
            }
        }
    }
    order
}

/// A tensor's gradient after one more contribution. `so_far` is `None` before the first.
///
/// Either argument may be in use elsewhere, so neither may be changed in place. Use tensor ops,
/// so that second derivatives work.
// EXERCISE accumulate
pub(super) fn accumulate(so_far: Option<Tensor>, contribution: Tensor) -> Tensor {
    match so_far {
        Some(so_far) => so_far + contribution,
        None => contribution,
    }
}

/// Carries gradients through the nodes of a `topological_order`. `seed` is that of the first.
///
/// Keep each node's gradient aside until its turn, joining contributions with `accumulate`. Then:
/// - for a leaf (`is_leaf()`), and only a leaf, call `pass.store(node, grad)` once;
/// - for any other node, `pass.apply_rule(node, &grad)` gives a contribution for each of its inputs
///   that wants one, as pairs of that input's node and a tensor.
///
/// Skip a node that no contribution has reached. The work must grow in proportion to the number of
/// nodes and links, so find a node's gradient by its `id()` in a map, and never search for it.
// EXERCISE propagate
fn propagate(order: &[Node], seed: Tensor, pass: &mut Pass) {
    let mut pending = rustc_hash::FxHashMap::from_iter([(order[0].id(), seed)]);
    for node in order {
        let Some(grad) = pending.remove(&node.id()) else { continue };
        if node.is_leaf() {
            pass.store(node, grad);
            continue;
        }
        for (input, contribution) in pass.apply_rule(node, &grad) {
            let total = accumulate(pending.remove(&input.id()), contribution);
            pending.insert(input.id(), total);
        }
    }
}

/// The gradient of a tensor of `shape`, from `grad`, which has the shape it was broadcast to.
///
/// Each element was used once for every copy that broadcasting made, so their gradients add up.
/// The result has exactly `shape`. Use tensor ops such as `sum_dim` and `reshape`, and beware that
/// `sum_dim` takes an empty list to mean all dims.
// EXERCISE unbroadcast
fn unbroadcast(grad: &Tensor, shape: &[usize]) -> Tensor {
    let new_dims = grad.ndim() - shape.len();
    let copied = |&dim: &usize| dim < new_dims || shape[dim - new_dims] != grad.shape()[dim];
    let dims: Vec<isize> = (0..grad.ndim()).filter(copied).map(|dim| dim as isize).collect();
    if dims.is_empty() { grad.clone() } else { grad.sum_dim(dims, false).reshape(shape) }
}

/// One backward pass: where its gradients go, and whether it frees the graph.
#[derive(Debug)]
struct Pass {
    retain_graph: bool,
    /// `None` if gradients are to be left on the leaves.
    targets: Option<Targets>,
    pieces: Pieces,
}

#[derive(Debug)]
struct Targets {
    grads: HashMap<NodeId, Option<Tensor>>,
    /// The targets, and the nodes computed from them. No other gradient is worth computing.
    needed: HashSet<NodeId>,
}

impl Pass {
    fn store(&mut self, node: &Node, grad: Tensor) {
        let mut grad = self.pieces.take(node, &grad).unwrap_or(grad);
        let hooks = {
            let state = node.state();
            state.hooks.clone().filter(|_| !state.refuses_grad)
        };
        if let Some(hooks) = hooks {
            grad = run_hooks(&hooks, node, &grad);
        }
        self.keep_grad(node, &grad);
    }

    /// Leaves a finished gradient where the caller will look for it.
    fn keep_grad(&mut self, node: &Node, grad: &Tensor) {
        match &mut self.targets {
            Some(targets) => {
                if let Some(slot) = targets.grads.get_mut(&node.id()) {
                    *slot = Some(watch::snapshot(grad));
                }
            }
            None => {
                let mut state = node.state();
                if !state.refuses_grad {
                    let so_far = state.grad.take().map(Tensor::new);
                    state.grad = Some(accumulate(so_far, Tensor::new(grad.value())).value());
                }
            }
        }
    }

    fn apply_rule(&mut self, node: &Node, grad: &Tensor) -> SmallVec<[(Node, Tensor); 3]> {
        let op = node.op().expect("a leaf has no rule to apply");
        let (hooks, retains_grad) = {
            let state = node.state();
            (state.hooks.clone(), state.retains_grad)
        };
        let mut own_grad = self.pieces.take(node, grad);
        if let Some(hooks) = hooks {
            own_grad = Some(run_hooks(&hooks, node, own_grad.as_ref().unwrap_or(grad)));
        }
        let grad = own_grad.as_ref().unwrap_or(grad);
        if self.targets.is_some() || retains_grad {
            self.keep_grad(node, grad);
        }

        let is_needed =
            |node: &Node| self.targets.as_ref().is_none_or(|t| t.needed.contains(&node.id()));
        if !node.inputs().any(is_needed) {
            return SmallVec::new();
        }
        let ctx = Context {
            node,
            op,
            saved: &self.saved_values(node, op).restored(),
            is_needed: &is_needed,
            owns_grad: own_grad.is_some(),
            piece: Cell::new(None),
            refuses_second_derivatives: Cell::new(false),
        };
        let mut grads = (op.rule)(grad, &ctx);
        if ctx.refuses_second_derivatives.get() && is_grad_enabled() {
            grads.iter_mut().flatten().for_each(|x| *x = ctx.undifferentiable(x, grad));
        }
        if let (Some(piece), Some(Some(input))) = (ctx.piece.take(), op.inputs.first()) {
            grads[0] = self.pieces.add(input, piece);
        }

        let mut contributions = SmallVec::<[_; 3]>::new();
        for (input, grad) in op.inputs.iter().zip(grads) {
            if let (Some(input), Some(grad)) =
                (input.as_ref().filter(|input| is_needed(input)), grad)
            {
                contributions.push((input.clone(), fitted(op, grad, input)));
            }
        }
        let outputs: SmallVec<[_; 3]> = contributions.iter().map(|(_, grad)| grad).collect();
        watch::report(op.name, Phase::Backward, op.location, &[grad], &outputs);
        drop(outputs);
        contributions
    }

    fn saved_values(&self, node: &Node, op: &Op) -> Saved {
        let saved = &mut node.state().saved;
        let keep = self.retain_graph || saved.as_ref().is_some_and(Saved::is_empty);
        (if keep { saved.clone() } else { saved.take() }).unwrap_or_else(|| {
            panic!(
                "backward: an earlier backward freed the values that {} saved at {}: run the \
                 forward pass again, or use Backward::of(..).retain_graph(true)",
                op.name, op.location,
            )
        })
    }
}

/// A node's gradient after its hooks, as a tensor that nobody else holds.
fn run_hooks(hooks: &Hooks, node: &Node, grad: &Tensor) -> Tensor {
    let grad = hooks.run(watch::snapshot(grad));
    let (given, wanted) = (grad.shape(), node.shape());
    assert!(given == wanted, "register_hook: a hook gave {given:?} for a gradient of {wanted:?}");
    watch::snapshot(&grad.to(node.dtype()))
}

/// A rule's result, in the shape and dtype of the input that it is for.
fn fitted(op: &Op, grad: Tensor, input: &Node) -> Tensor {
    let (given, wanted) = (grad.shape(), input.shape());
    if given == wanted && grad.dtype() == input.dtype() {
        return grad;
    }
    assert!(
        shape::broadcast_shapes(given, wanted).is_some_and(|shape| *shape == *given),
        "{}: its rule gave a gradient of shape {given:?} for an input of shape {wanted:?}",
        op.name,
    );
    unbroadcast(&grad, wanted).to(input.dtype())
}

/// A backward pass with options. [`Tensor::backward`] and [`grad`] are the common cases.
///
/// ```
/// use forge::{Tensor, autograd::Backward};
///
/// let x = Tensor::new([1.0, 2.0]).with_grad();
/// let y = x.square();
/// Backward::of(&y).seed(&Tensor::new([1.0, 0.0])).retain_graph(true).run();
/// y.sum().backward();
/// assert_eq!(x.grad().unwrap().to_vec::<f64>(), [4.0, 4.0]);
/// ```
#[must_use = "nothing happens until `run` or `grad` is called"]
pub struct Backward {
    root: Tensor,
    seed: Option<Tensor>,
    retain_graph: bool,
    create_graph: bool,
}

impl Backward {
    /// A pass that starts at `root`.
    pub fn of(root: &Tensor) -> Backward {
        Backward { root: root.clone(), seed: None, retain_graph: false, create_graph: false }
    }

    /// The gradient of the root. It is needed unless the root is a single number.
    pub fn seed(self, seed: &Tensor) -> Backward {
        Backward { seed: Some(seed.clone()), ..self }
    }

    /// Keeps the saved values, so that another pass can go through the same graph.
    pub fn retain_graph(self, retain_graph: bool) -> Backward {
        Backward { retain_graph, ..self }
    }

    /// Records the pass itself, so that the results of [`grad`](Self::grad) can be differentiated.
    /// This retains the graph too.
    pub fn create_graph(self, create_graph: bool) -> Backward {
        Backward { create_graph, ..self }
    }

    /// Adds to the gradient of every leaf that the root was computed from.
    #[track_caller]
    pub fn run(self) {
        assert!(!self.create_graph, "backward: gradients left on leaves have no graph: use `grad`");
        self.through(&topological_order(&self.root.node_for("backward")), None);
    }

    /// The gradients of `inputs`, or zeros for those that the root does not depend on. No tensor's
    /// own gradient changes.
    #[track_caller]
    pub fn grad(self, inputs: &[&Tensor]) -> Vec<Tensor> {
        let order = topological_order(&self.root.node_for("grad"));
        let mut ids = Vec::new();
        for input in inputs {
            ids.push(input.node_for("grad").id());
        }
        let mut needed: HashSet<_> = ids.iter().copied().collect();
        for node in order.iter().rev() {
            if node.inputs().any(|input| needed.contains(&input.id())) {
                needed.insert(node.id());
            }
        }
        let grads = ids.iter().map(|&id| (id, None)).collect();
        let found =
            self.through(&order, Some(Targets { grads, needed })).expect("we gave targets").grads;
        let grad =
            |(id, input): (_, &&Tensor)| found[id].clone().unwrap_or_else(|| input.zeros_like());
        ids.iter().zip(inputs).map(grad).collect()
    }

    #[track_caller]
    fn through(&self, order: &[Node], targets: Option<Targets>) -> Option<Targets> {
        let shape = self.root.shape();
        let seed = match &self.seed {
            Some(seed) if seed.shape() == shape => seed.to(self.root.dtype()),
            Some(seed) => {
                panic!("backward: the seed is {:?}, but the root is {shape:?}", seed.shape())
            }
            None if self.root.numel() == 1 => Tensor::new(Array::ones_like(&self.root.value())),
            None => panic!(
                "backward: the root is {shape:?}, not one number: sum it, or use backward_with"
            ),
        };
        let mut pass = Pass {
            retain_graph: self.retain_graph || self.create_graph,
            targets,
            pieces: Pieces::default(),
        };
        watch::as_backward(|| {
            with_grad_enabled(self.create_graph, || propagate(order, seed, &mut pass))
        });
        pass.targets
    }
}

impl Tensor {
    /// Adds the gradient of this single number to each leaf that it was computed from, and frees
    /// the values that the graph saved.
    #[track_caller]
    pub fn backward(&self) {
        Backward::of(self).run();
    }

    /// [`backward`](Self::backward) from a tensor of any shape, whose own gradient is `seed`.
    #[track_caller]
    pub fn backward_with(&self, seed: &Tensor) {
        Backward::of(self).seed(seed).run();
    }
}

/// The gradients of a single number with respect to `inputs`. They can be differentiated again.
/// If they need not be, `Backward::of(output).grad(inputs)` is faster.
///
/// ```
/// use forge::{Tensor, autograd::grad};
///
/// let x = Tensor::scalar(2.0).with_grad();
/// let slope = grad(&x.pow(3), &[&x]).remove(0);
/// let curvature = grad(&slope, &[&x]).remove(0);
/// assert_eq!([slope.item::<f64>(), curvature.item()], [12.0, 12.0]);
/// ```
#[track_caller]
pub fn grad(output: &Tensor, inputs: &[&Tensor]) -> Vec<Tensor> {
    Backward::of(output).create_graph(true).grad(inputs)
}
