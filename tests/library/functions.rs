//! `einsum`, running products, diagonals, directions, and more ways to draw random values.

use forge::nn::{cosine_similarity, normalize, normalize_with};
use forge::prelude::*;

use crate::pytorch::{Case, PyTorch, caught, each, floats, indices, pattern, table};

/// A table of `einsum`s of the named inputs.
macro_rules! einsums {
    ($inputs:tt: $($equation:literal),+ $(,)?) => {
        table!($inputs: $(
            concat!("torch.einsum('", $equation, "', ", stringify!($inputs), ")") => Tensor::einsum($equation, &$inputs)
        ),+)
    };
}

#[test]
fn einsum_matches_pytorch() {
    let mut pytorch = PyTorch::answers("einsum");
    pytorch.smooth(
        &each(&[&[3, 3], &[2, 3, 2], &[2, 2, 2], &[0, 0], &[]]),
        einsums!([a]:
            "", "ii", "ii->i", "ba", "aB", "ij->", "iji->j", "iii->i", "...", "...i->i...", "i...->i", "i...i",
            "ij->ii", "ij->k", "i.j", "......", "i1", "ij,jk", "ij->i->j",
        ),
    );
    pytorch.smooth(
        &[
            floats(&[&[2, 3], &[3, 2]]),
            floats(&[&[2, 1], &[3, 2]]),
            floats(&[&[2, 0], &[0, 2]]),
            floats(&[&[2, 1, 2, 3], &[2, 3, 1]]),
            floats(&[&[2, 2, 3], &[2, 3, 2]]),
            floats(&[&[3], &[]]),
        ],
        einsums!([a, b]:
            "ij,jk", "i j, j k -> k i", "ij,ji->", "ij,ji->ij", "ij,kl->li", "ij,jk->j", "...ij,...jk",
            "...ij,...jk->ik", "bij,bjk->kbi", "iij,kjk->ki", "i,->i", "...,...",
        ),
    );
    pytorch.smooth(
        &[floats(&[&[2, 3], &[2, 3, 2], &[2, 2]]), floats(&[&[1, 3], &[1, 3, 2], &[3, 2]])],
        einsums!([a, b, c]: "bn,anm,bm->ba", "bn,bnm,bm->", "ij,kjl,mn"),
    );
    let whole = vec![indices(5, &[2, 3]), indices(7, &[3, 2])];
    pytorch.agrees(&[whole], einsums!([a, b]: "ij,jk", "ij,kl->l"));
}

#[test]
fn cumprod_and_diag_match_pytorch() {
    const CASES: &[Case] = table!([a]:
        "a.cumprod(0)" => a.cumprod(0),
        "a.cumprod(-1)" => a.cumprod(-1),
        "a.cumprod(2)" => a.cumprod(2),
        "a.diag()" => a.diag(0),
        "a.diag(2)" => a.diag(2),
        "a.diag(-1)" => a.diag(-1),
        "a.diag(-4)" => a.diag(-4),
    );
    let mut pytorch = PyTorch::answers("cumprod_and_diag");
    pytorch.smooth(&each(&[&[], &[0], &[1], &[7], &[3, 5], &[4, 2], &[2, 0], &[2, 2, 3]]), CASES);
    pytorch.smooth(&[vec![[[2.0, 0.0, 3.0, 0.0, 5.0], [0.0, 1.5, -2.0, 4.0, 1.0]].into()]], CASES);
    pytorch.agrees(&[vec![indices(5, &[5]) + 1], vec![pattern(1, &[4]).gt(0)]], CASES);
}

#[test]
fn directions_match_pytorch() {
    const NORMALIZED: &[Case] = table!([a]:
        "F.normalize(a)" => normalize(a, 1),
        "F.normalize(a, dim=0)" => normalize(a, 0),
        "F.normalize(a, 1, -1)" => normalize_with(a, 1.0, -1, 1e-12),
        "F.normalize(a, 3, -1, 2.0)" => normalize_with(a, 3.0, -1, 2.0),
        "F.normalize(a, inf, 0)" => normalize_with(a, f64::INFINITY, 0, 1e-12),
    );
    const COSINES: &[Case] = table!([a, b]:
        "F.cosine_similarity(a, b)" => cosine_similarity(a, b, 1),
        "F.cosine_similarity(a, b, 0)" => cosine_similarity(a, b, 0),
    );
    let mut pytorch = PyTorch::answers("directions");
    pytorch.smooth(&each(&[&[3], &[2, 3], &[2, 3, 2]]), NORMALIZED);
    let pairs = [
        floats(&[&[2, 3], &[2, 3]]),
        floats(&[&[2, 3], &[3]]),
        floats(&[&[2, 3], &[2]]),
        floats(&[&[0, 3], &[1, 1]]),
    ];
    pytorch.smooth(&pairs, COSINES);
    let short = Array::from([[0.0, 0.0], [3e-9, -4e-9], [0.0, 2.0]]);
    pytorch.agrees(&[vec![short.clone()]], &NORMALIZED[1..]);
    pytorch.agrees(&[vec![short, pattern(2, &[3, 2])]], COSINES);
}

#[test]
fn random_tensors_take_the_shape_and_dtype_of_another() {
    manual_seed(1);
    let like = Tensor::zeros(&[50, 80]).to(DType::F64).with_grad();
    for (x, mean, std) in [(like.randn_like(), 0.0, 1.0), (like.rand_like(), 0.5, 0.2887)] {
        assert_eq!((x.shape(), x.dtype(), x.requires_grad()), (like.shape(), DType::F64, false));
        assert!((x.mean().item::<f64>() - mean).abs() < 0.05 * std);
        assert!((x.std().item::<f64>() - std).abs() < 0.05 * std);
    }
    assert!(caught(|| Tensor::new([1i64]).randn_like()).is_err());
}

#[test]
fn multinomial_draws_each_pair_as_often_as_it_should() {
    const ROWS: usize = 4000;
    let chances = [0.0, 0.5, 0.125, 0.0, 0.375, 0.0];
    for (replacement, scale) in [(true, 8.0), (false, 8.0), (true, 1e-320), (false, 1e308)] {
        let weights = (Array::from(chances) * scale).expand(&[ROWS, 6]);
        let drawn = Generator::new(3).multinomial(&weights, 2, replacement);
        assert_eq!(drawn.shape(), [ROWS, 2]);
        let mut counts = [[0.0; 6]; 6];
        for pair in drawn.to_vec::<i64>().chunks(2) {
            counts[pair[0] as usize][pair[1] as usize] += 1.0;
        }
        for (first, second) in (0..6).flat_map(|first| (0..6).map(move |second| (first, second))) {
            let then = match replacement {
                true => chances[second],
                false if first == second => 0.0,
                false => chances[second] / (1.0 - chances[first]),
            };
            let (count, expected) = (counts[first][second], chances[first] * then * ROWS as f64);
            assert!(
                (count - expected).abs() <= 4.0 * expected.sqrt(),
                "{first}, {second}: {count}"
            );
        }
    }
}

#[test]
fn multinomial_refuses_weights_that_it_cannot_draw_from() {
    let cases = [
        (Array::from([1.0, -0.5]), 1, "negative"),
        (Array::from([1.0, f64::NAN]), 1, "NaN"),
        (Array::from([[1.0], [0.0]]), 1, "are 0"),
        (Array::from([1.0, 0.0]), 2, "without replacement"),
        (Array::from([1.0]), 0, "at least 1"),
        (Array::ones(&[2, 2, 2]), 1, "must be [categories]"),
    ];
    for (weights, count, cause) in cases {
        let message = caught(|| Tensor::new(weights).multinomial(count, false)).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn orthogonal_weights_are_orthogonal_and_favour_no_sign() {
    manual_seed(2);
    for shape in [&[5, 5][..], &[3, 8], &[8, 3], &[4, 2, 3, 3], &[1, 1], &[140, 150]] {
        let weight = init::orthogonal(shape, 2.0);
        assert_eq!((weight.shape(), weight.dtype()), (shape, DType::F32));
        let matrix = weight.flatten(1, -1);
        let wide = if matrix.size(0) > matrix.size(1) { matrix.t() } else { matrix };
        assert!(wide.matmul(&wide.t()).allclose(&(Array::eye(wide.size(0)) * 4), 0.0, 1e-5));
    }
    assert_eq!(init::orthogonal(&[0, 3], 1.0).shape(), [0, 3]);
    let many: Vec<_> = (0..400).map(|_| init::orthogonal(&[2, 2], 1.0)).collect();
    assert!(Array::stack(&many, 0).mean_dim(0, false).abs().max().item::<f64>() < 0.15);
}
