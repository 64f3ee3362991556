//! The matrices that LoRA and int8 act on: that of each `Linear`, and the stacked queries, keys
//! and values of each `MultiheadAttention`.

use super::int8::Int8Weight;
use super::lora::Lora;
use super::walk::join;
use super::{Linear, Module, ModuleError, MultiheadAttention, Parameter, visit_mut};

/// The fields of a layer that belong to one such matrix.
pub(crate) struct Projection<'a> {
    /// `[outputs, inputs]`, or `[outputs, 0]` once `int8` has taken its place.
    pub(crate) weight: &'a mut Parameter,
    pub(crate) int8: &'a mut Option<Int8Weight>,
    pub(crate) lora: &'a mut Option<Lora>,
}

impl Projection<'_> {
    /// `[outputs, inputs]`, in int8 too.
    pub(crate) fn shape(&self) -> [usize; 2] {
        [self.weight.size(0), self.int8.as_ref().map_or(self.weight.size(1), Int8Weight::width)]
    }
}

/// Calls `visit` on each projection with its path, which for attention ends in `in_proj`. If any of
/// them cannot be changed, none is visited.
pub(crate) fn for_each_projection(
    model: &mut dyn Module,
    visit: &mut dyn FnMut(&str, Projection),
) -> Result<(), ModuleError> {
    // Each attention holds a `Linear`, so if the first walk succeeds the second does.
    visit_mut(model, |path, layer: &mut Linear| visit(path, layer.projection()))?;
    visit_mut(model, |path, layer: &mut MultiheadAttention| {
        visit(&join(path, "in_proj"), layer.projection())
    })
}
