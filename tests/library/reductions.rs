//! Reductions, softmax and sorting.

use forge::prelude::*;

use crate::pytorch::{Case, PyTorch, each, indices, table};

const INF: f64 = f64::INFINITY;

const TOTALS: &[Case] = table!([a]:
    "a.sum()" => a.sum(),
    "a.sum(1)" => a.sum_dim(1, false),
    "a.sum((0, -1), True)" => a.sum_dim([0, -1], true),
    "a.mean()" => a.mean(),
    "a.mean(0, True)" => a.mean_dim(0, true),
    "a.cumsum(-1)" => a.cumsum(-1),
    "a.cumsum(0)" => a.cumsum(0),
    "a.prod()" => a.prod(),
    "a.prod(-1, True)" => a.prod_dim(-1, true),
    "(a > 0).any(0), (a > 0).all(-1, True)" => (a.gt(0).any_dim(0, false), a.gt(0).all_dim(-1, true)),
);

const EXTREMES: &[Case] = table!([a]:
    "a.max()" => a.max(),
    "a.min()" => a.min(),
    "a.amax(-1)" => a.amax(-1, false),
    "a.amin((0, 1), True)" => a.amin([0, 1], true),
    "a.max(-1)" => a.max_dim(-1, false),
    "a.min(0, True)" => a.min_dim(0, true),
    "a.sort(dim=-1, stable=True)" => a.sort(-1, false),
    "a.sort(dim=0, descending=True, stable=True)" => a.sort(0, true),
    "a.argmax(), a.argmin()" => (a.argmax(), a.argmin()),
    "a.argmax(-1), a.argmin(-1, True)" => (a.argmax_dim(-1, false), a.argmin_dim(-1, true)),
);

const SPREADS: &[Case] = table!([a]:
    "a.var()" => a.var(),
    "a.var(-1, correction=0)" => a.var_dim(-1, 0, false),
    "a.std()" => a.std(),
    "a.std(0, keepdim=True)" => a.std_dim(0, 1, true),
    "a.norm()" => a.norm(),
    "a.norm(dim=-1)" => a.norm_dim(-1, false),
);

const SOFTMAXES: &[Case] = table!([a]:
    "a.softmax(-1)" => a.softmax(-1),
    "a.softmax(0)" => a.softmax(0),
    "a.log_softmax(-1)" => a.log_softmax(-1),
    "a.log_softmax(0)" => a.log_softmax(0),
    "a.logsumexp(-1)" => a.logsumexp(-1, false),
    "a.logsumexp((0, 1), True)" => a.logsumexp([0, 1], true),
);

#[test]
fn reductions_match_pytorch() {
    let mut pytorch = PyTorch::answers("reductions");
    let all = [TOTALS, EXTREMES, SPREADS, SOFTMAXES].concat();
    pytorch.smooth(&each(&[&[2, 2, 3], &[], &[0, 2], &[2, 0]]), &all);
    pytorch.smooth(&each(&[&[2, 4], &[1]]), table!([a]: "a.topk(2)" => a.topk(2, -1)));

    let ties_and_zeros = vec![Array::from([[2.0, 2.0, 0.0], [0.0, 0.0, 0.0], [2.0, -1.0, -1.0]])];
    pytorch.agrees(&[ties_and_zeros], &all);
    let nans = vec![Array::from([[1.0, f64::NAN, f64::NAN], [-INF, -INF, -INF], [3.0, INF, 0.0]])];
    pytorch.agrees(&[nans], &[EXTREMES, &TOTALS[..7]].concat());
    let extreme_scores = vec![Array::from([[1000.0, 999.0, -INF], [-1000.0, -1001.0, 0.0]])];
    let fully_masked = vec![Array::from([[-INF, -INF], [0.5, -INF]])];
    pytorch.agrees(&[extreme_scores, fully_masked], SOFTMAXES);
    let whole_numbers = [vec![indices(7, &[2, 3]) - 3], vec![indices(2, &[2, 3]).eq(1)]];
    pytorch.agrees(&whole_numbers, &[TOTALS, &EXTREMES[..8]].concat());

    // Rows and columns longer than a block of the sum, and more of them than one task takes.
    pytorch.agrees(
        &each(&[&[131, 530]]),
        table!([a]:
            "a.mean(0), a.mean(1), a.mean()"
                => vec![a.mean_dim(0, false), a.mean_dim(1, false), a.mean()],
            "a.max(1)" => a.max_dim(1, false),
            "a.softmax(1) * 64" => a.softmax(1) * 64,
            "a.log_softmax(0) / 8" => a.log_softmax(0) / 8,
        ),
    );
}

#[test]
fn a_sum_of_ten_million_values_stays_accurate() {
    let tenths = Array::full(&[10_000_000], 0.1);
    let check = |sum: f64, count: f64| {
        let exact = f64::from(0.1f32) * count;
        assert!((sum - exact).abs() < 5e-6 * exact, "{sum} is not {exact}");
    };
    check(tenths.sum().item(), 1e7);
    check(tenths.mean().item(), 1.0);
    check(tenths.reshape(&[-1, 2]).sum_dim(0, false).get(&[1]), 5e6);
    check(tenths.reshape(&[-1, 2]).t().sum().item(), 1e7);
}

#[test]
fn a_variance_stays_accurate_beside_a_large_mean() {
    assert_eq!(Tensor::new([10_000.0f32, 10_001.0, 10_002.0]).var().item::<f32>(), 1.0);
}
