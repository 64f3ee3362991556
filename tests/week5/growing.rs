//! Carrying weights and an optimizer over to a larger model.

use std::collections::HashSet;

use forge::checkpoint::exercises::{add_group, copy_tensors};
use forge::dict;
use forge::prelude::*;
use forge::state::{Dict, Value};
use forge_harness::{suspect, value};

/// Each tensor is a key, a shape, and the number that fills it.
fn state(tensors: &[(&str, &[usize], f32)]) -> StateDict {
    tensors
        .iter()
        .map(|&(key, shape, fill)| {
            (key, Array::from_vec(vec![fill; shape.iter().product()], shape))
        })
        .collect()
}

pub fn old_tensors_replace_fresh_ones() {
    let old = state(&[("head", &[1, 2], 1.0), ("body", &[2], 2.0)]);
    let new = state(&[
        ("body", &[2], -1.0),
        ("middle", &[2], -2.0),
        ("head", &[1, 2], -3.0),
        ("last", &[1], -4.0),
    ]);
    let grown = copy_tensors(&old, &new).expect("every old tensor has a place here");
    value("the keys", grown.keys().collect::<Vec<_>>())
        .input("old keys", old.keys().collect::<Vec<_>>())
        .otherwise("the result has the keys of `new`, in their order")
        .expect(["body", "middle", "head", "last"]);
    let fills: Vec<f64> = grown.iter().map(|(_, tensor)| tensor.to_array().to_vec()[0]).collect();
    value("the tensors' values", fills)
        .input("old", &old)
        .input("new", &new)
        .mistake([-1.0, -2.0, -3.0, -4.0], "the old values were not copied")
        .otherwise("tensors are matched by key, not by position")
        .expect([2.0, -2.0, 1.0, -4.0]);
}

pub fn every_tensor_without_a_place_is_reported() {
    let new = state(&[("fits", &[2], 0.0), ("turned", &[3, 2], 0.0), ("wider", &[4], 0.0)]);
    let (gone, turned, wider) =
        (("gone", &[2][..], 1.0), ("turned", &[2, 3][..], 1.0), ("wider", &[2][..], 1.0));
    for (misfits, advice) in [
        (
            &[gone][..],
            "an old key that the new model lacks is an error: its training would be lost",
        ),
        (&[wider], "a place of another shape is an error"),
        (&[turned], "compare the shapes, not the numbers of elements"),
        (&[gone, turned, wider], "report each tensor that has no place, not only the first"),
    ] {
        let old = state(&[&[("fits", &[2][..], 1.0)], misfits].concat());
        let keys: Vec<_> = misfits.iter().map(|misfit| misfit.0).collect();
        value("the errors", copy_tensors(&old, &new).err().unwrap_or_default())
            .input("old", &old)
            .input("new", &new)
            .otherwise(advice)
            .expect_that(&format!("one sentence for each of {keys:?}"), |errors| {
                errors.len() == keys.len()
                    && keys.iter().all(|key| errors.iter().any(|error| error.contains(key)))
            });
    }
}

/// An optimizer with these ids in its groups, of which the first has a state.
fn optimizer(groups: &[&[i64]]) -> Value {
    let state = dict! { groups[0][0] => dict! { "momentum_buffer" => Array::ones(&[2]) } };
    let groups = groups.iter().map(|ids| dict! { "lr" => 0.5, "params" => ids.to_vec() });
    dict! { "state" => state, "param_groups" => groups.collect::<Value>(), "note" => "kept" }
}

/// Settings that were copied from another group, ids and all.
fn settings() -> Dict {
    Dict::from_iter([("lr", Value::from(0.125)), ("params", vec![0].into())])
}

pub fn the_new_group_comes_last() {
    let old = optimizer(&[&[0, 1], &[2]]);
    let grown = add_group(&old, settings(), 2).unwrap();
    let groups: Vec<&Value> = grown.get("param_groups").unwrap();
    value(
        "the groups' rates",
        groups.iter().map(|group| group.get("lr").ok()).collect::<Vec<Option<f64>>>(),
    )
    .input("optimizer", old.to_string())
    .input("the new group's rate", 0.125)
    .otherwise("the new parameters get a group of their own, after the old ones")
    .expect([0.5, 0.5, 0.125].map(Some));
    for path in ["param_groups.0", "param_groups.1", "state", "note"] {
        value(format!("`{path}`"), grown.get::<&Value>(path).ok())
            .otherwise("everything else stays as it is, or the old moments are lost")
            .expect(old.get::<&Value>(path).ok());
    }
    suspect("a damaged state dict is an error to return with `?`, not a reason to panic");
    // To refuse a group without ids and to pass over it are both right.
    let without_ids = dict! { "state" => dict! {}, "param_groups" => vec![dict! { "lr" => 0.5 }] };
    let _ = add_group(&without_ids, settings(), 1);
    value("whether a dict without groups is refused", add_group(&dict! {}, settings(), 1).is_err())
        .expect(true);
}

pub fn new_ids_clash_with_no_old_ones() {
    for old_ids in [
        &[&[0, 1, 2][..]][..],
        &[&[0, 1], &[2, 3, 4]],
        &[&[5, 6], &[0, 1]],
        &[&[140_234_567_890, 3, 4]],
    ] {
        let grown = add_group(&optimizer(old_ids), settings(), 3).unwrap();
        let ids: Vec<i64> = grown.get(&format!("param_groups.{}.params", old_ids.len())).unwrap();
        value("the new group's ids", ids)
            .input("the old groups' ids", old_ids)
            .otherwise(
                "an id that any old group uses would give a new parameter an old one's moments",
            )
            .expect_that("three distinct ids that are not in use", |ids| {
                let unused = ids.iter().filter(|id| !old_ids.concat().contains(id));
                ids.len() == 3 && unused.collect::<HashSet<_>>().len() == 3
            });
    }
}
