//! LoRA, and adapters as files. `scripts/check/adapters.py` compares those with peft's.

use std::fs;

use forge::models::{load_adapter, save_adapter};
use forge::nn::{LoraConfig, add_lora, merge_lora, quantize_int8};
use forge::prelude::*;
use serde_json::{Value, json};

use crate::pytorch::{PyTorch, each, filled, pattern};

#[test]
fn an_adapted_linear_matches_pytorch() {
    let build = "m = nn.Linear(4, 3); m.lora = nn.ParameterDict({'a': torch.ones(2, 4), \
                 'b': torch.ones(3, 2)}); m";
    let make = || {
        let mut layer = Linear::new(4, 3);
        add_lora(&mut layer, &LoraConfig::new(2).alpha(3.0)).unwrap();
        layer.set_requires_grad(true);
        layer
    };
    PyTorch::answers("lora").module(
        (build, make),
        ("F.linear(a, m.weight + 1.5 * m.lora.b @ m.lora.a, m.bias)", |m, x| m.forward(&x[0])),
        &each(&[&[2, 3, 4], &[4], &[0, 4]]),
    );
}

fn block() -> TransformerEncoderLayer {
    filled(TransformerEncoderLayer::new(6, 2, 5).dropout(0.0), DType::F32)
}

fn output(block: &TransformerEncoderLayer) -> Tensor {
    block.forward(&Tensor::new(pattern(0, &[2, 3, 6]).to(DType::F32)), &AttentionMask::causal())
}

/// A block after a few steps of training.
fn tuned(config: &LoraConfig) -> TransformerEncoderLayer {
    manual_seed(0);
    let mut model = block();
    add_lora(&mut model, config).unwrap();
    assert_eq!(output(&model).value(), output(&block()).value());
    let mut optimizer = Adam::new(model.parameters()).lr(0.05);
    for _ in 0..3 {
        optimizer.zero_grad();
        output(&model).square().sum().backward();
        optimizer.step();
    }
    assert!(!output(&model).allclose(&output(&block()), 0.0, 0.01));
    model
}

#[test]
fn training_changes_only_adapters_and_merging_keeps_the_outputs() {
    let (mut model, before) = (tuned(&LoraConfig::new(2)), block().state_dict());
    let state = model.state_dict();
    assert!(before.iter().all(|(key, tensor)| state[key.as_str()] == *tensor));
    assert_eq!(state["self_attn.in_proj.lora.b"].shape(), [18, 2]);
    assert_eq!(state.len(), before.len() + 2 * 4);

    let unmerged = output(&model);
    merge_lora(&mut model).unwrap();
    assert!(output(&model).allclose(&unmerged, 0.0, 1e-5));
    block().load_state_dict(&model.state_dict()).unwrap();
}

#[test]
fn a_tied_head_is_adapted_only_by_name_and_merging_unties_it() {
    let tied = || {
        let (table, mut head) = (Embedding::new(5, 4), Linear::new(4, 5));
        head.weight = table.weight.clone();
        sequential![table, Linear::new(4, 4), head]
    };
    let mut net = tied();
    add_lora(&mut net, &LoraConfig::new(1)).unwrap();
    assert!(net.get_submodule("1.lora").is_ok() && net.get_submodule("2.lora").is_err());

    let mut net = tied();
    add_lora(&mut net, &LoraConfig::new(1).target_modules(&["2"])).unwrap();
    let (mut net, ids) = (filled(net, DType::F64), Tensor::new([0i64, 3]));
    let unmerged = net.forward(&ids);
    merge_lora(&mut net).unwrap();
    assert!(net.forward(&ids).allclose(&unmerged, 0.0, 1e-12));
}

#[test]
fn dropout_acts_on_the_adapter_alone_and_only_in_training() {
    let mut layer = Linear::new(3, 2);
    add_lora(&mut layer, &LoraConfig::new(1).dropout(1.0)).unwrap();
    let (layer, x) = (filled(layer, DType::F64), Tensor::new(pattern(0, &[2, 3])));
    let frozen = linear(&x, &layer.weight, layer.bias.as_deref()).value();
    assert_eq!(layer.forward(&x).value(), frozen);
    assert_ne!(layer.eval().forward(&x).value(), frozen);
}

#[test]
fn mistakes_are_named_and_change_nothing() {
    let mut model = block();
    let config = LoraConfig::new(2).target_modules(&["linear1", "proj"]);
    let fault = add_lora(&mut model, &config).unwrap_err().to_string();
    assert!(fault.contains(r#""proj": the choices are ["in_proj", "linear1""#), "{fault}");
    assert!(model.parameters().iter().all(|parameter| parameter.requires_grad()));
    assert!(add_lora(&mut ReLU::new(), &LoraConfig::new(2)).is_err());

    quantize_int8(&mut model).unwrap();
    add_lora(&mut model, &LoraConfig::new(2)).unwrap();
    let fault = add_lora(&mut model, &LoraConfig::new(2)).unwrap_err().to_string();
    assert!(fault.contains("has an adapter already"), "{fault}");
    assert!(merge_lora(&mut model).unwrap_err().to_string().contains("int8"));
}

#[test]
fn a_saved_adapter_loads_into_floats_and_into_int8() {
    let folder = tempfile::tempdir().unwrap();
    let model = tuned(&LoraConfig::new(2).alpha(5.0).modules_to_save(&["norm2"]));
    save_adapter(&model, &folder, "base").unwrap();

    let mut loaded = block();
    load_adapter(&mut loaded, &folder).unwrap();
    assert_eq!(loaded.state_dict(), model.state_dict());
    assert_eq!(output(&loaded).value(), output(&model).value());
    let trainable = |m: &dyn Module| m.parameters().iter().filter(|x| x.requires_grad()).count();
    assert_eq!(trainable(&loaded), trainable(&model));

    let mut small = block();
    quantize_int8(&mut small).unwrap();
    load_adapter(&mut small, &folder).unwrap();
    assert!(output(&small).allclose(&output(&model), 0.0, 0.02));
}

#[test]
fn adapters_that_do_not_fit_are_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    assert!(save_adapter(&block(), &folder, "base").is_err());
    save_adapter(&tuned(&LoraConfig::new(2)), &folder, "base").unwrap();
    let refusal = |model: &mut dyn Module| {
        let before = model.state_dict();
        let fault = load_adapter(model, &folder).unwrap_err().to_string();
        assert_eq!(model.state_dict(), before);
        fault
    };
    assert!(refusal(&mut TransformerEncoderLayer::new(6, 2, 7)).contains("linear1 needs"));
    assert!(refusal(&mut Linear::new(6, 6)).contains("no place for base_model.model."));

    let path = folder.path().join("adapter_config.json");
    let config: Value = serde_json::from_str(&fs::read_to_string(&path).unwrap()).unwrap();
    for (key, value, named) in [
        ("use_dora", json!(true), "use_dora"),
        ("peft_type", json!("IA3"), "IA3"),
        ("init_lora_weights", json!("pissa"), "pissa"),
        ("alpha_pattern", json!({"linear.*": 2}), "linear.*"),
        ("r", json!(1u64 << 40), "needs a lora_A of [1099511627776"),
        ("lora_dropout", json!(2), "lora_dropout"),
    ] {
        let mut changed = config.clone();
        changed[key] = value;
        fs::write(&path, changed.to_string()).unwrap();
        let fault = refusal(&mut block());
        assert!(fault.contains(named), "{fault}");
    }
}
