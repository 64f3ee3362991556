//! The backward pass. These tests use only `+` and ops of their own, so they need no rule.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use forge::autograd::{Backward, Keep};
use forge::{Generator, Tensor};
use forge_harness::{numbers, suspect, value};

use crate::order::{check_cost, variable};
use crate::support::grad_of;

const GATHER: &str = "gather a node's whole gradient with `accumulate` before its turn: are you \
                      assigning where you should add?";

/// `factor * x`, with a rule that counts its calls.
fn counted(x: &Tensor, factor: f64, calls: &Arc<AtomicUsize>) -> Tensor {
    let calls = calls.clone();
    Tensor::from_op("scale", x.value() * factor, [x], Keep::Nothing, move |grad, _| {
        calls.fetch_add(1, Ordering::Relaxed);
        [Tensor::new(grad.value() * factor)]
    })
}

fn scaled(x: &Tensor, factor: f64) -> Tensor {
    counted(x, factor, &Arc::default())
}

pub fn backward_follows_a_chain() {
    suspect("the first node of the order starts with the seed, and may itself be a leaf");
    let x = variable(7.0);
    scaled(&scaled(&x, 2.0), 3.0).backward();
    numbers("the gradient of x in 3 (2 x)", grad_of("x", &x)).expect(6.0);

    let x = variable(7.0);
    x.backward();
    numbers("the gradient of x in x itself", grad_of("x", &x)).expect(1.0);

    suspect(
        "pass on every contribution, and tell nodes apart by `id()`, not by what they look like",
    );
    let (a, b) = (variable(1.0), variable(1.0));
    (scaled(&a, 2.0) + scaled(&b, 2.0)).backward();
    numbers("the gradients in 2 a + 2 b", [grad_of("a", &a), grad_of("b", &b)]).expect([2.0, 2.0]);
}

pub fn a_node_gathers_all_its_uses() {
    suspect(GATHER);
    for long_way_first in [true, false] {
        let (x, calls) = (variable(1.0), Arc::default());
        let h = counted(&x, 2.0, &calls);
        let long_way = scaled(&scaled(&scaled(&h, 2.0), 3.0), 5.0);
        (if long_way_first { long_way + &h } else { &h + long_way }).backward();
        numbers("the gradient of x in h + 5 (3 (2 h)), with h = 2 x", grad_of("x", &x))
            .otherwise(GATHER)
            .expect(62.0);
        value("how often the rule of h ran", calls.load(Ordering::Relaxed))
            .otherwise("go through the order once, and run each rule with its whole gradient")
            .expect(1);
    }
}

pub fn each_rule_runs_once_in_any_graph() {
    suspect(GATHER);
    for seed in 0..60 {
        let steps = 3 + seed as usize / 3;
        let picks = Generator::new(seed).randint(0, 1000, &[2 * steps]).to_vec::<i64>();
        let (x, calls) = (variable(1.0), Arc::default());
        let (mut nodes, mut program) = (vec![x.clone()], Vec::new());
        for pair in picks.chunks(2) {
            let (last, other) = (nodes.len() - 1, pair[0] as usize % nodes.len());
            let (a, b) = if pair[1] % 2 == 0 { (last, other) } else { (other, last) };
            program.push(format!("n{} = n{a} + n{b}", nodes.len()));
            nodes.push(counted(&(&nodes[a] + &nodes[b]), 1.0, &calls));
        }
        nodes[steps].backward();
        // The result is a multiple of n0, which is 1, so it equals its own slope.
        numbers("the gradient of n0", grad_of("n0", &x))
            .input("graph", program.join(", "))
            .tolerance(0.0)
            .otherwise(GATHER)
            .expect(nodes[steps].item::<f64>());
        value("how many times a rule ran", calls.load(Ordering::Relaxed))
            .input("graph", program.join(", "))
            .otherwise("go through the order once, and run each rule with its whole gradient")
            .expect(steps);
    }
}

pub fn a_pass_costs_what_its_graph_does() {
    check_cost(
        "find each node's gradient by its `id()` in a map: never search for it",
        Tensor::backward,
    );

    let (x, one) = (variable(0.0), Tensor::scalar(1.0));
    let y = (0..50_000).fold(x.clone(), |y, _| y + &one);
    suspect("this chain is 50,000 long: do not recurse");
    y.backward();
    numbers("the gradient at the start of a long chain", grad_of("x", &x)).expect(1.0);
}

/// `+` hands one and the same tensor to both its inputs.
fn shared_gradients_stay_apart() {
    let advice = "gradients are aliased: join them with `accumulate`, and change none in place";
    let (a, b, seed) = (variable(1.0), variable(1.0), Tensor::scalar(5.0));
    suspect(advice);
    (&a + &b + &a).backward_with(&seed);
    let found = [grad_of("a", &a), grad_of("b", &b), seed.to_vec()];
    numbers("the gradients in a + b + a, and then their seed of 5", found)
        .otherwise(advice)
        .expect([10.0, 5.0, 5.0]);

    suspect("second derivatives go through the backward pass: detach nothing, and skip no zeros");
    for seed in [variable(5.0), variable(0.0)] {
        Backward::of(&(&a + &a + &a)).seed(&seed).create_graph(true).grad(&[&a])[0].backward();
        numbers("the slope of a gradient along its seed", grad_of("the seed", &seed)).expect(3.0);
    }
}

pub fn the_seed_reaches_every_leaf() {
    let (a, b) = (Tensor::new([1.0, 2.0]).with_grad(), Tensor::new([3.0, 4.0]).with_grad());
    let y = || scaled(&(&a + Tensor::new([9.0, 9.0])), 2.0) + scaled(&b, 3.0) + &a;
    let seed = Tensor::new([0.5, -2.0]);
    suspect("carry on after a leaf, and pass on every contribution of a rule");
    y().backward_with(&seed);
    numbers("the gradients in 2 (a + 9) + 3 b + a", [grad_of("a", &a), grad_of("b", &b)])
        .input("seed", &seed)
        .mistake([3.0; 4], "the seed is ignored")
        .expect([1.5, -6.0, 1.5, -6.0]);
    let asked = Backward::of(&y()).seed(&seed).grad(&[&a]);
    numbers("the gradient of a, as `Backward::grad` returns it", asked[0].to_vec::<f64>())
        .otherwise("store a leaf's gradient once, when it is complete, and only with `pass.store`")
        .expect([1.5, -6.0]);
    shared_gradients_stay_apart();
}

pub fn only_leaves_keep_gradients() {
    let x = variable(1.0);
    let h = scaled(&x, 2.0);
    let y = scaled(&h, 3.0);
    y.backward();
    for (name, interior) in [("h", &h), ("y", &y)] {
        value(format!("the gradient left on {name}, in h = 2 x, y = 3 h"), interior.grad())
            .otherwise("interior gradients must not be kept: store only for a leaf")
            .expect_that("None", Option::is_none);
    }
    y.backward();
    numbers("the gradient of x after two passes", grad_of("x", &x))
        .otherwise("each pass must start afresh, and add its result to the leaf")
        .expect(12.0);
}

pub fn nodes_without_a_gradient_are_skipped() {
    let advice = "skip a node that no contribution has reached, and carry on with the next";
    suspect(advice);
    for blocked_first in [true, false] {
        let (a, b, calls) = (variable(1.0), variable(1.0), Arc::default());
        let h = counted(&a, 2.0, &calls);
        let blocked = Tensor::from_op("block", h.value(), [&h], Keep::Nothing, |_, _| [None]);
        let open = (0..4).fold(b.clone(), |y, _| scaled(&y, 2.0));
        (if blocked_first { blocked + open } else { open + blocked }).backward();
        numbers("the gradient of b in block(2 a) + 16 b", grad_of("b", &b)).expect(16.0);
        value("the gradient of a, which is behind a rule that gives None", a.grad())
            .otherwise(advice)
            .expect_that("None", Option::is_none);
        value("how often the rule of 2 a ran", calls.load(Ordering::Relaxed)).expect(0);
    }
}
