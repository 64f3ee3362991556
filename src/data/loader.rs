//! Serving a dataset in batches.

use super::batches::Batches;
use super::part::Shard;
use super::workers::Workers;
use super::{Dataset, Error, TensorDataset};
use crate::array::{Array, Generator, default_generator};
use crate::autograd::Tensor;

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
    shard: Shard,
    workers: Option<Workers>,
}

impl<D> std::fmt::Debug for DataLoader<D> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("DataLoader")
            .field("batch_size", &self.batch_size)
            .field("shuffle", &self.shuffle)
            .field("drop_last", &self.drop_last)
            .finish_non_exhaustive()
    }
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
        Self {
            dataset,
            batch_size,
            shuffle: false,
            drop_last: false,
            generator: None,
            shard: Shard::WHOLE,
            workers: None,
        }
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

    /// Loads batches ahead on `count` threads, which share a clone of the dataset. With 0, each
    /// batch is loaded when it is asked for.
    ///
    /// The batches are the same at any count, and so is what the dataset draws from the default
    /// generator to augment them.
    pub fn num_workers(self, count: usize) -> Self
    where
        D: Clone + Send + Sync + 'static,
    {
        Self { workers: (count > 0).then(|| Workers::new(self.dataset.clone(), count)), ..self }
    }

    /// Serves only the part of each batch that falls to `rank`, one of `world_size` processes that
    /// train together. They must all shuffle from the same seed.
    ///
    /// Together the parts are the batch that one process would get: no example is dropped or
    /// repeated. So their sizes may differ by one, and a part of the last batch may be empty.
    #[track_caller]
    pub fn shard(self, rank: usize, world_size: usize) -> Self {
        assert!(
            rank < world_size,
            "DataLoader: there is no rank {rank} among {world_size} processes"
        );
        Self { shard: Shard { rank, world_size }, ..self }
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

    /// The batches of a new epoch. An example that cannot be loaded is a panic that names it.
    pub fn iter(&self) -> Batches<'_, D> {
        let generator = self.generator.clone().unwrap_or_else(default_generator);
        let parts = self.shard.parts(self.plan_epoch(&generator));
        Batches::new(&self.dataset, parts, generator, self.workers.as_ref())
    }

    /// The batches of a new epoch, with an error in place of each that cannot be loaded.
    pub fn try_iter(&self) -> impl Iterator<Item = Result<(Tensor, Tensor), Error>> {
        let mut batches = self.iter();
        std::iter::from_fn(move || batches.try_next())
    }

    /// Gives `epoch` the batches of a new epoch. They end early at one that cannot be loaded, and
    /// its error is returned.
    ///
    /// ```
    /// use forge::prelude::*;
    /// use forge::train::evaluate;
    ///
    /// let loader = DataLoader::from_arrays(Array::zeros(&[10, 3]), Array::arange(0, 10), 4);
    /// let model = Linear::new(3, 10);
    /// let metrics = loader.try_epoch(|batches| evaluate(&model, batches))?;
    /// assert_eq!(metrics.accuracy, 0.1);
    /// # Ok::<(), forge::data::Error>(())
    /// ```
    pub fn try_epoch<R>(
        &self,
        epoch: impl FnOnce(&mut dyn Iterator<Item = (Tensor, Tensor)>) -> R,
    ) -> Result<R, Error> {
        let mut failure = None;
        let batches =
            self.try_iter().map_while(|batch| batch.map_err(|error| failure = Some(error)).ok());
        let result = epoch(&mut batches.fuse());
        failure.map_or(Ok(result), Err)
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
