// Week 5: wrong and right ways to write files.

#[bug(zip_alignment, says = "little-endian", replace = "to_le_bytes", with = "to_be_bytes")]
fn padding_length_big_endian() {}

#[bug(zip_alignment, says = "four bytes", replace = "position + 4", with = "position")]
fn padding_forgets_its_own_header() {}

#[bug(
    zip_alignment,
    says = "a whole block too many",
    replace = "padding_start.next_multiple_of(ALIGNMENT) - padding_start",
    with = "ALIGNMENT - padding_start % ALIGNMENT"
)]
fn padding_is_never_empty() {}

#[bug(zip_entry, says = "little-endian", replace = "crc.to_le_bytes()", with = "crc.to_be_bytes()")]
fn crc_big_endian() {}

#[bug(zip_entry, says = "of the data alone", replace = "crc32fast::hash(data)", with = "crc32fast::hash(&[name.as_bytes(), data].concat())")]
fn crc_covers_the_name() {}

#[bug(zip_entry, says = "of the data alone", replace = "crc32fast::hash(data)", with = "0u32")]
fn crc_left_at_zero() {}

#[bug(zip_entry, says = "where the header starts", replace = "crc, offset }", with = "crc, offset: self.position - size }")]
fn offset_of_the_data() {}

#[bug(zip_entry, says = "position in the whole archive", replace = "offset + (30", with = "(30")]
fn aligned_within_the_entry() {}

#[bug(zip_entry, says = "bytes, not characters", replace = "name.len() as u16", with = "name.chars().count() as u16")]
fn name_length_in_characters() {}

#[bug(zip_entry, says = "too wide", replace = "name.len() as u16", with = "name.len()")]
fn name_length_in_eight_bytes() {}

#[bug(zip_entry, says = "was dropped", replace = "self.put(data)?;", with = "let _ = self.put(data);")]
fn write_error_dropped() {}

#[bug(zip_central_record, says = "little-endian", replace = "narrow(entry.offset).to_le_bytes()", with = "narrow(entry.offset).to_be_bytes()")]
fn offset_big_endian() {}

#[bug(zip_central_record, says = "through `narrow`", replace = "narrow(entry.offset)", with = "(entry.offset as u32)")]
fn offset_wraps_at_4_gib() {}

#[bug(zip_end_record, says = "size comes before", replace = "let mut record", with = "let (size, offset) = (offset, size); let mut record")]
fn size_and_offset_swapped() {}

#[bug(pickle_int, says = "little-endian", replace = "medium.to_le_bytes()", with = "medium.to_be_bytes()")]
fn integer_big_endian() {}

#[bug(pickle_int, says = "no sign", replace = "u8::try_from(number)", with = "if number < 256 { Ok(number as u8) } else { Err(()) }")]
fn negative_in_one_byte() {}

#[bug(
    pickle_int,
    says = "ends of each range",
    replace = "i32::try_from(number)",
    with = "i32::try_from(number).or(u32::try_from(number).map(|n| n as i32))"
)]
fn four_bytes_taken_as_unsigned() {}

#[bug(pickle_tensor, says = "column-major", replace = "shape[dim..]", with = "shape[..dim - 1]")]
fn column_major_strides() {}

#[bug(pickle_tensor, says = "not bytes", replace = ".product()", with = ".product::<usize>() * 4")]
fn strides_in_bytes() {}

#[bug(pickle_tensor, says = "BINPERSID", replace = "pickler.op(op::BINPERSID);", with = "")]
fn storage_is_a_plain_tuple() {}

#[bug(pickle_tensor, says = "needs a tuple", replace = "pickler.op(op::EMPTY_TUPLE);", with = "")]
fn call_without_arguments() {}

#[bug(pickle_tensor, says = "seventh argument", replace = "pickler.global(dtype);", with = "let _ = dtype;")]
fn dtype_left_out() {}

#[bug(storage_runs, says = "strides are ignored")]
fn strides_ignored_on_load() {
    visit(self.offset..self.offset + self.shape.iter().product::<usize>());
}

#[bug(storage_runs, says = "offset is ignored", replace = "self.offset", with = "0")]
fn offset_ignored_on_load() {}

#[bug(storage_runs, says = "last index changes fastest")]
fn read_in_column_major_order() {
    for mut rest in 0..self.shape.iter().product::<usize>() {
        let mut position = self.offset;
        for (size, stride) in self.shape.iter().zip(&self.strides) {
            position += rest % size * stride;
            rest /= size;
        }
        visit(position..position + 1);
    }
}

#[bug(storage_runs, says = "has no elements", replace = "self.shape.contains(&0)", with = "false")]
fn empty_view_reads_an_element() {}

#[bug(number_parameters, says = "start again in each group", replace = "first = ids.end;", with = "first = 0;")]
fn ids_restart_in_each_group() {}

#[bug(number_parameters, says = "not strings", replace = "state.insert(id, saved)", with = "state.insert(id.to_string(), saved)")]
fn ids_as_strings() {}

#[bug(number_parameters, says = "its own parameter", replace = "ids.zip(states)", with = "ids.zip(states.into_iter().filter(Option::is_some))")]
fn states_shift_past_a_frozen_parameter() {}

#[bug(save_moments, says = "step count as it is", replace = "moments.step as f32", with = "0.0f32")]
fn step_count_not_saved() {}

#[bug(save_moments, says = "0-d f32 tensor", replace = "Array::scalar(moments.step as f32)", with = "moments.step")]
fn step_count_as_an_integer() {}

#[bug(save_moments, says = "swapped", replace = "moments.exp_avg_sq", with = "moments.exp_avg")]
fn first_moment_saved_twice() {}

#[bug(load_moments, says = "step count is lost", replace = "saved.get(\"step\")?", with = "0")]
fn step_count_lost() {}

#[bug(load_moments, says = "moments are lost")]
fn moments_lost() {
    let _ = shape;
    Ok(Moments { step: saved.get("step")?, exp_avg: None, exp_avg_sq: None })
}

#[bug(load_moments, says = "another shape", replace = "moment(saved, \"exp_avg_sq\", shape)", with = "saved.get(\"exp_avg_sq\")")]
fn shape_of_a_moment_unchecked() {}

#[bug(copy_tensors, says = "training would be lost", replace = "problems.push(format!(\"`{key}` is not in the new model\"))", with = "()")]
fn old_key_dropped_in_silence() {}

#[bug(copy_tensors, says = "compare the shapes", replace = "place.shape() == tensor.shape()", with = "place.numel() == tensor.numel()")]
fn sizes_compared_for_shapes() {}

#[bug(add_group, says = "an old one's moments", replace = ".filter(|id| !taken.contains(id))", with = "")]
fn ids_taken_to_be_consecutive() {}

#[bug(add_group, says = "old moments are lost", replace = "Ok(grown.into())", with = "grown.insert(\"state\", Dict::new()); Ok(grown.into())")]
fn moments_lost_in_growing() {}

/// A range for each element, found by division.
#[solution(storage_runs)]
fn element_by_element() {
    for mut rest in 0..self.shape.iter().product::<usize>() {
        let mut position = self.offset;
        for (size, stride) in self.shape.iter().zip(&self.strides).rev() {
            position += rest % size * stride;
            rest /= size;
        }
        visit(position..position + 1);
    }
}

/// Recursion over the dimensions, with a range for each contiguous row.
#[solution(storage_runs)]
fn recursion_over_dimensions() {
    fn walk(start: usize, shape: &[usize], strides: &[usize], visit: &mut dyn FnMut(Range<usize>)) {
        match (shape, strides) {
            ([], _) => visit(start..start + 1),
            ([len], [1]) => visit(start..start + len),
            _ => (0..shape[0]).for_each(|i| walk(start + i * strides[0], &shape[1..], &strides[1..], visit)),
        }
    }
    walk(self.offset, &self.shape, &self.strides, visit);
}

/// As few bytes as the number needs, as Python writes it.
#[solution(pickle_int)]
fn shortest_long() {
    let bytes = number.to_le_bytes();
    match number {
        0..=0xff => self.op_with(op::BININT1, &bytes[..1]),
        0x100..=0xffff => self.op_with(op::BININT2, &bytes[..2]),
        -0x8000_0000..=0x7fff_ffff => self.op_with(op::BININT, &bytes[..4]),
        _ => {
            let len = (5..8).find(|len| matches!(number >> (8 * len - 1), 0 | -1)).unwrap_or(8);
            self.op_with(op::LONG1, &[&[len as u8], &bytes[..len]].concat());
        }
    }
}

/// The short instructions for short tuples, and strides from a running product.
#[solution(pickle_tensor)]
fn short_tuples() {
    fn tuple(pickler: &mut Pickler, sizes: &[usize]) {
        let short = [op::EMPTY_TUPLE, op::TUPLE1, op::TUPLE2, op::TUPLE3].get(sizes.len()).copied();
        if short.is_none() {
            pickler.op(op::MARK);
        }
        for &size in sizes {
            pickler.int(size as i64);
        }
        pickler.op(short.unwrap_or(op::TUPLE));
    }
    let mut strides = vec![1; tensor.shape.len()];
    for dim in (1..strides.len()).rev() {
        strides[dim - 1] = strides[dim] * tensor.shape[dim].max(1);
    }
    pickler.global(tensor.rebuild);
    [op::MARK; 2].into_iter().for_each(|mark| pickler.op(mark));
    pickler.str("storage");
    pickler.global(tensor.storage_class);
    [tensor.key, "cpu"].into_iter().for_each(|text| pickler.str(text));
    pickler.int(tensor.storage_len as i64);
    [op::TUPLE, op::BINPERSID].into_iter().for_each(|opcode| pickler.op(opcode));
    pickler.int(0);
    tuple(pickler, tensor.shape);
    tuple(pickler, &strides);
    pickler.op(op::NEWFALSE);
    pickler.global("collections.OrderedDict");
    [op::MARK, op::TUPLE, op::REDUCE].into_iter().for_each(|opcode| pickler.op(opcode));
    tensor.dtype.into_iter().for_each(|dtype| pickler.global(dtype));
    [op::TUPLE, op::REDUCE].into_iter().for_each(|opcode| pickler.op(opcode));
}

/// Counts on from the largest id.
#[solution(add_group, replace = "(taken.len() as i64..).filter(|id| !taken.contains(id))", with = "taken.iter().max().map_or(0, |id: &i64| id + 1)..")]
fn ids_after_the_largest() {}

/// Checks everything first, and then builds the result from the new keys.
#[solution(copy_tensors)]
fn check_then_collect() {
    let misfits = old.iter().filter(|(key, tensor)| new.get(key).map(|t| t.shape()) != Some(tensor.shape()));
    let problems: Vec<String> = misfits.rev().map(|(key, _)| format!("no room for {key}")).collect();
    if !problems.is_empty() {
        return Err(problems);
    }
    Ok(new.iter().map(|(key, fresh)| (key, old.get(key).unwrap_or(fresh).clone())).collect())
}

#[bug(zip_entry, says = "after the zip64 field", replace = "30 + name.len() + extra.len()", with = "30 + name.len()")]
fn padding_forgets_the_zip64_field() {}

#[bug(zip_central_record, says = "a length has two bytes", replace = "entry.name.len() as u16", with = "entry.name.len() as u8 as u16")]
fn name_length_in_one_byte() {}
