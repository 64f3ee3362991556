//! Runs that stop and go on: in forge alone, and as forge's half of `scripts/check/optimizers.py`.

use std::path::PathBuf;

use forge::dict;
use forge::optim::{
    Adadelta, AdjustLr, AnnealStrategy, ExponentialLR, LRScheduler, MultiStepLR, Muon, OneCycle,
    OneCycleLR, Optim, RMSprop, ReduceLROnPlateau, Rule, SequentialLR, Stateful,
};
use forge::prelude::*;
use forge::state::{Error, Value};

use super::custom::RmsProp;
use crate::pytorch::pattern;

const OPTIMIZERS: [&str; 7] = ["SGD", "Adam", "AdamW", "RMSprop", "Adadelta", "Muon", "custom"];
const SCHEDULERS: [&str; 6] =
    ["none", "exponential", "multi_step", "one_cycle", "plateau", "sequential"];
/// A run is saved after this many steps, and then takes as many again.
const HALF: usize = 6;

/// A run whose settings are far from the defaults if it is `original`. One that is to be loaded has
/// others, so that they must come across in the state.
struct Run {
    weights: [Parameter; 2],
    optimizer: Box<dyn Optimizer>,
    scheduler: Scheduler,
}

enum Scheduler {
    None(()),
    Plateau(ReduceLROnPlateau),
    Other(Box<dyn LRScheduler>),
}

impl Scheduler {
    fn new(name: &str, o: &mut dyn Optimizer, original: bool) -> Self {
        let gamma = if original { 0.8 } else { 0.1 };
        Self::Other(match name {
            "none" => return Self::None(()),
            "plateau" if original => {
                return Self::Plateau(
                    ReduceLROnPlateau::new(o).factor(0.5).patience(1).cooldown(2),
                );
            }
            "plateau" => return Self::Plateau(ReduceLROnPlateau::new(o)),
            "exponential" => Box::new(ExponentialLR::new(o, gamma)),
            "multi_step" => {
                Box::new(MultiStepLR::new(o, if original { &[2, 8, 8] } else { &[7] }, gamma))
            }
            "one_cycle" => {
                let has_momentum = o.group_settings()[0]
                    .get("rho")
                    .or(o.group_settings()[0].get("alpha"))
                    .is_none();
                let mut cycle = OneCycle::new(gamma / 20.0, 14).cycle_momentum(has_momentum);
                if original {
                    cycle = cycle
                        .three_phase(true)
                        .anneal_strategy(AnnealStrategy::Linear)
                        .base_momentum(0.5);
                }
                Box::new(OneCycleLR::with_settings(o, cycle))
            }
            _ => {
                let stages: Vec<Box<dyn LRScheduler>> = vec![
                    Box::new(LinearLR::new(o, gamma, 0.3, 9)),
                    Box::new(MultiStepLR::new(o, &[2], gamma)),
                ];
                Box::new(SequentialLR::new(o, stages, &[if original { 8 } else { 1 }]))
            }
        })
    }

    fn state(&mut self) -> &mut dyn Stateful {
        match self {
            Self::None(nothing) => nothing,
            Self::Plateau(plateau) => plateau,
            Self::Other(other) => other.as_mut(),
        }
    }
}

/// An optimizer with a group for each weight.
fn grouped<R: Rule + 'static>(
    [a, b]: [Parameter; 2],
    original: bool,
    set: fn(Optim<R>) -> Optim<R>,
) -> Box<dyn Optimizer> {
    let mut optimizer = Optim::new([a]);
    if original {
        optimizer = set(optimizer.lr(0.03).weight_decay(0.05));
    }
    optimizer.add_param_group([b]).lr *= 0.5;
    Box::new(optimizer)
}

impl Run {
    fn new(optimizer: &str, scheduler: &str, original: bool) -> Self {
        let weights = [Parameter::new(pattern(1, &[3, 4])), Parameter::new(pattern(2, &[4, 2]))];
        let w = weights.clone();
        let mut optimizer = match optimizer {
            "SGD" => grouped(w, original, |o: SGD| o.momentum(0.7).maximize(true)),
            "Adam" => grouped(w, original, |o: Adam| o.betas(0.8, 0.5).amsgrad(true)),
            "AdamW" => grouped(w, original, |o: AdamW| o.eps(0.01)),
            "RMSprop" => {
                grouped(w, original, |o: RMSprop| o.alpha(0.9).momentum(0.5).centered(true))
            }
            "Adadelta" => grouped(w, original, |o: Adadelta| o.rho(0.8).eps(0.01)),
            "Muon" => {
                grouped(w, original, |o: Muon| o.ns_steps(3).adjust_lr_fn(AdjustLr::MatchRmsAdamw))
            }
            _ => grouped::<RmsProp>(w, original, |o| o),
        };
        let scheduler = Scheduler::new(scheduler, optimizer.as_mut(), original);
        Self { weights, optimizer, scheduler }
    }

    /// Takes the steps of one half, and returns the state after them.
    fn train(&mut self, half: usize) -> Value {
        let [a, b] = &self.weights;
        for step in half * HALF..(half + 1) * HALF {
            self.optimizer.zero_grad();
            (a.matmul(b) + step).sin().sum().backward();
            self.optimizer.step();
            match &mut self.scheduler {
                Scheduler::None(()) => {}
                Scheduler::Plateau(plateau) => plateau.step(self.optimizer.as_mut(), step as f64),
                Scheduler::Other(other) => other.step(self.optimizer.as_mut()),
            }
        }
        dict! {
            "weights" => vec![a.value(), b.value()],
            "optimizer" => self.optimizer.state_dict(),
            "scheduler" => self.scheduler.state().state_dict(),
        }
    }

    /// The state at the end of a run that goes on from `saved`.
    fn resumed(optimizer: &str, scheduler: &str, saved: &Value) -> Result<Value, Error> {
        let mut run = Self::new(optimizer, scheduler, false);
        for (weight, value) in run.weights.iter().zip(saved.get::<Vec<Array>>("weights")?) {
            no_grad(|| weight.copy_(&value.into()));
        }
        run.optimizer.load_state_dict(saved.get("optimizer")?)?;
        run.scheduler.state().load_state_dict(saved.get("scheduler")?)?;
        Ok(run.train(1))
    }
}

/// Each optimizer under each scheduler: their names, and the states halfway and at the end.
fn our_runs() -> Vec<(&'static str, &'static str, Value, Value)> {
    let pairs = OPTIMIZERS.iter().flat_map(|&o| SCHEDULERS.map(|s| (o, s)));
    let run = |(optimizer, scheduler)| {
        let mut run = Run::new(optimizer, scheduler, true);
        (optimizer, scheduler, run.train(0), run.train(1))
    };
    pairs.map(run).collect()
}

#[test]
fn every_optimizer_resumes_bit_for_bit_under_every_scheduler() {
    for (optimizer, scheduler, halfway, end) in our_runs() {
        assert_eq!(
            Run::resumed(optimizer, scheduler, &halfway),
            Ok(end),
            "{optimizer}, {scheduler}"
        );
    }
}

/// Answers `theirs.pt`, a list of runs to resume, with `ours.pt`: for each the final weights or
/// the refusal, and then runs of our own.
#[test]
#[ignore = "run by scripts/check/optimizers.py"]
fn with_the_script() {
    let folder =
        PathBuf::from(std::env::var_os("FORGE_EXCHANGE").expect("the script names a folder"));
    let resume = |case: &Value| {
        let (optimizer, scheduler) =
            (case.get("optimizer").unwrap(), case.get("scheduler").unwrap());
        match Run::resumed(optimizer, scheduler, case.get("halfway").unwrap()) {
            Ok(end) => end.get::<&Value>("weights").unwrap().clone(),
            Err(refusal) => refusal.to_string().into(),
        }
    };
    let theirs = forge::load(folder.join("theirs.pt")).unwrap();
    let resumed: Value = theirs.get::<Vec<&Value>>("").unwrap().into_iter().map(resume).collect();
    let runs = our_runs().into_iter().map(|(optimizer, scheduler, halfway, end)| {
        dict! { "optimizer" => optimizer, "scheduler" => scheduler, "halfway" => halfway, "end" => end }
    });
    forge::save(
        dict! { "resumed" => resumed, "runs" => runs.collect::<Value>() },
        folder.join("ours.pt"),
    )
    .unwrap();
}
