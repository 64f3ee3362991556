//! Week 7: attention.

#[path = "week7/attention.rs"]
mod attention;
#[path = "week7/block.rs"]
mod block;
#[path = "support/from_pytorch.rs"]
#[allow(dead_code)]
mod from_pytorch;
#[path = "week7/gpt.rs"]
mod gpt;
#[path = "week7/hard.rs"]
mod hard;
#[path = "week7/heads.rs"]
mod heads;
#[path = "support/layers.rs"]
mod layers;
#[path = "week7/residual.rs"]
mod residual;
#[path = "week7/sampling.rs"]
mod sampling;
mod support;
#[path = "week7/vectors.rs"]
mod vectors;

use from_pytorch::Case;

fn recorded(name: &str) -> Case {
    Case::read(include_str!("week7/recorded.json"), name)
}

forge_harness::suite!(
    vectors::embedding_looks_up_rows,
    vectors::embedding_adds_the_gradients_of_repeats,
    vectors::embedding_keeps_gradients_from_padding,
    vectors::layer_norm_centres_and_scales,
    vectors::layer_norm_matches_pytorch,
    vectors::layer_norm_survives_a_large_mean,
    vectors::layer_norm_returns_its_scale,
    attention::causal_mask_hides_the_future,
    attention::causal_mask_follows_a_cache,
    attention::attention_weighs_keys_by_their_match,
    attention::attention_masks_before_the_softmax,
    attention::attention_survives_extreme_scores,
    attention::attention_passes_gradients_back,
    heads::split_gives_each_head_its_features,
    heads::split_takes_any_shape,
    heads::merge_puts_the_heads_side_by_side,
    heads::merge_takes_any_shape,
    heads::multi_head_matches_pytorch,
    heads::multi_head_uses_its_mask_and_cache,
    heads::multi_head_drops_attention_weights,
    heads::multi_head_passes_gradients_back,
    residual::residual_normalises_the_sum,
    residual::residual_normalises_the_input,
    residual::residual_drops_only_the_parts_output,
    block::block_uses_its_mask_and_cache,
    block::block_passes_gradients_back,
    gpt::loss_predicts_each_next_token,
    gpt::loss_takes_one_token_more_than_the_context,
    gpt::loss_trains_the_whole_model,
    gpt::gpt_learns_a_tune,
    sampling::temperature_sharpens_or_flattens,
    sampling::top_k_keeps_the_likeliest,
    sampling::top_k_keeps_ties,
    sampling::probabilities_survive_extremes,
    sampling::draws_follow_the_probabilities,
    sampling::draws_never_pick_the_impossible,
    block::block_matches_pytorch,
    block::block_drops_out_in_training_only,
    residual::residual_passes_gradients_back,
    hard::embedding_takes_any_ids,
    hard::layer_norm_takes_any_row,
    hard::causal_mask_takes_any_sizes,
    hard::attention_takes_any_sizes,
    hard::multi_head_takes_any_sizes,
    hard::loss_takes_any_text,
    hard::top_k_takes_any_logits,
    hard::top_k_takes_a_large_vocabulary,
    hard::draws_take_any_probabilities,
);
