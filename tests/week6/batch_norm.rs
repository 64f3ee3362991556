//! Batch normalisation of images.

use forge::prelude::*;
use forge_harness::{numbers, suspect};

use crate::from_pytorch::{FLOATS, backward_with, gradient_of, shaped};
use crate::recorded;

const MOVE: &str = "a reshape alone mixes the channels: permute them to the last dim first, and \
                    undo both steps afterwards, in the opposite order";

pub fn each_channel_is_normalised_over_all_its_pixels() {
    suspect(MOVE);
    // Channel 0 has mean 10 and variance 25, and channel 1 has mean -100 and variance 4.
    let pixels = vec![3.0, 9.0, -102.0, -102.0, 11.0, 17.0, -98.0, -98.0];
    let x = Tensor::new(Array::from_vec(pixels, &[2, 2, 1, 2]));
    shaped("the output", &BatchNorm2d::new(2).forward(&x), x.shape())
        .input("x", &x)
        .tolerance(1e-4)
        .mistake([-1.0, 1.0, 0.0, 0.0].repeat(2), "the statistics cover the whole batch at once")
        .mistake([-1.4, -1.0, -0.2, -1.0, 0.2, 1.0, 1.4, 1.0], "move the channels back to dim 1")
        .otherwise(MOVE)
        .expect([-1.4, -0.2, -1.0, -1.0, 0.2, 1.4, 1.0, 1.0]);
}

pub fn batch_norm2d_matches_pytorch() {
    suspect(MOVE);
    let cases = [("", true), (" of a cube", true), (" of one row", true), (" in eval", false)];
    for (name, training) in cases {
        let case = recorded(&format!("batch norm{name}"));
        for (dtype, tolerance) in FLOATS {
            let layer = BatchNorm2d::new(case.shape("x")[1]);
            layer.to(dtype).set_training(training);
            no_grad(|| {
                layer.weight.copy_(&case.tensor("weight", dtype));
                layer.bias.copy_(&case.tensor("bias", dtype));
                layer.running_mean.copy_(&case.tensor("mean", dtype));
                layer.running_var.copy_(&case.tensor("var", dtype));
            });
            let check = |what: &str, actual: &Tensor, name: &str, advice: &str| {
                numbers(what, actual.to_vec::<f64>())
                    .input("the shape of x", case.shape("x"))
                    .input("training", training)
                    .tolerance(tolerance)
                    .otherwise(advice)
                    .expect(case.values(name));
            };

            let x = case.tensor("x", dtype).with_grad();
            let y = layer.forward(&x);
            shaped("the output", &y, x.shape())
                .input("x", &x)
                .input("training", training)
                .tolerance(tolerance)
                .otherwise(MOVE)
                .expect(case.values("y"));
            let once = "call `normalize_rows` exactly once, on all the pixels";
            check("running_mean", &layer.running_mean, "new_mean", once);
            check("running_var", &layer.running_var, "new_var", once);

            backward_with(&y, &case.tensor("upstream", dtype));
            for (name, input) in [("x", &x), ("weight", &layer.weight), ("bias", &layer.bias)] {
                let (what, advice) = (format!("the gradient of {name}"), "use only tensor ops");
                check(&what, &gradient_of(name, input), &format!("{name}_grad"), advice);
            }
        }
    }
}
