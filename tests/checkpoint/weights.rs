//! Which dict of a checkpoint is the model: never another in its place.

use forge::checkpoint::{self, Weights};
use forge::dict;
use forge::state::Value;

use crate::{assert_refused, filled, fixture};

fn stats() -> Value {
    dict! { "mean" => filled(&[2], 0.0), "std" => filled(&[2], 1.0) }
}

#[test]
fn extra_state_is_left_out_by_name() {
    let want =
        checkpoint::load_state_dict(fixture("reported/extra_state.want.safetensors")).unwrap();
    assert_eq!(checkpoint::load_state_dict(fixture("reported/extra_state.pt")).unwrap(), want);
    let warnings = checkpoint::load_weights(fixture("reported/extra_state.pt")).unwrap().warnings;
    assert!(matches!(&warnings[..], [warning] if warning.contains("`model.0._extra_state`")));
}

#[test]
fn a_model_that_holds_more_than_tensors_is_still_the_model() {
    let others = [
        ("_extra_state", stats()),
        ("fc._extra_state", Value::Opaque("io.BytesIO".into())),
        ("fc.version", 2.into()),
        ("fc.bias", Value::None),
    ];
    for (key, other) in others {
        let model = dict! { "fc.weight" => filled(&[2], 1.0), key => other };
        for tree in [
            dict! { "stats" => stats(), "model" => &model, "loss" => filled(&[], 0.1) },
            dict! { "net" => &model, "stats" => stats() },
            model.clone(),
        ] {
            let Weights { state, warnings, .. } = Weights::find(&tree).unwrap();
            assert_eq!(Vec::from_iter(state.keys()), ["fc.weight"], "{tree}");
            assert!(matches!(&warnings[..], [warning] if warning.contains(key)), "{tree}");
        }
    }
}

#[test]
fn a_model_that_cannot_be_read_is_refused_by_name() {
    let sparse = || Value::Opaque("torch._utils._rebuild_sparse_tensor".into());
    for (model, words) in [
        (Value::Opaque("my.Network".into()), ["`model`", "my.Network"]),
        (dict! { "a.weight" => sparse() }, ["`model.a.weight`", "sparse"]),
        (
            dict! { "a.weight" => sparse(), "a.bias" => filled(&[1], 0.0) },
            ["`model.a.weight`", "sparse"],
        ),
    ] {
        assert_refused(Weights::find(&dict! { "model" => model, "stats" => stats() }), &words);
    }
    assert_refused(Weights::find(&forge::state::Dict::new().into()), &["no tensors"]);
}

#[test]
fn a_compiled_module_gives_its_state_dict() {
    for (name, keys) in [
        ("whole.pt", ["_orig_mod.0.weight", "_orig_mod.0.bias"]),
        ("part.pt", ["0._orig_mod.weight", "0._orig_mod.bias"]),
    ] {
        let state = checkpoint::load_state_dict(fixture("compiled").join(name)).unwrap();
        assert_eq!(Vec::from_iter(state.keys()), keys);
        assert_eq!(state[keys[0]].to_array().to_vec::<f32>(), [1.0, 2.0]);
    }
}
