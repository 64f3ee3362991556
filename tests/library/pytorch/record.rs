//! Arrays as text, `float64 2 3:0.5 1 nan …`, which is how they travel to PyTorch and back.

use forge::{Array, DType};

use super::pattern;

/// A longer result is folded into this many sums, which keeps the recorded answers small.
const LONGEST: usize = 24;

/// The error allowed, both outright and in proportion to the value.
fn tolerance(dtype: DType) -> f64 {
    if dtype == DType::F32 { 2e-5 } else { 1e-9 }
}

fn kind(array: &Array) -> String {
    array.shape().iter().fold(array.dtype().to_string(), |text, size| format!("{text} {size}"))
}

pub fn to_text(array: &Array) -> String {
    let values: Vec<_> = array.to_vec::<f64>().iter().map(|x| format!("{x:?}")).collect();
    format!("{}:{}", kind(array), values.join(" "))
}

/// Each element is in one sum, with a weight of its own, so a wrong or misplaced one shows.
fn folded(values: Vec<f64>) -> Vec<f64> {
    if values.len() <= LONGEST {
        return values;
    }
    let scale = (values.len() as f64 / LONGEST as f64).sqrt();
    let mut sums = vec![0.0; LONGEST];
    for (i, weight) in pattern(0, &[values.len()]).to_vec::<f64>().into_iter().enumerate() {
        sums[i % LONGEST] += values[i] * weight / scale;
    }
    sums
}

/// Compares named results with PyTorch's answer, for a run whose float inputs were `floats`.
pub fn compare(results: &[(String, Array)], answer: &str, floats: DType) -> Result<(), String> {
    let parts: Vec<_> = answer.split(" | ").filter_map(|part| part.split_once(':')).collect();
    if parts.len() != results.len() {
        let names: Vec<_> = results.iter().map(|(name, _)| name).collect();
        return Err(format!("forge gives {names:?}, but PyTorch: {answer}"));
    }
    for ((name, array), (expected_kind, expected)) in results.iter().zip(parts) {
        let allowed = tolerance(floats).max(tolerance(array.dtype()));
        let close = |(&x, y): (&f64, &str)| {
            let y: f64 = y.parse().expect("answers hold numbers");
            let near = y.is_finite() && (x - y).abs() <= allowed * (1.0 + y.abs());
            near || x == y || x.is_nan() && y.is_nan()
        };
        let (kind, values) = (kind(array), folded(array.to_vec()));
        if kind != expected_kind || !values.iter().zip(expected.split(' ')).all(close) {
            return Err(format!(
                "{name}\n    forge   {kind}:{values:?}\n    PyTorch {expected_kind}:{expected}"
            ));
        }
    }
    Ok(())
}

#[test]
fn a_wrong_value_shape_dtype_or_count_is_noticed() {
    let results = [("result".to_string(), Array::from([1.0, f64::NAN]))];
    assert_eq!(compare(&results, "float64 2:1 nan", DType::F64), Ok(()));
    for wrong in ["float64 2:1.00001 nan", "float64 2:1 0", "float64 2:inf nan", "error"] {
        assert!(compare(&results, wrong, DType::F64).is_err(), "{wrong}");
    }
    for wrong in ["float32 2:1 nan", "float64 1 2:1 nan", "float64 2:1 nan | float64:0"] {
        assert!(compare(&results, wrong, DType::F64).is_err(), "{wrong}");
    }
}
