//! Batches of sequences that differ in length.

use super::Dataset;
use crate::array::Array;

/// Token sequences as the rows of one `i64` array, `[sequences, length of the longest]`.
///
/// Each shorter one is filled up at its end with `pad`. Sequences may be empty, and so may the list.
///
/// ```
/// let batch = forge::data::pad_sequence(&[vec![5, 6, 7], vec![8]], 0);
/// assert_eq!(batch, forge::Array::from([[5i64, 6, 7], [8, 0, 0]]));
/// ```
// EXERCISE pad_sequence
pub fn pad_sequence(sequences: &[impl AsRef<[i64]>], pad: i64) -> Array {
    let longest = sequences.iter().map(|sequence| sequence.as_ref().len()).max().unwrap_or(0);
    let mut tokens = Vec::with_capacity(sequences.len() * longest);
    for (row, sequence) in sequences.iter().enumerate() {
        tokens.extend(sequence.as_ref());
        tokens.resize((row + 1) * longest, pad);
    }
    Array::from_vec(tokens, &[sequences.len(), longest])
}

/// Pairs of token sequences. Each batch is padded only as far as its own longest ones.
///
/// ```
/// use forge::data::{DataLoader, PaddedDataset};
///
/// let pairs = PaddedDataset::new(vec![(vec![4, 5], vec![6]), (vec![7], vec![8, 9, 3])], 0);
/// let (inputs, labels) = DataLoader::new(pairs, 2).iter().next().unwrap();
/// assert_eq!((inputs.shape(), labels.shape()), (&[2, 2][..], &[2, 3][..]));
/// ```
#[derive(Clone, Debug)]
pub struct PaddedDataset {
    pairs: Vec<(Vec<i64>, Vec<i64>)>,
    pad: i64,
}

impl PaddedDataset {
    /// Each pair is an input and its label. `pad` fills up both.
    pub fn new(pairs: Vec<(Vec<i64>, Vec<i64>)>, pad: i64) -> PaddedDataset {
        PaddedDataset { pairs, pad }
    }
}

impl Dataset for PaddedDataset {
    fn len(&self) -> usize {
        self.pairs.len()
    }

    fn get(&self, index: usize) -> (Array, Array) {
        let (input, label) = self.pairs[index].clone();
        (input.into(), label.into())
    }

    fn batch(&self, indices: &[usize]) -> (Array, Array) {
        let pairs = indices.iter().map(|&index| &self.pairs[index]);
        let (inputs, labels): (Vec<_>, Vec<_>) = pairs.map(|(input, label)| (input, label)).unzip();
        (pad_sequence(&inputs, self.pad), pad_sequence(&labels, self.pad))
    }
}
