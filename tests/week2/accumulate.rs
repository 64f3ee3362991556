//! Joining the contributions to one gradient.

use forge::autograd::exercises::{accumulate, topological_order};
use forge::{DType, Tensor};
use forge_harness::{numbers, suspect, value};

use crate::order::variable;
use crate::support::hard;

pub fn contributions_add_up() {
    let assigned = "the gradient is that of one use only: are you assigning where you should add?";
    let first = accumulate(None, Tensor::new([3.0, -1.0]));
    numbers("the gradient after a first contribution, [3, -1],", first.to_vec::<f64>())
        .otherwise("the first contribution stays as it is")
        .expect([3.0, -1.0]);
    numbers(
        "the gradient after a second, [-5, 7],",
        accumulate(Some(first), Tensor::new([-5.0, 7.0])).to_vec::<f64>(),
    )
    .mistake([3.0, -1.0], assigned)
    .mistake([-5.0, 7.0], assigned)
    .otherwise("later contributions are added to the first")
    .expect([-2.0, 6.0]);

    for (shape, mut dice) in hard::shapes(4) {
        let x = dice.tensor(&shape).to(dice.pick(&[DType::F32, DType::F64]));
        for (so_far, times) in [(None, 1.0), (Some(x.zeros_like()), 1.0), (Some(x.clone()), 2.0)] {
            value(format!("{times} times a contribution"), accumulate(so_far, x.clone()).value())
                .otherwise(
                    "equal contributions count too, and the shape and dtype stay as they are",
                )
                .expect(x.value() * times);
        }
    }
}

pub fn contributions_are_not_changed() {
    let advice = "gradients are aliased: `+=` changes a tensor that others hold, so make a new one";
    suspect(advice);
    let (a, b) = (Tensor::scalar(5.0), Tensor::scalar(2.0));
    accumulate(Some(a.clone()), b.clone());
    numbers("the arguments afterwards", [a.item::<f64>(), b.item()])
        .otherwise(advice)
        .expect([5.0, 2.0]);

    // A gradient of 0 has a slope too.
    for (so_far, contribution) in
        [(None, 2.0), (Some(5.0), 2.0), (Some(0.0), 2.0), (Some(5.0), 0.0)]
    {
        let (so_far, contribution) = (so_far.map(variable), variable(contribution));
        let parts = Vec::from_iter(so_far.iter().chain([&contribution]).cloned());
        let total = accumulate(so_far, contribution);
        let order =
            if total.requires_grad() { topological_order(&total, &parts) } else { Vec::new() };
        value("how many of the arguments the result's graph holds", order.iter().flatten().count())
            .input("arguments", &parts)
            .otherwise("second derivatives go through the backward pass: use tensor ops, and detach nothing")
            .expect(parts.len());
    }
}
