//! Optimizers, learning-rate schedules and gradient clipping.

mod adam;
mod clip;
mod optimizer;
mod schedule;
mod schedule_state;
mod sgd;
mod state;
mod stateful;

pub use adam::{Adam, AdamRule, AdamW};
pub use clip::{clip_grad_norm, clip_grad_value};
pub use optimizer::{Optim, Optimizer, ParamGroup, Rule};
pub use schedule::{
    CosineAnnealingLR, CosineSchedule, LinearLR, LinearSchedule, Schedule, Scheduler, StepLR,
    StepSchedule,
};
pub use schedule_state::ScheduleState;
pub use sgd::{SGD, SgdRule};
pub use stateful::Stateful;
