//! Week 4: training.

#[path = "support/from_pytorch.rs"]
mod from_pytorch;
#[path = "week4/hard.rs"]
mod hard;
#[path = "week4/loops.rs"]
mod loops;
#[path = "week4/loss.rs"]
mod loss;
#[path = "week4/networks.rs"]
mod networks;
#[path = "week4/optimizers.rs"]
mod optimizers;
#[path = "week4/softmax.rs"]
mod softmax;
#[path = "week4/step_size.rs"]
mod step_size;
mod support;

use from_pytorch::Case;

fn recorded(name: &str) -> Case {
    Case::read(include_str!("week4/recorded.json"), name)
}

forge_harness::suite!(
    softmax::softmax_shares_out_one,
    softmax::softmax_survives_extreme_scores,
    softmax::softmax_matches_pytorch,
    softmax::log_softmax_matches_pytorch,
    softmax::log_softmax_survives_extreme_scores,
    softmax::softmax_gradient_reaches_the_whole_row,
    softmax::softmax_gradient_matches_pytorch,
    softmax::softmax_gradient_at_extremes,
    softmax::softmax_has_a_second_derivative,
    softmax::log_softmax_gradient_reaches_the_whole_row,
    softmax::log_softmax_gradient_matches_pytorch,
    softmax::log_softmax_gradient_at_extremes,
    softmax::log_softmax_has_a_second_derivative,
    loss::loss_is_the_surprise_at_the_target,
    loss::loss_survives_extreme_logits,
    loss::smoothing_spreads_the_target,
    loss::losses_match_pytorch,
    loss::mean_loss_divides_by_the_rows,
    loss::mean_loss_leaves_out_ignored_rows,
    optimizers::sgd_steps_downhill,
    optimizers::sgd_gathers_momentum,
    optimizers::sgd_decays_dampens_and_looks_ahead,
    optimizers::sgd_matches_pytorch,
    optimizers::adam_steps_by_the_learning_rate,
    optimizers::adam_adds_eps_after_the_root,
    optimizers::adam_and_adamw_decay_differently,
    optimizers::adam_matches_pytorch,
    step_size::cosine_falls_from_one_to_zero,
    step_size::cosine_has_a_floor_and_rises_again,
    step_size::clipping_scales_all_gradients_together,
    step_size::clipping_leaves_small_and_missing_gradients,
    loops::each_batch_gets_its_own_gradient,
    loops::epoch_runs_in_training_mode,
    loops::epoch_loss_is_a_mean_over_examples,
    loops::evaluation_averages_over_examples,
    loops::evaluation_changes_nothing,
    networks::adam_learns_a_checkerboard,
    networks::clipped_sgd_fits_probabilities,
    hard::softmax_takes_any_row,
    hard::log_softmax_takes_any_row,
    hard::softmax_gradient_in_any_shape,
    hard::log_softmax_gradient_in_any_shape,
    hard::losses_take_any_sizes,
    hard::mean_loss_takes_any_mask,
    hard::sgd_takes_any_settings,
    hard::adam_takes_any_settings,
    hard::cosine_takes_any_length,
    hard::clipping_takes_any_gradients,
    hard::an_epoch_takes_any_batches,
    hard::evaluation_takes_any_batches,
);
