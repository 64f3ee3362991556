//! Optimizers, learning-rate schedules and gradient clipping.

mod adam;
mod clip;
mod foreign;
mod group;
mod optimizer;
mod plateau;
mod rule;
mod rule_optimizer;
mod schedule;
mod schedule_state;
mod sequential;
mod sgd;
mod state;
mod stateful;

pub use adam::{Adam, AdamRule, AdamW};
pub use clip::{clip_grad_norm, clip_grad_value};
pub use group::ParamGroup;
pub use optimizer::Optimizer;
pub use plateau::{PlateauMode, ReduceLROnPlateau, ThresholdMode};
pub use rule::{ParamState, Rule, Setting, Settings, Step};
pub use rule_optimizer::Optim;
pub use schedule::{
    CosineAnnealingLR, CosineSchedule, ExponentialLR, ExponentialSchedule, LinearLR,
    LinearSchedule, MultiStepLR, MultiStepSchedule, Schedule, Scheduler, StepLR, StepSchedule,
};
pub use schedule_state::ScheduleState;
pub use sequential::SequentialLR;
pub use sgd::{SGD, SgdRule};
pub use stateful::{LRScheduler, Stateful};

// LIBRARY ONLY
mod adadelta;

// LIBRARY ONLY
pub use adadelta::{Adadelta, AdadeltaRule};

// LIBRARY ONLY
mod muon;

// LIBRARY ONLY
pub use muon::{AdjustLr, Muon, MuonRule};

// LIBRARY ONLY
mod named_state;

// LIBRARY ONLY
pub use named_state::NamedState;

// LIBRARY ONLY
mod one_cycle;

// LIBRARY ONLY
pub use one_cycle::{AnnealStrategy, OneCycle, OneCycleLR};

// LIBRARY ONLY
mod rmsprop;

// LIBRARY ONLY
pub use rmsprop::{RMSprop, RmspropRule};
