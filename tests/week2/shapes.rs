//! Gradients that change shape on their way back.

use forge::autograd::Backward;
use forge::{Generator, Tensor};
use forge_harness::{numbers, suspect, value};

use crate::expect_op;
use crate::support::{grad_of, gradients, leaf, random};

/// Checks the gradient of a tensor of `shape` that `+` broadcasts to `stretched`.
#[track_caller]
pub fn check_broadcast(shape: &[usize], stretched: &[usize], advice: &str) {
    suspect(advice);
    let (x, other) = (leaf(1, shape), random(2, stretched));
    let what = format!("a broadcast from {shape:?} to {stretched:?}");
    gradients(what, &[("x", &x)], || &x + &other).otherwise(advice).check();
}

pub fn new_dims_are_summed_away() {
    let advice = "sum over every dim that broadcasting added on the left";
    check_broadcast(&[3], &[2, 3], advice);
    check_broadcast(&[3], &[3, 3], advice);
    check_broadcast(&[2, 3], &[2, 4, 2, 3], advice);
    check_broadcast(&[], &[2, 3], advice);
}

pub fn stretched_dims_are_summed() {
    let advice = "a dim that was stretched from size 1 is summed too, and stays with size 1";
    check_broadcast(&[2, 1], &[2, 3], advice);
    check_broadcast(&[1, 3], &[3, 3], advice);
    check_broadcast(&[1, 3, 1], &[2, 3, 4], advice);
    let advice = "there are both new and stretched dims: line the shapes up from the right";
    check_broadcast(&[3, 1], &[2, 3, 4], advice);
    check_broadcast(&[1, 2], &[2, 2, 2], advice);
    check_broadcast(&[1, 2, 1], &[3, 2, 2, 2, 2], advice);
}

pub fn unbroadcast_handles_the_corners() {
    let advice = "there may be nothing to sum, and `sum_dim` takes an empty list to mean all dims";
    check_broadcast(&[3], &[1, 3], advice);
    check_broadcast(&[1], &[1, 1], advice);
    let (x, seed) = (Tensor::zeros(&[3]).with_grad(), random(3, &[3]));
    (&x + &seed).backward_with(&seed);
    numbers("the gradient of an f32 x that was added to f64s of its shape", grad_of("x", &x))
        .otherwise(advice)
        .expect(seed.to_vec::<f64>());
    check_broadcast(
        &[1, 3],
        &[0, 3],
        "a size of 1 may be stretched to 0: no copies, which sum to 0",
    );

    let (x, seed) = (leaf(4, &[3]), leaf(5, &[2, 3]));
    let found = Backward::of(&x.expand(&[2, 3])).seed(&seed).create_graph(true).grad(&[&x]);
    value("whether the gradient is in the graph", found[0].requires_grad())
        .otherwise("second derivatives need tensor ops here, not array ops")
        .expect(true);
}

pub fn a_sum_spreads_its_gradient() {
    let advice = "put the summed dims back with size 1, and then expand to the input's shape";
    suspect(advice);
    let x = leaf(1, &[2, 2]);
    x.sum_dim(1, false).backward_with(&Tensor::new([3.0, -5.0]));
    numbers("the gradient of a [2, 2] summed over dim 1", grad_of("x", &x))
        .input("upstream", [3.0, -5.0])
        .mistake(
            [3.0, -5.0, 3.0, -5.0],
            "the summed dim is not restored, so it spreads along dim 0",
        )
        .mistake([1.5, 1.5, -2.5, -2.5], "that is a mean's: in a sum each element has slope 1")
        .mistake([1.0; 4], "the upstream gradient is ignored")
        .otherwise(advice)
        .expect([3.0, 3.0, -5.0, -5.0]);
}

pub fn sums_over_any_dims_have_gradients() {
    let advice = "each of `dims` comes back in its own place, whether or not the sum kept it";
    suspect(advice);
    let choices: [&[isize]; 7] = [&[0], &[1], &[2], &[0, 1], &[0, 2], &[1, 2], &[0, 1, 2]];
    for shape in [[2, 3, 4], [2, 2, 2], [3, 1, 2], [2, 0, 3]] {
        let x = leaf(2, &shape);
        for (dims, keepdim) in choices.iter().flat_map(|dims| [(dims, false), (dims, true)]) {
            let what = format!("{shape:?} summed over {dims:?}, with keepdim {keepdim}");
            gradients(what, &[("x", &x)], || x.sum_dim(dims, keepdim)).otherwise(advice).check();
        }
    }
    let (x, scalar) = (leaf(3, &[2, 3]), leaf(4, &[]));
    gradients("the sum of a scalar", &[("x", &scalar)], || scalar.sum()).otherwise(advice).check();
    gradients("a mean", &[("x", &x)], || x.mean_dim(1, false)).check_second();
}

pub fn broadcasts_have_second_derivatives() {
    let (a, b) = (leaf(1, &[2, 1]), leaf(2, &[3, 1, 2]));
    gradients("a broadcast product", &[("a", &a), ("b", &b)], || &a * &b * &a).check_second();
}

pub fn permute_is_recorded() {
    let x = leaf(1, &[2, 3]);
    suspect("the gradient must come back in the input's shape");
    gradients("a transpose", &[("x", &x)], || x.t())
        .otherwise("permute the gradient: a reshape leaves its elements in the same order")
        .check_second();
    expect_op("permute", &[&x], x.value().t(), || x.t());
}

pub fn every_permutation_is_undone() {
    let advice = "the permutation is not inverted: only a swap is its own inverse";
    suspect(advice);
    let cases: [(&[usize], &[isize]); 8] = [
        (&[2, 2, 2], &[1, 2, 0]),
        (&[2, 3, 4], &[2, 0, 1]),
        (&[2, 3, 4], &[0, 1, 2]),
        (&[2, 3, 4], &[0, 2, 1]),
        (&[2, 2, 2, 2], &[1, 2, 3, 0]),
        (&[2, 3, 1, 2], &[2, 0, 3, 1]),
        (&[2, 1, 2, 3, 2], &[3, 4, 1, 0, 2]),
        (&[], &[]),
    ];
    for (shape, order) in cases {
        let x = leaf(2, shape);
        let what = format!("{shape:?} in order {order:?}");
        value(format!("the value of {what}"), x.permute(order).value())
            .expect(x.value().permute(order));
        gradients(what, &[("x", &x)], || x.permute(order)).otherwise(advice).check();
    }
}

#[track_caller]
fn check_matmul(a: &Tensor, b: &Tensor, advice: &str) {
    suspect(advice);
    let what = format!("{:?} times {:?}", a.shape(), b.shape());
    gradients(what, &[("a", a), ("b", b)], || a.matmul(b)).otherwise(advice).check_second();
}

pub fn matmul_has_its_gradients() {
    let advice = "let the shapes decide which side each factor goes on, and which is transposed";
    let (a, b) = (leaf(1, &[2, 3]), leaf(2, &[3, 4]));
    check_matmul(&a, &b, advice);
    check_matmul(&leaf(3, &[3, 3]), &leaf(4, &[3, 3]), advice);
    let turned = |seed, shape| Tensor::new(random(seed, shape).value().t()).with_grad();
    check_matmul(&turned(5, &[3, 2]), &turned(6, &[4, 3]), advice);

    let alone = "only one input wants a gradient here: does each `needs` ask about its own input?";
    gradients("matmul", &[("a", &a)], || a.matmul(&b.detach())).otherwise(alone).check();
    gradients("matmul", &[("b", &b)], || a.detach().matmul(&b)).otherwise(alone).check();
    expect_op("matmul", &[&a, &b], a.value().matmul(&b.value()), || a.matmul(&b));
}

pub fn matmul_takes_batches_and_vectors() {
    let advice = "transpose only the last two dims, and leave the batch dims to backward";
    let cases: [(&[usize], &[usize]); 8] = [
        (&[2, 2, 2], &[2, 2, 2]),
        (&[2, 3, 2], &[2, 2, 4]),
        (&[2, 3], &[2, 3, 2]),
        (&[2, 2, 3], &[3, 2]),
        (&[2, 1, 2, 3], &[3, 3, 1]),
        (&[3], &[3, 2]),
        (&[2, 3], &[3]),
        (&[3], &[3]),
    ];
    for (a, b) in cases {
        check_matmul(&leaf(1, a), &leaf(2, b), advice);
    }
}

pub fn the_winner_takes_the_gradient() {
    let advice = "a lone winner gets its group's whole gradient, and the others get none";
    suspect(advice);
    let x = leaf(1, &[2, 3, 4]);
    gradients("max", &[("x", &x)], || x.max()).otherwise(advice).check_second();
    for dims in [&[0][..], &[1], &[-1], &[0, 2]] {
        let what = format!("the maxima over {dims:?}");
        gradients(what, &[("x", &x)], || x.amax(dims, false)).otherwise(advice).check();
    }
    gradients("the minima", &[("x", &x)], || x.amin(1, true)).otherwise(advice).check();
}

pub fn ties_share_the_gradient() {
    let matrix = [[4.0, 4.0, 4.0], [1.0, 4.0, 4.0], [2.0, 0.0, 1.0]];
    let advice = "count the winners of each group apart, and keep dims so that the counts line up";
    suspect(advice);
    let shared = |dims: &[isize], upstream: Tensor| {
        let x = Tensor::new(matrix).with_grad();
        x.amax(dims, false).backward_with(&upstream);
        numbers(format!("the gradient of the maxima over {dims:?}"), grad_of("x", &x))
            .input("x", matrix)
            .input("upstream", upstream)
            .otherwise(advice)
    };
    shared(&[1], Tensor::new([6.0, -2.0, 5.0]))
        .mistake([6.0, 6.0, 6.0, 0.0, -2.0, -2.0, 5.0, 0.0, 0.0], "ties must share the gradient")
        .expect([2.0, 2.0, 2.0, 0.0, -1.0, -1.0, 5.0, 0.0, 0.0]);
    shared(&[0], Tensor::new([6.0, -2.0, 5.0]))
        .expect([6.0, -1.0, 2.5, 0.0, -1.0, 2.5, 0.0, 0.0, 0.0]);
    for all in [&[0, 1][..], &[]] {
        shared(all, Tensor::scalar(10.0)).expect([2.0, 2.0, 2.0, 0.0, 2.0, 2.0, 0.0, 0.0, 0.0]);
    }
}

pub fn gather_sends_gradients_back() {
    let advice = "start from zeros in the input's shape, and send each gradient back along `dim`";
    suspect(advice);
    let (x, index) = (leaf(1, &[2, 3]), Tensor::new([[2i64], [1]]));
    x.gather(1, &index).backward_with(&Tensor::new([[0.1], [0.7]]));
    numbers("the gradient of x, for the index [[2], [1]]", grad_of("x", &x))
        .tolerance(1e-12)
        .mistake([0f32, 0.0, 0.1, 0.0, 0.7, 0.0], "it was rounded to f32: mind the zeros' dtype")
        .otherwise(advice)
        .expect([0.0, 0.0, 0.1, 0.0, 0.7, 0.0]);

    gradients("gather along dim 1", &[("x", &x)], || x.gather(1, &index))
        .otherwise(advice)
        .check_second();
    let rows = Tensor::new([[1i64, 0, 1]]);
    gradients("gather along dim 0", &[("x", &x)], || x.gather(0, &rows)).otherwise(advice).check();

    expect_op("gather", &[&x, &index], x.value().gather(1, &index.value()), || x.gather(1, &index));
}

pub fn gather_adds_up_repeats() {
    let advice = "an element that is picked several times gets the sum: are repeats overwritten?";
    let (x, index) = (leaf(1, &[3]), Tensor::new([2i64, 0, 2, 2]));
    x.gather(0, &index).backward_with(&Tensor::new([1.0, 2.0, 4.0, 8.0]));
    numbers("the gradient of x", grad_of("x", &x))
        .input("index", &index)
        .input("upstream", [1.0, 2.0, 4.0, 8.0])
        .otherwise(advice)
        .expect([2.0, 0.0, 13.0]);
    let x = leaf(2, &[2, 3, 2]);
    for (dim, shape) in [(0, [4, 2, 2]), (1, [2, 5, 1]), (-1, [1, 3, 3])] {
        let index = Generator::new(3).randint(0, 2, &shape);
        let forward = || x.gather(dim, &Tensor::new(index.clone()));
        gradients(format!("gather along {dim}"), &[("x", &x)], forward).otherwise(advice).check();
    }
}
