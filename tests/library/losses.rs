//! Losses.

use forge::nn::{
    BCELoss, KLDivLoss, NLLLoss, SmoothL1Loss, binary_cross_entropy, kl_div, nll_loss,
    smooth_l1_loss,
};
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

#[test]
fn nll_loss_matches_pytorch() {
    let with = |shape: &[usize], targets: Array| vec![pattern(1, shape), targets];
    PyTorch::answers("nll_loss").smooth(
        &[
            with(&[4, 3], [2i64, 1, 0, -100].into()),
            with(&[3], Array::scalar(2i64)),
            with(&[2, 3, 2, 2], indices(3, &[2, 2, 2])),
            with(&[2, 3], [1i64, 1].into()),
            with(&[0, 3], Array::arange(0, 0)),
            with(&[2, 3], [0i64, 3].into()),
            with(&[2, 2], [0i64, 1].into()),
        ],
        table!([a, b]:
            "F.nll_loss(a, b)" => nll_loss(a, b),
            "F.nll_loss(a, b, ignore_index=1, reduction='none')"
                => NLLLoss::new().ignore_index(1).reduction(Reduction::None).forward(a, b),
            "F.nll_loss(a, b, a.new([0.5, 2, 3]))" => NLLLoss::new().weight([0.5, 2.0, 3.0]).forward(a, b),
            "F.nll_loss(a, b, a.new([0.5, 2, 3]), ignore_index=1, reduction='sum')"
                => NLLLoss::new().weight([0.5, 2.0, 3.0]).ignore_index(1).reduction(Reduction::Sum).forward(a, b),
        ),
    );
}

/// Values strictly between 0 and 1.
fn chances(seed: usize, shape: &[usize]) -> Array {
    pattern(seed, shape).sigmoid()
}

#[test]
fn soft_target_loss_matches_pytorch() {
    let shapes: [&[usize]; 5] = [&[3], &[4, 3], &[2, 3, 2, 2], &[0, 3], &[2, 2]];
    let inputs = shapes.map(|shape| vec![pattern(1, shape), chances(2, shape)]);
    let mut pytorch = PyTorch::answers("soft_targets");
    pytorch.smooth(&inputs, CROSS_ENTROPIES);
    pytorch.smooth(
        &inputs,
        table!([a, b]:
            "F.cross_entropy(a, b, a.new([0.5, 2, 3]), label_smoothing=0.2, reduction='none')" => {
                let loss = CrossEntropyLoss::new().weight([0.5, 2.0, 3.0]).label_smoothing(0.2);
                loss.reduction(Reduction::None).forward(a, b)
            },
        ),
    );
}

#[test]
fn probability_loss_matches_pytorch() {
    const BINARY: &[Case] = table!([a, b]:
        "F.binary_cross_entropy(a, b)" => binary_cross_entropy(a, b),
        "F.binary_cross_entropy(a, b.detach(), a.new([0.5, 2, 3]), reduction='none')"
            => BCELoss::new().weight([0.5, 2.0, 3.0]).reduction(Reduction::None).forward(a, &b.detach()),
    );
    let mut pytorch = PyTorch::answers("probability_losses");
    let shapes: [&[usize]; 3] = [&[2, 3], &[0, 3], &[]];
    let inputs = shapes.map(|shape| vec![chances(1, shape), chances(2, shape)]);
    pytorch.smooth(&inputs, &BINARY[..1]);
    pytorch.agrees(&inputs[..2], &BINARY[1..]);
    let certain = vec![
        [[0.0, 1.0, 1e-30], [0.0, 1.0, 0.5]].into(),
        [[1.0, 0.0, 1.0], [0.0, 1.0, 0.0]].into(),
    ];
    let with = |p: f64, t: f64| vec![Array::from([0.5, 0.5, p]), Array::from([0.5, 0.5, t])];
    pytorch.agrees(&[certain, with(1.5, 0.5), with(f64::NAN, 0.5), with(0.5, -0.5)], BINARY);

    pytorch.smooth(
        &inputs,
        table!([a, b]:
            "F.kl_div(a, b)" => kl_div(a, b),
            "F.kl_div(a, b, reduction='batchmean')" => KLDivLoss::new().reduction(Reduction::BatchMean).forward(a, b),
            "F.kl_div(a, b, reduction='none', log_target=True)"
                => KLDivLoss::new().reduction(Reduction::None).log_target(true).forward(a, b),
        ),
    );
    let with_zeros: &[Case] = table!([a, b]: "F.kl_div(a, b.detach())" => kl_div(a, &b.detach()));
    pytorch.agrees(&[with(-3.0, 0.0), with(f64::NEG_INFINITY, 0.0), with(-1.0, -0.5)], with_zeros);
}

#[test]
fn smooth_l1_loss_matches_pytorch() {
    const LOSSES: &[Case] = table!([a, b]:
        "F.smooth_l1_loss(a, b)" => smooth_l1_loss(a, b),
        "F.smooth_l1_loss(a, b, beta=0.5, reduction='none')"
            => SmoothL1Loss::new().beta(0.5).reduction(Reduction::None).forward(a, b),
        "F.smooth_l1_loss(a, b, beta=0)" => SmoothL1Loss::new().beta(0.0).forward(a, b),
    );
    let mut pytorch = PyTorch::answers("smooth_l1_loss");
    pytorch
        .smooth(&[floats(&[&[3, 4], &[3, 4]]), floats(&[&[0], &[0]]), floats(&[&[], &[]])], LOSSES);
    let edges = Array::from([0.0, 0.5, -1.0, 1.0, f64::INFINITY]);
    pytorch.agrees(&[vec![edges.clone(), edges.zeros_like()]], LOSSES);
}
