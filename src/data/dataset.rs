//! Collections of examples.

use std::sync::Arc;

use super::Error;
use super::collate::{collate, or_panic};
use crate::array::{Array, Generator};

/// Numbered examples, each an input and its label.
pub trait Dataset {
    /// The number of examples.
    fn len(&self) -> usize;

    /// One example.
    fn get(&self, index: usize) -> (Array, Array);

    /// Several examples, stacked along a new first dim. Override it to be faster, or to pad them.
    fn batch(&self, indices: &[usize]) -> (Array, Array) {
        or_panic(collate(indices, &|index| Ok(self.get(index)), &|index| self.example_name(index)))
    }

    /// [`batch`](Self::batch), or why an example could not be read. Loaders call this one.
    ///
    /// The easy way to a dataset that can fail is [`FnDataset`](super::FnDataset).
    fn try_batch(&self, indices: &[usize]) -> Result<(Array, Array), Error> {
        Ok(self.batch(indices))
    }

    /// What messages call an example, such as the name of its file.
    fn example_name(&self, index: usize) -> String {
        format!("example {index}")
    }

    /// Whether there are no examples.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

/// Lets a loader or a split borrow its dataset.
impl<D: Dataset + ?Sized> Dataset for &D {
    fn len(&self) -> usize {
        D::len(self)
    }

    fn get(&self, index: usize) -> (Array, Array) {
        D::get(self, index)
    }

    fn batch(&self, indices: &[usize]) -> (Array, Array) {
        D::batch(self, indices)
    }

    fn try_batch(&self, indices: &[usize]) -> Result<(Array, Array), Error> {
        D::try_batch(self, indices)
    }

    fn example_name(&self, index: usize) -> String {
        D::example_name(self, index)
    }
}

/// Examples that are the rows of two arrays. Cloning it is cheap.
#[derive(Clone, Debug)]
pub struct TensorDataset {
    inputs: Array,
    labels: Array,
}

impl TensorDataset {
    /// Example `i` is row `i` of each, so their first dims must agree.
    #[track_caller]
    pub fn new(inputs: impl Into<Array>, labels: impl Into<Array>) -> TensorDataset {
        let (inputs, labels) = (inputs.into().contiguous(), labels.into().contiguous());
        let (a, b) = (inputs.shape(), labels.shape());
        let aligned = !a.is_empty() && a.first() == b.first();
        assert!(
            aligned,
            "TensorDataset: inputs {a:?} and labels {b:?} must have the same first dim"
        );
        TensorDataset { inputs, labels }
    }

    /// All the inputs.
    pub fn inputs(&self) -> &Array {
        &self.inputs
    }

    /// All the labels.
    pub fn labels(&self) -> &Array {
        &self.labels
    }
}

impl Dataset for TensorDataset {
    fn len(&self) -> usize {
        self.inputs.size(0)
    }

    fn get(&self, index: usize) -> (Array, Array) {
        (self.inputs.select(0, index), self.labels.select(0, index))
    }

    /// The rows of `self.inputs` and of `self.labels` that `indices` names, in that order.
    ///
    /// Both keep their dtypes. `Array::index_select` picks rows, given an `i64` array, which
    /// `Array::from` makes from a `Vec<i64>`.
    // EXERCISE dataset_batch
    fn batch(&self, indices: &[usize]) -> (Array, Array) {
        let rows = Array::from(indices.iter().map(|&index| index as i64).collect::<Vec<_>>());
        (self.inputs.index_select(0, &rows), self.labels.index_select(0, &rows))
    }
}

/// Some of the examples of another dataset.
#[derive(Clone, Debug)]
pub struct Subset<D> {
    dataset: Arc<D>,
    indices: Vec<usize>,
}

impl<D: Dataset> Subset<D> {
    /// The examples of `dataset` that `indices` names, in that order.
    #[track_caller]
    pub fn new(dataset: D, indices: Vec<usize>) -> Self {
        if let Some(index) = indices.iter().find(|&&index| index >= dataset.len()) {
            panic!("Subset: index {index} is out of range for {} examples", dataset.len());
        }
        Self { dataset: Arc::new(dataset), indices }
    }

    /// Where each example lies in the whole dataset.
    pub fn indices(&self) -> &[usize] {
        &self.indices
    }

    fn in_whole(&self, indices: &[usize]) -> Vec<usize> {
        indices.iter().map(|&index| self.indices[index]).collect()
    }
}

impl<D: Dataset> Dataset for Subset<D> {
    fn len(&self) -> usize {
        self.indices.len()
    }

    fn get(&self, index: usize) -> (Array, Array) {
        self.dataset.get(self.indices[index])
    }

    fn batch(&self, indices: &[usize]) -> (Array, Array) {
        self.dataset.batch(&self.in_whole(indices))
    }

    fn try_batch(&self, indices: &[usize]) -> Result<(Array, Array), Error> {
        self.dataset.try_batch(&self.in_whole(indices))
    }

    fn example_name(&self, index: usize) -> String {
        self.dataset.example_name(self.indices[index])
    }
}

/// Divides a dataset's examples at random into parts of the given lengths, which must use them all.
///
/// ```
/// use forge::data::random_split;
/// use forge::prelude::*;
///
/// let all = TensorDataset::new(Array::zeros(&[10, 3]), Array::arange(0, 10));
/// let [train, validation] = random_split(all, [8, 2], &Generator::new(0));
/// assert_eq!((train.len(), validation.len()), (8, 2));
/// ```
#[track_caller]
pub fn random_split<D: Dataset, const N: usize>(
    dataset: D,
    lengths: [usize; N],
    generator: &Generator,
) -> [Subset<D>; N] {
    let count = dataset.len();
    let complete = lengths.iter().sum::<usize>() == count;
    assert!(complete, "random_split: the lengths {lengths:?} do not add up to {count} examples");
    let mut order =
        generator.randperm(count).to_vec::<i64>().into_iter().map(|index| index as usize);
    let dataset = Arc::new(dataset);
    lengths.map(|length| Subset {
        dataset: dataset.clone(),
        indices: order.by_ref().take(length).collect(),
    })
}
