//! Week 5: checkpoints.

#[path = "week5/growing.rs"]
mod growing;
#[path = "week5/hard.rs"]
mod hard;
#[path = "week5/optimizer.rs"]
mod optimizer;
#[path = "week5/pickle.rs"]
mod pickle;
#[path = "week5/runs.rs"]
mod runs;
mod support;
#[path = "week5/views.rs"]
mod views;
#[path = "week5/zip.rs"]
mod zip;

forge_harness::suite!(
    zip::padding_has_an_id_a_length_and_zeros,
    zip::padding_ends_at_the_next_boundary,
    zip::an_entry_is_a_header_and_its_data,
    zip::later_entries_know_their_offsets,
    zip::a_failed_write_is_reported,
    zip::a_central_record_points_at_its_entry,
    zip::a_central_record_goes_past_4_gib,
    zip::the_end_record_points_at_the_directory,
    pickle::small_integers_take_few_bytes,
    pickle::negative_and_large_integers_keep_their_values,
    pickle::a_matrix_is_a_call_to_rebuild,
    pickle::tensors_of_any_rank_and_dtype_are_pickled,
    views::a_whole_storage_is_read_in_order,
    views::offsets_and_strides_are_honoured,
    views::scalars_and_empty_views_are_read,
    views::any_view_of_an_array_is_read,
    optimizer::parameters_are_numbered_across_groups,
    optimizer::a_parameter_without_state_keeps_its_number,
    optimizer::moments_are_saved_under_pytorchs_names,
    optimizer::each_parameter_saves_its_own_step,
    optimizer::loaded_moments_give_pytorchs_next_step,
    optimizer::wrong_moments_are_refused,
    growing::old_tensors_replace_fresh_ones,
    growing::every_tensor_without_a_place_is_reported,
    growing::the_new_group_comes_last,
    growing::new_ids_clash_with_no_old_ones,
    runs::a_saved_run_resumes_exactly,
    runs::a_grown_run_keeps_its_moments,
    hard::padding_fits_any_position,
    hard::any_entry_is_aligned,
    hard::any_entry_has_a_central_record,
    hard::the_end_record_holds_any_numbers,
    hard::every_edge_of_the_integers_is_pickled,
    hard::tensors_of_any_shape_are_pickled,
    hard::any_strides_are_honoured,
    hard::any_groups_are_numbered,
    hard::moments_keep_any_shape_and_dtype,
    hard::any_moments_are_loaded_or_refused,
    hard::any_tensors_are_carried_over,
    hard::a_group_joins_any_others,
);
