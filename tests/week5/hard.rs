//! Each exercise on the shared hard cases, and on random ones.

use std::collections::HashSet;

use forge::array::exercises::strided;
use forge::checkpoint::exercises::{
    TensorRecord, ZIP64_FROM, ZipEntry, ZipWriter, add_group, alignment_field, central_record,
    copy_tensors, end_record,
};
use forge::dict;
use forge::prelude::*;
use forge::state::{Dict, Value};
use forge_harness::{suspect, value};

use crate::optimizer::adam_state;
use crate::pickle::{MATRIX, expect_integer, pickled};
use crate::support::hard::{self, Dice};

/// The little-endian number in `width` bytes of a record.
#[track_caller]
fn number(record: &[u8], at: usize, width: usize) -> u64 {
    let bytes = record.get(at..at + width).expect("the record ends too early");
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

fn unsigned() -> impl Iterator<Item = u64> {
    hard::integers().filter_map(|number| number.try_into().ok())
}

/// A name of any length, with letters of one to four bytes.
fn name(dice: &mut Dice) -> String {
    let len = dice.pick(&hard::LENGTHS) - 1;
    (0..len).map(|_| dice.pick(&['a', '/', '.', ' ', 'é', '重', '🔥'])).collect()
}

pub fn padding_fits_any_position() {
    for position in (0..130).chain(unsigned()) {
        suspect(&format!("the position is {position}"));
        let field = alignment_field(position);
        value("the field", &field).input("position", position).expect_that(
            "\"FB\", a count, and that many zeros, up to the first multiple of 64 that leaves room",
            |field| {
                let [b'F', b'B', count, 0, zeros @ ..] = &field[..] else { return false };
                let aligned = (position + field.len() as u64).is_multiple_of(64);
                aligned && *count < 64 && zeros == vec![0; usize::from(*count)]
            },
        );
    }
}

pub fn any_entry_is_aligned() {
    // From here on, 40 bytes count as too many for a field of four.
    ZIP64_FROM.set(40);
    for mut dice in hard::cases(20) {
        let entries =
            [(); 3].map(|()| (name(&mut dice), vec![0xa5; dice.pick(&[0, 1, 39, 40, 300])]));
        let mut archive = Vec::new();
        let mut zip = ZipWriter::new(&mut archive);
        let written = entries.each_ref().map(|(name, data)| zip.write_entry(name, data).unwrap());
        let mut start = 0;
        for ((name, data), entry) in entries.into_iter().zip(written) {
            let (size, crc) = (data.len() as u64, crc32fast::hash(&data));
            let about = format!(
                "a name of {} bytes and data of {size}, where 40 stands for 4 GiB",
                name.len()
            );
            value("the entry", &entry).expect(&ZipEntry {
                name: name.clone(),
                size,
                crc,
                offset: start as u64,
            });
            let field = |at, width| number(&archive[start..], at, width);
            let (narrowed, zip64) = if size < 40 { (size, 0) } else { (u32::MAX.into(), 20) };
            value(
                "the CRC, the two sizes and the name's length",
                [field(14, 4), field(18, 4), field(22, 4), field(26, 2)],
            )
            .input("entry", &about)
            .otherwise("both sizes go through `narrow`, and a name's length is in bytes")
            .expect([crc.into(), narrowed, narrowed, name.len() as u64]);
            let extra = 30 + name.len();
            if zip64 > 0 {
                value(
                    "the zip64 field's id and two sizes",
                    [field(extra, 2), field(extra + 4, 8), field(extra + 12, 8)],
                )
                .input("entry", &about)
                .otherwise("the zip64 field follows the name, and comes before the padding")
                .expect([1, size, size]);
            }
            let data_at = start + extra + field(28, 2) as usize;
            let padding_at = start + extra + zip64;
            value(
                "the padding, as far as the header says that the extra fields go",
                archive.get(padding_at..data_at),
            )
            .input("entry", &about)
            .otherwise(
                "the padding starts after the zip64 field, and the header counts both fields",
            )
            .expect(Some(&alignment_field(padding_at as u64)[..]));
            start = data_at + data.len();
            value("the data", archive.get(data_at..start)).expect(Some(&data[..]));
        }
        value("the length of the archive", archive.len()).expect(start);
    }
}

pub fn any_entry_has_a_central_record() {
    for (large, mut dice) in unsigned().zip(hard::cases(400)) {
        for (size, offset) in [(large, 7), (7, large)] {
            let entry = ZipEntry { name: name(&mut dice), size, crc: 1, offset };
            let (record, len) = (central_record(&entry), entry.name.len());
            let narrowed = [size, size, offset].map(|wide| wide.min(u32::MAX.into()));
            value("the two sizes and the offset", [20, 24, 42].map(|at| number(&record, at, 4)))
                .input("entry", &entry)
                .otherwise("a number that does not fit must go through `narrow`")
                .expect(narrowed);
            let wide = narrowed.iter().filter(|&&short| short == u64::from(u32::MAX)).count();
            let extra = if wide == 0 { 0 } else { 4 + 8 * wide };
            value("the lengths of the name, the extra field and the record", [number(&record, 28, 2) as usize, number(&record, 30, 2) as usize, record.len()])
                .input("entry", &entry)
                .otherwise("a length has two bytes, and `zip64_field` is for the size, the size again, and the offset")
                .expect([len, extra, 46 + len + extra]);
        }
    }
}

pub fn the_end_record_holds_any_numbers() {
    for size in unsigned().filter_map(|number| u32::try_from(number).ok()) {
        let (count, offset) = (size as u16, u32::MAX - size);
        let record = end_record(count, size, offset);
        value(
            "the counts, the size and the offset",
            [(8, 2), (10, 2), (12, 4), (16, 4)].map(|(at, width)| number(&record, at, width)),
        )
        .otherwise("write each number as it is, in its full width")
        .expect([count.into(), count.into(), size.into(), u64::from(offset)]);
        value("the length of the record", record.len()).expect(22);
    }
}

pub fn every_edge_of_the_integers_is_pickled() {
    for number in hard::integers() {
        let bits = 64 - (if number < 0 { !number } else { number }).leading_zeros();
        let opcode = match (number < 0, bits) {
            (false, ..=8) => b'K',
            (false, ..=16) => b'M',
            (_, ..=31) => b'J',
            _ => 0x8a,
        };
        expect_integer(number, opcode);
    }
}

pub fn tensors_of_any_shape_are_pickled() {
    let tuple = |sizes: &[usize]| {
        let items = Vec::from_iter(sizes.iter().map(usize::to_string));
        format!("({}{})", items.join(", "), if items.len() == 1 { "," } else { "" })
    };
    let large = [vec![2, 1 << 31], vec![1 << 33, 1, 300]];
    for shape in hard::shapes(20).map(|(shape, _)| shape).chain(large) {
        let storage_len = shape.iter().product();
        suspect(&format!("the shape is {shape:?}"));
        let mut part = format!("'cpu', {storage_len}), 0, {}, (", tuple(&shape));
        // An empty tensor reads nothing, so any strides will do. Others have those of a new array.
        if storage_len > 0 {
            let stride = |dim| {
                strided(&Array::scalar(0), 0, &shape[dim..], &vec![0; shape.len() - dim]).numel()
            };
            part += &tuple(&Vec::from_iter((1..=shape.len()).map(stride)))[1..];
        }
        value("the call", pickled(&TensorRecord { shape: &shape, storage_len, ..MATRIX }))
            .otherwise(
                "a size of 1 has its row-major stride too, and a number may need all 64 bits",
            )
            .expect_that(&format!("… {part} …"), |call| call.contains(&part));
    }
}

pub fn any_strides_are_honoured() {
    let positions = Array::arange(0, 3000);
    for (shape, mut dice) in hard::shapes(300) {
        let (offset, strides) = (dice.below(5), dice.strides(&shape));
        suspect(&format!("the view has shape {shape:?} and strides {strides:?}"));
        let read = strided(&positions, offset, &shape, &strides).to_vec::<i64>();
        let expected = Vec::from_iter(read.into_iter().map(|position| position as usize));
        crate::views::expect_positions(offset, &shape, &strides, &expected);
    }
}

pub fn any_groups_are_numbered() {
    for mut dice in hard::cases(30) {
        let sizes = [dice.pick(&[1, 12]), dice.below(3), dice.below(3), dice.below(3)];
        let groups = sizes.map(|size| Vec::from_iter((0..size).map(|_| Parameter::new([0f32]))));
        let mut optimizer = SGD::new(groups[0].clone()).momentum(0.9);
        groups[1..].iter().for_each(|group| _ = optimizer.add_param_group(group.clone()));
        // A parameter that takes a step has its own position for a velocity.
        let (all, mut expected) = (groups.concat(), Dict::new());
        for (position, parameter) in all.iter().enumerate().filter(|_| dice.coin()) {
            let velocity = Array::from([position as f32]);
            parameter.set_grad(Some(Tensor::new(velocity.clone())));
            expected.insert(position, dict! { "momentum_buffer" => velocity });
        }
        optimizer.step();
        let advice =
            "a group may be empty, or have no state at all, and it still stands in the list";
        suspect(advice);
        let saved = optimizer.state_dict();
        let ids = [0, 1, 2, 3]
            .map(|group| saved.get::<Vec<usize>>(&format!("param_groups.{group}.params")).ok());
        value(
            "the number of ids in each group",
            ids.each_ref().map(|ids| ids.as_ref().map(Vec::len)),
        )
        .otherwise(advice)
        .expect(sizes.map(Some));
        value("the ids", Vec::from_iter(ids.into_iter().flatten().flatten()))
            .input("the groups' sizes", sizes)
            .otherwise("the ids count on from all the groups before")
            .expect(Vec::from_iter(0..all.len()));
        value("the state", saved.get::<&Dict>("state").ok())
            .input("the groups' sizes", sizes)
            .otherwise("each state goes under the id of its own parameter")
            .expect(Some(&expected));
    }
}

pub fn moments_keep_any_shape_and_dtype() {
    for (shape, mut dice) in hard::shapes(0) {
        let grad = dice.tensor(&shape).to(dice.pick(&[DType::F32, DType::F64]));
        let weight = Parameter::new(grad.zeros_like().value());
        let mut optimizer = Adam::new([weight.clone()]).betas(0.0, 0.0);
        // Moments that are all zeros are still a state.
        for grad in [grad.zeros_like(), grad] {
            weight.set_grad(Some(grad.clone()));
            optimizer.step();
            let saved = optimizer.state_dict();
            let moments = ["exp_avg", "exp_avg_sq"]
                .map(|name| saved.get::<Array>(&format!("state.0.{name}")).ok());
            value(
                "the moments' shapes and dtypes",
                moments.each_ref().map(|x| x.as_ref().map(|x| (x.shape(), x.dtype()))),
            )
            .otherwise("after any step, save each moment as it is")
            .expect([Some((grad.shape(), grad.dtype())); 2]);
        }
    }
}

pub fn any_moments_are_loaded_or_refused() {
    for (shape, mut dice) in hard::shapes(4) {
        let (first, second) = (dice.tensor(&shape).value(), dice.tensor(&shape).abs().value());
        let step = dice.pick(&[1, 300, 70_000]);
        let mut optimizer = Adam::new([Parameter::new(first.zeros_like())]);
        let state = |second: &Array| dict! { "exp_avg_sq" => second.clone(), "exp_avg" => first.clone(), "step" => step };
        value("the result of loading", optimizer.load_state_dict(&adam_state(state(&second))))
            .input("shape", &shape)
            .expect(Ok(()));
        let saved = optimizer.state_dict();
        value(
            "the state, saved again",
            (
                saved.get::<i64>("state.0.step").ok(),
                ["exp_avg", "exp_avg_sq"]
                    .map(|name| saved.get::<Array>(&format!("state.0.{name}")).ok()),
            ),
        )
        .otherwise("the step count and both moments must come back as they were")
        .expect((Some(step), [Some(first.clone()), Some(second.clone())]));
        value(
            "whether loading fails",
            optimizer.load_state_dict(&adam_state(state(&second.unsqueeze(0)))).is_err(),
        )
        .otherwise("a moment of another shape is an error, even with as many elements")
        .expect(true);
    }
}

pub fn any_tensors_are_carried_over() {
    for mut dice in hard::cases(40) {
        let (mut old, mut new, mut expected, mut misfits) =
            (Vec::new(), StateDict::new(), Vec::new(), Vec::new());
        for key in dice.order(7).into_iter().take(dice.below(8)).map(|i| format!("layer{i}.weight"))
        {
            let [shape, other] = [(); 2].map(|()| dice.pick(&hard::SHAPES));
            let (trained, fresh) = (dice.tensor(shape).value(), Array::zeros(shape));
            match dice.below(8) {
                0 => misfits.push(key.clone()),
                1 if other != shape => {
                    new.insert(&key[..], Array::zeros(other));
                    misfits.push(key.clone());
                }
                2 | 3 => {
                    new.insert(&key[..], fresh.clone());
                    expected.push((key, fresh));
                    continue;
                }
                _ => {
                    new.insert(&key[..], fresh);
                    expected.push((key.clone(), trained.clone()));
                }
            }
            old.insert(0, (key, trained));
        }
        let old: StateDict = old.into_iter().collect();
        let grown = copy_tensors(&old, &new).map(|grown| {
            Vec::from_iter(grown.iter().map(|(key, x)| (key.to_string(), x.to_array())))
        });
        let check = value("the result", grown).input("old", &old).input("new", &new);
        if misfits.is_empty() {
            check
                .otherwise(
                    "an old tensor goes in as it is, in any dtype, and `new` gives the order",
                )
                .expect(Ok(expected));
        } else {
            check
                .otherwise("compare whole shapes, and report each tensor that has no place")
                .expect_that(&format!("one sentence for each of {misfits:?}"), |grown| {
                    grown.as_ref().is_err_and(|errors| {
                        errors.len() == misfits.len()
                            && misfits
                                .iter()
                                .all(|key| errors.iter().any(|error| error.contains(key)))
                    })
                });
        }
    }
}

pub fn a_group_joins_any_others() {
    for mut dice in hard::cases(60) {
        let first = dice.pick(&[0, 0, -4, 1 << 40]);
        let mut pool = dice.order(9).into_iter().map(|id| first + id as i64);
        let old_ids = Vec::from_iter(
            (0..dice.below(4)).map(|_| Vec::from_iter(pool.by_ref().take(dice.below(4)))),
        );
        let mut groups = Vec::from_iter(
            old_ids.iter().map(|ids| dict! { "lr" => 0.5, "params" => ids.clone() }),
        );
        let old = dict! { "note" => 1, "param_groups" => groups.clone(), "state" => dict! {} };
        let (settings, count) = (Dict::from_iter([("lr", 0.25), ("eps", 0.125)]), dice.below(5));
        suspect(&format!(
            "the old groups' ids are {old_ids:?}, and there are {count} new parameters"
        ));
        let grown = add_group(&old, settings, count).unwrap();
        let ids: Vec<i64> = grown.get(&format!("param_groups.{}.params", groups.len())).unwrap();
        value("the new group's ids", &ids)
            .input("the old groups' ids", &old_ids)
            .otherwise("look at every id of every old group: they come in any order")
            .expect_that(&format!("{count} distinct ids that are not in use"), |ids| {
                let unused = ids.iter().filter(|id| !old_ids.concat().contains(id));
                ids.len() == count && unused.collect::<HashSet<_>>().len() == count
            });
        let added: &Value = grown.get(&format!("param_groups.{}", groups.len())).unwrap();
        value("the new group's lr and eps", ["lr", "eps"].map(|key| added.get::<f64>(key).ok()))
            .otherwise("the new group has all of `settings`")
            .expect([Some(0.25), Some(0.125)]);
        groups.push(added.clone());
        value("the groups", grown.get::<&Value>("param_groups").ok())
            .otherwise("everything else stays as it is")
            .expect(Some(&groups.into()));
    }
}
