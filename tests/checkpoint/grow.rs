//! Growing, on trees laid out as PyTorch lays them out.

use forge::array::Array;
use forge::checkpoint::{GrowOptions, Grown, grow};
use forge::dict;
use forge::state::{Dict, Value};

use crate::{assert_refused, filled};

/// A Sequential's state dict, with `value` throughout. `[out, in]` is a Linear, `[n]` a BatchNorm.
pub fn model(layers: &[&[usize]], value: f32) -> Value {
    let mut state = Dict::new();
    for (index, shape) in layers.iter().enumerate() {
        state.insert(format!("{index}.weight"), filled(shape, value));
        state.insert(format!("{index}.bias"), filled(&shape[..1], value));
        if shape.len() == 1 {
            state.insert(format!("{index}.running_mean"), filled(shape, value));
            state.insert(format!("{index}.num_batches_tracked"), Array::scalar(7i64));
        }
    }
    state.into()
}

/// Adam over these `groups` of keys. If it is `trained`, each moment holds its own position.
fn adam(model: &Value, groups: &[Vec<String>], lr: f64, trained: bool) -> Value {
    let (mut state, mut ids) = (Dict::new(), 0..);
    let groups = groups.iter().map(|keys| {
        let ids = keys.iter().zip(ids.by_ref()).map(|(key, id): (_, i32)| {
            let moment = filled(model.get::<Array>(key).unwrap().shape(), id as f32);
            if trained {
                state.insert(id, dict! { "step" => filled(&[], 5.0), "exp_avg" => moment });
            }
            id
        });
        dict! { "lr" => lr, "initial_lr" => 0.1, "params" => ids.collect::<Value>() }
    });
    let groups: Value = groups.collect();
    dict! { "state" => state, "param_groups" => groups }
}

/// The keys of `model` that end in one of `endings`.
fn keys(model: &Value, endings: &[&str]) -> Vec<String> {
    let keys = model.tensors().into_iter().map(|(key, _)| key);
    keys.filter(|key| endings.iter().any(|ending| key.ends_with(ending))).collect()
}

fn adam_over_all(model: &Value, trained: bool) -> Value {
    adam(model, &[keys(model, &["weight", "bias"])], if trained { 0.025 } else { 0.1 }, trained)
}

pub fn training(model: &Value, trained: bool) -> Value {
    let (epoch, lr) = if trained { (5, 0.025) } else { (0, 0.1) };
    let scheduler =
        dict! { "base_lrs" => vec![0.1], "last_epoch" => epoch, "_last_lr" => vec![lr] };
    dict! { "model" => model, "optimizer" => adam_over_all(model, trained), "scheduler" => scheduler, "epoch" => epoch }
}

fn groups(grown: &Grown) -> Vec<String> {
    grown.groups.iter().map(|group| group.parameters.join(" ").replace("model.", "")).collect()
}

#[test]
fn layers_inserted_in_mid_network_leave_the_moments_with_their_parameters() {
    let old = training(&model(&[&[4, 3], &[4], &[2, 4]], 1.0), true);
    let new = training(&model(&[&[4, 3], &[4, 4], &[4], &[4], &[2, 4]], 0.0), false);
    let grown = grow(&old, &new, &GrowOptions::new().rename("1", "3").rename("2", "4")).unwrap();

    assert_eq!(
        groups(&grown),
        ["0.weight 0.bias 3.weight 3.bias 4.weight 4.bias", "1.weight 1.bias 2.weight 2.bias"]
    );
    let tree = &grown.tree;
    assert_eq!(tree.get("model.3.running_mean"), Ok(&filled(&[4], 1.0)));
    assert_eq!(tree.get("model.2.running_mean"), Ok(&filled(&[4], 0.0)));
    assert_eq!(tree.get::<&Value>("optimizer.state"), old.get("optimizer.state"));
    assert_eq!(tree.get::<&Value>("optimizer.param_groups.0"), old.get("optimizer.param_groups.0"));
    let added = dict! { "lr" => 0.1, "initial_lr" => 0.1, "params" => vec![6, 7, 8, 9] };
    assert_eq!(tree.get("optimizer.param_groups.1"), Ok(&added));
    let scheduler =
        dict! { "base_lrs" => vec![0.1, 0.1], "last_epoch" => 5, "_last_lr" => vec![0.025, 0.1] };
    assert_eq!(tree.get("scheduler"), Ok(&scheduler));
    assert_eq!(tree.get("epoch"), Ok(5usize));
}

#[test]
fn every_old_entry_must_find_its_place() {
    let (old, new) = (model(&[&[4, 3], &[2, 4], &[2]], 1.0), model(&[&[4, 3], &[4, 4]], 0.0));
    let grow = |options| grow(&old, &new, &options);
    assert_refused(
        grow(GrowOptions::new()),
        &["`1.weight` was [2, 4] and is [4, 4]", "`2.running_mean` is not"],
    );
    assert_refused(grow(GrowOptions::new().rename("0", "1")), &["two old tensors", "`1.weight`"]);
    assert_refused(grow(GrowOptions::new().rename("weight", "gamma")), &["`weight` matches no"]);
}

#[test]
fn renames_take_whole_steps_and_go_through_nested_dicts_and_lists() {
    let layer = |value| dict! { "w" => filled(&[1], value) };
    let old = dict! { "net" => dict! { "layers" => vec![layer(1.0), layer(2.0)], "layers.10.w" => filled(&[1], 3.0) } };
    let tree = |values: [f32; 4]| {
        let layers: Value = values[..3].iter().copied().map(layer).collect();
        dict! { "net" => dict! { "layers" => layers, "layers.10.w" => filled(&[1], values[3]) } }
    };
    let grown =
        grow(&old, &tree([0.0; 4]), &GrowOptions::new().rename("layers.1", "layers.2")).unwrap();
    assert_eq!(grown.tree, tree([1.0, 0.0, 2.0, 3.0]));
}

#[test]
fn a_tied_weight_is_one_parameter_and_stays_tied() {
    let tied = |value, names: &[&str]| {
        let weight = filled(&[3, 2], value);
        let model = Dict::from_iter(names.iter().map(|name| (*name, weight.clone())));
        Value::from(model)
    };
    let checkpoint = |model: Value, trained| {
        dict! { "optimizer" => adam(&model, &[vec!["embed".into()]], 0.1, trained), "model" => model }
    };
    let (old, new) = (tied(1.0, &["embed", "head"]), tied(0.0, &["embed", "head", "second_head"]));
    let grown = grow(&checkpoint(old, true), &checkpoint(new, false), &GrowOptions::new()).unwrap();
    assert_eq!(groups(&grown), ["embed"]);
    assert_eq!(grown.tree.get("model.second_head"), Ok(&filled(&[3, 2], 1.0)));
}

#[test]
fn an_unknown_buffer_is_a_doubt_until_it_is_named() {
    let with_mask = |layers, trained| {
        let Value::Dict(mut model) = model(layers, 0.0) else { unreachable!() };
        model.insert("0.mask", filled(&[4], 1.0));
        training(&model.into(), trained)
    };
    let (old, new) = (with_mask(&[&[4, 3]], true), with_mask(&[&[4, 3], &[2, 4]], false));
    assert_refused(grow(&old, &new, &GrowOptions::new()), &["holds 2", "3 keys", "--buffer"]);
    let grown = grow(&old, &new, &GrowOptions::new().buffer("mask")).unwrap();
    assert_eq!(groups(&grown), ["0.weight 0.bias", "1.weight 1.bias"]);
}

#[test]
fn groups_are_worked_out_only_if_the_shapes_leave_one_way() {
    let small = model(&[&[4, 4], &[4, 4]], 1.0);
    let new = training(&model(&[&[4, 4], &[4, 4], &[2, 4]], 0.0), false);
    let grouped = |groups: &[Vec<String>]| dict! { "model" => &small, "optimizer" => adam(&small, groups, 0.1, true) };

    let by_kind = grouped(&[keys(&small, &["weight"]), keys(&small, &["bias"])]);
    let grown = grow(&by_kind, &new, &GrowOptions::new()).unwrap();
    assert_eq!(groups(&grown), ["0.weight 1.weight", "0.bias 1.bias", "2.weight 2.bias"]);

    let by_layer =
        grouped(&[keys(&small, &["1.weight", "1.bias"]), keys(&small, &["0.weight", "0.bias"])]);
    assert_refused(
        grow(&by_layer, &new, &GrowOptions::new()),
        &["more than one way", "--parameters optimizer="],
    );
    let told = |keys: &[&str]| {
        grow(&by_layer, &new, &GrowOptions::new().parameters("optimizer", keys.iter().copied()))
    };
    assert_eq!(
        groups(&told(&["1", "0"]).unwrap()),
        ["1.weight 1.bias", "0.weight 0.bias", "2.weight 2.bias"]
    );
    assert_refused(told(&["1.bias", "1.weight", "0"]), &["position 0 has moments of [4, 4]"]);
}

#[test]
fn names_that_pytorch_recorded_are_believed_and_renamed() {
    let small = model(&[&[4, 4]], 1.0);
    let group =
        dict! { "lr" => 0.1, "params" => vec![0, 1], "param_names" => vec!["0.bias", "0.weight"] };
    let old = dict! { "model" => small, "optimizer" => dict! { "state" => dict! {}, "param_groups" => vec![group] } };
    let grown =
        grow(&old, &model(&[&[4, 3], &[4, 4]], 0.0), &GrowOptions::new().rename("0", "1")).unwrap();
    assert_eq!(
        grown.tree.get("optimizer.param_groups.0.param_names"),
        Ok(vec!["1.bias", "1.weight"])
    );
    assert_eq!(
        grown.tree.get("optimizer.param_groups.1.param_names"),
        Ok(vec!["0.weight", "0.bias"])
    );
}

#[test]
fn each_of_a_list_of_optimizers_finds_its_own_model() {
    let pair = |generator: &[&[usize]], trained| {
        let (generator, critic) = (model(generator, 0.0), model(&[&[1, 4]], 0.0));
        let optimizers = vec![adam_over_all(&critic, trained), adam_over_all(&generator, trained)];
        let scheduler = dict! { "base_lrs" => vec![0.1], "last_epoch" => 0 };
        let schedulers = vec![&scheduler, &scheduler];
        dict! { "G" => &generator, "G_ema" => generator, "D" => critic, "optimizers" => optimizers, "schedulers" => schedulers }
    };
    let grown =
        grow(&pair(&[&[4, 3]], true), &pair(&[&[4, 3], &[4, 4]], false), &GrowOptions::new())
            .unwrap();
    let sizes: Vec<_> =
        grown.groups.iter().map(|g| (&g.optimizer[..], g.index, g.parameters.len())).collect();
    assert_eq!(sizes, [("optimizers.0", 0, 2), ("optimizers.1", 0, 2), ("optimizers.1", 1, 2)]);
    assert_eq!(groups(&grown)[2], "G.1.weight G.1.bias");
    assert_eq!(grown.tree.get("schedulers.0.base_lrs"), Ok(vec![0.1]));
    assert_eq!(grown.tree.get("schedulers.1.base_lrs"), Ok(vec![0.1, 0.1]));
}

#[test]
fn what_the_run_had_besides_weights_is_carried_over() {
    let Value::Dict(mut old) = training(&model(&[&[4, 3]], 1.0), true) else { unreachable!() };
    let extras = dict! { "loss" => filled(&[], 0.5), "rng" => dict! { "cpu" => filled(&[3], 9.0) }, "history" => vec![0.9, 0.7] };
    for (key, value) in extras.children() {
        old.insert(key, value);
    }
    let new = training(&model(&[&[4, 3], &[2, 4]], 0.0), false);
    let grown = grow(&old.into(), &new, &GrowOptions::new()).unwrap();
    for (key, value) in extras.children() {
        assert_eq!(grown.tree.get(&key.to_string()), Ok(value));
    }
}
