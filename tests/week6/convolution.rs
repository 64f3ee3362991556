//! Unfolding, seen through a convolution's values, and folding, seen through its gradient.

use forge::prelude::*;
use forge_harness::{numbers, suspect};

use crate::from_pytorch::{Case, FLOATS, backward_with, gradient_of, shaped};
use crate::{image, recorded, repeated};

/// The recorded convolutions, each with what it is likely to show.
const CASES: [(&str, &str); 9] = [
    ("plain", "the order is channel, ky, kx, row, column; and a row of the image is x.size long"),
    ("strided", "is the stride followed, with tile.y for the rows and tile.x for the columns?"),
    ("padded", "is the padding followed, with tile.y for the rows and tile.x for the columns?"),
    ("padded above", "a tap is in the padding if either axis says so"),
    ("padded beside", "a tap is in the padding if either axis says so"),
    ("dilated", "is the dilation followed? `Axis::source` knows it"),
    ("mixed", "ask `Axis::source` for each axis"),
    ("tiny", "some taps are in the padding at every output"),
    ("wide", "a long row must be done to its end"),
];
const TILES: &str = "a large image comes in several tiles: row r of a tile is output row \
                     tile.rows.start + r, and the tile has only tile.rows.len() of them";

/// The stride, the padding and the dilation.
fn settings(case: &Case) -> [[usize; 2]; 3] {
    let values = case.values("settings");
    [0, 2, 4].map(|at| [values[at] as usize, values[at + 1] as usize])
}

fn convolve(case: &Case, x: &Tensor, weight: &Tensor) -> Tensor {
    let [stride, padding, dilation] = settings(case);
    conv2d(x, weight, None, stride, padding, dilation, 1)
}

pub fn unfold_gives_each_tap_a_row() {
    suspect(CASES[0].1);
    // Multiplying by the identity shows the columns themselves.
    let x = image([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0], [7.0, 8.0, 9.0]]);
    let identity = Tensor::new(Array::eye(4).reshape(&[4, 1, 2, 2]));
    let [a, b] = [[1.0, 2.0, 4.0, 5.0], [2.0, 3.0, 5.0, 6.0]];
    let [c, d] = [[4.0, 5.0, 7.0, 8.0], [5.0, 6.0, 8.0, 9.0]];
    numbers("the columns", conv2d(&x, &identity, None, 1, 0, 1, 1).to_vec::<f64>())
        .input("image", &x)
        .input("kernel", [2, 2])
        .mistake([d, c, b, a], "the kernel is flipped: tap (0, 0) reads the top left pixel")
        .mistake([a, c, b, d], "ky and kx are swapped, or the output's row and column")
        .otherwise(CASES[0].1)
        .expect([a, b, c, d]);
}

pub fn unfold_fills_the_padding() {
    // This image is large enough that `columns` is a used buffer the second time.
    let (lit, weight) = (Tensor::ones(&[1, 1, 66, 66]), Tensor::ones(&[1, 1, 1, 1]));
    conv2d(&lit, &weight, None, 1, 0, 1, 1);
    let y = conv2d(&Tensor::zeros(&[1, 1, 64, 64]), &weight, None, 1, 1, 1, 1);
    numbers("a black image with its padding", y.to_vec::<f64>())
        .otherwise("`columns` holds leftovers: overwrite every entry, with `pad` in the padding")
        .expect(vec![0.0; 66 * 66]);

    let x = image([[1.0, 2.0], [3.0, 4.0]]);
    numbers(
        "an image with its padding",
        conv2d(&x, &weight, None, 1, [0, 1], 1, 1).to_vec::<f64>(),
    )
    .input("image", &x)
    .input("padding", [0, 1])
    .otherwise("the padding holds `pad`, not a neighbouring pixel")
    .expect([0.0, 1.0, 2.0, 0.0, 0.0, 3.0, 4.0, 0.0]);
}

pub fn convolution_matches_pytorch() {
    for (name, advice) in CASES {
        suspect(advice);
        let case = recorded(name);
        for (dtype, tolerance) in FLOATS {
            let y = convolve(&case, &case.tensor("x", dtype), &case.tensor("weight", dtype));
            shaped(&format!("the {name} convolution"), &y, &case.shape("y"))
                .input("shapes of x and weight", [case.shape("x"), case.shape("weight")])
                .input("stride, padding, dilation", settings(&case))
                .tolerance(tolerance)
                .otherwise(advice)
                .expect(case.values("y"));
        }
    }
}

/// The tall case with its channel repeated until it takes three tiles. The sums stay the same.
fn in_tiles() -> (Case, Tensor, Tensor) {
    suspect(TILES);
    let case = recorded("tall");
    let x = repeated(&case.tensor("x", DType::F64), 64, 1).with_grad();
    let y = convolve(&case, &x, &(repeated(&case.tensor("weight", DType::F64), 64, 1) / 64.0));
    (case, x, y)
}

pub fn unfold_follows_the_tile() {
    let (case, _, y) = in_tiles();
    shaped("a large convolution", &y, &case.shape("y")).otherwise(TILES).expect(case.values("y"));
}

pub fn fold_adds_where_windows_overlap() {
    let gradient = |weight: [[f64; 2]; 1]| {
        let x = image([[0.0; 4]]).with_grad();
        let y = conv2d(&x, &image(weight), None, 1, 0, 1, 1);
        backward_with(&y, &image([[1.0, 2.0, 4.0]]));
        numbers("the image's gradient", gradient_of("the image", &x).to_vec::<f64>())
            .input("weight", weight)
            .input("upstream", [1, 2, 4])
    };
    let overwritten = "windows overlap: add to a pixel, and never overwrite it";
    gradient([[1.0, 10.0]])
        .mistake([1.0, 10.0, 20.0, 40.0], overwritten)
        .mistake([1.0, 2.0, 4.0, 40.0], overwritten)
        .mistake([10.0, 21.0, 42.0, 4.0], "the kernel is flipped: use the same taps as `unfold`")
        .mistake([1.0, 6.0, 12.0, 40.0], "a gradient is the sum of its shares, not their mean")
        .expect([1.0, 12.0, 24.0, 40.0]);
}

pub fn image_gradient_matches_pytorch() {
    for (name, advice) in CASES {
        let advice =
            format!("`fold` retraces `unfold`, and drops what is in the padding: {advice}");
        suspect(&advice);
        let case = recorded(name);
        for (dtype, tolerance) in FLOATS {
            let [x, weight] = ["x", "weight"].map(|name| case.tensor(name, dtype).with_grad());
            backward_with(&convolve(&case, &x, &weight), &case.tensor("upstream", dtype));
            for (of, input) in [("x", &x), ("weight", &weight)] {
                let what = format!("the gradient of {of} in the {name} convolution");
                numbers(what, gradient_of(of, input).to_vec::<f64>())
                    .input("shapes of x and weight", [x.shape(), weight.shape()])
                    .input("stride, padding, dilation", settings(&case))
                    .tolerance(tolerance)
                    .otherwise(&advice)
                    .expect(case.values(&format!("{of}_grad")));
            }
        }
    }
}

pub fn fold_follows_the_tile() {
    let (case, x, y) = in_tiles();
    backward_with(&y, &(case.tensor("upstream", DType::F64) * 64.0));
    numbers("the gradient of a large image", gradient_of("the image", &x).to_vec::<f64>())
        .otherwise(format!("{TILES}; and do not clear `image`, which holds the other tiles' sums"))
        .expect(case.values("x_grad").repeat(64));
}
