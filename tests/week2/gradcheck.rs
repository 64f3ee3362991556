//! Finite differences, seen through `gradcheck`.

use forge::autograd::{Gradcheck, GradcheckError, Keep, gradcheck};
use forge::{Array, Tensor};
use forge_harness::{numbers, suspect, value};

const LAYOUT: &str =
    "the result has a row for each entry of the point, and a column for each output";

/// `x` times `matrix`, with a rule that believes the matrix to be `claimed`.
fn times(x: &Tensor, matrix: &Array, claimed: Array) -> Tensor {
    Tensor::from_op("times", x.value().matmul(matrix), [x], Keep::Nothing, move |grad, _| {
        [Tensor::new(claimed.matmul(&grad.value()))]
    })
}

/// What `gradcheck` makes of a rule that is off by `error`.
fn verdict(matrix: &Array, error: Array) -> Result<(), GradcheckError> {
    let point = Tensor::new(Array::arange(0, matrix.size(0)) * 1.5 - 3.0);
    gradcheck(|x| times(&x[0], matrix, matrix + &error), &[point])
}

pub fn gradcheck_passes_a_right_rule() {
    suspect(LAYOUT);
    let estimate = verdict(&Array::from([[3.0]]), Array::scalar(100.0)).map_err(|e| e.numeric);
    numbers("the estimate of the slope of 3 x", estimate.err().unwrap_or(103.0))
        .mistake(6.0, "the two points are twice `eps` apart")
        .mistake(1.5, "the two points are twice `eps` apart only if both are nudged")
        .mistake(-3.0, "subtract the lower from the upper")
        .mistake(0.0, "divide by the distance between two points that differ: `(2.0 * eps)`, brackets included")
        .tolerance(1e-4)
        .expect(3.0);
    let wide = Array::from([[1.0, -2.0, 3.0], [0.5, 4.0, -6.0]]);
    for matrix in [Array::from([[1.0, 2.0], [-3.0, 4.0]]), wide.t(), wide] {
        value(
            "the verdict on a right rule for x times a matrix",
            verdict(&matrix, matrix.zeros_like()),
        )
        .input("matrix", matrix)
        .otherwise(LAYOUT)
        .expect(Ok(()));
    }
}

pub fn gradcheck_finds_the_wrong_derivative() {
    suspect(LAYOUT);
    let matrix = Array::from([[1.0, -2.0], [3.0, 0.5], [4.0, -6.0]]);
    for (i, j) in (0..3).flat_map(|i| [(i, 0), (i, 1)]) {
        let mut error = matrix.zeros_like();
        error.set(&[i, j], 1.0);
        let found = verdict(&matrix, error).err();
        value("the wrong entry", found.as_ref().map(|e| (e.element, e.output_element)))
            .otherwise(LAYOUT)
            .expect(Some((i, j)));
        numbers(format!("the estimate of entry [{i}][{j}]"), found.unwrap().numeric)
            .input("matrix", &matrix)
            .tolerance(1e-7)
            .expect(matrix.get::<f64>(&[i, j]));
    }
}

pub fn differences_are_central() {
    let mut coarse = Gradcheck::default();
    coarse.eps = 0.5;
    let estimate = coarse.first(|x| x[0].detach().pow(3), &[Tensor::new([2.0])]).err();
    numbers("the estimate for x³ at 2, with eps 0.5", estimate.map_or(0.0, |error| error.numeric))
        .mistake(15.25, "that difference is one-sided: nudge both up and down")
        .mistake(9.25, "that difference is one-sided: nudge both up and down")
        .mistake(12.0, "use the `eps` that you are given")
        .otherwise("go exactly `eps` up and `eps` down from the point")
        .expect(12.25);

    // A product is a straight line along each factor, so even a coarse step is exact.
    let product = |x: &[Tensor]| x[0].select(0, 0) * x[0].select(0, 1) * x[0].select(0, 2);
    value("the verdict on a product", coarse.first(product, &[Tensor::new([2.0, -3.0, 5.0])]))
        .otherwise("put each entry back before you nudge the next")
        .expect(Ok(()));
}
