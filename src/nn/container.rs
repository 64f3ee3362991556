//! Modules that hold a list of others. Each child's name is its position.

use std::fmt;
use std::ops::{Deref, DerefMut, Index, IndexMut};

use super::running::Running;
use super::{Copier, Forward, Member, Members, Mode, Module, ModuleError, copy};
use crate::autograd::{Tensor, watch};

/// A module with a [`Forward`], which is what a [`Sequential`] holds.
pub trait Layer: Module + Forward {
    /// `forward`, keeping the caller's line for panics, which a `dyn` call would lose.
    #[doc(hidden)]
    #[track_caller]
    fn forward_for_caller(&self, x: &Tensor) -> Tensor {
        self.forward(x)
    }

    /// This layer's part of a deep copy, where its type is not known.
    #[doc(hidden)]
    fn copy_boxed(&self, _copier: &mut Copier) -> Result<Box<dyn Layer>, ModuleError> {
        Err(copy::not_copyable::<Self>())
    }
}

impl<L: Module + Forward> Layer for L {
    fn copy_boxed(&self, copier: &mut Copier) -> Result<Box<dyn Layer>, ModuleError> {
        Ok(Box::new(self.copy_with(copier)?))
    }
}

/// Lets a [`Sequential`] take a new layer, or one that [`Sequential::remove`] gave back.
impl<L: Layer> From<L> for Box<dyn Layer> {
    fn from(layer: L) -> Self {
        Box::new(layer)
    }
}

fn numbered<M: Member>(list: &[M]) -> Members<'_> {
    list.iter()
        .enumerate()
        .fold(Members::default(), |members, (i, member)| members.with(&i.to_string(), member))
}

fn numbered_mut<'a>(list: &'a mut [impl Member], name: &str) -> Option<&'a mut dyn Module> {
    list.get_mut(name.parse::<usize>().ok()?)?.module_mut()
}

fn copy_all<M: Member + 'static>(list: &[M], copier: &mut Copier) -> Result<Vec<M>, ModuleError> {
    list.iter().map(|member| member.copy_member(copier)).collect()
}

/// Layers that run one after another.
///
/// ```
/// use forge::prelude::*;
///
/// let net = sequential![Linear::new(3, 5), ReLU::new(), Linear::new(5, 2)];
/// assert!(net[1].is::<ReLU>());
/// assert_eq!(net.forward(&Tensor::ones(&[7, 3])).shape(), [7, 2]);
/// ```
#[derive(Default)]
pub struct Sequential {
    mode: Mode,
    layers: Vec<Box<dyn Layer>>,
}

/// A [`Sequential`](crate::nn::Sequential) of the given layers.
#[macro_export]
macro_rules! sequential {
    ($($layer:expr),* $(,)?) => {
        $crate::nn::Sequential::new()$(.with($layer))*
    };
}

impl Sequential {
    /// No layers yet, so it passes its input through.
    pub fn new() -> Sequential {
        Sequential::default()
    }

    /// This, with one more layer at the end.
    #[must_use]
    pub fn with(mut self, layer: impl Into<Box<dyn Layer>>) -> Sequential {
        self.push(layer);
        self
    }

    /// Adds a layer at the end.
    pub fn push(&mut self, layer: impl Into<Box<dyn Layer>>) {
        self.layers.push(layer.into());
    }

    /// Adds a layer at `index`, which renames those after it.
    #[track_caller]
    pub fn insert(&mut self, index: usize, layer: impl Into<Box<dyn Layer>>) {
        self.layers.insert(index, layer.into());
    }

    /// Takes out the layer at `index`, which renames those after it.
    #[track_caller]
    pub fn remove(&mut self, index: usize) -> Box<dyn Layer> {
        self.layers.remove(index)
    }

    /// Puts a layer of any type in place of the one at `index`, and returns the old one.
    #[track_caller]
    pub fn replace(&mut self, index: usize, layer: impl Into<Box<dyn Layer>>) -> Box<dyn Layer> {
        std::mem::replace(&mut self.layers[index], layer.into())
    }

    /// The number of layers.
    pub fn len(&self) -> usize {
        self.layers.len()
    }

    /// Whether there are no layers.
    pub fn is_empty(&self) -> bool {
        self.layers.is_empty()
    }

    /// The layers in order.
    pub fn iter(&self) -> impl Iterator<Item = &dyn Layer> {
        self.layers.iter().map(Box::as_ref)
    }
}

impl Module for Sequential {
    fn members(&self) -> Members<'_> {
        numbered(&self.layers)
    }

    fn child_mut(&mut self, name: &str) -> Option<&mut dyn Module> {
        numbered_mut(&mut self.layers, name)
    }

    fn copy_with(&self, copier: &mut Copier) -> Result<Self, ModuleError> {
        Ok(Self { mode: self.mode.copied(), layers: copy_all(&self.layers, copier)? })
    }

    fn runs_hooks(&self) -> bool {
        true
    }

    fn mode(&self) -> &Mode {
        &self.mode
    }
}

impl Forward for Sequential {
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Tensor {
        let (mut x, caller) = (x.clone(), watch::user_location());
        for (index, layer) in self.layers.iter().enumerate() {
            let _running = Running::start(index, layer.type_name());
            watch::continue_at(caller);
            x = layer.forward_for_caller(&x);
        }
        self.mode.run_hooks(x)
    }
}

/// Shows the [`summary`](Module::summary).
impl fmt::Debug for dyn Layer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.summary())
    }
}

/// Shows the [`summary`](Module::summary), and so lets a struct that holds one derive `Debug`.
impl fmt::Debug for Sequential {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.summary())
    }
}

impl Index<usize> for Sequential {
    type Output = dyn Layer;

    fn index(&self, index: usize) -> &dyn Layer {
        self.layers[index].as_ref()
    }
}

impl IndexMut<usize> for Sequential {
    fn index_mut(&mut self, index: usize) -> &mut dyn Layer {
        self.layers[index].as_mut()
    }
}

/// A `Vec` of modules, or of parameters, that the module walk can see into.
///
/// ```
/// use forge::prelude::*;
///
/// let blocks: ModuleList<Linear> = (0..3).map(|_| Linear::new(4, 4)).collect();
/// assert_eq!(blocks.named_parameters()[5].0, "2.bias");
/// ```
#[derive(Debug)]
pub struct ModuleList<M> {
    mode: Mode,
    list: Vec<M>,
}

impl<M: Member + Send + Sync + 'static> Module for ModuleList<M> {
    fn members(&self) -> Members<'_> {
        numbered(&self.list)
    }

    fn child_mut(&mut self, name: &str) -> Option<&mut dyn Module> {
        numbered_mut(&mut self.list, name)
    }

    fn copy_with(&self, copier: &mut Copier) -> Result<Self, ModuleError> {
        Ok(Self { mode: self.mode.copied(), list: copy_all(&self.list, copier)? })
    }

    fn mode(&self) -> &Mode {
        &self.mode
    }
}

impl<M> Default for ModuleList<M> {
    fn default() -> Self {
        Self::from_iter([])
    }
}

impl<M> FromIterator<M> for ModuleList<M> {
    fn from_iter<I: IntoIterator<Item = M>>(modules: I) -> Self {
        Self { mode: Mode::default(), list: Vec::from_iter(modules) }
    }
}

impl<M> Deref for ModuleList<M> {
    type Target = Vec<M>;

    fn deref(&self) -> &Vec<M> {
        &self.list
    }
}

impl<M> DerefMut for ModuleList<M> {
    fn deref_mut(&mut self) -> &mut Vec<M> {
        &mut self.list
    }
}

impl<'a, M> IntoIterator for &'a ModuleList<M> {
    type Item = &'a M;
    type IntoIter = std::slice::Iter<'a, M>;

    fn into_iter(self) -> Self::IntoIter {
        self.list.iter()
    }
}
