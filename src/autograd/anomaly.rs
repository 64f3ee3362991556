//! Finding where a NaN or an infinity first appears.

use super::Tensor;
use super::watch::{Event, Phase, Watching};

/// Runs `body`, and panics at the first op that gives a NaN, or an infinity from finite inputs.
///
/// The message names the op and your line that called it, in backward too. An infinity that is
/// passed in on purpose, as in an attention mask, is let through. Every value is checked, so this
/// is slow.
///
/// ```should_panic
/// use forge::{Tensor, autograd::detect_anomaly};
///
/// let x = Tensor::new([0.0, 4.0]).with_grad();
/// // anomaly: the backward of sqrt, called at src/main.rs:5:21, gave an infinity
/// detect_anomaly(|| x.sqrt().sum().backward());
/// ```
#[track_caller]
pub fn detect_anomaly<R>(body: impl FnOnce() -> R) -> R {
    let _watching = watch_for_anomalies();
    body()
}

#[track_caller]
pub(crate) fn watch_for_anomalies() -> AnomalyWatch {
    AnomalyWatch {
        _watching: Watching::start(check),
        // LIBRARY ONLY
        _plain: crate::tuned::PlainPaths::start(),
    }
}

/// Anomalies are looked for until this is dropped.
pub(crate) struct AnomalyWatch {
    _watching: Watching,
    // LIBRARY ONLY: a tuned op would hide which of its steps went wrong.
    _plain: crate::tuned::PlainPaths,
}

fn check(event: &Event) {
    let has_nan = |tensors: &[&Tensor]| tensors.iter().any(|x| x.value().isnan().any());
    let has_infinity = |tensors: &[&Tensor]| tensors.iter().any(|x| x.value().isinf().any());
    let found = match has_nan(event.outputs) {
        true if has_nan(event.inputs) => "was given a NaN",
        true => "gave a NaN",
        false if has_infinity(event.outputs) && !has_infinity(event.inputs) => "gave an infinity",
        false => return,
    };
    let Event { op, location, .. } = event;
    match event.phase {
        Phase::Forward => panic!("anomaly: {op}, called at {location}, {found}"),
        Phase::Backward => panic!("anomaly: the backward of {op}, called at {location}, {found}"),
        Phase::Other => panic!("anomaly: the {op}, at or after {location}, {found}"),
    }
}
