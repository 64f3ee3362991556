//! A small network that uses the whole week together.

use forge::prelude::*;
use forge::train::{evaluate, train_epoch};
use forge_harness::value;

/// Noisy 12 × 12 images with one bright row (label 0) or one bright column (label 1).
fn stripes(count: usize) -> DataLoader {
    let mut pixels = (Array::randn(&[count, 12, 12]) * 0.3).to_vec::<f32>();
    for (i, image) in pixels.chunks_mut(12 * 12).enumerate() {
        let line = i / 2 % 12;
        (0..12).for_each(|at| image[[12 * line + at, 12 * at + line][i % 2]] += 2.0);
    }
    let labels = Vec::from_iter((0..count as i64).map(|i| i % 2));
    DataLoader::from_arrays(Array::from_vec(pixels, &[count, 1, 12, 12]), labels, 16)
}

pub fn cnn_tells_rows_from_columns() {
    manual_seed(6);
    // ANCHOR: model
    let model = sequential![
        Conv2d::new(1, 6, 3).padding(1), // [batch, 6, 12, 12]
        BatchNorm2d::new(6),
        ReLU::new(),
        MaxPool2d::new(2),    // [batch, 6, 6, 6]
        Conv2d::new(6, 8, 3), // [batch, 8, 4, 4]
        ReLU::new(),
        AvgPool2d::new(2),         // [batch, 8, 2, 2]
        AdaptiveAvgPool2d::new(1), // [batch, 8, 1, 1]
        Flatten::new(),
        Linear::new(8, 2),
    ];
    // ANCHOR_END: model
    let (train, mut optimizer) = (stripes(96), Adam::new(model.parameters()).lr(0.02));
    for _ in 0..15 {
        train_epoch(&model, &mut optimizer, &train);
    }
    value("the accuracy on new images", evaluate(&model, &stripes(96)).accuracy)
        .expect_that("over 0.9", |&accuracy| accuracy > 0.9);
}
