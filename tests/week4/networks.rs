//! Small networks that use the whole week together.

use forge::prelude::*;
use forge::train::{evaluate, train_epoch};
use forge_harness::{numbers, value};

pub fn adam_learns_a_checkerboard() {
    manual_seed(4);
    let points = Array::randn(&[400, 2]);
    let labels = (points.select(1, 0) * points.select(1, 1)).gt(0.0).to(DType::I64);
    // ANCHOR: fit
    let loader = DataLoader::from_arrays(points, labels, 32).shuffle(true);
    let model = sequential![Linear::new(2, 32), ReLU::new(), Linear::new(32, 2)];
    let mut optimizer = Adam::new(model.parameters()).lr(0.03);
    let mut scheduler = CosineAnnealingLR::new(&mut optimizer, 30, 0.0);
    for _ in 0..30 {
        train_epoch(&model, &mut optimizer, &loader);
        scheduler.step(&mut optimizer);
    }
    let metrics = evaluate(&model, &loader);
    // ANCHOR_END: fit
    value("the accuracy", metrics.accuracy).expect_that("over 0.95", |&accuracy| accuracy > 0.95);
}

pub fn clipped_sgd_fits_probabilities() {
    manual_seed(4);
    let (inputs, model) = (Tensor::new(Array::eye(2)), Linear::new(2, 3));
    let wanted = Tensor::new([[0.6f32, 0.3, 0.1], [0.2, 0.3, 0.5]]);
    let mut optimizer = SGD::new(model.parameters()).lr(2.0).momentum(0.9);
    for _ in 0..300 {
        optimizer.zero_grad();
        mse_loss(&model.forward(&inputs).softmax(1), &wanted).backward();
        clip_grad_norm(&model.parameters(), 0.02);
        optimizer.step();
    }
    numbers("the probabilities", model.forward(&inputs).softmax(1).to_vec::<f64>())
        .tolerance(0.01)
        .expect(wanted.to_vec::<f64>());
}
