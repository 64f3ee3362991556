//! Refusing a saved group whose steps we would not repeat.
//!
//! A state dict does not say which class wrote it, and many optimizers have all of Adam's keys or
//! all of SGD's. These tables are drawn from the `defaults` of every optimizer in `torch.optim` and
//! `timm.optim`. They leave out plain words such as `gamma`, which a user's own key may be.

use crate::state::{Dict, Error, Key, Value};

/// Optimizers, each with keys that only its groups have all of.
const OPTIMIZERS: &[(&str, &[&str])] = &[
    ("AdaBelief", &["degenerated_to_sgd"]),
    ("Adafactor", &["beta2_decay", "d"]),
    ("Adafactor", &["min_dim_size_to_factor"]),
    ("Adafactor", &["relative_step", "scale_parameter"]),
    ("Adagrad", &["lr_decay", "initial_accumulator_value"]),
    ("Adahessian", &["hessian_power"]),
    ("AdamP and SGDP", &["wd_ratio", "delta"]),
    ("Adan", &["no_prox"]),
    ("ADOPT", &["clip_exp"]),
    ("ASGD", &["lambd", "t0"]),
    ("Kron", &["precond_lr"]),
    ("LAMB", &["grad_averaging", "max_grad_norm"]),
    ("LARS", &["trust_coeff"]),
    ("LBFGS", &["history_size", "max_eval"]),
    ("Lookahead", &["lookahead_alpha"]),
    ("MARS", &["mars_type"]),
    ("NAdam", &["momentum_decay"]),
    ("NovoGrad", &["grad_averaging"]),
    ("Rprop", &["etas", "step_sizes"]),
    ("timm's Muon", &["safety_factor", "conv_mode"]),
    ("timm's NAdam", &["schedule_decay"]),
    ("timm's RMSpropTF", &["lr_in_momentum"]),
];

/// Settings that change nothing while they are false, 0 or `None`. Some come with the setting that
/// marks the rules they belong to: to any other rule they are a user's own keys, as `momentum` is
/// to Adam.
const OPTIONS: &[(&str, Option<&str>)] = &[
    ("always_adapt", None),
    ("amsgrad", Some("betas")),
    ("caution", None),
    ("centered", Some("alpha")),
    ("clipping_threshold", None),
    ("corrected_weight_decay", None),
    ("dampening", Some("momentum")),
    ("decoupled_decay", None),
    ("decoupled_weight_decay", Some("betas")),
    ("momentum", Some("alpha")),
    ("nesterov", Some("momentum")),
    ("trust_clip", None),
];

/// Other libraries' Adams have one of these, and are Adam while it is true.
const BIAS_CORRECTION: [&str; 2] = ["bias_correction", "correct_bias"];

/// Checks a saved `group`, beside the `states` of its file, for a rule with the `known` settings.
pub(super) fn check(group: &Value, states: &Dict, known: &[&str]) -> Result<(), Error> {
    let unknown = |key: &str| has(group, key) && !known.contains(&key);
    for (owner, keys) in OPTIMIZERS {
        if keys.iter().all(|key| unknown(key)) {
            let reason = format!("is a setting of {owner}, not of this optimizer");
            return Err(Error::invalid(keys[0], reason));
        }
    }
    for &(key, mark) in OPTIONS {
        if unknown(key) && is_on(group, key) && mark.is_none_or(|mark| known.contains(&mark)) {
            return Err(Error::invalid(key, "is set, but this optimizer does not have it"));
        }
    }
    if let Some(key) = BIAS_CORRECTION.into_iter().find(|key| unknown(key) && !is_on(group, key)) {
        return Err(Error::invalid(key, "is off, but this optimizer cannot turn it off"));
    }
    // Of the optimizers that are left, only SGDW has both keys. Without decay it is SGD.
    if known.contains(&"dampening") && unknown("caution") && is_on(group, "weight_decay") {
        let reason = "is the decoupled decay of timm's SGDW, which this optimizer does not have";
        return Err(Error::invalid("weight_decay", reason));
    }
    if known.contains(&"amsgrad") && only_resembles_adam(group, states) {
        let reason = "is missing, though Adam always saves it: this is the state of RAdam, Adamax, \
                      NAdamW or LaProp, which take other steps";
        return Err(Error::invalid("amsgrad", reason));
    }
    Ok(())
}

/// RAdam and a few others have no key of their own. They differ from Adam in lacking `amsgrad`.
fn only_resembles_adam(group: &Value, states: &Dict) -> bool {
    let is_adam = has(group, "amsgrad") || BIAS_CORRECTION.iter().any(|key| has(group, key));
    if is_adam || !has(group, "betas") {
        return false;
    }
    // Adam's earliest files lack it too. They have neither of these later keys, and their ids are
    // memory addresses. timm's RAdam has small ids, and counts its steps in plain integers.
    let like_timm = |(id, state): (&Key, &Value)| {
        matches!((id, state.get("step")), (Key::Int(..1_000_000), Ok(&Value::Int(_))))
    };
    has(group, "foreach") || has(group, "caution") || states.iter().any(like_timm)
}

fn has(group: &Value, key: &str) -> bool {
    group.get::<&Value>(key).is_ok()
}

fn is_on(group: &Value, key: &str) -> bool {
    match group.get(key) {
        Err(_) | Ok(&Value::None | &Value::Bool(false)) => false,
        Ok(value) => value.get::<f64>("") != Ok(0.0),
    }
}
