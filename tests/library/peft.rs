//! forge's half of `scripts/check/adapters.py`, which compares adapters with those of `peft`.

use std::error::Error;
use std::path::Path;

use forge::models::{
    BertConfig, BertForSequenceClassification, Gpt, GptConfig, Llama, LlamaConfig, load_adapter,
    save_adapter,
};
use forge::nn::{LoraConfig, add_lora, merge_lora};
use forge::prelude::*;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

#[test]
#[ignore = "scripts/check/adapters.py runs it, on models that transformers makes"]
fn exchange_adapters() -> Outcome {
    let root = std::path::PathBuf::from(std::env::var("FORGE_ADAPTERS")?);
    exchange(&root.join("llama"), |config, weights| {
        Ok(Llama::from_pretrained(&LlamaConfig::from_json(config)?, weights)?)
    })?;
    exchange(&root.join("gpt2"), |config, weights| {
        Ok(Gpt::from_pretrained(&GptConfig::from_json(config)?, weights)?)
    })?;
    exchange(&root.join("bert"), |config, weights| {
        Ok(BertForSequenceClassification::from_pretrained(
            &BertConfig::from_json(config)?,
            weights,
        )?)
    })
}

/// Runs the adapter in `theirs` and saves it again, trains one in `ours`, and saves the logits.
fn exchange<M: Module + Forward>(
    folder: &Path,
    build: impl Fn(&str, StateDict) -> Outcome<M>,
) -> Outcome {
    let base = folder.join("base");
    let config = std::fs::read_to_string(base.join("config.json"))?;
    let open = || build(&config, forge::load_state_dict(base.join("model.safetensors"))?);
    let (ids, mut logits) = (Tensor::new([[3i64, 1, 4, 1, 5], [9, 2, 6, 5, 3]]), StateDict::new());
    logits.insert("ids", ids.value());

    let mut model = open()?;
    load_adapter(&mut model, folder.join("theirs"))?;
    logits.insert("theirs", model.forward(&ids).value());
    merge_lora(&mut model)?;
    logits.insert("merged", model.forward(&ids).value());

    let mut model = open()?;
    load_adapter(&mut model, folder.join("theirs"))?;
    save_adapter(&model, folder.join("resaved"), &base.to_string_lossy())?;

    let mut model = open()?;
    add_lora(&mut model, &LoraConfig::new(2).alpha(5.0))?;
    let mut optimizer = Adam::new(model.parameters()).lr(0.03);
    for _ in 0..2 {
        optimizer.zero_grad();
        model.forward(&ids).sin().sum().backward();
        optimizer.step();
    }
    save_adapter(&model, folder.join("ours"), &base.to_string_lossy())?;
    logits.insert("ours", model.forward(&ids).value());
    Ok(forge::save(logits, folder.join("logits.safetensors"))?)
}
