//! Losses.

use forge::prelude::*;

use crate::pytorch::{Case, PyTorch, floats, indices, pattern, table};

fn ignoring_ones() -> CrossEntropyLoss {
    CrossEntropyLoss::new().ignore_index(1)
}

const CROSS_ENTROPIES: &[Case] = table!([a, b]:
    "F.cross_entropy(a, b)" => cross_entropy(a, b),
    "F.cross_entropy(a, b, reduction='sum')"
        => CrossEntropyLoss::new().reduction(Reduction::Sum).forward(a, b),
    "F.cross_entropy(a, b, ignore_index=1)" => ignoring_ones().forward(a, b),
    "F.cross_entropy(a, b, label_smoothing=0.2)"
        => CrossEntropyLoss::new().label_smoothing(0.2).forward(a, b),
    "F.cross_entropy(a, b, ignore_index=1, label_smoothing=0.2, reduction='none')"
        => ignoring_ones().label_smoothing(0.2).reduction(Reduction::None).forward(a, b),
    "F.cross_entropy(a, b, a.new([0.5, 2, 3]))"
        => CrossEntropyLoss::new().weight([0.5, 2.0, 3.0]).forward(a, b),
    "F.cross_entropy(a, b, a.new([0.5, 2, 3]), ignore_index=1, label_smoothing=0.2)"
        => ignoring_ones().weight([0.5, 2.0, 3.0]).label_smoothing(0.2).forward(a, b),
);

#[test]
fn cross_entropy_matches_pytorch() {
    let mut pytorch = PyTorch::answers("cross_entropy");
    let with = |shape: &[usize], targets: Array| vec![pattern(1, shape), targets];
    let ordinary = [
        with(&[4, 3], [2i64, 1, 0, 2].into()),
        with(&[3], Array::scalar(2i64)),
        with(&[2, 3, 2, 2], indices(3, &[2, 2, 2])),
        with(&[2, 3], [-100i64, 0].into()),
        with(&[2, 3], [1i64, 1].into()),
        with(&[0, 3], Array::arange(0, 0)),
        with(&[2, 3], [0i64, 3].into()),
        with(&[2, 3], [0i64].into()),
        with(&[2, 2], [0i64, 1].into()),
    ];
    pytorch.smooth(&ordinary, CROSS_ENTROPIES);
    let huge = Array::from([[1000.0, 0.0, -1000.0], [-500.0, -500.0, -499.0]]);
    let masked = Array::from([[1.0, f64::NEG_INFINITY, 0.0], [0.0, 1.0, 2.0]]);
    let targets = Array::from([2i64, 0]);
    pytorch.agrees(&[vec![huge, targets.clone()]], CROSS_ENTROPIES);
    pytorch.agrees(&[vec![masked, targets]], CROSS_ENTROPIES);
}

#[test]
fn elementwise_losses_match_pytorch() {
    const LOSSES: &[Case] = table!([a, b]:
        "F.mse_loss(a, b)" => mse_loss(a, b),
        "F.mse_loss(a, b, reduction='sum')" => MSELoss::new().reduction(Reduction::Sum).forward(a, b),
        "F.l1_loss(a, b)" => l1_loss(a, b),
        "F.l1_loss(a, b, reduction='none')" => L1Loss::new().reduction(Reduction::None).forward(a, b),
        "F.binary_cross_entropy_with_logits(a, b)" => binary_cross_entropy_with_logits(a, b),
        "F.binary_cross_entropy_with_logits(a, b, reduction='none')"
            => BCEWithLogitsLoss::new().reduction(Reduction::None).forward(a, b),
        "F.binary_cross_entropy_with_logits(a, b, pos_weight=a.new([0.5, 2, 3]))"
            => BCEWithLogitsLoss::new().pos_weight([0.5, 2.0, 3.0]).forward(a, b),
    );
    let mut pytorch = PyTorch::answers("elementwise_losses");
    let chances = |shape: &[usize]| vec![pattern(1, shape), pattern(2, shape).abs() / 2];
    pytorch.smooth(&[chances(&[2, 3]), chances(&[0, 3]), floats(&[&[], &[]])], LOSSES);
    let logits = Array::from([[500.0, -500.0, 0.0], [500.0, -500.0, 0.0]]);
    pytorch.agrees(&[vec![logits, [[1.0, 1.0, 1.0], [0.0, 0.0, 0.0]].into()]], LOSSES);
}
