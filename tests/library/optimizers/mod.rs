//! Optimizers, schedules and clipping.

mod custom;
mod exchange;
mod states;

use forge::optim::{
    Adadelta, AdjustLr, AnnealStrategy, ExponentialLR, LRScheduler, MultiStepLR, Muon, OneCycle,
    OneCycleLR, Optim, PlateauMode, RMSprop, ReduceLROnPlateau, Rule, Schedule, Scheduler,
    SequentialLR, ThresholdMode, clip_grad_value,
};
use forge::prelude::*;

use crate::pytorch::{PyTorch, caught, each, floats, table};

/// Python for [`descend`]. `b` has no gradient in odd steps, and `c` joins late in its own group.
macro_rules! descend {
    ($optimizer:literal) => {
        concat!(
            "a, b, c = [x.detach().clone().requires_grad_() for x in (a, b, c)]\n",
            "o = torch.optim.",
            $optimizer,
            "\n",
            "for i in range(8):\n",
            " if i == 3: o.add_param_group({'params': [c], 'lr': 0.03, 'weight_decay': 0.2})\n",
            " o.zero_grad(); (a.sin().sum() * c + (0 if i % 2 else (b ** 3).sum())).backward()\n",
            " o.step()\n",
            "a.detach(), b.detach(), c.detach()",
        )
    };
}

fn descend<R: Rule>(inputs: [&Tensor; 3], make: fn([Parameter; 2]) -> Optim<R>) -> Vec<Tensor> {
    let [a, b, c] = inputs.map(Parameter::new);
    let mut optimizer = make([a.clone(), b.clone()]);
    for i in 0..8 {
        if i == 3 {
            let group = optimizer.add_param_group([c.clone()]);
            (group.lr, group.weight_decay) = (0.03, 0.2);
        }
        optimizer.zero_grad();
        let loss = a.sin().sum() * &c;
        (if i % 2 == 1 { loss } else { loss + b.pow(3).sum() }).backward();
        optimizer.step();
    }
    vec![a.detach(), b.detach(), c.detach()]
}

#[test]
fn optimizers_match_pytorch() {
    PyTorch::answers("optimizers").agrees(
        &[floats(&[&[2, 3], &[2], &[]]), floats(&[&[2], &[0], &[]]), floats(&[&[2], &[130, 131], &[]])],
        table!([a, b, c]:
            descend!("SGD([a, b])") => descend([a, b, c], SGD::new),
            descend!("SGD([a, b], 0.01, 0.9, weight_decay=0.1)")
                => descend([a, b, c], |p| SGD::new(p).lr(0.01).momentum(0.9).weight_decay(0.1)),
            descend!("SGD([a, b], 0.01, 0.8, dampening=0.3)")
                => descend([a, b, c], |p| SGD::new(p).lr(0.01).momentum(0.8).dampening(0.3)),
            descend!("SGD([a, b], 0.01, 0.8, nesterov=True)")
                => descend([a, b, c], |p| SGD::new(p).lr(0.01).momentum(0.8).nesterov(true)),
            descend!("Adam([a, b])") => descend([a, b, c], Adam::new),
            descend!("Adam([a, b], 0.1, (0.7, 0.8), 0.05, 0.1)")
                => descend([a, b, c], |p| Adam::new(p).lr(0.1).betas(0.7, 0.8).eps(0.05).weight_decay(0.1)),
            descend!("AdamW([a, b], 0.1)") => descend([a, b, c], |p| AdamW::new(p).lr(0.1)),
            descend!("AdamW([a, b], 0.1, eps=0.05, weight_decay=0.3)")
                => descend([a, b, c], |p| AdamW::new(p).lr(0.1).eps(0.05).weight_decay(0.3)),
        ),
    );
}

#[test]
fn more_optimizers_match_pytorch() {
    PyTorch::answers("more_optimizers").agrees(
        &[floats(&[&[2, 3], &[2], &[]]), floats(&[&[2], &[0], &[]])],
        table!([a, b, c]:
            descend!("SGD([a, b], 0.01, 0.9, weight_decay=0.1, maximize=True)")
                => descend([a, b, c], |p| SGD::new(p).lr(0.01).momentum(0.9).weight_decay(0.1).maximize(true)),
            descend!("Adam([a, b], 0.3, (0.7, 0.5), weight_decay=0.1, amsgrad=True)")
                => descend([a, b, c], |p| Adam::new(p).lr(0.3).betas(0.7, 0.5).weight_decay(0.1).amsgrad(true)),
            descend!("AdamW([a, b], 0.2, (0.0, 0.0), amsgrad=True, maximize=True)")
                => descend([a, b, c], |p| AdamW::new(p).lr(0.2).betas(0.0, 0.0).amsgrad(true).maximize(true)),
            descend!("RMSprop([a, b])") => descend([a, b, c], RMSprop::new),
            descend!("RMSprop([a, b], 0.01)") => descend([a, b, c], Optim::<custom::RmsProp>::new),
            descend!("RMSprop([a, b], 0.05, 0.8, 0.01, 0.1, 0.6)")
                => descend([a, b, c], |p| RMSprop::new(p).lr(0.05).alpha(0.8).eps(0.01).weight_decay(0.1).momentum(0.6)),
            descend!("RMSprop([a, b], alpha=0.9, centered=True)")
                => descend([a, b, c], |p| RMSprop::new(p).alpha(0.9).centered(true)),
            descend!("RMSprop([a, b], momentum=0.5, centered=True)")
                => descend([a, b, c], |p| RMSprop::new(p).momentum(0.5).centered(true)),
            descend!("Adadelta([a, b])") => descend([a, b, c], Adadelta::new),
            descend!("Adadelta([a, b], 0.5, 0.7, 0.01, 0.1)")
                => descend([a, b, c], |p| Adadelta::new(p).lr(0.5).rho(0.7).eps(0.01).weight_decay(0.1)),
        ),
    );
}

/// Python for [`muon_steps`].
macro_rules! muon_steps {
    ($settings:literal) => {
        concat!(
            "w = a.detach().clone().requires_grad_(); o = torch.optim.Muon([w], ",
            $settings,
            ")\n",
            "for i in range(4): w.grad = a.detach() * (i - 0.5) + i; o.step()\n",
            "w.detach()",
        )
    };
}

/// The gradients are exact in `f32`, since `bfloat16` would magnify a difference in their last bit.
fn muon_steps(start: &Tensor, make: fn([Parameter; 1]) -> Muon) -> Tensor {
    let weight = Parameter::new(start);
    let mut optimizer = make([weight.clone()]);
    for i in 0..4 {
        weight.set_grad(Some(start.detach() * (f64::from(i) - 0.5) + i));
        optimizer.step();
    }
    weight.detach()
}

#[test]
fn muon_matches_pytorch() {
    PyTorch::answers("muon").agrees(
        &each(&[&[3, 5], &[6, 2], &[4, 4], &[1, 3], &[3], &[2, 2, 2]]),
        table!([a]:
            muon_steps!("") => muon_steps(a, Muon::new),
            muon_steps!("0.1, 0.2, 0.5, False, adjust_lr_fn='match_rms_adamw'") => muon_steps(a, |p| {
                Muon::new(p).lr(0.1).weight_decay(0.2).momentum(0.5).nesterov(false).adjust_lr_fn(AdjustLr::MatchRmsAdamw)
            }),
            muon_steps!("0.1, ns_coefficients=(2, -1.5, 0.5), ns_steps=3, eps=4, adjust_lr_fn='spectral_unclamped'")
                => muon_steps(a, |p| {
                    let muon = Muon::new(p).lr(0.1).ns_coefficients(2.0, -1.5, 0.5).ns_steps(3);
                    muon.eps(4.0).adjust_lr_fn(AdjustLr::SpectralUnclamped)
                }),
        ),
    );
}

/// Python for [`rates`].
macro_rules! rates {
    ($schedulers:literal) => {
        concat!(
            "from torch.optim.lr_scheduler import *\n",
            "o = torch.optim.SGD([{'params': nn.Parameter(), 'lr': lr} for lr in (1.0, 0.5)])\n",
            "schedulers, rates = [",
            $schedulers,
            "], []\n",
            "for _ in range(12):\n",
            " rates += [g['lr'] for g in o.param_groups]; [s.step() for s in schedulers]\n",
            "torch.tensor(rates, dtype=torch.float64)",
        )
    };
}

type Stepper = Box<dyn FnMut(&mut SGD)>;

fn stepper(mut scheduler: Scheduler<impl Schedule + 'static>) -> Stepper {
    Box::new(move |optimizer| scheduler.step(optimizer))
}

/// The rates of two groups over twelve epochs.
fn rates<const N: usize>(start: fn(&mut SGD) -> [Stepper; N]) -> Tensor {
    let mut optimizer = SGD::new([Parameter::new([0.0])]).lr(1.0);
    optimizer.add_param_group([Parameter::new([0.0])]).lr = 0.5;
    let (mut schedulers, mut rates) = (start(&mut optimizer), Vec::new());
    for _ in 0..12 {
        rates.extend(optimizer.lrs());
        schedulers.iter_mut().for_each(|step| step(&mut optimizer));
    }
    Tensor::new(rates)
}

struct InverseRoot;

impl Schedule for InverseRoot {
    fn factor(&self, epoch: usize) -> f64 {
        1.0 / (epoch as f64 + 2.0).sqrt()
    }
}

#[test]
fn schedules_match_pytorch() {
    PyTorch::answers("schedules").agrees(
        &[vec![]],
        table!([]:
            rates!("StepLR(o, 3, 0.4)") => rates(|o| [stepper(StepLR::new(o, 3, 0.4))]),
            rates!("StepLR(o, 3, 0.0)") => rates(|o| [stepper(StepLR::new(o, 3, 0.0))]),
            rates!("CosineAnnealingLR(o, 20)") => rates(|o| [stepper(CosineAnnealingLR::new(o, 20, 0.0))]),
            rates!("CosineAnnealingLR(o, 3, 0.1)") => rates(|o| [stepper(CosineAnnealingLR::new(o, 3, 0.1))]),
            rates!("CosineAnnealingLR(o, 1)") => rates(|o| [stepper(CosineAnnealingLR::new(o, 1, 0.0))]),
            rates!("LinearLR(o, 0.1, 1, 4)") => rates(|o| [stepper(LinearLR::new(o, 0.1, 1.0, 4))]),
            rates!("LinearLR(o, 1, 0, 5)") => rates(|o| [stepper(LinearLR::new(o, 1.0, 0.0, 5))]),
            rates!("LinearLR(o, 0.5, 1, 0)") => rates(|o| [stepper(LinearLR::new(o, 0.5, 1.0, 0))]),
            rates!("LambdaLR(o, lambda epoch: (epoch + 2) ** -0.5)")
                => rates(|o| [stepper(Scheduler::with_schedule(o, InverseRoot))]),
            rates!("LinearLR(o, 0.1, 1, 4), CosineAnnealingLR(o, 7, 0.02)") => rates(|o| {
                [stepper(LinearLR::new(o, 0.1, 1.0, 4)), stepper(CosineAnnealingLR::new(o, 7, 0.02))]
            }),
            rates!("CosineAnnealingLR(o, 4, 0.1), StepLR(o, 3, 0.5)") => rates(|o| {
                [stepper(CosineAnnealingLR::new(o, 4, 0.1)), stepper(StepLR::new(o, 3, 0.5))]
            }),
        ),
    );
}

fn boxed(mut scheduler: impl LRScheduler + 'static) -> [Stepper; 1] {
    [Box::new(move |optimizer| scheduler.step(optimizer))]
}

fn three_stages(o: &mut SGD, milestones: &[usize]) -> [Stepper; 1] {
    let stages: Vec<Box<dyn LRScheduler>> = vec![
        Box::new(LinearLR::new(o, 0.1, 0.8, 4)),
        Box::new(CosineAnnealingLR::new(o, 6, 0.1)),
        Box::new(MultiStepLR::new(o, &[0, 2], 0.5)),
    ];
    boxed(SequentialLR::new(o, stages, milestones))
}

#[test]
fn more_schedules_match_pytorch() {
    PyTorch::answers("more_schedules").agrees(
        &[vec![]],
        table!([]:
            rates!("ExponentialLR(o, 0.7)") => rates(|o| boxed(ExponentialLR::new(o, 0.7))),
            rates!("MultiStepLR(o, [7, 0, 3, 3], 0.4)") => rates(|o| boxed(MultiStepLR::new(o, &[7, 0, 3, 3], 0.4))),
            rates!("SequentialLR(o, [LinearLR(o, 0.1, 0.8, 4), CosineAnnealingLR(o, 6, 0.1), MultiStepLR(o, [0, 2], 0.5)], [3, 8])")
                => rates(|o| three_stages(o, &[3, 8])),
            rates!("SequentialLR(o, [LinearLR(o, 0.1, 0.8, 4), CosineAnnealingLR(o, 6, 0.1), MultiStepLR(o, [0, 2], 0.5)], [0, 5])")
                => rates(|o| three_stages(o, &[0, 5])),
            rates!("SequentialLR(o, [LinearLR(o, 0.1, 0.8, 4), CosineAnnealingLR(o, 6, 0.1), MultiStepLR(o, [0, 2], 0.5)], [4, 4])")
                => rates(|o| three_stages(o, &[4, 4])),
            rates!("OneCycleLR(o, 2.0, 12)") => rates(|o| boxed(OneCycleLR::new(o, 2.0, 12))),
            rates!("OneCycleLR(o, 2.0, 11)") => rates(|o| boxed(OneCycleLR::new(o, 2.0, 11))),
            rates!("OneCycleLR(o, [2.0, 3.0], 12, pct_start=0.4, anneal_strategy='linear', div_factor=5, final_div_factor=4, three_phase=True)")
                => rates(|o| {
                    let cycle = OneCycle::new(1.0, 12).max_lrs(&[2.0, 3.0]).pct_start(0.4).three_phase(true);
                    let cycle = cycle.anneal_strategy(AnnealStrategy::Linear).div_factor(5.0).final_div_factor(4.0);
                    boxed(OneCycleLR::with_settings(o, cycle))
                }),
        ),
    );
}

/// Python for [`plateau_rates`].
macro_rules! plateau_rates {
    ($settings:literal) => {
        concat!(
            "o = torch.optim.SGD([{'params': nn.Parameter(), 'lr': lr} for lr in (1.0, 0.5)])\n",
            "s, rates = torch.optim.lr_scheduler.ReduceLROnPlateau(o, ",
            $settings,
            "), []\n",
            "for metric in a.tolist(): s.step(metric); rates += s.get_last_lr()\n",
            "torch.tensor(rates, dtype=torch.float64)",
        )
    };
}

fn plateau_rates(metrics: &Tensor, set: fn(ReduceLROnPlateau) -> ReduceLROnPlateau) -> Tensor {
    let mut optimizer = SGD::new([Parameter::new([0.0])]).lr(1.0);
    optimizer.add_param_group([Parameter::new([0.0])]).lr = 0.5;
    let (mut scheduler, mut rates) = (set(ReduceLROnPlateau::new(&mut optimizer)), Vec::new());
    for metric in metrics.to_vec() {
        scheduler.step(&mut optimizer, metric);
        rates.extend(optimizer.lrs());
    }
    Tensor::new(rates)
}

#[test]
fn plateaus_match_pytorch() {
    let falling = Array::from([8.0, 7.5, 7.0, f64::NAN, 6.5, 5.0, 4.75, 4.5, 4.25, 4.0, 4.0, 1.0]);
    PyTorch::answers("plateaus").agrees(
        &[floats(&[&[30]]), vec![falling.clone()], vec![10 - falling]],
        table!([a]:
            plateau_rates!("") => plateau_rates(a, |s| s),
            plateau_rates!("'min', 0.5, 1, 0.2, cooldown=2, min_lr=0.2")
                => plateau_rates(a, |s| s.factor(0.5).patience(1).threshold(0.2).cooldown(2).min_lr(0.2)),
            plateau_rates!("'max', 0.5, 0, 0.2, eps=0.1")
                => plateau_rates(a, |s| s.mode(PlateauMode::Max).factor(0.5).patience(0).threshold(0.2).eps(0.1)),
            plateau_rates!("'min', 0.5, 0, 0.4, 'abs', min_lr=[0.1, 0.3]") => plateau_rates(a, |s| {
                s.factor(0.5).patience(0).threshold(0.4).threshold_mode(ThresholdMode::Abs).min_lrs(&[0.1, 0.3])
            }),
            plateau_rates!("'max', 0.5, 0, 0.4, 'abs'") => plateau_rates(a, |s| {
                s.mode(PlateauMode::Max).factor(0.5).patience(0).threshold(0.4).threshold_mode(ThresholdMode::Abs)
            }),
        ),
    );
}

/// Python for [`clipped`].
macro_rules! clipped {
    ($clip:literal) => {
        concat!(
            "p = [nn.Parameter(torch.zeros_like(x)) for x in (a, b, a)]\n",
            "p[0].grad, p[1].grad = a.detach().clone(), b.detach().clone()\n",
            "float(nn.utils.",
            $clip,
            " or 0), p[0].grad, p[1].grad",
        )
    };
}

/// What `clip` returns, and what it makes of the gradients `a` and `b`. A third parameter has none.
fn clipped(a: &Tensor, b: &Tensor, clip: fn(&[Parameter]) -> f64) -> Vec<Tensor> {
    let parameters = [a, b, a].map(|x| Parameter::new(x.zeros_like()));
    parameters[0].set_grad(Some(a.detach()));
    parameters[1].set_grad(Some(b.detach()));
    let norm = Tensor::scalar(clip(&parameters));
    [norm].into_iter().chain(parameters.iter().filter_map(|x| x.grad())).collect()
}

#[test]
fn clipping_matches_pytorch() {
    let with = |first: f64| vec![Array::from([first, 0.0]), Array::scalar(0.0)];
    PyTorch::answers("clipping").agrees(
        &[floats(&[&[2, 3], &[]]), with(0.0), with(1.0), with(f64::INFINITY), with(f64::NAN)],
        table!([a, b]:
            clipped!("clip_grad_norm_(p, 1)") => clipped(a, b, |p| clip_grad_norm(p, 1.0)),
            clipped!("clip_grad_norm_(p, 99)") => clipped(a, b, |p| clip_grad_norm(p, 99.0)),
            clipped!("clip_grad_value_(p, 0.5)") => clipped(a, b, |p| { clip_grad_value(p, 0.5); 0.0 }),
        ),
    );
}

#[test]
fn a_group_added_under_a_schedule_follows_it_from_its_own_rate() {
    let mut optimizer = SGD::new([Parameter::new([0.0])]).lr(1.0);
    let mut scheduler = StepLR::new(&mut optimizer, 1, 0.5);
    scheduler.step(&mut optimizer);
    optimizer.add_param_group([Parameter::new([0.0])]).lr = 8.0;
    scheduler.step(&mut optimizer);
    assert_eq!(optimizer.lrs(), [0.25, 4.0]);
}

#[test]
fn an_optimizer_follows_its_model_through_a_load_and_a_change_of_dtype() {
    let model = Linear::new(2, 1);
    let mut optimizer = Adam::new(model.parameters()).lr(0.5);
    let mut step = || {
        optimizer.zero_grad();
        model.forward(&Tensor::ones(&[2])).backward();
        optimizer.step();
    };
    let (start, before) = (model.state_dict(), model.weight.to(DType::F64).detach());
    step();
    model.to(DType::F64).load_state_dict(&start).unwrap();
    step();
    assert_eq!(model.weight.dtype(), DType::F64);
    assert!(model.weight.allclose(&(before - 0.5), 0.0, 1e-6));
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let one = || [Parameter::new([0.0])];
    let refusals = [
        ("list of parameters is empty", caught(|| drop(SGD::new([])))),
        ("listed twice", caught(|| drop(SGD::new(vec![Parameter::new([0.0]); 2])))),
        ("lr must be at least 0", caught(|| drop(SGD::new(one()).lr(f64::NAN)))),
        ("betas must be", caught(|| drop(Adam::new(one()).betas(0.9, 1.0)))),
        (
            "no momentum to cycle",
            caught(|| drop(OneCycleLR::new(&mut Adadelta::new(one()), 1.0, 5))),
        ),
        ("one fewer than", caught(|| drop(three_stages(&mut SGD::new(one()), &[3])))),
        ("must be in order", caught(|| drop(three_stages(&mut SGD::new(one()), &[3, 2])))),
        ("step_size must be", caught(|| drop(StepLR::new(&mut SGD::new(one()), 0, 0.5)))),
    ];
    for (expected, outcome) in refusals {
        assert!(outcome.as_ref().is_err_and(|message| message.contains(expected)), "{outcome:?}");
    }
}
