//! The tensor handle: a value, and its place in the graph.

use std::fmt;
use std::panic::Location;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard, Weak};

use super::lost_write::{self, Alias, WriteCheck};
use super::node::Node;
use super::{HookHandle, recompute};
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
    write_check: WriteCheck,
}

impl Drop for Data {
    #[inline]
    fn drop(&mut self) {
        if let Some(alias) = self.write_check.unread_alias() {
            let state = self.state.get_mut().unwrap_or_else(PoisonError::into_inner);
            if let Some(location) = state.last_write {
                lost_write::report(alias, location);
            }
        }
    }
}

/// A handle that does not keep its tensor alive.
pub(super) struct WeakTensor(Weak<Data>);

impl WeakTensor {
    pub(super) fn upgrade(&self) -> Option<Tensor> {
        self.0.upgrade().map(Tensor)
    }
}

#[derive(Clone)]
pub(super) struct State {
    pub(super) value: Array,
    node: Option<Node>,
    /// A frozen leaf keeps its node, and so its gradient, but new ops do not link to it.
    frozen: bool,
    last_write: Option<&'static Location<'static>>,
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
        let state = RwLock::new(State { value, node, frozen: false, last_write: None });
        Tensor(Arc::new(Data { shape, state, write_check: WriteCheck::default() }))
    }

    /// This new tensor, which will report a write to it that nobody reads.
    #[inline]
    pub(super) fn into_alias(self, alias: Alias) -> Tensor {
        self.0.write_check.set_alias(alias);
        self
    }

    /// Notes that the caller has just written to this tensor.
    #[track_caller]
    pub(super) fn note_write(&self) {
        self.state_mut().last_write = Some(Location::caller());
        self.0.write_check.note_write();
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

    pub(super) fn downgrade(&self) -> WeakTensor {
        WeakTensor(Arc::downgrade(&self.0))
    }

    /// A new tensor with this value and no history. A write to it does not change this one.
    pub fn detach(&self) -> Tensor {
        recompute::note_use(self);
        Tensor::new(self.value()).into_alias(Alias::Detached)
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

    /// The sum of the gradients that backward passes have left here. It is a copy: to change the
    /// gradient, use [`set_grad`](Self::set_grad).
    pub fn grad(&self) -> Option<Tensor> {
        self.grad_value().map(|grad| Tensor::new(grad).into_alias(Alias::Gradient))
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

    /// Shows `hook` this tensor's gradient in each backward pass, once it is complete. If the hook
    /// returns a tensor, backward goes on with that instead. A tensor that needs no gradient
    /// refuses with a panic, since its hook could never fire.
    ///
    /// ```
    /// let x = forge::Tensor::new([1.0, 5.0]).with_grad();
    /// x.register_hook(|grad| Some(grad.clamp(-3, 3)));
    /// x.square().sum().backward();
    /// assert_eq!(x.grad().unwrap().to_vec::<f64>(), [2.0, 3.0]);
    /// ```
    #[track_caller]
    pub fn register_hook(
        &self,
        hook: impl Fn(&Tensor) -> Option<Tensor> + Send + Sync + 'static,
    ) -> HookHandle {
        self.node_for("register_hook").state().hooks.get_or_insert_default().add(Arc::new(hook))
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
        recompute::note_use(self);
        change(&mut self.state_mut().value);
    }

    /// Takes the place in the graph of `result`, which an op has just made from this tensor.
    pub(super) fn take_history(&self, result: &Tensor) {
        let node = result.state().node.clone();
        if node.is_some() {
            let mut state = self.state_mut();
            (state.node, state.frozen) = (node, false);
        }
    }

    /// Replaces the value and the history, and returns the old ones.
    pub(super) fn replace_state(&self, state: State) -> State {
        std::mem::replace(&mut self.state_mut(), state)
    }

    /// Converts a tensor and its gradient in place, so that every handle to it sees the change.
    pub(crate) fn convert_in_place(&self, dtype: DType) {
        if !self.is_leaf() {
            let converted = super::with_grad_enabled(true, || self.to(dtype)).state().clone();
            self.replace_state(converted);
            return;
        }
        let mut state = self.state_mut();
        state.value = state.value.to(dtype);
        if let Some(node) = &state.node {
            node.convert(dtype);
        }
    }

    pub(super) fn state(&self) -> RwLockReadGuard<'_, State> {
        self.0.write_check.note_read();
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
