//! Defining an op: its value, what it keeps, and its derivative rule.

use std::cell::Cell;
use std::fmt;

use smallvec::SmallVec;

use super::node::{Node, Op};
use super::pieces::Piece;
use super::recompute::Dropped;
use super::watch::{self, Phase};
use super::{Tensor, is_grad_enabled};
use crate::array::Array;
use crate::notice;

/// The values that an op's rule will read. The rest are freed as soon as the program drops them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Keep {
    /// The rule needs only the gradient and shapes.
    Nothing,
    /// The input at this position.
    Input(usize),
    /// Every input.
    Inputs,
    /// The result.
    Output,
    /// Every input, and the result.
    All,
}

/// One gradient for each input, or `None` where there is none.
pub(super) type Grads = SmallVec<[Option<Tensor>; 3]>;
pub(super) type Rule = Box<dyn Fn(&Tensor, &Context) -> Grads + Send + Sync>;

/// Copies of the kept values, so a later write to a tensor cannot change a gradient.
#[derive(Clone, Default)]
pub(super) struct Saved {
    inputs: Vec<Option<Array>>,
    output: Option<Array>,
    /// Set in place of the values, if they are to be computed again.
    dropped: Option<Dropped>,
}

impl Saved {
    fn new(keep: Keep, inputs: &[&Tensor], output: &Array) -> Saved {
        let kept = |i| !matches!(keep, Keep::Input(only) if only != i);
        let inputs = if matches!(keep, Keep::Nothing | Keep::Output) { &[] } else { inputs };
        Saved {
            inputs: inputs.iter().enumerate().map(|(i, x)| kept(i).then(|| x.value())).collect(),
            output: matches!(keep, Keep::Output | Keep::All).then(|| output.clone()),
            dropped: None,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.inputs.is_empty() && self.output.is_none() && self.dropped.is_none()
    }

    pub(super) fn dropped(dropped: Dropped) -> Saved {
        Saved { dropped: Some(dropped), ..Saved::default() }
    }

    /// These values, computed again if they were dropped.
    #[inline]
    pub(super) fn restored(mut self) -> Saved {
        while let Some(dropped) = &self.dropped {
            self = dropped.recompute();
        }
        self
    }
}

impl Tensor {
    /// Makes the result of an op, ours or yours.
    ///
    /// `rule` is given the gradient of the result, and returns one for each input: all as `Tensor`,
    /// or all as `Option<Tensor>`. Backward sums each over any dims that its input was broadcast
    /// along, and converts it to the input's dtype. Write the rule in tensor ops, on the values
    /// from its [`Context`], and second derivatives work too.
    ///
    /// ```
    /// use forge::autograd::{Keep, gradgradcheck};
    /// use forge::Tensor;
    ///
    /// fn cube(x: &Tensor) -> Tensor {
    ///     let y = x.value().pow(3);
    ///     Tensor::from_op("cube", y, [x], Keep::Inputs, |grad, ctx| [grad * 3.0 * ctx.input(0).square()])
    /// }
    /// gradgradcheck(|x| cube(&x[0]), &[Tensor::new([0.5, -2.0])]).unwrap();
    /// ```
    #[track_caller]
    pub fn from_op<const N: usize, G: Into<Option<Tensor>>>(
        name: &'static str,
        value: Array,
        inputs: [&Tensor; N],
        keep: Keep,
        rule: impl Fn(&Tensor, &Context) -> [G; N] + Send + Sync + 'static,
    ) -> Tensor {
        let rule: Rule =
            Box::new(move |grad, ctx| rule(grad, ctx).into_iter().map(G::into).collect());
        Tensor::record(name, value, &inputs, keep, rule)
    }

    /// `from_op` for any number of inputs.
    #[track_caller]
    pub(super) fn record(
        name: &'static str,
        value: Array,
        inputs: &[&Tensor],
        keep: Keep,
        rule: Rule,
    ) -> Tensor {
        let location = watch::user_location();
        if notice::UNOPTIMISED {
            notice::if_slow(inputs.iter().map(|x| x.numel()).fold(value.numel(), usize::max));
        }
        let mut node = None;
        if is_grad_enabled() && value.dtype().is_float() {
            let links: SmallVec<_> =
                inputs.iter().map(|x| x.state().live_node().cloned()).collect();
            if links.iter().any(Option::is_some) {
                let op = Op { name, location, inputs: links, rule };
                node = Some(Node::new(&value, Some(op), Some(Saved::new(keep, inputs, &value))));
            }
        }
        let output = Tensor::with_node(value, node);
        watch::report(name, Phase::Forward, location, inputs, &[&output]);
        output
    }
}

/// What a derivative rule may ask about its op.
pub struct Context<'a> {
    pub(super) node: &'a Node,
    pub(super) op: &'a Op,
    pub(super) saved: &'a Saved,
    pub(super) is_needed: &'a dyn Fn(&Node) -> bool,
    /// Whether nobody else holds the gradient that the rule is given, so it may change it in place.
    pub(super) owns_grad: bool,
    /// Where a rule may leave the gradient of input 0, and return `None` for it.
    pub(super) piece: Cell<Option<Piece>>,
    pub(super) refuses_second_derivatives: Cell<bool>,
}

impl fmt::Debug for Context<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (node, inputs) = (self.node, &self.op.inputs);
        f.debug_struct("Context")
            .field("node", node)
            .field("inputs", inputs)
            .finish_non_exhaustive()
    }
}

impl Context<'_> {
    /// Input `i`, as it was when the op ran. The op must have kept it.
    #[track_caller]
    pub fn input(&self, i: usize) -> Tensor {
        match self.saved.inputs.get(i) {
            Some(Some(value)) => Tensor::with_node(value.clone(), self.op.inputs[i].clone()),
            _ => panic!(
                "{}: its rule reads input {i}, so the op must pass Keep::Inputs or Keep::All",
                self.op.name
            ),
        }
    }

    /// The op's result. The op must have kept it.
    #[track_caller]
    pub fn output(&self) -> Tensor {
        match &self.saved.output {
            Some(value) => Tensor::with_node(value.clone(), Some(self.node.clone())),
            None => panic!(
                "{}: its rule reads the output, so the op must pass Keep::Output or Keep::All",
                self.op.name
            ),
        }
    }

    /// Whether anyone wants the gradient of input `i`. If not, the rule may skip it.
    pub fn needs(&self, i: usize) -> bool {
        self.op.inputs[i].as_ref().is_some_and(self.is_needed)
    }

    /// The shape of an input that [`needs`](Self::needs) a gradient, kept or not.
    #[track_caller]
    pub fn input_shape(&self, i: usize) -> &[usize] {
        match &self.op.inputs[i] {
            Some(input) => input.shape(),
            None => panic!("{}: input {i} needs no gradient: ask `needs` first", self.op.name),
        }
    }

    /// A rule that works on arrays calls this. Differentiating its results is then a panic, where
    /// it would otherwise be wrong in silence.
    pub fn refuse_second_derivatives(&self) {
        self.refuses_second_derivatives.set(true);
    }

    /// A `result` of the rule, given `grad`, which panics if a backward pass ever reaches it.
    pub(super) fn undifferentiable(&self, result: &Tensor, grad: &Tensor) -> Tensor {
        // It depends on the op's inputs, and so on what the op's own node links to.
        let output = Tensor::with_node(result.value(), Some(self.node.clone()));
        let (name, location) = (self.op.name, self.op.location);
        let refuse: Rule = Box::new(move |_, _| {
            panic!("{name}: second derivatives are not supported (it was called at {location})")
        });
        Tensor::record(name, result.value(), &[grad, &output], Keep::Nothing, refuse)
    }
}
