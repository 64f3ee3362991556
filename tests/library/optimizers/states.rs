//! Loading a state: each setting is honoured, kept or refused.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::Path;

use forge::checkpoint::{GrowOptions, grow};
use forge::dict;
use forge::optim::{
    ExponentialLR, MultiStepLR, Muon, OneCycle, OneCycleLR, Optim, RMSprop, SequentialLR, Stateful,
};
use forge::prelude::*;
use forge::state::{Dict, Error, Value};

use super::custom::RmsProp;

fn one() -> [Parameter; 1] {
    [Parameter::new([[1.0, 2.0]])]
}

/// The state of a new `optimizer`, with `changes` to its group.
fn edited(optimizer: &dyn Optimizer, changes: &Value) -> Value {
    let mut group = optimizer.state_dict().get::<&Dict>("param_groups.0").unwrap().clone();
    for (key, value) in changes.children() {
        group.insert(key.to_value(), value);
    }
    dict! { "state" => dict! {}, "param_groups" => vec![group] }
}

#[track_caller]
fn assert_refused(result: Result<(), Error>, cause: &str) {
    let message = result.expect_err(cause).to_string();
    assert!(message.contains(cause), "expected {cause:?} in: {message}");
}

/// In each file PyTorch loaded the state into `AdamW` and took five steps, which gave `want`.
#[test]
fn adams_state_and_an_exponential_schedule_go_on_in_adamw_and_step_lr() {
    for name in ["adam_into_adamw.pt", "exponential.pt"] {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/optimizers");
        let saved = forge::load(folder.join(name)).unwrap();
        let model = Linear::new(3, 2);
        let mut optimizer = AdamW::new(model.parameters());
        let mut scheduler = StepLR::new(&mut optimizer, 1, 0.9);
        model.load_state_dict(&saved.get("model").unwrap()).unwrap();
        optimizer.load_state_dict(saved.get("optimizer").unwrap()).unwrap();
        scheduler.load_state_dict(saved.get("scheduler").unwrap()).unwrap();
        let x = Tensor::new(saved.get::<Array>("x").unwrap());
        for _ in 0..5 {
            optimizer.zero_grad();
            model.forward(&x).square().mean().backward();
            optimizer.step();
            scheduler.step(&mut optimizer);
        }
        assert!(model.weight.value().allclose(&saved.get("want").unwrap(), 0.0, 1e-6), "{name}");
    }
}

#[test]
fn a_setting_that_would_change_the_steps_is_refused_by_name() {
    let cases: [(&mut dyn Optimizer, Value, &str); 9] = [
        (&mut AdamW::new(one()), dict! { "caution" => true }, "`param_groups.0.caution` is set"),
        (&mut AdamW::new(one()), dict! { "clipping_threshold" => 1.0 }, "clipping_threshold"),
        (&mut Adam::new(one()), dict! { "momentum_decay" => 0.004 }, "a setting of NAdam"),
        (&mut Adam::new(one()), dict! { "correct_bias" => false }, "correct_bias` is off"),
        (&mut SGD::new(one()), dict! { "trust_coeff" => 0.001 }, "a setting of LARS"),
        (&mut SGD::new(one()), dict! { "caution" => false, "weight_decay" => 0.1 }, "SGDW"),
        (&mut RMSprop::new(one()), dict! { "lr_in_momentum" => true }, "RMSpropTF"),
        (&mut Optim::<RmsProp>::new(one()), dict! { "momentum" => 0.9 }, "momentum` is set"),
        (&mut Muon::new(one()), dict! { "ns_steps" => 1_000_000 }, "at most 99"),
    ];
    for (optimizer, changes, cause) in cases {
        let before = optimizer.state_dict();
        assert_refused(optimizer.load_state_dict(&edited(optimizer, &changes)), cause);
        assert_eq!(optimizer.state_dict(), before);
    }
    let radam = dict! {
        "lr" => 0.1, "betas" => (0.9, 0.999), "eps" => 1e-8, "weight_decay" => 0,
        "foreach" => Value::None, "params" => vec![0],
    };
    let radam = dict! { "state" => dict! {}, "param_groups" => vec![radam] };
    assert_refused(Adam::new(one()).load_state_dict(&radam), "RAdam");
}

#[test]
fn other_keys_are_kept() {
    let mut optimizer = Adam::new(one());
    let keys = dict! {
        "param_names" => vec!["weight"], "name" => "head", "lr_scale" => 0.5, 7 => (1, 2),
        "momentum" => 0.9, "nesterov" => true, "gamma" => 2, "caution" => false, "fused" => true,
    };
    let saved = edited(&optimizer, &keys);
    optimizer.load_state_dict(&saved).unwrap();
    assert_eq!(optimizer.state_dict(), saved);

    let python_object = dict! { "callback" => Value::Opaque("function".into()) };
    optimizer.load_state_dict(&edited(&Adam::new(one()), &python_object)).unwrap();
    let extra = optimizer.param_groups()[0].extra.clone();
    assert_eq!(Value::from(extra), dict! { "param_names" => vec!["weight"] });
}

#[test]
fn another_schedulers_state_is_refused() {
    let o = &mut SGD::new(one());
    let multi_step = MultiStepLR::new(o, &[3], 0.5).state_dict();
    assert_refused(StepLR::new(o, 1, 0.5).load_state_dict(&multi_step), "of MultiStepLR");
    let mut exponential = ExponentialLR::new(o, 0.1);
    assert_refused(exponential.load_state_dict(&multi_step), "of MultiStepLR");
    assert_refused(exponential.load_state_dict(&StepLR::new(o, 2, 0.5).state_dict()), "is not 1");
    exponential.load_state_dict(&StepLR::new(o, 1, 0.5).state_dict()).unwrap();
    assert_eq!(exponential.state_dict().get("gamma"), Ok(0.5));
}

#[test]
fn several_schedulers_load_together_or_not_at_all() {
    let o = &mut SGD::new(one());
    let (step, other_step) = (StepLR::new(o, 2, 0.5), StepLR::new(o, 3, 0.1));
    let cosine = CosineAnnealingLR::new(o, 5, 0.0);
    let sequences = [
        SequentialLR::new(o, vec![Box::new(step.clone()), Box::new(step.clone())], &[2]),
        SequentialLR::new(o, vec![Box::new(other_step.clone()), Box::new(cosine.clone())], &[2]),
    ];
    let [mut sequence, other_sequence] = sequences;
    let cases: [(&mut dyn Stateful, Value); 2] = [
        (&mut (step.clone(), step), (other_step, cosine).state_dict()),
        (&mut sequence, other_sequence.state_dict()),
    ];
    for (schedulers, saved) in cases {
        let before = schedulers.state_dict();
        assert_refused(schedulers.load_state_dict(&saved), "1.step_size` is missing");
        assert_eq!(schedulers.state_dict(), before);
    }
}

#[test]
fn a_users_optimizer_grows_under_a_schedule() {
    let begin = |groups: &[&Linear]| {
        let mut optimizer = Optim::<RmsProp>::new(groups[0].parameters());
        groups[1..].iter().for_each(|layer| _ = optimizer.add_param_group(layer.parameters()));
        let cycle = OneCycle::new(0.1, 10).cycle_momentum(false);
        let scheduler = OneCycleLR::with_settings(&mut optimizer, cycle);
        (optimizer, scheduler)
    };
    let (kept, added) = (Linear::new(2, 2), Linear::new(2, 1));
    let (mut optimizer, mut scheduler) = begin(&[&kept]);
    kept.forward(&Tensor::ones(&[2])).sum().backward();
    optimizer.step();
    scheduler.step(&mut optimizer);
    let old = dict! {
        "model" => dict! { "kept" => kept.state_dict() }.get::<StateDict>("").unwrap(),
        "optimizer" => optimizer.state_dict(),
        "scheduler" => scheduler.state_dict(),
    };
    let larger = dict! { "kept" => kept.state_dict(), "added" => added.state_dict() };
    let new = dict! { "model" => larger.get::<StateDict>("").unwrap() };
    let grown = grow(&old, &new, &GrowOptions::new()).unwrap().tree;

    let (mut optimizer, mut scheduler) = begin(&[&kept, &added]);
    optimizer.load_state_dict(grown.get("optimizer").unwrap()).unwrap();
    scheduler.load_state_dict(grown.get("scheduler").unwrap()).unwrap();
    added.forward(&kept.forward(&Tensor::ones(&[2]))).backward();
    optimizer.step();
    scheduler.step(&mut optimizer);
    let steps = [0, 2].map(|id| optimizer.state_dict().get(&format!("state.{id}.step")));
    assert_eq!((steps, optimizer.lrs()), ([Ok(2u64), Ok(1)], vec![0.1, 0.1]));
}

#[test]
fn the_book_shows_the_users_optimizer_that_is_tested() {
    let (_, code) = include_str!("custom.rs").split_once("use ").unwrap();
    assert!(include_str!("../../../book/src/optimizers.md").contains(code));
}

/// It is enough that this compiles.
const _: fn() = || {
    fn can_cross_threads_and_panics<T: Send + Sync + UnwindSafe + RefUnwindSafe>() {}
    can_cross_threads_and_panics::<(SGD, Adam, AdamW, RMSprop, Muon, StepLR)>();
};
