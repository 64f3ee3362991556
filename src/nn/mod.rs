//! Neural networks: parameters, modules, layers, losses and initialisers.

mod activation;
mod attention;
mod batch_norm;
mod container;
mod conv;
mod conv1d;
mod conv_transpose;
mod copy;
mod dropout;
mod embedding;
mod error;
#[doc(hidden)]
pub mod exercises;
mod group_norm;
pub mod init;
mod int8;
mod layer_norm;
mod linear;
pub(crate) mod lora;
mod loss;
mod members;
mod mode;
mod module;
mod orthogonal;
mod pad;
mod parameter;
mod pixel_shuffle;
mod pool;
pub(crate) mod projection;
mod recompute;
mod recurrent;
mod rms_norm;
mod running;
mod similarity;
mod state_dict;
mod submodule;
mod summary;
mod transformer;
mod upsample;
mod walk;

pub use activation::*;
pub use attention::{
    AttentionMask, KvCache, MultiheadAttention, RotaryEmbedding, apply_rotary, causal_mask,
    grouped_query_attention, merge_heads, record_attention, scaled_dot_product_attention,
    split_heads,
};
pub use batch_norm::{BatchNorm, BatchNorm1d, BatchNorm2d};
pub use container::{Layer, ModuleList, Sequential};
pub use conv::{Conv2d, Pair, conv2d};
pub use conv_transpose::{ConvTranspose2d, conv_transpose2d};
pub use conv1d::{Conv1d, conv1d};
#[doc(hidden)]
pub use copy::{Copier, NotClone, Skipped};
pub use dropout::{Dropout, Dropout2d, dropout};
pub use embedding::{Embedding, sinusoidal_positions};
pub use error::ModuleError;
pub use group_norm::GroupNorm;
pub(crate) use int8::load_as_int8;
pub use int8::quantize_int8;
pub use layer_norm::LayerNorm;
pub use linear::{Linear, linear};
pub use lora::{LoraConfig, LoraError, add_lora, merge_lora};
pub use loss::*;
pub use members::{Member, Members};
pub use mode::Mode;
pub use module::{Forward, Module};
pub use pad::{PadMode, pad};
pub use parameter::{Buffer, Parameter};
pub use pixel_shuffle::{PixelShuffle, pixel_shuffle};
pub use pool::{AdaptiveAvgPool2d, AvgPool2d, MaxPool2d};
pub use recompute::Recompute;
pub use recurrent::{GRU, GRUCell, LSTM, LSTMCell, RNN, RNNCell, Recurrent, RecurrentCell};
pub use rms_norm::{RMSNorm, rms_norm};
pub use similarity::{cosine_similarity, normalize, normalize_with};
pub use state_dict::{Misshapen, StateMismatch};
pub use submodule::visit_mut;
pub use transformer::{TransformerDecoderLayer, TransformerEncoderLayer};
pub use upsample::{Interpolation, Upsample, interpolate};
pub(crate) use walk::named_tensors;

// LIBRARY ONLY
pub(crate) use recurrent::{Recurrence, Step};
