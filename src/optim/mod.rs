//! Optimizers, learning-rate schedules and gradient clipping.

// LIBRARY ONLY
mod adadelta;
mod adam;
mod clip;
mod foreign;
mod group;
// LIBRARY ONLY
mod muon;
// LIBRARY ONLY
mod named_state;
// LIBRARY ONLY
mod one_cycle;
mod optimizer;
mod plateau;
// LIBRARY ONLY
mod rmsprop;
mod rule;
mod rule_optimizer;
mod schedule;
mod schedule_state;
mod sequential;
mod sgd;
mod state;
mod stateful;

// LIBRARY ONLY
pub use adadelta::{Adadelta, AdadeltaRule};
pub use adam::{Adam, AdamRule, AdamW};
pub use clip::{clip_grad_norm, clip_grad_value};
pub use group::ParamGroup;
// LIBRARY ONLY
pub use muon::{AdjustLr, Muon, MuonRule};
// LIBRARY ONLY
pub use named_state::NamedState;
// LIBRARY ONLY
pub use one_cycle::{AnnealStrategy, OneCycle, OneCycleLR};
pub use optimizer::Optimizer;
pub use plateau::{PlateauMode, ReduceLROnPlateau, ThresholdMode};
// LIBRARY ONLY
pub use rmsprop::{RMSprop, RmspropRule};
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
