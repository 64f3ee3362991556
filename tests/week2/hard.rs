//! Each rule on the shared hard cases, and on random ones. Finite differences judge the answers.

use forge::{DType, Tensor};
use forge_harness::{numbers, suspect, value};

use crate::support::hard::{self, Dice};
use crate::support::{grad_of, gradients};

const ANY_SHAPE: &str = "a tensor may have no dims or no elements, and any size may be 1";

fn leaf(shape: &[usize], dice: &mut Dice) -> Tensor {
    dice.tensor(shape).with_grad()
}

/// The shapes with few enough elements to nudge each one.
fn small_shapes(more: u64) -> impl Iterator<Item = (Vec<usize>, Dice)> {
    hard::shapes(more).filter(|(shape, _)| shape.iter().product::<usize>() <= 24)
}

pub fn any_broadcast_is_undone() {
    for (stretched, mut dice) in hard::shapes(60) {
        let shape = dice.shrunk(&stretched);
        if shape.iter().product::<usize>() <= 24 {
            crate::shapes::check_broadcast(&shape, &stretched, ANY_SHAPE);
        }
    }
}

/// Checks that the gradients of `op` grow in proportion to the upstream gradient, however small or large.
#[track_caller]
fn check_scales(name: &str, inputs: &[&Tensor], op: impl Fn() -> Tensor) {
    let gradients = |scale: f64| {
        inputs.iter().for_each(|x| x.set_grad(None));
        let y = op();
        y.backward_with(&Tensor::new(y.value().full_like(scale)));
        Vec::from_iter(inputs.iter().flat_map(|x| grad_of("an input", x)).map(|grad| grad / scale))
    };
    for scale in hard::SCALES {
        numbers(
            format!("the gradients of {name}, divided by an upstream of {scale:e},"),
            gradients(scale),
        )
        .otherwise("a rule neither clamps its gradient nor adds anything to it")
        .expect(gradients(1.0));
    }
}

/// `degree` is how the slopes of `op` scale when both its inputs do.
#[track_caller]
fn check_binary(name: &str, op: fn(&Tensor, &Tensor) -> Tensor, degree: i32) {
    suspect(ANY_SHAPE);
    for (shape, mut dice) in small_shapes(8) {
        let mut shapes = [dice.shrunk(&shape), shape];
        shapes.rotate_left(dice.below(2));
        let [a, b] = shapes.map(|shape| leaf(&shape, &mut dice));
        gradients(name, &[("a", &a), ("b", &b)], || op(&a, &b)).otherwise(ANY_SHAPE).check();
        check_scales(name, &[&a, &b], || op(&a, &b));
    }
    let slopes = |scale: f64| {
        let [a, b] = [3.0, -2.0].map(|x| Tensor::scalar(x * scale).with_grad());
        op(&a, &b).backward();
        [a, b].map(|x| grad_of("an input", &x)[0] / scale.powi(degree))
    };
    for scale in hard::SCALES {
        numbers(format!("the slopes of {name} at 3 s and -2 s, over s^{degree},"), slopes(scale))
            .input("s", scale)
            .otherwise("use the inputs as they are: add no epsilon, and clamp nothing")
            .expect(slopes(1.0));
    }
}

pub fn sub_takes_any_shapes_and_scales() {
    check_binary("sub", |a, b| a - b, 0);
}

pub fn mul_takes_any_shapes_and_scales() {
    check_binary("mul", |a, b| a * b, 1);
}

pub fn div_takes_any_shapes_and_scales() {
    check_binary("div", |a, b| a / b, -1);
}

/// `tails` are points far from 0, each with the logarithm of the slope there.
#[track_caller]
fn check_unary(name: &str, op: fn(&Tensor) -> Tensor, tails: [(f64, f64); 2]) {
    suspect(ANY_SHAPE);
    for (shape, mut dice) in small_shapes(2) {
        let x = leaf(&shape, &mut dice);
        gradients(name, &[("x", &x)], || op(&x)).otherwise(ANY_SHAPE).check();
        check_scales(name, &[&x], || op(&x));
    }
    for (point, log_slope) in tails {
        let x = Tensor::scalar(point).with_grad();
        op(&x).backward();
        numbers(
            format!("the logarithm of the slope of {name} at {point:?}"),
            grad_of("x", &x)[0].ln(),
        )
        .tolerance(1e-4)
        .otherwise("use the values as they are: add no epsilon, clamp nothing, and stay in f64")
        .expect(log_slope);
    }
}

pub fn relu_takes_any_shapes_and_scales() {
    check_unary("relu", Tensor::relu, [(1e-200, 0.0), (1e200, 0.0)]);
}

pub fn sigmoid_takes_any_shapes_and_scales() {
    check_unary("sigmoid", Tensor::sigmoid, [(-20.0, -20.0), (20.0, -20.0)]);
}

pub fn tanh_takes_any_shapes_and_scales() {
    check_unary("tanh", Tensor::tanh, [(-10.0, -18.613_706), (10.0, -18.613_706)]);
}

pub fn sums_of_any_shape_have_gradients() {
    suspect(ANY_SHAPE);
    for (shape, mut dice) in small_shapes(30) {
        let (x, dims, keepdim) = (leaf(&shape, &mut dice), dice.dims(shape.len()), dice.coin());
        let what = format!("{shape:?} summed over {dims:?}, with keepdim {keepdim}");
        gradients(what, &[("x", &x)], || x.sum_dim(&dims[..], keepdim))
            .otherwise(ANY_SHAPE)
            .check();
    }
}

pub fn permutations_of_any_shape_are_undone() {
    let advice = "the permutation is not inverted, or not for every number of dims";
    suspect(advice);
    for (shape, mut dice) in small_shapes(30) {
        let x = leaf(&shape, &mut dice);
        let order = Vec::from_iter(dice.order(shape.len()).into_iter().map(|dim| dim as isize));
        let what = format!("{shape:?} in order {order:?}");
        gradients(what, &[("x", &x)], || x.permute(&order)).otherwise(advice).check();
    }
}

pub fn matmul_takes_any_sizes() {
    let advice = "any size may be 0 or 1, and either input may have more batch dims than the other";
    suspect(advice);
    for mut dice in hard::cases(24) {
        let [m, k, n] = [(); 3].map(|()| dice.pick(&[0, 1, 1, 2, 2, 2, 3]));
        let batch = dice.pick(&[&[][..], &[1], &[2], &[2, 2]]);
        let [a, b] = [[m, k], [k, n]]
            .map(|sizes| leaf(&[&dice.shrunk(batch), &sizes[..]].concat(), &mut dice));
        let what = format!("{:?} times {:?}", a.shape(), b.shape());
        gradients(what, &[("a", &a), ("b", &b)], || a.matmul(&b)).otherwise(advice).check();
    }
}

pub fn any_number_of_winners_share() {
    let advice =
        "count the winners of each group, over all of `dims` at once, and divide by exactly that";
    suspect(advice);
    for (shape, mut dice) in hard::shapes(30).filter(|(shape, _)| !shape.contains(&0)) {
        let (x, dims) = (dice.ids(2, &shape).to(DType::F64).with_grad(), dice.dims(shape.len()));
        let y = x.amax(&dims[..], true);
        let upstream = dice.tensor(y.shape());
        y.backward_with(&upstream);
        let grad = x.grad().expect("no gradient reached x: is the graph cut?").value();
        value("the shape of the gradient", grad.shape()).expect(x.shape());
        let check = |what: &str, actual: forge::Array| {
            numbers(what, actual.to_vec::<f64>())
                .input("x", &x)
                .input("dims", &dims)
                .tolerance(1e-9)
                .otherwise(advice)
        };
        check("each group's total gradient", grad.sum_dim(&dims[..], true))
            .expect(upstream.to_vec::<f64>());
        let share = grad.abs().amax(&dims[..], true);
        let equal_shares = x.value().eq(y.value()).to(DType::F64) * share;
        check("the size of each share", grad.abs()).expect(equal_shares.to_vec::<f64>());
    }
}

pub fn gather_takes_any_index() {
    let advice = "the index may be longer than the input along `dim`, and shorter along any dim";
    suspect(advice);
    for (shape, mut dice) in
        small_shapes(20).filter(|(shape, _)| !shape.is_empty() && !shape.contains(&0))
    {
        let (x, dim) = (leaf(&shape, &mut dice), dice.below(shape.len()));
        let mut sizes = Vec::from_iter(shape.iter().map(|&size| dice.pick(&[size, size, 1])));
        sizes[dim] = dice.pick(&[1, shape[dim], shape[dim] + 2]);
        let index = dice.ids(shape[dim], &sizes);
        let dim = dim as isize - dice.pick(&[0, shape.len() as isize]);
        let what = format!("gather along {dim} with {index:?}");
        gradients(what, &[("x", &x)], || x.gather(dim, &index)).otherwise(advice).check();
    }
}
