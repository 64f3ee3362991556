//! Keeping some examples of every class for the test.

use std::collections::BTreeMap;

use crate::array::Generator;

/// The positions of the examples to learn from, and of those to test on, each in order.
///
/// Every class gives about `share` of its examples to the test, drawn at random. It gives at least
/// one, and keeps at least one, so a class that has a single example is never tested.
///
/// ```
/// let labels = [0, 0, 0, 0, 0, 0, 1, 1, 2];
/// let (train, test) = forge::train::hold_out(&labels, 0.3, &forge::Generator::new(0));
/// assert_eq!(test.iter().map(|&at| labels[at]).collect::<Vec<_>>(), [0, 0, 1]);
/// assert_eq!(train.len(), 6);
/// ```
#[track_caller]
pub fn hold_out(labels: &[usize], share: f64, generator: &Generator) -> (Vec<usize>, Vec<usize>) {
    assert!(share > 0.0 && share < 1.0, "hold_out: the share must be between 0 and 1, not {share}");
    let mut classes = BTreeMap::<usize, Vec<usize>>::new();
    for position in generator.randperm(labels.len()).to_vec::<i64>() {
        classes.entry(labels[position as usize]).or_default().push(position as usize);
    }
    let (mut train, mut test) = (Vec::new(), Vec::new());
    for members in classes.values() {
        let wanted = (share * members.len() as f64).round() as usize;
        let (tested, kept) = members.split_at(wanted.max(1).min(members.len() - 1));
        test.extend(tested);
        train.extend(kept);
    }
    train.sort_unstable();
    test.sort_unstable();
    (train, test)
}
