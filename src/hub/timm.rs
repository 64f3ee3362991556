//! timm's `config.json`, for the ResNets that [`ResNet`](crate::models::ResNet) can be.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::models::config::{Json, ensure};
use crate::models::{DropRates, Error};

/// timm's other ResNets have parts that we lack, and some of those parts have no weights to show it.
const ARCHITECTURES: [&str; 15] = [
    "resnet18",
    "resnet26",
    "resnet34",
    "resnet50",
    "resnet101",
    "resnet152",
    "resnet200",
    "wide_resnet50_2",
    "wide_resnet101_2",
    "resnext50_32x4d",
    "resnext101_32x4d",
    "resnext101_32x8d",
    "resnext101_32x16d",
    "resnext101_32x32d",
    "resnext101_64x4d",
];

/// timm once put the source of the weights in the architecture's name.
const OLD_PREFIXES: [&str; 5] = ["tv_", "ssl_", "swsl_", "ig_", "gluon_"];

/// The arguments that we honour, since the weights' shapes show them or [`DropRates`] holds them,
/// and those that do not change what a loaded model computes.
const FREE_ARGUMENTS: [&str; 13] = [
    "layers",
    "channels",
    "num_classes",
    "in_chans",
    "cardinality",
    "base_width",
    "stem_width",
    "drop_rate",
    "drop_path_rate",
    "zero_init_last",
    "pretrained",
    "device",
    "dtype",
];

/// The other arguments of timm's `ResNet`, each with the one value that we support.
fn fixed_arguments() -> Value {
    json!({
        "act_layer": "relu", "norm_layer": "batchnorm", "aa_layer": null, "global_pool": "avg",
        "output_stride": 32, "stem_type": "", "replace_stem_pool": false, "avg_down": false,
        "block_reduce_first": 1, "down_kernel_size": 1, "drop_block_rate": 0, "block_args": {},
        "features_only": false,
    })
}

pub(super) struct Config {
    pub(super) drop_rates: DropRates,
    /// How to prepare a photo, among much else.
    pub(super) pretrained_cfg: Json,
    pub(super) label_names: Option<Vec<String>>,
}

/// timm writes a `global_pool` beside these, but reads only the one in `model_args`.
#[derive(Deserialize)]
struct File {
    architecture: Option<String>,
    model_args: Option<Map<String, Value>>,
    pretrained_cfg: Option<Map<String, Value>>,
    #[serde(alias = "labels")]
    label_names: Option<Labels>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "it must be a list of names, or names by number")]
enum Labels {
    InOrder(Vec<String>),
    ByNumber(HashMap<String, String>),
}

impl Config {
    pub(super) fn from_json(text: &str) -> Result<Config, Error> {
        let json = Json::parse(text)?;
        let file: File = json.read()?;
        ensure!(
            file.architecture.is_some() || file.pretrained_cfg.is_some(),
            "it is not the config of a model from timm, such as timm/resnet50.a1_in1k"
        );
        file.architecture.as_deref().map(check_architecture).transpose()?;
        let arguments = Json(file.model_args.unwrap_or_default());
        check_arguments(&arguments)?;
        Ok(Config {
            drop_rates: arguments.read()?,
            // The oldest files have nothing but this part.
            pretrained_cfg: file.pretrained_cfg.map_or(json, Json),
            label_names: file.label_names.map(Labels::into_list),
        })
    }
}

impl Labels {
    fn into_list(self) -> Vec<String> {
        match self {
            Labels::InOrder(names) => names,
            Labels::ByNumber(mut names) => {
                (0usize..).map_while(|id| names.remove(&id.to_string())).collect()
            }
        }
    }
}

fn check_architecture(architecture: &str) -> Result<(), Error> {
    let name = architecture.split_once('.').map_or(architecture, |(name, _tag)| name);
    let name = OLD_PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
    ensure!(
        ARCHITECTURES.contains(&name.trim_end_matches("_v1b")),
        "the architecture is {architecture:?}, but only these are supported: {}",
        ARCHITECTURES.join(", ")
    );
    Ok(())
}

fn check_arguments(arguments: &Json) -> Result<(), Error> {
    let fixed = fixed_arguments();
    for (key, value) in &arguments.0 {
        match fixed.get(key) {
            Some(supported) => arguments.require(key, supported.clone())?,
            None => {
                let is_free = value.is_null() || FREE_ARGUMENTS.contains(&key.as_str());
                ensure!(is_free, "model_args has {key}, which is not supported");
            }
        }
    }
    Ok(())
}
