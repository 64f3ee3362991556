//! LoRA adapters as folders in the format of Python's `peft`.

mod config;
mod names;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use self::config::{CONFIG_FILE, Settings};
use self::names::Names;
use super::{BertForSequenceClassification, BertForTokenClassification, Gpt, Llama};
use crate::array::Array;
use crate::autograd::{Tensor, no_grad};
use crate::checkpoint;
use crate::files::write_atomically;
use crate::nn::lora::{self, Lora};
use crate::nn::projection::for_each_projection;
use crate::nn::{Linear, LoraError, Module, ModuleError, Parameter, merge_lora, named_tensors};
use crate::state::{StateDict, StoredTensor};

const WEIGHTS_FILE: &str = "adapter_model.safetensors";
/// What `peft` wrote before it used safetensors.
const OLD_WEIGHTS_FILE: &str = "adapter_model.bin";

/// Why an adapter could not be saved or loaded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AdapterError {
    /// The folder or its config could not be read or written.
    #[error("{}: {source}", path.display())]
    #[non_exhaustive]
    Io {
        /// The folder or the file.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// The weights could not be read or written.
    #[error(transparent)]
    Checkpoint(#[from] checkpoint::Error),
    /// The adapter does not fit the model, or is of a kind that forge does not have.
    #[error("{0}")]
    Unsuitable(String),
    /// The model cannot take the adapter.
    #[error(transparent)]
    Lora(#[from] LoraError),
    /// A layer cannot be reached or changed.
    #[error(transparent)]
    Module(#[from] ModuleError),
}

macro_rules! refuse {
    ($($message:tt)+) => {
        return Err(AdapterError::Unsuitable(format!($($message)+)))
    };
}
use refuse;

fn at(path: &Path) -> impl FnOnce(io::Error) -> AdapterError {
    move |source| AdapterError::Io { path: path.into(), source }
}

/// Writes the adapters that [`add_lora`](crate::nn::add_lora) gave `model` to `folder`, as
/// `adapter_config.json` and `adapter_model.safetensors`. `base_model` is the hub name or the folder
/// of the model that was tuned.
///
/// Modules that are not frozen are saved whole, and so is a BERT's classifier. `peft` loads the
/// adapter of a [`Llama`], a [`Gpt`] or a BERT, and [`load_adapter`] that of any model.
pub fn save_adapter(
    model: &dyn Module,
    folder: impl AsRef<Path>,
    base_model: &str,
) -> Result<(), AdapterError> {
    let (folder, names) = (folder.as_ref(), Names::of(model));
    let (whole, mut adapters) = (saved_whole(model), lora::adapters(model));
    adapters.retain(|(path, _)| !whole.contains(path));
    if adapters.is_empty() {
        refuse!(
            "the model has no adapter to save on a frozen layer: call add_lora, and save before \
             merge_lora"
        );
    }
    let mut tensors = StateDict::new();
    for (path, adapter) in &adapters {
        tensors.insert(names.key(path, "lora_A.weight"), adapter.a.value());
        tensors.insert(names.key(path, "lora_B.weight"), adapter.b.value());
        let layer = model.get_submodule(path).ok().and_then(|layer| layer.downcast_ref::<Linear>());
        if let Some(bias) =
            layer.and_then(|layer| layer.bias.as_ref()).filter(|b| b.requires_grad())
        {
            tensors.insert(names.key(path, "base_layer.bias"), bias.value());
        }
    }
    for path in &whole {
        for (name, tensor) in whole_module(model, path)? {
            tensors.insert(names.key(path, &name), tensor);
        }
    }
    let adapters: Vec<_> =
        adapters.iter().map(|(path, lora)| (names.theirs(path), *lora)).collect();
    let mut config = config::to_json(&adapters, &whole);
    config["base_model_name_or_path"] = base_model.into();
    config["task_type"] = task_type(model).into();
    config["fan_in_fan_out"] = model.is::<Gpt>().into();
    if tensors.keys().any(|key| key.ends_with("base_layer.bias")) {
        config["bias"] = "lora_only".into();
    }

    fs::create_dir_all(folder).map_err(at(folder))?;
    checkpoint::save(tensors, folder.join(WEIGHTS_FILE))?;
    let path = folder.join(CONFIG_FILE);
    write_atomically(&path, |file| writeln!(file, "{config:#}")).map_err(at(&path))
}

/// Which of its classes `peft` wraps the model in.
fn task_type(model: &dyn Module) -> Option<&'static str> {
    let tasks = [
        (model.is::<Llama>() || model.is::<Gpt>(), "CAUSAL_LM"),
        (model.is::<BertForSequenceClassification>(), "SEQ_CLS"),
        (model.is::<BertForTokenClassification>(), "TOKEN_CLS"),
    ];
    tasks.into_iter().find_map(|(is_it, task)| is_it.then_some(task))
}

/// The paths of the modules whose own parameters may have changed.
fn saved_whole(model: &dyn Module) -> BTreeSet<String> {
    let classifies = matches!(task_type(model), Some("SEQ_CLS" | "TOKEN_CLS"));
    let mut paths = BTreeSet::from_iter(classifies.then(|| "classifier".to_string()));
    for (path, module) in model.named_modules() {
        // An adapted layer's bias is saved beside its adapter.
        let is_adapted = module.get_submodule("lora").is_ok();
        let is_own = |name: &str| !(name.contains('.') || is_adapted && name == "bias");
        let learns = module.named_parameters().iter().any(|(k, x)| is_own(k) && x.requires_grad());
        if learns && !module.is::<Lora>() {
            paths.insert(path);
        }
    }
    paths
}

/// The state of one module, with any adapter of its own merged in.
fn whole_module(model: &dyn Module, path: &str) -> Result<StateDict, AdapterError> {
    let (module, name_counts) = (model.get_submodule(path)?, lora::name_counts(model));
    let is_tied = module.parameters().iter().any(|parameter| name_counts[&parameter.id()] > 1);
    let mut state = module.state_dict();
    if let Some(linear) = module.downcast_ref::<Linear>() {
        let mut merged = linear.deep_copy()?;
        merge_lora(&mut merged)?;
        state = merged.state_dict();
    }
    let has_layers_inside = state.keys().any(|key| key.contains('.'));
    if is_tied || has_layers_inside || model.is::<Gpt>() {
        refuse!(
            "{path:?} is trained whole, which an adapter cannot hold for a tied or int8 layer, an \
             attention or a part of GPT-2: call merge_lora, and save the model's state dict"
        );
    }
    Ok(state)
}

/// Freezes `model`, and gives it the LoRA adapter in `folder`, which `peft` or [`save_adapter`]
/// wrote. The adapter can be trained further.
///
/// If anything in it does not fit, or changes the maths in a way that forge does not have, the
/// error names it and the model is left as it was.
pub fn load_adapter(model: &mut dyn Module, folder: impl AsRef<Path>) -> Result<(), AdapterError> {
    let (folder, names) = (folder.as_ref(), Names::of(model));
    let path = folder.join(CONFIG_FILE);
    let settings = Settings::from_json(&fs::read_to_string(&path).map_err(at(&path))?)?;
    let file = [WEIGHTS_FILE, OLD_WEIGHTS_FILE].into_iter().find(|name| folder.join(name).exists());
    let mut tensors = checkpoint::load_state_dict(folder.join(file.unwrap_or(WEIGHTS_FILE)))?;

    let mut projections = Vec::new();
    for_each_projection(model, &mut |path, layer| {
        projections.push((path.to_string(), layer.shape()))
    })?;
    let mut adapters = BTreeMap::new();
    for (path, shape) in projections {
        if let Some(adapter) = take_adapter(&mut tensors, names, &path, shape, &settings)? {
            adapters.insert(path, adapter);
        }
    }
    let replacements = whole_tensors(model, names, tensors)?;
    if adapters.is_empty() {
        refuse!("the adapter in {} has no LoRA weights", folder.display());
    }

    lora::attach(model, &mut |path, _| adapters.remove(path))?;
    let parameters = model.parameters();
    for (tensor, values) in replacements {
        no_grad(|| tensor.copy_(&values));
        // Trainable, as it was, so that saving the adapter again keeps it.
        tensor.set_requires_grad(parameters.iter().any(|parameter| parameter.is_same(&tensor)));
    }
    Ok(())
}

/// Takes the two matrices for the projection at `path` out of `tensors`, if they are there.
fn take_adapter(
    tensors: &mut StateDict,
    names: Names,
    path: &str,
    [outputs, inputs]: [usize; 2],
    settings: &Settings,
) -> Result<Option<Lora>, AdapterError> {
    let name = names.theirs(path);
    let [a, b] =
        ["lora_A.weight", "lora_B.weight"].map(|end| tensors.remove(&names.key(path, end)));
    let (a, b) = match (a, b) {
        (Some(a), Some(b)) => (a, b),
        (None, None) => return Ok(None),
        _ => refuse!("the adapter has only one of lora_A and lora_B for {name}"),
    };
    let rank = settings.rank(&name);
    if a.shape() != [rank, inputs] || b.shape() != [outputs, rank] {
        refuse!(
            "{name} needs a lora_A of [{rank}, {inputs}] and a lora_B of [{outputs}, {rank}], but \
             they are {:?} and {:?}: was the adapter made for another model?",
            a.shape(),
            b.shape(),
        );
    }
    let mut adapter = Lora::new([outputs, inputs], rank, settings.alpha(&name), settings.dropout());
    [adapter.a, adapter.b] = [a, b].map(|stored| Parameter::new(floats(&stored)));
    Ok(Some(adapter))
}

/// Pairs each of the adapter's other tensors with the one in the model that it replaces.
fn whole_tensors(
    model: &dyn Module,
    names: Names,
    tensors: StateDict,
) -> Result<Vec<(Tensor, Tensor)>, AdapterError> {
    let (own, name_counts) = (named_tensors(model), lora::name_counts(model));
    let own: BTreeMap<_, _> =
        own.iter().map(|(name, tensor)| (names.key(name, ""), tensor)).collect();
    let mut pairs = Vec::new();
    for (key, stored) in tensors {
        // Beside an adapter, peft keeps a layer's own parameters one level down.
        let tensor = match own.get(&key.replace(".base_layer.", ".")) {
            Some(&tensor) if tensor.shape() == stored.shape() => tensor,
            Some(tensor) => refuse!(
                "{key} is {:?} in the adapter but {:?} in the model",
                stored.shape(),
                tensor.shape()
            ),
            None => refuse!(
                "the model has no place for {key}: was the adapter made for another model, or \
                 for a layer that is not a Linear?"
            ),
        };
        let values = Tensor::new(stored.to_array()).to(tensor.dtype());
        // peft would untie the one, and keeps most of the others transposed.
        let is_replaceable =
            name_counts[&tensor.id()] == 1 && !(model.is::<Gpt>() && tensor.ndim() > 1);
        if is_replaceable {
            pairs.push((tensor.clone(), values));
        } else if values.value() != tensor.value() {
            refuse!(
                "the adapter replaces {key}, which is tied or a matrix of GPT-2: merge it in peft"
            );
        }
    }
    Ok(pairs)
}

fn floats(stored: &StoredTensor) -> Array {
    let values = stored.to_array();
    values.to(values.dtype().or_float())
}
