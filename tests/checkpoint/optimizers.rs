//! Optimizers and schedulers: exact resumption, and states that must be refused.

use forge::checkpoint;
use forge::dict;
use forge::prelude::*;
use forge::state::{Dict, Value};

use crate::{assert_refused, saved};

fn descend(model: &Linear, optimizer: &mut dyn Optimizer, step: u64) {
    optimizer.zero_grad();
    model.forward(&Tensor::new(Generator::new(step).randn(&[5, 3]))).square().mean().backward();
    optimizer.step();
}

/// Saves a run after five steps, and requires a run with other settings to go on from it exactly.
macro_rules! assert_resumes {
    ($kind:ident $(.$setting:ident $arguments:tt)*, $schedule:ident($($first:expr),*), ($($second:expr),*)) => {{
        let (model, resumed) = (Linear::new(3, 2), Linear::new(3, 2));
        let mut optimizer = $kind::new(model.parameters())$(.$setting $arguments)*;
        let mut scheduler = $schedule::new(&mut optimizer, $($first),*);
        let mut state = Value::None;
        for step in 0..12 {
            if step == 5 {
                state = vec![model.state_dict().into(), optimizer.state_dict(), scheduler.state_dict()].into();
            }
            descend(&model, &mut optimizer, step);
            scheduler.step(&mut optimizer);
        }
        let state = checkpoint::from_bytes(&saved(&state, "run.pt")).unwrap();
        let mut second = $kind::new(resumed.parameters());
        let mut second_scheduler = $schedule::new(&mut second, $($second),*);
        resumed.load_state_dict(&state.get("0").unwrap()).unwrap();
        second.load_state_dict(state.get("1").unwrap()).unwrap();
        second_scheduler.load_state_dict(state.get("2").unwrap()).unwrap();
        for step in 5..12 {
            descend(&resumed, &mut second, step);
            second_scheduler.step(&mut second);
        }
        assert_eq!(resumed.state_dict(), model.state_dict());
        assert_eq!(second.state_dict(), optimizer.state_dict());
        assert_eq!(second_scheduler.state_dict(), scheduler.state_dict());
    }};
}

#[test]
fn every_optimizer_and_schedule_resumes_bit_for_bit() {
    assert_resumes!(
        Adam.lr(0.1).betas(0.8, 0.9).eps(1e-3).weight_decay(0.1),
        StepLR(2, 0.5),
        (1, 0.1)
    );
    assert_resumes!(AdamW.lr(0.1).weight_decay(0.2), CosineAnnealingLR(12, 0.01), (3, 0.0));
    assert_resumes!(SGD.lr(0.1).momentum(0.9).nesterov(true), LinearLR(0.1, 0.9, 8), (0.5, 1.0, 2));
    assert_resumes!(SGD.lr(0.1).momentum(0.5).dampening(0.2), StepLR(3, 0.5), (1, 0.1));
}

fn edited(state: &Value, key: &str, value: impl Into<Value>) -> Value {
    let mut group = state.get::<&Dict>("param_groups.0").unwrap().clone();
    group.insert(key, value);
    dict! { "state" => state.get::<&Value>("state").unwrap(), "param_groups" => vec![group] }
}

#[test]
fn what_cannot_be_honoured_is_refused_and_changes_nothing() {
    let model = Linear::new(3, 2);
    let mut trained = Adam::new(model.parameters()).lr(0.5);
    descend(&model, &mut trained, 0);
    let (state, mut optimizer) = (trained.state_dict(), Adam::new(model.parameters()));
    let before = optimizer.state_dict();
    for (bad, cause) in [
        (edited(&state, "amsgrad", true), "`state.0.max_exp_avg_sq` is missing"),
        (edited(&state, "caution", true), "`param_groups.0.caution` is set"),
        (edited(&state, "lr", f64::NAN), "at least 0"),
        (edited(&state, "params", vec![0]), "has 1 entries, but this optimizer has 2"),
        (edited(&state, "params", vec![1, 0]), "`state.1.exp_avg` is [2]"),
        (SGD::new(model.parameters()).state_dict(), "`param_groups.0.betas` is missing"),
    ] {
        assert_refused(optimizer.load_state_dict(&bad), &[cause]);
        assert_eq!(optimizer.state_dict(), before);
    }
    optimizer.load_state_dict(&edited(&state, "decoupled_weight_decay", true)).unwrap();
    assert!(optimizer.param_groups()[0].rule.decoupled_weight_decay);

    let cosine = CosineAnnealingLR::new(&mut optimizer, 5, 0.0).state_dict();
    assert_refused(
        StepLR::new(&mut optimizer, 1, 0.5).load_state_dict(&cosine),
        &["`step_size` is missing"],
    );
}
