//! SGD and Adam. The tests set the gradients by hand, and watch where the weights go.

use forge::prelude::*;
use forge_harness::{Numbers, numbers};

use crate::from_pytorch::FLOATS;
use crate::recorded;

/// Many copies of the weights are shared among threads.
const FEW_AND_MANY: [usize; 2] = [1, 5001];

/// Begins to compare where one weight stands after a step with each of `grads`.
fn path<O: Optimizer>(
    settings: &str,
    make: impl Fn([Parameter; 1]) -> O,
    start: f64,
    grads: &[f64],
) -> Numbers {
    let weight = Parameter::new(Array::from([start]).to(DType::F64));
    let mut optimizer = make([weight.clone()]);
    let step = |&grad: &f64| {
        weight.set_grad(Some(Tensor::new([grad])));
        optimizer.step();
        weight.item::<f64>()
    };
    numbers("the weight after each step", Vec::from_iter(grads.iter().map(step)))
        .input("settings", format_args!("lr 0.1{settings}"))
        .input("start", start)
        .input("gradients", grads)
        .mistake(vec![start; grads.len()], "the weight never moves: are you changing a copy?")
}

/// Follows PyTorch for six steps, with seven weights, repeated each number of times in `copies`.
pub fn check_recorded<O: Optimizer>(
    name: &str,
    make: impl Fn([Parameter; 1]) -> O,
    copies: &[usize],
    advice: &str,
) {
    let case = recorded(name);
    let (grads, path) = (case.values("grads"), case.values("path"));
    for (dtype, tolerance) in FLOATS {
        for &copies in copies {
            let repeated = |values: &[f64]| Array::from(values.repeat(copies)).to(dtype);
            let weights = Parameter::new(repeated(&case.values("start")));
            let mut optimizer = make([weights.clone()]);
            for (step, (grad, expected)) in (1..).zip(grads.chunks(7).zip(path.chunks(7))) {
                weights.set_grad(Some(Tensor::new(repeated(grad))));
                optimizer.step();
                numbers(format!("step {step} of {name} in {dtype}"), weights.to_vec::<f64>())
                    .input("start", case.values("start"))
                    .input("gradients so far", &grads[..7 * step])
                    .tolerance(tolerance)
                    .otherwise(advice)
                    .expect(expected.repeat(copies));
            }
        }
    }
}

fn sgd(weights: [Parameter; 1]) -> SGD {
    SGD::new(weights).lr(0.1)
}

pub fn sgd_steps_downhill() {
    path("", sgd, 1.0, &[0.5, -2.0])
        .mistake([1.05, 0.85], "that is uphill: move against the gradient")
        .mistake([0.5, 2.5], "the learning rate is left out")
        .expect([0.95, 1.15]);
}

pub fn sgd_gathers_momentum() {
    path(", momentum 0.8", |w| sgd(w).momentum(0.8), 1.0, &[1.0, 3.0, -2.0, 0.0])
        .mistake([0.9, 0.6, 0.8, 0.8], "there is no momentum: store the velocity, and follow it")
        .mistake([0.9, 0.6, 0.56, 0.528], "store the velocity on the first step too")
        .mistake([0.9, 0.76, 0.688, 0.6304], "scale g by 1 - dampening, not by 1 - momentum")
        .mistake([0.9, 0.56, 0.38, 0.2], "momentum multiplies the old velocity, not the gradient")
        .mistake([1.0, 0.9, 0.52, 0.416], "one step late: update the velocity before the weight")
        .otherwise("the velocity is a sum of gradients, without lr, and moves w even when g is 0")
        .expect([0.9, 0.52, 0.416, 0.3328]);
}

pub fn sgd_decays_dampens_and_looks_ahead() {
    let heavy = |w| sgd(w).momentum(0.8);
    path(", momentum 0.8, weight_decay 0.5", |w| heavy(w).weight_decay(0.5), 2.0, &[1.0, 3.0])
        .mistake([1.9, 1.52], "the weight decay is ignored")
        .mistake([1.8, 1.33], "the decay joins the gradient before the velocity takes it in")
        .otherwise("the decay adds weight_decay * w to the gradient, before anything else")
        .expect([1.8, 1.25]);
    path(", momentum 0.8, dampening 0.25", |w| heavy(w).dampening(0.25), 1.0, &[1.0, 3.0, -2.0])
        .mistake([0.9, 0.52, 0.416], "the dampening is ignored")
        .mistake([0.925, 0.64, 0.562], "the first step is not dampened")
        .expect([0.9, 0.595, 0.501]);
    path(", momentum 0.8, nesterov", |w| heavy(w).nesterov(true), 1.0, &[1.0, 3.0])
        .mistake([0.9, 0.52], "nesterov is ignored, or looks along the old velocity")
        .otherwise("nesterov changes the direction on every step, and never the stored velocity")
        .expect([0.82, 0.216]);
    // The velocity is exactly 0 after the second step, and the third is still not a first step.
    let settings = ", momentum 0.5, dampening 0.5";
    path(settings, |w| sgd(w).momentum(0.5).dampening(0.5), 1.0, &[1.0, -1.0, 4.0])
        .otherwise("ask `first`: a velocity can be 0 on a later step too")
        .expect([0.9, 0.9, 0.7]);
    // PyTorch refuses this pair of settings, so the numbers are worked by hand.
    let settings = ", momentum 0.8, dampening 0.25, nesterov";
    path(settings, |w| heavy(w).dampening(0.25).nesterov(true), 1.0, &[1.0, 3.0])
        .otherwise("dampening applies to the velocity alone, with or without nesterov")
        .expect([0.82, 0.276]);
}

pub fn sgd_matches_pytorch() {
    let base = |w| SGD::new(w).lr(0.07).momentum(0.6).weight_decay(0.3);
    let advice = "each weight has its own velocity, and every weight must be updated";
    check_recorded("sgd", |w| base(w).dampening(0.15), &FEW_AND_MANY, advice);
    let advice = "the g in nesterov's direction includes the decay";
    check_recorded("nesterov", |w| base(w).nesterov(true), &FEW_AND_MANY, advice);
}

fn adam(weights: [Parameter; 1]) -> Adam {
    Adam::new(weights).lr(0.1)
}

pub fn adam_steps_by_the_learning_rate() {
    // With a steady gradient of any size, m̂ is g and √v̂ is |g|.
    for grad in [3.0, -400.0, 0.02] {
        let moved = |steps: f64| -0.1 * steps * f64::signum(grad);
        path("", adam, 0.0, &[grad])
            .mistake(moved(-1.0), "that is uphill: move against the gradient")
            .mistake(moved(3.162_278), "there is no bias correction")
            .mistake(moved(31.622_777), "v needs its bias correction too")
            .mistake(moved(0.1), "m needs its bias correction too")
            .mistake(moved(0.744_137), "t is 1 on the first step already: do not add to it")
            .mistake(moved(1.0 / grad.abs()), "divide by the square root of v̂")
            .mistake(f64::NAN, "is t counted from 0, so that 1 - beta^t is 0? Is g not squared?")
            .otherwise("update both moments first, and then use them")
            .expect(moved(1.0));
        path("", adam, 0.0, &[grad; 2])
            .mistake([1.0, 1.744_137].map(moved), "store m and v for the next step")
            .mistake([1.0, 2.343_839].map(moved), "raise each beta to the power t")
            .otherwise("store m and v as they are before the bias correction")
            .expect([1.0, 2.0].map(moved));
    }
}

pub fn adam_adds_eps_after_the_root() {
    path(", eps 1", |w| adam(w).eps(1.0), 0.0, &[3.0])
        .mistake(-0.3 / 10f64.sqrt(), "eps is inside the root: add it afterwards")
        .mistake(-0.1, "step.eps is ignored")
        .mistake(-0.3 / (3.0 + 1000f64.sqrt()), "add eps after the bias correction, not before")
        .expect(-0.075);
    path("", adam, 1.0, &[0.0, 0.0]).otherwise("eps keeps 0 / 0 away").expect([1.0, 1.0]);
    path(", betas 0.5 and 0.5", |w| adam(w).betas(0.5, 0.5), 0.0, &[1.0, 0.0])
        .mistake([-0.1, -0.1], "a weight keeps moving when its gradient is 0")
        .otherwise("use the step's own betas")
        .expect([-0.1, -0.1 - 0.1 / 3f64.sqrt()]);
}

pub fn adam_and_adamw_decay_differently() {
    path(", Adam, weight_decay 0.5", |w| adam(w).weight_decay(0.5), 3.0, &[-0.25])
        .mistake(3.1, "the weight decay is ignored")
        .mistake(2.95, "that is AdamW's decay: unless `decoupled`, it joins the gradient")
        .mistake(2.75, "the decay is applied in both ways at once")
        .otherwise("both moments see the gradient with the decay in it")
        .expect(2.9);
    path(", AdamW, weight_decay 0.5", |w| AdamW::new(w).lr(0.1).weight_decay(0.5), 3.0, &[-0.25])
        .mistake(3.1, "the weight decay is ignored")
        .mistake(2.9, "that is Adam's decay: if `decoupled`, it shrinks the weight directly")
        .mistake(2.75, "the decay is applied in both ways at once")
        .mistake(2.945, "shrink the weight before the step, not after it")
        .mistake(1.6, "the decay is scaled by the learning rate")
        .expect(2.95);
}

pub fn adam_matches_pytorch() {
    let advice = "beta1 belongs to m and beta2 to v, and each weight has moments of its own";
    check_recorded("default adam", |w| Adam::new(w).lr(0.07), &FEW_AND_MANY, advice);
    let adam = |w| Adam::new(w).lr(0.07).betas(0.6, 0.85).eps(0.02).weight_decay(0.3);
    check_recorded("adam", adam, &FEW_AND_MANY, advice);
    let adamw = |w| AdamW::new(w).lr(0.07).betas(0.6, 0.85).eps(0.02).weight_decay(0.3);
    check_recorded("adamw", adamw, &FEW_AND_MANY, advice);
}
