//! A parameter's state as arrays by name, which is all that most rules need.

use std::ops::{Index, IndexMut};

use indexmap::IndexMap;

use super::rule::ParamState;
use super::state::moment;
use crate::array::Array;
use crate::state::{Dict, Error, Value};

/// An array for each of a rule's [`state_names`](super::Rule::state_names). Each has the
/// parameter's shape and dtype, and starts at zero. The name `step` is special: it is a count,
/// which is kept for you.
///
/// With PyTorch's names for the settings and the state, PyTorch resumes the run:
///
/// ```
/// use forge::optim::{NamedState, Optim, Rule, Settings, Step};
/// use forge::prelude::*;
///
/// #[derive(Clone, Default)]
/// struct Adagrad {
///     lr_decay: f64,
///     eps: f64,
/// }
///
/// impl Rule for Adagrad {
///     type State = NamedState;
///
///     fn settings(&mut self) -> Settings<'_> {
///         vec![("lr_decay", &mut self.lr_decay), ("eps", &mut self.eps)]
///     }
///
///     fn state_names(&self) -> &'static [&'static str] {
///         &["step", "sum"]
///     }
///
///     fn update(&self, step: Step, weight: &mut Array, grad: &Array, state: &mut NamedState) {
///         let grad = step.add_decay(grad, weight);
///         let lr = step.lr / (1.0 + (state.step() - 1) as f64 * self.lr_decay);
///         state["sum"] += grad.square();
///         *weight -= grad / (state["sum"].sqrt() + self.eps) * lr;
///     }
/// }
///
/// let w = Parameter::new([3.0]);
/// let mut optimizer = Optim::<Adagrad>::new([w.clone()]).lr(0.5).configured(|rule| rule.eps = 1e-10);
/// w.square().sum().backward();
/// optimizer.step();
/// assert_eq!(optimizer.state_dict().get("state.0.sum"), Ok(36.0));
/// ```
#[derive(Clone, Debug, Default)]
pub struct NamedState {
    step: Option<u64>,
    arrays: IndexMap<&'static str, Array>,
}

impl NamedState {
    /// The number of the present step for this parameter. The first is 1.
    #[track_caller]
    pub fn step(&self) -> u64 {
        let Some(step) = self.step else { not_listed("step") };
        step
    }
}

#[track_caller]
fn not_listed(name: &str) -> ! {
    panic!("optimizer: the state has no `{name}`: list it in `Rule::state_names`")
}

impl Index<&str> for NamedState {
    type Output = Array;

    #[track_caller]
    fn index(&self, name: &str) -> &Array {
        let Some(array) = self.arrays.get(name) else { not_listed(name) };
        array
    }
}

impl IndexMut<&str> for NamedState {
    #[track_caller]
    fn index_mut(&mut self, name: &str) -> &mut Array {
        let Some(array) = self.arrays.get_mut(name) else { not_listed(name) };
        array
    }
}

impl ParamState for NamedState {
    fn begin_step(&mut self, names: &[&'static str], weight: &Array) {
        for &name in names {
            if name == "step" {
                self.step = Some(self.step.unwrap_or(0).saturating_add(1));
            } else {
                // `Module::to` may have changed the weight's dtype.
                let array = self.arrays.entry(name).or_insert_with(|| weight.zeros_like());
                *array = array.to(weight.dtype());
            }
        }
    }

    fn save(&self) -> Option<Value> {
        let step = self.step.map(|step| ("step", Array::scalar(step as f32)));
        let saved: Dict = step.into_iter().chain(self.arrays.clone()).collect();
        (!saved.is_empty()).then(|| saved.into())
    }

    fn load(saved: &Value, names: &[&'static str], shape: &[usize]) -> Result<Self, Error> {
        let mut state = Self::default();
        for &name in names {
            if name == "step" {
                state.step = Some(saved.get(name)?);
            } else {
                state.arrays.insert(name, moment(saved, name, shape)?);
            }
        }
        Ok(state)
    }
}
