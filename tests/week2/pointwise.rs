//! The rules of the ops that work element by element.

use forge::{Array, DType, Tensor};
use forge_harness::{numbers, suspect};

use crate::expect_op;
use crate::support::{grad_of, gradients, leaf, random};

/// Random values from 0.5 up in size, so that finite differences stay clear of poles and kinks.
fn away_from_zero(seed: u64, shape: &[usize]) -> Tensor {
    let x = random(seed, shape).value();
    Tensor::new(&x + x.sign() * 0.5).with_grad()
}

#[track_caller]
fn check_binary(
    name: &str,
    op: fn(&Tensor, &Tensor) -> Tensor,
    on_arrays: fn(Array, Array) -> Array,
    advice: &str,
) {
    let (a, b) = (leaf(1, &[2, 3]), away_from_zero(2, &[2, 3]));
    gradients(name, &[("a", &a), ("b", &b)], || op(&a, &b)).otherwise(advice).check_second();
    gradients(format!("{name} of b and b"), &[("b", &b)], || op(&b, &b)).otherwise(advice).check();

    let alone = "only one input wants a gradient here: does each `needs` ask about its own input?";
    suspect(alone);
    gradients(name, &[("a", &a)], || op(&a, &b.detach())).otherwise(alone).check();
    gradients(name, &[("b", &b)], || op(&a.detach(), &b)).otherwise(alone).check();
    suspect("");

    let (column, row) = (leaf(3, &[2, 1]), away_from_zero(4, &[3]));
    gradients(name, &[("a", &column), ("b", &row)], || op(&column, &row))
        .otherwise("these inputs are broadcast: backward undoes that, so the rule need not")
        .check();
    expect_op(name, &[&a, &b], on_arrays(a.value(), b.value()), || op(&a, &b));
}

pub fn sub_has_its_gradients() {
    check_binary("sub", |a, b| a - b, |a, b| a - b, "as b rises, a - b falls");
}

pub fn mul_has_its_gradients() {
    check_binary("mul", |a, b| a * b, |a, b| a * b, "each factor's slope is the other factor");
}

pub fn div_has_its_gradients() {
    check_binary("div", |a, b| a / b, |a, b| a / b, "write a / b as a b⁻¹, and differentiate that");
}

pub fn mul_is_exact_at_zero() {
    let (a, b) = (Tensor::new([0.0, 3.0]).with_grad(), Tensor::new([2.0, 0.0]).with_grad());
    gradients("mul", &[("a", &a), ("b", &b)], || &a * &b)
        .otherwise("a factor may be 0, so do not divide by it")
        .check_second();
}

pub fn div_is_exact_at_zero() {
    let (a, b) = (Tensor::new([0.0, 3.0]).with_grad(), Tensor::new([2.0, -4.0]).with_grad());
    gradients("div", &[("a", &a), ("b", &b)], || &a / &b)
        .otherwise("the numerator may be 0, so do not divide by it")
        .check_second();
}

#[track_caller]
fn check_unary(name: &str, op: fn(&Tensor) -> Tensor, on_array: fn(&Array) -> Array, advice: &str) {
    let x = away_from_zero(5, &[3, 4]);
    gradients(name, &[("x", &x)], || op(&x)).otherwise(advice).check_second();
    for dtype in [DType::F64, DType::F32] {
        let x = Tensor::new(x.value().to(dtype).t()).with_grad();
        expect_op(name, &[&x], on_array(&x.value()), || op(&x));
    }
}

/// The derivative of `op` at each of `points`, in `f32`.
fn slopes<const N: usize>(op: fn(&Tensor) -> Tensor, points: [f32; N]) -> Vec<f64> {
    let x = Tensor::new(points).with_grad();
    op(&x).backward_with(&x.ones_like());
    grad_of("x", &x)
}

pub fn relu_has_its_gradient() {
    let advice = "the gradient passes unchanged where x is above 0, whatever its own sign";
    check_unary("relu", Tensor::relu, Array::relu, advice);
}

pub fn relu_is_flat_at_zero() {
    let points = [-1e-30, -0.0, 0.0, 1e-30, 0.25, 1e30];
    numbers("the slopes of relu", slopes(Tensor::relu, points))
        .input("x", points)
        .tolerance(0.0)
        .mistake([1.0; 6], "the output is never below 0, so it cannot show where x was")
        .otherwise("the slope is exactly 0 up to and at 0 itself, and exactly 1 above")
        .expect([0.0, 0.0, 0.0, 1.0, 1.0, 1.0]);
}

const FROM_THE_INPUT: &str = "that formula is for the output, and you gave it the input";
const OVERFLOW: &str = "an exponential overflows for large x: write the slope with the output";

pub fn sigmoid_has_its_gradient() {
    numbers("the slope of sigmoid at 2", slopes(Tensor::sigmoid, [2.0]))
        .mistake(-2.0, FROM_THE_INPUT)
        .mistake(0.207_158, "the output has been through the sigmoid already")
        .otherwise("differentiate 1 / (1 + e⁻ˣ), and look for the output in the result")
        .expect(0.104_994);
    check_unary("sigmoid", Tensor::sigmoid, Array::sigmoid, "multiply the slope by the gradient");
}

pub fn sigmoid_saturates() {
    let points = [-1e4, -100.0, 0.0, 100.0, 1e4];
    numbers("the slopes of sigmoid", slopes(Tensor::sigmoid, points))
        .input("x", points)
        .otherwise(OVERFLOW)
        .expect([0.0, 0.0, 0.25, 0.0, 0.0]);
}

pub fn tanh_has_its_gradient() {
    numbers("the slope of tanh at 2", slopes(Tensor::tanh, [2.0]))
        .mistake(-3.0, FROM_THE_INPUT)
        .mistake(0.443_382, "the output has been through tanh already")
        .otherwise("differentiate sinh x / cosh x, and look for the output in the result")
        .expect(0.070_651);
    check_unary("tanh", Tensor::tanh, Array::tanh, "multiply the slope by the gradient");
}

pub fn tanh_saturates() {
    let points = [-1e4, -100.0, 0.0, 100.0, 1e4];
    numbers("the slopes of tanh", slopes(Tensor::tanh, points))
        .input("x", points)
        .otherwise(OVERFLOW)
        .expect([0.0, 0.0, 1.0, 0.0, 0.0]);
}
