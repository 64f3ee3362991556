//! One epoch of a loader.

use super::part::Part;
use super::workers::{Prefetch, Workers};
use super::{Dataset, Error, seeding};
use crate::array::Generator;
use crate::autograd::{Tensor, watch};

/// One epoch of a [`DataLoader`](super::DataLoader).
pub struct Batches<'a, D> {
    dataset: &'a D,
    parts: std::vec::IntoIter<Part>,
    workers: Option<&'a Workers>,
    /// The loader's generator, until the dataset is seen to draw random values.
    generator: Option<Generator>,
    /// These two are set when the first batch is asked for.
    epoch_seed: Option<u64>,
    prefetch: Option<Prefetch>,
}

impl<'a, D: Dataset> Batches<'a, D> {
    pub(super) fn new(
        dataset: &'a D,
        parts: Vec<Part>,
        generator: Generator,
        workers: Option<&'a Workers>,
    ) -> Self {
        let (parts, generator) = (parts.into_iter(), Some(generator));
        Batches { dataset, parts, workers, generator, epoch_seed: None, prefetch: None }
    }

    #[track_caller]
    pub(super) fn try_next(&mut self) -> Option<Result<(Tensor, Tensor), Error>> {
        if let (None, Some(generator)) = (self.epoch_seed, &self.generator) {
            let seed = seeding::epoch_seed(generator);
            self.epoch_seed = Some(seed);
            self.prefetch = self.workers.map(|workers| workers.start(self.parts.as_slice(), seed));
        }
        let part = self.parts.next()?;
        let (loaded, drew) = match &mut self.prefetch {
            Some(prefetch) => prefetch.next(),
            None => part.load(self.dataset, self.epoch_seed?),
        };
        // The next epoch needs another seed. A dataset that draws nothing leaves the generator
        // alone, so that evaluating a model does not change how its training goes on.
        if drew && let Some(generator) = self.generator.take() {
            generator.rand(&[]);
        }
        let (inputs, labels) = match loaded {
            Ok((inputs, labels)) => (Tensor::new(inputs), Tensor::new(labels)),
            Err(error) => return Some(Err(error)),
        };
        watch::report_work("batch", &[&inputs, &labels]);
        Some(Ok((inputs, labels)))
    }
}

impl<D: Dataset> Iterator for Batches<'_, D> {
    type Item = (Tensor, Tensor);

    #[track_caller]
    fn next(&mut self) -> Option<(Tensor, Tensor)> {
        match self.try_next()? {
            Ok(batch) => Some(batch),
            Err(error) => panic!("DataLoader: {error}"),
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.parts.size_hint()
    }
}

impl<D: Dataset> ExactSizeIterator for Batches<'_, D> {}
