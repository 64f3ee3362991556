//! Printing, which follows numpy.

use forge::prelude::*;

use crate::pytorch::{PyTorch, each, indices, pattern};

#[test]
fn arrays_print_as_pytorchs_numpy_arrays_do() {
    let (inf, nan) = (f64::INFINITY, f64::NAN);
    let mut inputs = each(&[&[], &[3], &[2, 2, 2], &[2, 1, 1, 2], &[0], &[2, 0], &[17], &[40, 30]]);
    let arrays = [
        Array::from([1.0, -20.0, 300.0]),
        Array::from([0.1, 0.25, 1.0 / 3.0]),
        Array::from([1e-5, 1.0, -2.5]),
        Array::from([1.0, 1001.0]),
        Array::from([1e-4, 1e-2]),
        Array::from([1e5, 2.5e6, 1e7]),
        Array::from([1e8, 3e8]),
        Array::from([1e-120, 1.0]),
        Array::from([1e-310, 0.0]),
        Array::from([0.0, -0.0]),
        Array::from([nan, 1.5, -inf]),
        Array::from([[inf, 1e-7], [nan, 1.0]]),
        Array::from([nan, inf]),
        Array::from([[true, false], [true, true]]),
        Array::from([true, true]),
        Array::from([-7i64, 0, 12345]),
        Array::arange(0, 1001),
        Array::arange(0, 60).reshape(&[2, 30]) * 11,
        indices(100, &[7, 2, 80]),
        pattern(1, &[2, 9]) / 3,
        Array::scalar(true),
        Array::scalar(-3i64),
    ];
    let scalars = [2.0, 0.0, 1.0 / 3.0, 1e-5, 1.5e7, 1e20, nan, -inf].map(Array::scalar);
    inputs.extend(arrays.into_iter().chain(scalars).map(|array| vec![array]));

    let mut pytorch = PyTorch::answers("printing");
    pytorch.prints(&inputs, "str(a.detach().numpy())", |a| a.to_string());
    let three_digits = "numpy.array2string(a.detach().numpy(), precision=3)";
    pytorch.prints(&inputs[1..4], three_digits, |a| format!("{a:.3}"));
}

#[test]
fn debug_adds_the_dtype_the_shape_and_the_history() {
    let x = Tensor::new([1.0f32, 2.5]).with_grad();
    assert_eq!(format!("{x:?}"), "float32 [2] [1.  2.5] (requires grad)");
    assert_eq!(format!("{:?}", x.sum()), "float32 [] 3.5 (from sum)");
    assert_eq!(format!("{:.2}", Parameter::new(Array::scalar(2.0 / 3.0))), "0.67");
}

#[test]
fn a_summary_lists_each_module_and_counts_what_is_trainable() {
    let model = sequential![Linear::new(4, 3), BatchNorm1d::new(3)];
    model[1].set_requires_grad(false);
    let expected = "\
module   type         parameters               count
(model)  Sequential                               21
0        Linear       weight [3, 4], bias [3]     15
1        BatchNorm1d  weight [3], bias [3]         6
21 parameters, 15 trainable";
    assert_eq!(model.summary(), expected);
}
