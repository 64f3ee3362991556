//! Serving a dataset in batches.

use super::{Dataset, TensorDataset};
use crate::array::{Array, Generator, default_generator};
use crate::autograd::{Tensor, watch};

/// Serves a dataset in batches of inputs and labels. Each loop over it is one epoch.
///
/// ```
/// use forge::prelude::*;
///
/// let loader = DataLoader::from_arrays(Array::zeros(&[10, 3]), Array::arange(0, 10), 4);
/// let sizes: Vec<_> = loader.shuffle(true).iter().map(|(inputs, _)| inputs.size(0)).collect();
/// assert_eq!(sizes, [4, 4, 2]);
/// ```
#[must_use]
pub struct DataLoader<D = TensorDataset> {
    dataset: D,
    batch_size: usize,
    shuffle: bool,
    drop_last: bool,
    generator: Option<Generator>,
}

impl DataLoader {
    /// A loader of the rows of two arrays.
    #[track_caller]
    pub fn from_arrays(
        inputs: impl Into<Array>,
        labels: impl Into<Array>,
        batch_size: usize,
    ) -> Self {
        Self::new(TensorDataset::new(inputs, labels), batch_size)
    }
}

impl<D: Dataset> DataLoader<D> {
    /// A loader that serves every example, in order.
    #[track_caller]
    pub fn new(dataset: D, batch_size: usize) -> Self {
        assert!(batch_size > 0, "DataLoader: the batch size must be at least 1");
        Self { dataset, batch_size, shuffle: false, drop_last: false, generator: None }
    }

    /// Whether each epoch has a new random order.
    pub fn shuffle(self, shuffle: bool) -> Self {
        Self { shuffle, ..self }
    }

    /// Whether a last batch that is not full is left out.
    pub fn drop_last(self, drop_last: bool) -> Self {
        Self { drop_last, ..self }
    }

    /// Shuffles with `generator`, rather than with the running thread's default one.
    pub fn generator(self, generator: &Generator) -> Self {
        Self { generator: Some(generator.clone()), ..self }
    }

    /// The dataset.
    pub fn dataset(&self) -> &D {
        &self.dataset
    }

    /// The number of batches in an epoch.
    ///
    /// The `self.dataset.len()` examples go into batches of `self.batch_size`. Any that are left
    /// over make one smaller batch, unless `self.drop_last` is set.
    // EXERCISE loader_len
    pub fn len(&self) -> usize {
        let examples = self.dataset.len();
        if self.drop_last { examples / self.batch_size } else { examples.div_ceil(self.batch_size) }
    }

    /// Whether an epoch has no batches.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The batches of a new epoch.
    pub fn iter(&self) -> Batches<'_, D> {
        let generator = self.generator.clone().unwrap_or_else(default_generator);
        Batches { dataset: &self.dataset, batches: self.plan_epoch(&generator).into_iter() }
    }

    /// The indices of the examples in each of the `self.len()` batches of a new epoch.
    ///
    /// No example appears twice. They come in order, unless `self.shuffle` is set: then the order
    /// is drawn afresh from `generator`, over the whole dataset, so that `drop_last` leaves out
    /// different examples each time. `generator.randperm(n).to_vec::<i64>()` is such an order. Each batch but the last has
    /// `self.batch_size` of them.
    // EXERCISE plan_epoch
    fn plan_epoch(&self, generator: &Generator) -> Vec<Vec<usize>> {
        let count = self.dataset.len();
        let order: Vec<usize> = match self.shuffle {
            true => generator.randperm(count).to_vec::<i64>().iter().map(|&i| i as usize).collect(),
            false => (0..count).collect(),
        };
        order.chunks(self.batch_size).take(self.len()).map(<[usize]>::to_vec).collect()
    }
}

/// One epoch of a [`DataLoader`].
pub struct Batches<'a, D> {
    dataset: &'a D,
    batches: std::vec::IntoIter<Vec<usize>>,
}

impl<D: Dataset> Iterator for Batches<'_, D> {
    type Item = (Tensor, Tensor);

    #[track_caller]
    fn next(&mut self) -> Option<(Tensor, Tensor)> {
        let (inputs, labels) = self.dataset.batch(&self.batches.next()?);
        let (inputs, labels) = (Tensor::new(inputs), Tensor::new(labels));
        watch::report_work("batch", &[&inputs, &labels]);
        Some((inputs, labels))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.batches.size_hint()
    }
}

impl<D: Dataset> ExactSizeIterator for Batches<'_, D> {}

impl<'a, D: Dataset> IntoIterator for &'a DataLoader<D> {
    type Item = (Tensor, Tensor);
    type IntoIter = Batches<'a, D>;

    fn into_iter(self) -> Batches<'a, D> {
        self.iter()
    }
}

impl<'a, D: Dataset> IntoIterator for &'a mut DataLoader<D> {
    type Item = (Tensor, Tensor);
    type IntoIter = Batches<'a, D>;

    fn into_iter(self) -> Batches<'a, D> {
        self.iter()
    }
}
