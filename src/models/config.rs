//! Reading a model's settings, and refusing those that could not be built.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::autograd::Tensor;
use crate::nn::StateMismatch;
use crate::state::StateDict;

/// Why a model could not be built.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The config is damaged, impossible, or for another kind of model.
    #[error("{0}")]
    Config(String),
    /// The weights are not those of the model that the config describes.
    #[error(transparent)]
    Weights(#[from] StateMismatch),
}

/// The activation of a feed-forward network, under the names that `config.json` uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Activation {
    /// [`Tensor::relu`].
    Relu,
    /// [`Tensor::gelu`].
    Gelu,
    /// [`Tensor::gelu_tanh`].
    #[serde(rename = "gelu_new", alias = "gelu_pytorch_tanh")]
    GeluTanh,
}

impl Activation {
    pub(super) fn function(self) -> fn(&Tensor) -> Tensor {
        match self {
            Activation::Relu => Tensor::relu,
            Activation::Gelu => Tensor::gelu,
            Activation::GeluTanh => Tensor::gelu_tanh,
        }
    }
}

/// The settings in a `config.json`. Most of them do not concern us.
pub(super) struct Json(Map<String, Value>);

impl Json {
    pub(super) fn parse(text: &str) -> Result<Json, Error> {
        let settings = serde_json::from_str(text.trim_start_matches('\u{feff}'));
        settings.map(Json).map_err(|error| Error::Config(format!("not a JSON object: {error}")))
    }

    /// Overwrites `field`, unless the setting is absent.
    pub(super) fn read<T: DeserializeOwned>(&self, key: &str, field: &mut T) -> Result<(), Error> {
        if let Some(value) = self.0.get(key) {
            *field = T::deserialize(value).map_err(|why| Error::Config(format!("{key}: {why}")))?;
        }
        Ok(())
    }

    /// Refuses a setting that would change the maths in a way that is not built.
    pub(super) fn require(&self, key: &str, supported: impl Into<Value>) -> Result<(), Error> {
        match (self.0.get(key), supported.into()) {
            (Some(value), supported) if !value.is_null() && *value != supported => {
                Err(Error::Config(format!("{key} is {value}, but only {supported} is supported")))
            }
            _ => Ok(()),
        }
    }
}

/// `Err(Error::Config(..))` out of the enclosing function, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::models::Error::Config(format!($($message)+)));
        }
    };
}
pub(super) use ensure;

/// A setting, with its name for messages.
type Named<T> = (&'static str, T);

/// The sizes that every Transformer has.
pub(super) struct Stack {
    pub(super) width: Named<usize>,
    pub(super) heads: Named<usize>,
    pub(super) hidden: Named<usize>,
    pub(super) layers: Named<usize>,
}

impl Stack {
    /// Checks the sizes, and returns roughly how many parameters they make. `tables` are the
    /// numbers of rows in the model's embeddings and heads.
    pub(super) fn check(&self, tables: &[Named<usize>]) -> Result<f64, Error> {
        let Stack { width, heads, hidden, layers } = *self;
        for &(name, size) in [width, heads, hidden].iter().chain(tables) {
            ensure!(size > 0, "{name} must be at least 1");
        }
        ensure!(layers.1 <= 1000, "{} is {}, but at most 1000 are supported", layers.0, layers.1);
        let shared = width.1.is_multiple_of(heads.1);
        ensure!(
            shared,
            "{} ({}) must be a multiple of {} ({})",
            width.0,
            width.1,
            heads.0,
            heads.1
        );

        let [width, hidden, layers] = [width, hidden, layers].map(|(_, size)| size as f64);
        let rows: f64 = tables.iter().map(|&(_, rows)| rows as f64).sum();
        let parameters = width * (rows + layers * (4.0 * width + 2.0 * hidden));
        ensure!(
            parameters < 2e9,
            "these sizes make {parameters:.1e} parameters, but at most 2 billion are supported"
        );
        Ok(parameters)
    }
}

pub(super) fn check_chance(name: &str, p: f64) -> Result<(), Error> {
    ensure!((0.0..=1.0).contains(&p), "{name} is a chance, so it must be from 0 to 1, not {p}");
    Ok(())
}

pub(super) fn check_eps(name: &str, eps: f64) -> Result<(), Error> {
    ensure!(eps > 0.0 && eps.is_finite(), "{name} must be a number above 0, not {eps}");
    Ok(())
}

/// Refuses to allocate a model far larger than the weights that are to fill it. Closer misses are
/// left to `load_state_dict`, which names the keys.
pub(super) fn check_fillable(parameters: f64, state: &StateDict) -> Result<(), Error> {
    let held: f64 = state.iter().map(|(_, tensor)| tensor.numel() as f64).sum();
    ensure!(
        parameters <= 2.0 * held + 1e6,
        "the model has about {parameters} parameters, but the weights hold only {held}: \
         are they another model's?"
    );
    Ok(())
}
