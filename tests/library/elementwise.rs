//! Functions of one element, and of a broadcast pair.

use forge::prelude::*;

use crate::pytorch::{Case, PyTorch, each, floats, pattern, table};

const INF: f64 = f64::INFINITY;

const UNARY: &[Case] = table!([a]:
    "-a" => -a,
    "a.exp()" => a.exp(),
    "a.expm1()" => a.expm1(),
    "a.square()" => a.square(),
    "a.reciprocal()" => a.reciprocal(),
    "a.sin()" => a.sin(),
    "a.cos()" => a.cos(),
    "a.tan()" => a.tan(),
    "a.tanh()" => a.tanh(),
    "a.erf()" => a.erf(),
    "a.sigmoid()" => a.sigmoid(),
    "a.relu()" => a.relu(),
    "a.abs()" => a.abs(),
    "a.sign()" => a.sign(),
    "a.floor()" => a.floor(),
    "a.ceil()" => a.ceil(),
    "a.round()" => a.round(),
    "a.clamp(-1, 0.5)" => a.clamp(-1, 0.5),
    "a.clamp(1, -1)" => a.clamp(1, -1),
    "a.clamp_min(0)" => a.clamp_min(0),
    "a.clamp_max(1)" => a.clamp_max(1),
    "a ** 0" => a.pow(0),
    "a ** 1" => a.pow(1),
    "a ** 2" => a.pow(2),
    "a ** 3" => a.pow(3),
    "2 - a * 3" => 2 - a * 3,
    "(0.5 + a) / 4" => (0.5 + a) / 4,
    "3 / a" => 3 / a,
    "a.isnan(), a.isinf(), a.isfinite()" => vec![a.isnan(), a.isinf(), a.isfinite()],
    "a.logical_not(), a.bool()" => (a.logical_not(), a.to(DType::Bool)),
    "a > 0.5, a == 1" => (a.gt(0.5), a.eq(1)),
);

const OF_POSITIVES: &[Case] = table!([a]:
    "a.log()" => a.log(),
    "a.log1p()" => a.log1p(),
    "a.sqrt()" => a.sqrt(),
    "a.rsqrt()" => a.rsqrt(),
    "a ** 0.5" => a.pow(0.5),
    "a ** -1.5" => a.pow(-1.5),
);

const OF_FLOATS: &[Case] = table!([a]:
    "F.gelu(a)" => a.gelu(),
    "F.gelu(a, approximate='tanh')" => a.gelu_tanh(),
    "F.logsigmoid(a)" => a.log_sigmoid(),
    "F.silu(a)" => a.silu(),
    "F.softplus(a)" => a.softplus(),
    "F.leaky_relu(a, 0.1)" => a.leaky_relu(0.1),
    "a ** -2" => a.pow(-2),
);

#[test]
fn functions_of_one_element_match_pytorch() {
    let mut pytorch = PyTorch::answers("unary");
    let ordinary = each(&[&[2, 3], &[], &[2, 0]]);
    let positive: Vec<_> = ordinary.iter().map(|x| vec![x[0].abs()]).collect();
    pytorch.smooth(&ordinary, &[UNARY, OF_FLOATS].concat());
    pytorch.smooth(&positive, OF_POSITIVES);

    let kinks = vec![Array::from([0.0, 1.0, -1.0, 0.5, -1.5, 2.5, 20.0, -20.0, 500.0, -500.0])];
    let not_finite = vec![Array::from([INF, -INF, f64::NAN])];
    let integers = vec![Array::from([-3i64, 0, 2])];
    pytorch.agrees(&[kinks.clone(), not_finite, integers], &[UNARY, OF_POSITIVES].concat());
    pytorch.agrees(&[kinks, vec![Array::from([f64::NAN])]], OF_FLOATS);
    pytorch.agrees(
        &[vec![Array::from([1e-12, -1e-6, 1e-3])]],
        table!([a]:
            "[f(a).detach() / a.detach() for f in (torch.expm1, torch.log1p, torch.tanh, torch.erf)]"
                => [Array::expm1, Array::log1p, Array::tanh, Array::erf].map(|f| f(&a.value()) / a.value()).to_vec(),
        ),
    );
    pytorch.agrees(
        &[floats(&[&[2, 3]]), vec![Array::from([-3i64, 0])], vec![Array::from([true, false])]],
        table!([a]:
            "a.float()" => a.to(DType::F32),
            "a.double()" => a.to(DType::F64),
            "a.long()" => a.to(DType::I64),
            "a + 1" => a + 1,
            "a * 0.5" => a * 0.5,
            "a.sign()" => a.sign(),
            "torch.full_like(a, 2.5)" => a.full_like(2.5),
        ),
    );
}

const BINARY: &[Case] = table!([a, b]:
    "a + b" => a + b,
    "a - b" => a - b,
    "a * b" => a * b,
    "a / b" => a / b,
    "a.maximum(b)" => a.maximum(b),
    "a.minimum(b)" => a.minimum(b),
    "torch.where(a > b, a, b)" => a.gt(b).where_cond(a, b),
    "a == b, a != b, a < b, a <= b, a > b, a >= b"
        => vec![a.eq(b), a.ne(b), a.lt(b), a.le(b), a.gt(b), a.ge(b)],
    "a.logical_and(b), a.logical_or(b), a.logical_xor(b)"
        => vec![a.logical_and(b), a.logical_or(b), a.logical_xor(b)],
);

#[test]
fn functions_of_a_pair_match_pytorch() {
    let mut pytorch = PyTorch::answers("binary");
    let ordinary = [
        floats(&[&[2, 3], &[2, 3]]),
        floats(&[&[2, 1, 2], &[3, 1]]),
        floats(&[&[], &[3]]),
        floats(&[&[], &[]]),
        floats(&[&[0, 3], &[1, 3]]),
        floats(&[&[2, 3], &[2]]),
    ];
    pytorch.smooth(&ordinary, BINARY);
    pytorch.smooth(&ordinary, table!([a, b]: "a.abs() ** b" => a.abs().pow(b)));

    let pairs = [
        vec![Array::from([0.0, 0.0, 0.0, 1.0, -2.0, -2.0]), [0.0, 2.0, -1.0, 1.0, 0.0, 3.0].into()],
        vec![Array::from([f64::NAN, 1.0, INF, INF, 2.0]), [0.0, f64::NAN, INF, 0.0, -INF].into()],
        vec![Array::from([7i64, -7, 0, -1]), [2i64, 3, 0, 5].into()],
        vec![Array::from([7i64, 2]), pattern(1, &[2])],
        vec![Array::from([true, false]), pattern(1, &[2])],
    ];
    pytorch.agrees(&pairs, BINARY);
    pytorch.agrees(&pairs[..4], table!([a, b]: "a ** b" => a.pow(b)));
    pytorch.agrees(&[vec![[[true], [false]].into(), [true, false].into()]], BINARY);
    // Large enough to be cut into blocks and tasks, whose ends fall in the middle of rows.
    pytorch.agrees(
        &[floats(&[&[7, 67, 41], &[67, 1]]), floats(&[&[301, 64], &[64]])],
        table!([a, b]: "(a * b).tanh() / 8" => (a * b).tanh() / 8),
    );
}
