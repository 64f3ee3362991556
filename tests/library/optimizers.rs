//! Optimizers, schedules and clipping.

use forge::optim::{Optim, Rule, Schedule, Scheduler, clip_grad_value};
use forge::prelude::*;

use crate::pytorch::{PyTorch, caught, floats, table};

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
        ("step_size must be", caught(|| drop(StepLR::new(&mut SGD::new(one()), 0, 0.5)))),
    ];
    for (expected, outcome) in refusals {
        assert!(outcome.as_ref().is_err_and(|message| message.contains(expected)), "{outcome:?}");
    }
}
