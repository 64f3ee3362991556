//! A block of a real network, computed by the ladder alone.

use forge::ladder::{self, Matrix};
use forge::{Array, Generator};
use forge_harness::value;

type Product = fn(Matrix<f32>, Matrix<f32>, &mut [f32]);

pub fn ladder_runs_a_residual_block() {
    let (random, batch, width) = (Generator::new(9), 150, 40);
    let (x, weight) = (random.randn(&[batch, width]), random.randn(&[width, width]));
    let (scale, shift) = (random.randn(&[width]), random.randn(&[width]));
    let expected = (x.matmul(&weight) * &scale + &shift).relu() + &x;
    let [x, weight, scale, shift, expected] =
        [&x, &weight, &scale, &shift, &expected].map(Array::to_vec::<f32>);

    let products: [Product; 4] = [
        ladder::matmul_by_element,
        ladder::matmul_by_row,
        |a, b, out| ladder::matmul_by_tile(a, b, 16, out),
        ladder::matmul_threaded,
    ];
    for product in products {
        let (mut hidden, mut out) = (vec![0.0; x.len()], vec![0.0; x.len()]);
        product(Matrix::new(&x, batch, width), Matrix::new(&weight, width, width), &mut hidden);
        let hidden = Matrix::new(&hidden, batch, width);
        ladder::scale_shift_relu_add(hidden, &scale, &shift, &x, &mut out);
        value(
            "the squared distance from forge's result",
            ladder::squared_distance(&out, &expected),
        )
        .expect_that("nearly 0", |&distance| distance < 1e-4);
    }
}
