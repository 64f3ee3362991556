//! Datasets that are made from a function.

use std::fmt;

use super::collate::{Loaded, collate, or_panic};
use super::{Dataset, Error};
use crate::array::Array;

/// Examples that a function makes when they are asked for. It may fail.
///
/// ```
/// use forge::data::FnDataset;
/// use forge::prelude::*;
///
/// let lines = ["0.5", "1.5", "two"];
/// let dataset = FnDataset::new(lines.len(), move |index| {
///     let x: f32 = lines[index].parse()?;
///     Ok((Array::from([x]), Array::from([x * x])))
/// });
/// let error = DataLoader::new(dataset, 2).try_epoch(|batches| batches.count()).unwrap_err();
/// assert_eq!(error.to_string(), "cannot load example 2: invalid float literal");
/// ```
#[derive(Clone)]
pub struct FnDataset<F> {
    len: usize,
    make: F,
}

impl<F> FnDataset<F>
where
    F: Fn(usize) -> Result<(Array, Array), Box<dyn std::error::Error>>,
{
    /// `make(index)` gives an input and its label, for each index below `len`.
    pub fn new(len: usize, make: F) -> Self {
        FnDataset { len, make }
    }

    fn load(&self, index: usize) -> Loaded {
        (self.make)(index).map_err(|cause| Error::Example {
            name: self.example_name(index),
            cause: format!("{cause:#}"),
        })
    }
}

impl<F> Dataset for FnDataset<F>
where
    F: Fn(usize) -> Result<(Array, Array), Box<dyn std::error::Error>>,
{
    fn len(&self) -> usize {
        self.len
    }

    fn get(&self, index: usize) -> (Array, Array) {
        or_panic(self.load(index))
    }

    fn try_batch(&self, indices: &[usize]) -> Loaded {
        collate(indices, &|index| self.load(index), &|index| self.example_name(index))
    }
}

impl<F> fmt::Debug for FnDataset<F> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("FnDataset").field("len", &self.len).finish_non_exhaustive()
    }
}

/// Another dataset, with a function applied to each input as it is loaded.
///
/// Split a dataset first and transform the parts, so that only the training part is augmented.
///
/// ```
/// use forge::data::Transformed;
/// use forge::prelude::*;
///
/// let clean = TensorDataset::new(Array::zeros(&[10, 3]), Array::arange(0, 10));
/// let noisy = Transformed::new(clean, |input| &input + Array::randn(input.shape()) * 0.1);
/// assert_ne!(noisy.get(0).0, noisy.get(0).0);
/// ```
#[derive(Clone)]
pub struct Transformed<D, F> {
    dataset: D,
    transform: F,
}

impl<D: Dataset, F: Fn(Array) -> Array> Transformed<D, F> {
    /// The labels stay as they are.
    pub fn new(dataset: D, transform: F) -> Self {
        Transformed { dataset, transform }
    }

    fn load(&self, index: usize) -> Loaded {
        let (inputs, labels) = self.dataset.try_batch(&[index])?;
        Ok(((self.transform)(inputs.select(0, 0)), labels.select(0, 0)))
    }
}

impl<D: Dataset, F: Fn(Array) -> Array> Dataset for Transformed<D, F> {
    fn len(&self) -> usize {
        self.dataset.len()
    }

    fn get(&self, index: usize) -> (Array, Array) {
        or_panic(self.load(index))
    }

    fn try_batch(&self, indices: &[usize]) -> Loaded {
        collate(indices, &|index| self.load(index), &|index| self.example_name(index))
    }

    fn example_name(&self, index: usize) -> String {
        self.dataset.example_name(index)
    }
}

impl<D: fmt::Debug, F> fmt::Debug for Transformed<D, F> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Transformed").field("dataset", &self.dataset).finish_non_exhaustive()
    }
}
