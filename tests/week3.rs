//! Week 3: modules.

#[path = "week3/hard.rs"]
mod hard;
#[path = "week3/layers.rs"]
mod layers;
#[path = "week3/loader.rs"]
mod loader;
#[path = "week3/state.rs"]
mod state;
mod support;
#[path = "week3/trees.rs"]
mod trees;
#[path = "week3/walk.rs"]
mod walk;

use forge::prelude::*;
use forge_harness::{suite, value};

// ANCHOR: block
struct Block {
    mode: Mode,
    fc: Linear,
    bn: BatchNorm1d,
    scale: Parameter,
}

module!(Block { fc, bn, scale });

impl Forward for Block {
    fn forward(&self, x: &Tensor) -> Tensor {
        self.bn.forward(&self.fc.forward(x)).relu() * &self.scale
    }
}

struct Net {
    mode: Mode,
    encoder: Block,
    head: Sequential,
    _table: Array,
}

module!(Net { encoder, head; skip _table });
// ANCHOR_END: block

impl Forward for Net {
    fn forward(&self, x: &Tensor) -> Tensor {
        self.head.forward(&self.encoder.forward(x))
    }
}

/// A new network, with weights of its own for each seed.
fn net(seed: u64) -> Net {
    manual_seed(seed);
    let (fc, bn) = (Linear::new(4, 3), BatchNorm1d::new(3));
    Net {
        mode: Mode::default(),
        encoder: Block { mode: Mode::default(), fc, bn, scale: Parameter::new([1.5f32]) },
        head: sequential![Linear::new(3, 5), ReLU::new(), Linear::new(5, 2)],
        _table: Array::zeros(&[2]),
    }
}

/// Two layers that share their weight, with a third between them.
fn tied() -> Sequential {
    let (first, mut last) = (Linear::new(2, 2), Linear::new(2, 2));
    last.weight = first.weight.clone();
    sequential![first, Linear::new(2, 2).without_bias(), last]
}

fn names<T>(named: Vec<(String, T)>) -> Vec<String> {
    named.into_iter().map(|(name, _)| name).collect()
}

/// Overwrites a parameter or a buffer.
fn set(tensor: &Tensor, values: impl Into<Array>) {
    no_grad(|| tensor.copy_(&Tensor::new(values)));
}

/// Trains a network to tell whether two numbers have the same sign, and then tests a copy of it.
fn network_learns_and_is_restored() {
    let build = || {
        let (first, last) = (Linear::new(2, 32), Linear::new(32, 1));
        sequential![first, BatchNorm1d::new(32), ReLU::new(), Dropout::new(0.1), last]
    };
    manual_seed(0);
    let x = Array::randn(&[256, 2]);
    let y = x.prod_dim(1, true).sign();
    let (model, loader) =
        (build(), DataLoader::from_arrays(x.clone(), y.clone(), 32).shuffle(true));
    for _ in 0..40 {
        for (inputs, targets) in &loader {
            model.zero_grad();
            (model.forward(&inputs) - targets).square().mean().backward();
            for parameter in model.parameters() {
                set(&parameter, &parameter - parameter.grad().unwrap() * 0.03);
            }
        }
    }
    let copy = build();
    copy.load_state_dict(&model.state_dict()).unwrap();
    let right = copy.eval().forward(&x.into()).value().sign().eq(y).to(DType::F32).mean();
    value("the accuracy", right.item::<f64>()).expect_that("above 0.85", |&right| right > 0.85);
}

suite!(
    layers::parameters_are_leaves_of_the_right_shape,
    layers::starting_values_follow_the_fan_in,
    layers::starting_values_are_drawn_afresh,
    layers::linear_is_x_times_w_transposed_plus_b,
    layers::linear_takes_any_leading_dims,
    layers::linear_has_gradients,
    walk::modules_are_listed_parents_first,
    walk::every_path_leads_to_its_module,
    walk::parameters_are_named_in_order,
    walk::a_tied_weight_is_counted_once,
    walk::the_walk_sees_the_present_members,
    walk::modes_reach_every_descendant,
    walk::modes_are_set_whatever_they_were,
    state::a_state_dict_holds_parameters_and_buffers,
    state::a_state_dict_is_a_copy,
    state::loading_copies_values_in_place,
    state::loading_keeps_dtypes_and_flags,
    state::loading_skips_what_does_not_fit,
    state::differences_are_told_apart,
    state::every_difference_is_listed_in_order,
    state::a_state_dict_round_trips,
    state::a_failed_load_changes_nothing,
    layers::evaluation_uses_the_running_statistics,
    layers::training_uses_the_batch_statistics,
    layers::gradients_flow_through_the_statistics,
    walk::backward_reaches_every_parameter,
    walk::dtypes_convert_and_mix,
    layers::running_statistics_follow_the_batches,
    layers::running_statistics_stay_out_of_the_graph,
    layers::dropout_zeroes_some_and_scales_the_rest,
    layers::dropout_rests_in_evaluation,
    layers::dropout_draws_each_element_afresh,
    layers::dropout_masks_the_gradient_too,
    loader::a_batch_holds_the_named_rows,
    loader::a_loader_knows_its_length,
    loader::batches_come_in_order,
    loader::shuffling_keeps_pairs_together,
    loader::each_epoch_has_a_new_order,
    loader::shuffling_covers_the_whole_dataset,
    network_learns_and_is_restored,
    hard::layers_of_any_size_start_in_range,
    hard::linear_takes_any_sizes,
    hard::running_statistics_take_any_momentum,
    hard::any_batch_is_standardised,
    hard::dropout_keeps_any_shape_and_dtype,
    hard::a_batch_takes_any_rows,
    hard::any_loader_knows_its_length,
    hard::any_epoch_has_its_batches,
    trees::any_tree_is_walked,
    trees::any_tree_lists_its_parameters,
    trees::any_tree_takes_a_mode,
    trees::any_tree_has_a_state_dict,
    trees::any_tree_is_overwritten,
    trees::any_differences_are_listed,
    trees::any_tree_loads_all_or_nothing,
    layers::training_updates_the_running_statistics,
);
