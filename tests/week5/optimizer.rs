//! An optimizer's state, out and in.

use forge::dict;
use forge::prelude::*;
use forge::state::{Dict, Key, StoredTensor, Value};
use forge_harness::{numbers, suspect, value};

fn floats(values: &[f32]) -> Array {
    Array::from_vec(values.to_vec(), &[values.len()])
}

fn parameter(values: &[f32]) -> Parameter {
    Parameter::new(floats(values))
}

/// One step, in which only these parameters have gradients.
fn step(optimizer: &mut dyn Optimizer, gradients: &[(&Parameter, &[f32])]) {
    optimizer.zero_grad();
    for (parameter, gradient) in gradients {
        (Tensor::new(floats(gradient)) * &***parameter).sum().backward();
    }
    optimizer.step();
}

/// The state of SGD with groups of 2, 1 and 2 parameters. Those in `stepped` have a velocity of
/// ten more than their position.
fn three_groups(stepped: &[usize]) -> Value {
    let parameters: Vec<_> = (0..5).map(|_| parameter(&[0.0])).collect();
    let mut optimizer = SGD::new(parameters[..2].to_vec()).lr(0.5).momentum(0.9);
    optimizer.add_param_group(parameters[2..3].to_vec()).lr = 0.25;
    optimizer.add_param_group(parameters[3..].to_vec()).lr = 0.125;
    for &position in stepped {
        step(&mut optimizer, &[(&parameters[position], &[10.0 + position as f32])]);
    }
    optimizer.state_dict()
}

#[track_caller]
fn expect_numbered(stepped: &[usize]) {
    let saved = three_groups(stepped);
    let ids = |group| saved.get::<Vec<i64>>(&format!("param_groups.{group}.params")).unwrap();
    let ids = [0, 1, 2].map(ids);
    value("the ids in the groups", &ids)
        .input("the parameters that have a state", stepped)
        .mistake_if(ids[1] == [0], "the ids start again in each group: they must count on")
        .mistake_if(ids.concat().len() < 5, "a parameter without a state still has an id")
        .expect(&[vec![0, 1], vec![2], vec![3, 4]]);
    let rates = [0, 1, 2].map(|group| saved.get::<f64>(&format!("param_groups.{group}.lr")).ok());
    value("the groups' rates", rates)
        .otherwise("each group keeps its own settings")
        .expect([0.5, 0.25, 0.125].map(Some));

    let state: &Dict = saved.get("state").unwrap();
    let velocity = |&id: &usize| (id, dict! { "momentum_buffer" => floats(&[10.0 + id as f32]) });
    value("the state", state)
        .input("the parameters that have a state", stepped)
        .mistake_if(
            state.iter().any(|(key, _)| !matches!(key, Key::Int(_))),
            "the keys must be integers, not strings",
        )
        .mistake_if(state.len() > stepped.len(), "a parameter without a state has no entry")
        .otherwise("each state goes under the id of its own parameter")
        .expect(&stepped.iter().map(velocity).collect::<Dict>());
}

pub fn parameters_are_numbered_across_groups() {
    expect_numbered(&[0, 1, 2, 3, 4]);
}

pub fn a_parameter_without_state_keeps_its_number() {
    expect_numbered(&[1, 4]);
    expect_numbered(&[]);
}

pub fn moments_are_saved_under_pytorchs_names() {
    let weight = parameter(&[1.0, 2.0]);
    let mut optimizer = Adam::new([weight.clone()]).betas(0.5, 0.75);
    step(&mut optimizer, &[(&weight, &[4.0, -8.0])]);
    let saved = optimizer.state_dict();
    step(&mut optimizer, &[(&weight, &[1.0, 1.0])]);

    let state: &Dict = saved.get("state.0").expect("after a step, the parameter has a state");
    let mut names: Vec<_> = state.iter().map(|(key, _)| key.to_string()).collect();
    names.sort();
    value("the names in the state", names)
        .otherwise("without all three, a resumed run takes other steps")
        .expect(["exp_avg", "exp_avg_sq", "step"]);
    let (first, second) = ([2.0, -4.0], [4.0, 16.0]);
    for (name, expected, other) in [("exp_avg", first, second), ("exp_avg_sq", second, first)] {
        numbers(name, saved.get::<Array>(&format!("state.0.{name}")).unwrap().to_vec::<f64>())
            .input("the gradient of one step, with betas 0.5 and 0.75", [4.0, -8.0])
            .mistake(other, "the two moments are swapped")
            .expect(expected);
    }
    value(
        "the type of step",
        saved.get::<&StoredTensor>("state.0.step").map(ToString::to_string).ok(),
    )
    .otherwise("PyTorch keeps the step count in a 0-d f32 tensor")
    .expect(Some("float32 []".to_string()));
}

pub fn each_parameter_saves_its_own_step() {
    let [often, never, once] = [(); 3].map(|()| parameter(&[1.0]));
    let mut optimizer = Adam::new([often.clone(), never, once.clone()]);
    step(&mut optimizer, &[(&often, &[1.0]), (&once, &[1.0])]);
    (0..2).for_each(|_| step(&mut optimizer, &[(&often, &[1.0])]));
    suspect("a parameter that has had no step has no moments: give `None` for it");
    let saved = optimizer.state_dict();
    value(
        "the saved steps",
        [0, 1, 2].map(|id| saved.get::<f64>(&format!("state.{id}.step")).ok()),
    )
    .input("the steps taken", [3, 0, 1])
    .otherwise("save each parameter's step count as it is, and nothing before its first step")
    .expect([Some(3.0), None, Some(1.0)]);
}

/// Adam's state dict for one parameter, whose id is a memory address as in old files.
pub fn adam_state(state: Value) -> Value {
    let id = 140_234_567_890i64;
    let group = dict! { "lr" => 0.1, "betas" => (0.9, 0.999), "eps" => 1e-8, "weight_decay" => 0, "params" => vec![id] };
    dict! { "state" => dict! { id => state }, "param_groups" => vec![group] }
}

pub fn loaded_moments_give_pytorchs_next_step() {
    for count in [Value::from(Array::scalar(3.0f32)), Value::from(3)] {
        let weight = parameter(&[1.0, 2.0]);
        let mut optimizer = Adam::new([weight.clone()]);
        let state = dict! { "step" => &count, "exp_avg" => floats(&[0.5, 0.02]), "exp_avg_sq" => floats(&[0.04, 0.09]) };
        value("the result of loading", optimizer.load_state_dict(&adam_state(state.clone())))
            .input("state", &state)
            .otherwise("the step count may be a tensor or a plain integer")
            .expect(Ok(()));
        step(&mut optimizer, &[(&weight, &[1.0, -3.0])]);
        numbers("the weight after the next step", weight.value().to_vec::<f64>())
            .input("state", &state)
            .mistake(
                [0.914062, 2.028355],
                "the step count is lost, so the bias correction starts again",
            )
            .mistake([0.953122, 2.015467], "the step count is one too high")
            .mistake([0.941887, 2.058113], "the moments are lost, and start again from zero")
            .mistake([0.996467, 2.023641], "the two moments are swapped")
            .otherwise("the step count and both moments must all come back")
            .expect([0.950059, 2.016478]);
    }
}

pub fn wrong_moments_are_refused() {
    let (right, wrong) = (floats(&[0.5, 0.5]), floats(&[0.5, 0.5, 0.5]));
    suspect("a bad file is an error to return with `?`, not a reason to panic");
    for state in [
        dict! { "step" => 1, "exp_avg" => wrong.clone(), "exp_avg_sq" => right.clone() },
        dict! { "step" => 1, "exp_avg" => right.clone(), "exp_avg_sq" => wrong },
        dict! { "step" => 1, "exp_avg" => right.clone() },
        dict! { "step" => 1, "exp_avg_sq" => right.clone() },
        dict! { "exp_avg" => right.clone(), "exp_avg_sq" => right },
    ] {
        let result =
            Adam::new([parameter(&[1.0, 2.0])]).load_state_dict(&adam_state(state.clone()));
        value("whether loading fails", result.is_err())
            .input("state, for a parameter of shape [2]", state.to_string())
            .otherwise("a missing entry, or a moment of another shape, must be an error")
            .expect(true);
    }
}
