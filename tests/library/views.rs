//! Views, joins, indexing, matrix products and writes.

use forge::prelude::*;

use crate::pytorch::{PyTorch, each, floats, indices, pattern, table};

#[test]
fn views_and_joins_match_pytorch() {
    let mut pytorch = PyTorch::answers("views");
    pytorch.smooth(
        &each(&[&[2, 1, 3], &[4, 2], &[], &[0, 3]]),
        table!([a]:
            "a.reshape(-1, 2)" => a.reshape(&[-1, 2]),
            "a.reshape(3, 2)" => a.reshape(&[3, 2]),
            "a.reshape(0, -1)" => a.reshape(&[0, -1]),
            "a.reshape(-1, -1)" => a.reshape(&[-1, -1]),
            "a.reshape(())" => a.reshape::<usize>(&[]),
            "a.flatten()" => a.flatten(0, -1),
            "a.flatten(1)" => a.flatten(1, -1),
            "a.squeeze(-2)" => a.squeeze(-2),
            "a.squeeze(0)" => a.squeeze(0),
            "a.unsqueeze(-1)" => a.unsqueeze(-1),
            "a.unsqueeze(2)" => a.unsqueeze(2),
            "a.permute(2, 0, -2)" => a.permute(&[2, 0, -2]),
            "a.permute(1, 1)" => a.permute(&[1, 1]),
            "a.transpose(0, -1).contiguous()" => a.transpose(0, -1).contiguous(),
            "a.t()" => a.t(),
            "a.expand(2, 2, -1)" => a.expand(&[2, 2, -1]),
            "a.expand(2, 2, 1, 3).flatten()" => a.expand(&[2, 2, 1, 3]).flatten(0, -1),
            "a[1:]" => a.slice(0, 1..),
            "a[-9:-1]" => a.slice(0, -9..-1),
            "a[5:9]" => a.slice(0, 5..9),
            "a[1:][::2]" => a.slice(0, 1..).slice_step(0, 0.., 2),
            "a.narrow(-1, 1, 2)" => a.narrow(-1, 1, 2),
            "a.select(-1, -3)" => a.select(-1, -3),
            "a.flip(-1)" => a.flip(-1),
            "a.repeat(2, 1, 2)" => a.repeat(&[2, 1, 2]),
            "a.split(2, -1)" => a.split(2, -1),
            "a.split([1, 0, 2], -1)" => a.split_with_sizes(&[1, 0, 2], -1),
            "a.chunk(3)" => a.chunk(3, 0),
            "a.unbind(-1)" => a.unbind(-1),
            "torch.cat([a, a * 2, a], -1)" => Tensor::cat(&[a, &(a * 2), a], -1),
            "torch.stack([a, a * 2], -1)" => Tensor::stack(&[a, &(a * 2)], -1),
            "a.tril(-1), a.triu(1)" => (a.tril(-1), a.triu(1)),
            "a.masked_select(a > 0)" => a.masked_select(&a.gt(0)),
            "a.masked_fill(a > 0, 9)" => a.masked_fill(&a.gt(0), 9),
            "torch.where(a > 0, 1, a)" => a.gt(0).where_cond(1, a),
        ),
    );
    pytorch.smooth(
        &[
            floats(&[&[2, 3], &[1, 3]]),
            floats(&[&[0, 2], &[2, 2]]),
            floats(&[&[2, 3], &[2, 2]]),
            vec![pattern(1, &[2]), indices(5, &[2])],
        ],
        table!([a, b]:
            "torch.cat([a, b])" => Tensor::cat(&[a, b], 0),
            "torch.stack([a, b])" => Tensor::stack(&[a, b], 0),
        ),
    );
}

#[test]
fn indexing_matches_pytorch() {
    let mut pytorch = PyTorch::answers("indexing");
    let with = |shape: &[usize], index: Array| vec![pattern(1, shape), index];
    let none = Array::arange(0, 0);
    pytorch.smooth(
        &[
            with(&[3, 3], [2i64, 0, 2, 2].into()),
            with(&[2, 3], [2i64].into()),
            with(&[2, 3], [-1i64].into()),
            with(&[2, 3], none.clone()),
            with(&[2, 3], Array::scalar(1i64)),
            with(&[], [0i64].into()),
            with(&[2, 3], [1.0].into()),
        ],
        table!([a, b]:
            "a.index_select(0, b)" => a.index_select(0, b),
            "a.index_select(-1, b)" => a.index_select(-1, b),
            "a.index_add(-1, b, a.index_select(-1, b) ** 2)"
                => a.index_add(-1, b, &a.index_select(-1, b).square()),
        ),
    );
    pytorch.smooth(
        &[
            with(&[2, 3], [[1i64, 1, 0, 1], [0, 2, 2, 0]].into()),
            with(&[3, 2, 2], indices(2, &[2, 2, 1])),
            with(&[2, 3], [[3i64]].into()),
            with(&[2, 3], none.reshape(&[2, 0])),
            with(&[], Array::scalar(0i64)),
        ],
        table!([a, b]:
            "a.gather(0, b)" => a.gather(0, b),
            "a.gather(-1, b)" => a.gather(-1, b),
            "a.scatter_add(-1, b, a.gather(-1, b) ** 2)"
                => a.scatter_add(-1, b, &a.gather(-1, b).square()),
        ),
    );
    pytorch.smooth(
        &[with(&[2, 3], [true, false, true].into()), with(&[3], [[true], [false]].into())],
        table!([a, b]:
            "a.masked_select(b)" => a.masked_select(b),
            "a.masked_fill(b, a.sum())" => a.masked_fill(b, a.sum()),
            "a.masked_fill(b, -inf)" => a.masked_fill(b, f64::NEG_INFINITY),
            "torch.where(b, a, a.sum())" => b.where_cond(a, a.sum()),
        ),
    );
    pytorch.agrees(
        &[vec![indices(3, &[2, 2])], vec![[3i64].into()], vec![none]],
        table!([a]: "F.one_hot(a, 3)" => a.one_hot(3)),
    );
}

#[test]
fn matrix_products_match_pytorch() {
    let mut pytorch = PyTorch::answers("matmul");
    let pairs = |shapes: &[[&[usize]; 2]]| Vec::from_iter(shapes.iter().map(|pair| floats(pair)));
    let small = pairs(&[
        [&[2, 3], &[3, 4]],
        [&[3], &[3]],
        [&[3], &[3, 2]],
        [&[2, 3], &[3]],
        [&[2, 2, 3], &[3, 2]],
        [&[2, 3], &[2, 3, 2]],
        [&[3], &[2, 3, 2]],
        [&[2, 2, 3], &[3]],
        [&[2, 1, 2, 3], &[3, 3, 1]],
        [&[2, 0], &[0, 3]],
        [&[0, 3], &[3, 2]],
        [&[0, 2, 3], &[1, 3, 2]],
        [&[2, 3], &[2, 3]],
        [&[2, 2, 3], &[3, 3, 2]],
        [&[], &[1]],
    ]);
    pytorch.smooth(&small, table!([a, b]: "a @ b" => a.matmul(b)));
    let large = pairs(&[
        [&[67, 300], &[300, 41]],
        [&[3, 33, 17], &[3, 17, 50]],
        [&[1, 600], &[600, 130]],
        [&[130, 70], &[70]],
    ]);
    pytorch.agrees(&large, table!([a, b]: "a @ b / 32" => a.matmul(b) / 32));
    pytorch.smooth(
        &[floats(&[&[1, 3], &[3, 1]])],
        table!([a, b]:
            "a.expand(2, 3) @ b.expand(3, 4)" => a.expand(&[2, 3]).matmul(&b.expand(&[3, 4])),
        ),
    );
    pytorch.agrees(
        &[vec![indices(9, &[2, 2, 3]) - 4, indices(7, &[3, 2])]],
        table!([a, b]: "a @ b" => a.matmul(b)),
    );
}

/// `a * 1`, after `write` has changed it.
fn written(a: &Tensor, write: impl Fn(&Tensor)) -> Tensor {
    let y = a * 1;
    write(&y);
    y
}

#[test]
fn writes_match_pytorch() {
    let mut pytorch = PyTorch::answers("writes");
    pytorch.smooth(
        &[floats(&[&[3, 2], &[2]]), floats(&[&[3, 2], &[]]), floats(&[&[3, 2], &[3]])],
        table!([a, b]:
            "y = a * 1; y[1:] = b; y" => written(a, |y| y.slice_assign(0, 1.., b)),
            "y = a * 1; y[0:2, 0:2] = b; y" => written(a, |y| y.assign(&[0..2, 0..2], b)),
            "y = a * 1; y[2, 1] = b; y" => written(a, |y| y.set(&[2, 1], b)),
            "y = a * 1; y[:, 1:] = 5; y" => written(a, |y| y.slice_assign(1, 1.., 5)),
            "y = a * 1; y[5:] = b; y" => written(a, |y| y.slice_assign(0, 5.., b)),
            "y = torch.zeros_like(a); y[:1] = b; y"
                => written(&a.zeros_like(), |y| y.slice_assign(0, ..1, b)),
            "(a * 1).copy_(b)" => written(a, |y| y.copy_(b)),
            "(a * 1).fill_(3)" => written(a, |y| y.fill_(3)),
            "(a * 1).add_(b)" => written(a, |y| y.add_(b)),
            "(a * 1).sub_(b)" => written(a, |y| y.sub_(b)),
            "(a * 1).mul_(b)" => written(a, |y| y.mul_(b)),
            "(a * 1).div_(b)" => written(a, |y| y.div_(b)),
            "(b * 1).add_(a)" => written(b, |y| y.add_(a)),
        ),
    );
    pytorch.agrees(
        &[floats(&[&[2]]), vec![indices(5, &[2])]],
        table!([a]:
            "a.add_(0.5)" => { a.add_(0.5); a.clone() },
            "(a * 1).fill_(2.7)" => written(a, |y| y.fill_(2.7)),
        ),
    );
}

#[test]
fn constructors_match_pytorch() {
    PyTorch::answers("constructors").agrees(
        &[vec![]],
        table!([]:
            "torch.arange(-2, 3), torch.arange(2, 2)"
                => (Tensor::arange(-2, 3), Tensor::arange(2, 2)),
            "torch.arange(0.5, 3), torch.arange(0, 2.5)"
                => (Tensor::arange(0.5, 3), Tensor::arange(0, 2.5)),
            "[torch.linspace(-1, 2, n) for n in (0, 1, 5)]"
                => [0, 1, 5].map(|steps| Tensor::linspace(-1.0, 2.0, steps)).to_vec(),
            "torch.eye(3), torch.eye(0)" => (Tensor::eye(3), Tensor::eye(0)),
            "torch.zeros(2, 0), torch.ones(())" => (Tensor::zeros(&[2, 0]), Tensor::ones(&[])),
            "[torch.full((2,), x) for x in (3, 0.5, True)]"
                => vec![Tensor::full(&[2], 3), Tensor::full(&[2], 0.5), Tensor::full(&[2], true)],
        ),
    );
}

/// Most tensor ops are array ops underneath. These are the array ops that none of them calls.
#[test]
fn ops_of_arrays_alone_match_pytorch() {
    PyTorch::answers("arrays").agrees(
        &each(&[&[2, 2, 3], &[], &[0, 3]]),
        table!([a]:
            "a = a.detach(); a.var(), a.std(), a.std(-1, correction=0, keepdim=True)" => {
                let a = a.value();
                vec![a.var(), a.std(), a.std_dim(-1, 0, true)]
            },
            "a = a.detach(); a.prod(), a.prod(0)" => (a.value().prod(), a.value().prod_dim(0, false)),
            "a = a.detach(); *a.max(0), *a.min(-1, True)"
                => vec![a.value().max_dim(0, false), a.value().min_dim(-1, true)],
            "a = a.detach(); a.tril(), a.triu(), a.clamp(-1, 1), a[a > 0], a.mT @ a" => {
                let a = a.value();
                let product = a.transpose(-2, -1).matmul(&a);
                vec![a.tril(0), a.triu(0), a.clamp(-1, 1), a.masked_select(&a.gt(0)), product]
            },
            "a = a.detach(); *a.split(2, -1), a.narrow(-1, 1, 2)"
                => (a.value().split(2, -1), vec![a.value().narrow(-1, 1, 2)]),
            "a = a.detach().clone(); a[1, 0, 2] = 5; a[0:1, 1:2] = 6; a[..., :1] = 7; a *= 2; a" => {
                let mut a = a.value();
                a.set(&[1, 0, 2], 5);
                a.assign(&[0..1, 1..2], 6);
                a.slice_assign(-1, ..1, 7);
                a *= 2;
                a
            },
        ),
    );
}
