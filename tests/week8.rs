//! Week 8: translation and published weights.

#[path = "week8/bert.rs"]
mod bert;
#[path = "week8/cross.rs"]
mod cross;
#[path = "week8/decoder.rs"]
mod decoder;
#[path = "support/from_pytorch.rs"]
#[allow(dead_code)]
mod from_pytorch;
#[path = "week8/hard.rs"]
mod hard;
#[path = "support/layers.rs"]
mod layers;
#[path = "week8/onnx.rs"]
mod onnx;
#[path = "week8/search.rs"]
mod search;
#[path = "week8/sentences.rs"]
mod sentences;
mod support;
#[path = "week8/translator.rs"]
mod translator;

use from_pytorch::Case;

fn recorded(name: &str) -> Case {
    Case::read(include_str!("week8/recorded.json"), name)
}

forge_harness::suite!(
    sentences::positions_are_sines_and_cosines,
    sentences::positions_take_any_width_and_distance,
    sentences::padding_fills_up_short_sequences,
    sentences::padding_takes_empty_sequences,
    sentences::padding_is_hidden_from_every_query,
    sentences::padding_may_be_anywhere,
    cross::cross_attention_reads_the_memory,
    cross::cross_attention_skips_padding,
    cross::cross_attention_caches_the_memory_once,
    decoder::decoder_keeps_its_two_masks_apart,
    decoder::decoder_gives_the_same_in_steps,
    decoder::decoder_drops_out_in_training_only,
    translator::translation_loss_predicts_each_next_token,
    translator::translation_loss_leaves_out_padding,
    translator::translation_loss_trains_both_halves,
    translator::translator_learns_to_reverse,
    search::greedy_follows_the_likeliest_tokens,
    search::greedy_lets_rows_end_apart,
    search::greedy_stops_at_max_tokens,
    search::beam_keeps_the_likeliest_tokens,
    search::beams_compete_on_their_totals,
    search::beams_last_for_many_steps,
    bert::bert_adds_three_embeddings,
    bert::bert_embeddings_can_be_trained,
    bert::bert_layer_matches_transformers,
    bert::bert_layer_uses_its_mask,
    bert::bert_layer_has_two_kinds_of_dropout,
    bert::bert_layer_passes_gradients_back,
    bert::bert_learns_to_tag,
    onnx::weight_is_found_through_a_matmul,
    onnx::weight_is_found_in_a_gemm,
    onnx::other_biases_have_no_weight,
    onnx::odd_nodes_are_passed_over,
    onnx::layout_leaves_pytorchs_order_alone,
    onnx::layout_transposes_even_a_square,
    onnx::an_exported_model_gets_its_weights_back,
    decoder::decoder_matches_pytorch,
    decoder::decoder_passes_gradients_back,
    cross::cross_attention_passes_gradients_to_the_memory,
    hard::positions_take_any_range,
    hard::any_sequences_are_padded,
    hard::any_padding_is_hidden,
    hard::translation_loss_takes_any_batch,
    hard::greedy_follows_any_script,
    hard::beams_take_any_width,
    hard::beams_take_a_large_vocabulary,
    hard::bert_embeds_any_batch,
    hard::bert_layer_takes_any_batch,
    hard::weight_is_found_in_any_graph,
    hard::layout_takes_any_sizes,
);
