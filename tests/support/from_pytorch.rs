//! Inputs and PyTorch's results for them, as a week's `recorded.json` holds them.

use forge::{Array, DType, Tensor};
use forge_harness::{Numbers, numbers, value};
use serde_json::Value;

/// The two float types, each with a tolerance that any order of rounding meets.
pub const FLOATS: [(DType, f64); 2] = [(DType::F64, 1e-9), (DType::F32, 1e-4)];

/// Named tensors that belong together.
pub struct Case(Value);

impl Case {
    /// The case called `name` in the text of a `recorded.json`.
    pub fn read(json: &str, name: &str) -> Case {
        let mut cases: Value = serde_json::from_str(json).expect("recorded.json is JSON");
        Case(cases.get_mut(name).expect("the case was recorded").take())
    }

    /// A tensor's values, in row-major order.
    pub fn values(&self, name: &str) -> Vec<f64> {
        serde_json::from_value(self.0[name]["values"].clone()).expect("the values were recorded")
    }

    /// A tensor's shape.
    pub fn shape(&self, name: &str) -> Vec<usize> {
        serde_json::from_value(self.0[name]["shape"].clone()).expect("the shape was recorded")
    }

    /// A new tensor of these values.
    pub fn tensor(&self, name: &str, dtype: DType) -> Tensor {
        Tensor::new(Array::from_vec(self.values(name), &self.shape(name)).to(dtype))
    }
}

/// Checks the shape of `actual`, and begins to compare its values.
#[track_caller]
pub fn shaped(what: &str, actual: &Tensor, shape: &[usize]) -> Numbers {
    value(format!("the shape of {what}"), actual.shape())
        .otherwise("was a dim kept, dropped or moved on the way?")
        .expect(shape);
    numbers(what, actual.to_vec::<f64>())
}

/// The gradient that backward left in `x`.
#[track_caller]
pub fn gradient_of(name: &str, x: &Tensor) -> Tensor {
    x.grad().unwrap_or_else(|| panic!("no gradient reached {name}: was it cut out of the graph?"))
}

/// Runs backward from `y`, as though the rest of a network had sent it the gradient `upstream`.
#[track_caller]
pub fn backward_with(y: &Tensor, upstream: &Tensor) {
    assert!(y.requires_grad(), "the result is cut out of the graph, so it has no gradient");
    (y * upstream).sum().backward();
}
