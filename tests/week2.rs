//! Week 2: autograd.

#[path = "week2/accumulate.rs"]
mod accumulate;
#[path = "week2/gradcheck.rs"]
mod gradcheck;
#[path = "week2/graph.rs"]
mod graph;
#[path = "week2/hard.rs"]
mod hard;
#[path = "week2/mode.rs"]
mod mode;
#[path = "week2/order.rs"]
mod order;
#[path = "week2/pointwise.rs"]
mod pointwise;
#[path = "week2/shapes.rs"]
mod shapes;
mod support;

use forge::{Array, Tensor, no_grad};
use forge_harness::{numbers, suite, value};
use support::{grad_of, leaf, random};

/// Checks what every op owes: its name, its value, and a gradient that later writes cannot change.
#[track_caller]
fn expect_op(name: &str, inputs: &[&Tensor], expected: Array, forward: impl Fn() -> Tensor) {
    let y = forward();
    value(format!("the shape of {name}"), y.shape()).expect(expected.shape());
    value(format!("the dtype of {name}"), y.dtype()).expect(expected.dtype());
    let shown = inputs.iter().zip(["a", "b"]);
    shown
        .fold(numbers(format!("the value of {name}"), y.to_vec::<f64>()), |c, (x, n)| c.input(n, x))
        .otherwise("the doc comment gives the value")
        .expect(expected.to_vec::<f64>());
    value("the result", format!("{y:?}"))
        .mistake_if(!y.requires_grad(), "it is not in the graph: make it with `Tensor::from_op`")
        .otherwise("record one op, under the name that the doc comment gives")
        .expect_that(&format!("a tensor from {name}"), |y| y.ends_with(&format!("(from {name})")));

    let leaves: Vec<&Tensor> = inputs.iter().copied().filter(|x| x.requires_grad()).collect();
    let gradients = |y: &Tensor| -> Vec<Vec<f64>> {
        leaves.iter().for_each(|x| x.set_grad(None));
        y.backward_with(&random(7, y.shape()));
        leaves.iter().map(|x| grad_of("an input", x)).collect()
    };
    let undisturbed = gradients(&forward());
    no_grad(|| inputs.iter().copied().chain([&y]).for_each(|x| x.fill_(0)));
    numbers(format!("the gradient of {name}, after its tensors were overwritten"), gradients(&y))
        .otherwise("the rule captured a tensor: keep its value with `Keep`, and read it from `ctx`")
        .expect(undisturbed);
}

/// A gated network with every rule of the week in it learns to tell the larger of two numbers.
fn gated_classifier_learns() {
    let x = random(1, &[12, 2]);
    let labels = x.argmax_dim(1, true);
    let loss = |weights: &[Tensor]| {
        let hidden = x.matmul(&weights[0].t()) + &weights[1];
        let scores = (hidden.tanh() * hidden.sigmoid() + hidden.relu()).matmul(&weights[2]);
        let odds = (&scores - scores.amax(1, true)).exp();
        -(&odds / odds.sum_dim(1, true)).gather(1, &labels).log().mean()
    };
    let weights = [leaf(2, &[5, 2]), leaf(3, &[5]), leaf(4, &[5, 2])];
    forge::autograd::gradcheck(loss, &weights).unwrap();
    for _ in 0..200 {
        loss(&weights).backward();
        for weight in &weights {
            no_grad(|| weight.copy_(&(weight - weight.grad().unwrap() * 0.3)));
            weight.set_grad(None);
        }
    }
    let last = loss(&weights).item::<f64>();
    value("the loss after 200 steps", last).expect_that("below 0.1", |&loss| loss < 0.1);
}

suite!(
    mode::no_grad_stops_the_recording,
    mode::no_grad_nests,
    mode::no_grad_survives_a_panic,
    graph::backward_follows_a_chain,
    graph::each_rule_runs_once_in_any_graph,
    graph::the_seed_reaches_every_leaf,
    graph::only_leaves_keep_gradients,
    graph::nodes_without_a_gradient_are_skipped,
    shapes::new_dims_are_summed_away,
    shapes::stretched_dims_are_summed,
    shapes::unbroadcast_handles_the_corners,
    pointwise::sub_has_its_gradients,
    pointwise::mul_has_its_gradients,
    pointwise::mul_is_exact_at_zero,
    pointwise::div_has_its_gradients,
    pointwise::div_is_exact_at_zero,
    pointwise::relu_has_its_gradient,
    pointwise::relu_is_flat_at_zero,
    pointwise::sigmoid_has_its_gradient,
    pointwise::sigmoid_saturates,
    pointwise::tanh_has_its_gradient,
    pointwise::tanh_saturates,
    shapes::a_sum_spreads_its_gradient,
    shapes::sums_over_any_dims_have_gradients,
    shapes::broadcasts_have_second_derivatives,
    shapes::permute_is_recorded,
    shapes::every_permutation_is_undone,
    shapes::matmul_has_its_gradients,
    shapes::matmul_takes_batches_and_vectors,
    shapes::the_winner_takes_the_gradient,
    shapes::ties_share_the_gradient,
    shapes::gather_sends_gradients_back,
    shapes::gather_adds_up_repeats,
    gradcheck::gradcheck_passes_a_right_rule,
    gradcheck::gradcheck_finds_the_wrong_derivative,
    gradcheck::differences_are_central,
    gated_classifier_learns,
    order::the_order_follows_a_tree,
    order::a_node_waits_for_all_its_uses,
    order::any_graph_is_put_in_order,
    order::a_long_chain_needs_no_recursion,
    order::many_paths_take_no_longer,
    order::ordering_costs_what_the_graph_does,
    accumulate::contributions_add_up,
    accumulate::contributions_are_not_changed,
    graph::a_node_gathers_all_its_uses,
    graph::a_pass_costs_what_its_graph_does,
    hard::any_broadcast_is_undone,
    hard::sub_takes_any_shapes_and_scales,
    hard::mul_takes_any_shapes_and_scales,
    hard::div_takes_any_shapes_and_scales,
    hard::relu_takes_any_shapes_and_scales,
    hard::sigmoid_takes_any_shapes_and_scales,
    hard::tanh_takes_any_shapes_and_scales,
    hard::sums_of_any_shape_have_gradients,
    hard::permutations_of_any_shape_are_undone,
    hard::matmul_takes_any_sizes,
    hard::any_number_of_winners_share,
    hard::gather_takes_any_index,
);
