//! How the cost of a job grows with its size, counted in the elements of the arrays that it makes.

use super::{Tensor, grad};
use crate::array::{ALLOCATED, Array};
use crate::nn::{Embedding, Forward};

fn allocated(job: impl FnOnce()) -> usize {
    let before = ALLOCATED.get();
    job();
    ALLOCATED.get() - before
}

/// Four times the steps must cost about four times as much, and not sixteen.
#[track_caller]
fn assert_linear(job: impl Fn(usize)) {
    let [short, long] = [64, 256].map(|steps| allocated(|| job(steps)));
    assert!(long < 5 * short, "64 steps make {short} elements, and 256 make {long}");
}

fn sum_of_squares(pieces: Vec<Tensor>) -> Tensor {
    pieces.iter().map(|piece| piece.square().sum()).reduce(|a, b| a + b).unwrap()
}

#[test]
fn backward_through_many_pieces_is_linear() {
    let cuts: [fn(&Tensor, isize) -> Vec<Tensor>; 6] = [
        |x, dim| x.unbind(dim),
        |x, dim| x.split(2, dim),
        |x, dim| x.chunk(x.size(dim) / 4, dim),
        |x, dim| (0..x.size(dim)).map(|t| x.select(dim, t)).collect(),
        |x, dim| (3..x.size(dim)).map(|t| x.narrow(dim, t - 3, 3)).collect(),
        |x, dim| (0..x.size(dim) as i64).map(|t| x.index_select(dim, &Tensor::new([t]))).collect(),
    ];
    for (cut, dim) in cuts.into_iter().flat_map(|cut| [(cut, 0), (cut, 1)]) {
        let input = |steps| Tensor::new(Array::ones(&[steps, 32]).transpose(0, dim).contiguous());
        assert_linear(|steps| sum_of_squares(cut(&input(steps).with_grad(), dim)).backward());
        assert_linear(|steps| {
            let x = input(steps).with_grad();
            grad(&sum_of_squares(cut(&(&x * 2), dim)), &[&x])[0].sum().backward();
        });
    }
}

#[test]
fn looking_up_one_embedding_at_each_step_is_linear() {
    assert_linear(|steps| {
        let table = Embedding::new(steps, 32);
        let rows = (0..steps as i64).map(|id| table.forward(&Tensor::new([id])));
        sum_of_squares(rows.collect()).backward();
    });
}

#[test]
fn recording_each_step_in_one_tensor_is_linear() {
    assert_linear(|steps| {
        let (w, outputs) = (Tensor::ones(&[32, 1]).with_grad(), Tensor::zeros(&[32, steps]));
        (0..steps).for_each(|t| outputs.slice_assign(1, t..t + 1, &w * t));
        outputs.sum().backward();
    });
    assert_linear(|steps| {
        let (w, outputs) = (Tensor::scalar(1f32).with_grad(), Tensor::zeros(&[steps, 32]));
        (0..steps).for_each(|t| outputs.set(&[t, 0], &w * t));
        outputs.square().sum().backward();
    });
}

#[test]
fn a_recurrence_through_one_tensor_is_linear() {
    assert_linear(|steps| {
        let (w, states) = (Tensor::ones(&[32]).with_grad(), Tensor::ones(&[steps, 32]));
        let mut read_back = Vec::new();
        for t in 1..steps {
            states.slice_assign(0, t..t + 1, (states.select(0, t - 1) * &w).tanh());
            read_back.push(states.select(0, t));
        }
        sum_of_squares(read_back).backward();
    });
}

#[test]
fn writing_a_row_while_a_view_of_another_is_alive_is_linear() {
    assert_linear(|steps| {
        let mut table = Array::zeros(&[steps, 32]);
        let mut views = Vec::new();
        for i in 1..steps {
            views.push(table.select(0, i - 1));
            table.slice_assign(0, i..i + 1, &views[i - 1] + 1);
        }
        table.slice_assign(1, ..1, -1);
        assert!((0..).zip(&views).all(|(i, view)| view.get::<i64>(&[0]) == i));
    });
}

#[test]
fn topk_makes_nothing_as_long_as_its_input() {
    let x = Tensor::randn(&[4, 1000]);
    assert_eq!(allocated(|| drop(x.topk(5, -1))), 2 * 4 * 5);
}
