//! The tensor handle: a value, and its place in the graph.

use std::fmt;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::node::Node;
use crate::array::shape::{self, Dims};
use crate::array::{Array, DType, Element};

/// An array that can have a gradient.
///
/// A `Tensor` is a handle: a clone is the same tensor, and sees changes made to it in place.
/// Use [`detach`](Tensor::detach) for an independent copy.
///
/// ```
/// use forge::Tensor;
///
/// let x = Tensor::new([1.0f32, 2.0]).with_grad();
/// (&x * &x).sum().backward();
/// assert_eq!(x.grad().unwrap().to_vec::<f32>(), [2.0, 4.0]);
/// ```
#[derive(Clone)]
pub struct Tensor(Arc<Data>);

struct Data {
    /// Never changes, so it can be borrowed without the lock.
    shape: Dims,
    state: RwLock<State>,
}

pub(super) struct State {
    pub(super) value: Array,
    node: Option<Node>,
    /// A frozen leaf keeps its node, and so its gradient, but new ops do not link to it.
    frozen: bool,
}

impl State {
    pub(super) fn live_node(&self) -> Option<&Node> {
        self.node.as_ref().filter(|_| !self.frozen)
    }
}

impl Tensor {
    /// A tensor of an [`Array`], a `Vec` or a Rust array. It needs no gradient until asked to.
    ///
    /// The dtype is the elements' own, so `[1.0, 2.0]` is `f64`, and `[1.0f32, 2.0]` is `f32`.
    pub fn new(value: impl Into<Array>) -> Tensor {
        Tensor::with_node(value.into(), None)
    }

    pub(super) fn with_node(value: Array, node: Option<Node>) -> Tensor {
        let shape = shape::copied(value.shape());
        Tensor(Arc::new(Data { shape, state: RwLock::new(State { value, node, frozen: false }) }))
    }

    /// The present value. It shares storage until either is written to, so this is cheap.
    #[inline]
    pub fn value(&self) -> Array {
        self.state().value.clone()
    }

    /// The size of each dimension.
    pub fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    /// The size of one dimension. A negative `dim` counts from the end.
    #[track_caller]
    pub fn size(&self, dim: isize) -> usize {
        self.shape()[shape::existing_dim("size", dim, self.shape())]
    }

    /// The number of dimensions.
    pub fn ndim(&self) -> usize {
        self.shape().len()
    }

    /// The number of elements.
    pub fn numel(&self) -> usize {
        self.shape().iter().product()
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.state().value.dtype()
    }

    /// The only element, converted to `T`.
    #[track_caller]
    pub fn item<T: Element>(&self) -> T {
        self.state().value.item()
    }

    /// The element at `index`, converted to `T`.
    #[track_caller]
    pub fn get<T: Element>(&self, index: &[usize]) -> T {
        self.state().value.get(index)
    }

    /// The elements in row-major order, converted to `T`.
    pub fn to_vec<T: Element>(&self) -> Vec<T> {
        self.value().to_vec()
    }

    /// Whether both are handles to one tensor, as tied weights are.
    pub fn is_same(&self, other: &Tensor) -> bool {
        self.id() == other.id()
    }

    /// A number that no other living tensor has.
    pub(crate) fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// A new tensor with this value and no history.
    pub fn detach(&self) -> Tensor {
        Tensor::new(self.value())
    }

    /// Whether a backward pass will reach this tensor.
    pub fn requires_grad(&self) -> bool {
        self.state().live_node().is_some()
    }

    /// Whether no recorded op made this tensor. Backward leaves its gradients on leaves.
    pub fn is_leaf(&self) -> bool {
        self.state().node.as_ref().is_none_or(Node::is_leaf)
    }

    /// This tensor, now requiring a gradient.
    #[track_caller]
    pub fn with_grad(self) -> Tensor {
        self.set_requires_grad(true);
        self
    }

    /// Makes a leaf require a gradient, or freezes it.
    #[track_caller]
    pub fn set_requires_grad(&self, requires_grad: bool) {
        if requires_grad {
            self.dtype().check_float("requires_grad");
        } else {
            assert!(self.is_leaf(), "requires_grad: only a leaf can be frozen: use detach");
        }
        let mut state = self.state_mut();
        state.frozen = !requires_grad;
        match &state.node {
            Some(node) => node.state().refuses_grad = !requires_grad,
            None => state.node = requires_grad.then(|| Node::new(&state.value, None, None)),
        }
    }

    /// The sum of the gradients that backward passes have left here.
    pub fn grad(&self) -> Option<Tensor> {
        self.grad_value().map(Tensor::new)
    }

    pub(crate) fn grad_value(&self) -> Option<Array> {
        self.state().node.as_ref()?.state().grad.clone()
    }

    /// Replaces the gradient, or clears it.
    #[track_caller]
    pub fn set_grad(&self, grad: Option<Tensor>) {
        let grad = grad.map(|grad| grad.value().to(self.dtype()));
        let (shape, node) = (self.shape(), self.state().node.clone());
        match (node, grad) {
            (_, Some(grad)) if grad.shape() != shape => {
                panic!("set_grad: the gradient is {:?}, but the tensor is {shape:?}", grad.shape())
            }
            (Some(node), grad) => node.state().grad = grad,
            (None, grad) => assert!(grad.is_none(), "set_grad: call with_grad on the tensor first"),
        }
    }

    /// Makes backward leave a gradient here too, although this is not a leaf.
    #[track_caller]
    pub fn retain_grad(&self) {
        self.node_for("retain_grad").state().retains_grad = true;
    }

    #[track_caller]
    pub(super) fn node_for(&self, op: &str) -> Node {
        match self.state().live_node() {
            Some(node) => node.clone(),
            None => panic!(
                "{op}: the tensor does not require a gradient: compute it from a parameter or a \
                 tensor made with with_grad, outside no_grad"
            ),
        }
    }

    /// Changes the value in place, unseen by the graph. `change` must keep its shape and dtype.
    ///
    /// Values that the graph has saved are copies, so they stay as they were.
    pub(crate) fn update(&self, change: impl FnOnce(&mut Array)) {
        change(&mut self.state_mut().value);
    }

    /// Takes on the value and history of another tensor of the same shape and dtype.
    pub(super) fn replace_with(&self, other: &Tensor) {
        let (value, node) = (other.value(), other.state().node.clone());
        *self.state_mut() = State { value, node, frozen: false };
    }

    /// Converts a leaf and its gradient in place, so that every handle to it sees the change.
    pub(crate) fn convert_in_place(&self, dtype: DType) {
        let state = &mut *self.state_mut();
        if state.value.dtype() != dtype {
            state.value = state.value.to(dtype);
            if let Some(node) = &mut state.node {
                let grad = node.state().grad.take();
                *node = Node::new(&state.value, None, None);
                node.state().grad = grad.map(|grad| grad.to(dtype));
            }
        }
    }

    pub(super) fn state(&self) -> RwLockReadGuard<'_, State> {
        self.0.state.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn state_mut(&self) -> RwLockWriteGuard<'_, State> {
        self.0.state.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl From<Array> for Tensor {
    fn from(value: Array) -> Tensor {
        Tensor::new(value)
    }
}

impl From<Tensor> for Array {
    fn from(tensor: Tensor) -> Array {
        tensor.value()
    }
}

impl From<&Tensor> for Array {
    fn from(tensor: &Tensor) -> Array {
        tensor.value()
    }
}

/// Lets tensors, and the types that wrap one, stand to the right of an operator.
macro_rules! impl_operand {
    ($($type:ty),*) => {$(
        impl $crate::array::Operand<Tensor> for $type {
            fn own_dtype(&self) -> Option<$crate::array::DType> {
                Some(self.dtype())
            }

            fn into_operand(self, _: $crate::array::DType) -> Tensor {
                Tensor::clone(&self)
            }
        }
    )*};
}
pub(crate) use impl_operand;

impl_operand!(Tensor, &Tensor);

impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(&self.value(), f)
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(&self.value(), f)?;
        match self.state().live_node().map(Node::op) {
            Some(Some(op)) => write!(f, " (from {})", op.name),
            Some(None) => f.write_str(" (requires grad)"),
            None => Ok(()),
        }
    }
}
