//! Views, broadcasting and gradients on generated cases, against plain loops over indices.

use forge::autograd::{gradcheck, gradgradcheck};
use forge::prelude::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::pytorch::{caught, layouts, pattern};

fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(0);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

/// Every index of `shape`, in row-major order.
fn all_indices(shape: &[usize]) -> Vec<Vec<usize>> {
    shape.iter().fold(vec![vec![]], |indices, &size| {
        indices.iter().flat_map(|index| (0..size).map(|i| [index, &[i][..]].concat())).collect()
    })
}

/// An array with no strides, whose every view is a copy.
struct Plain {
    shape: Vec<usize>,
    values: Vec<f64>,
}

impl Plain {
    fn of(array: &Array) -> Plain {
        Plain { shape: array.shape().into(), values: array.to_vec() }
    }

    /// The element that `index` lands on after broadcasting.
    fn at(&self, index: &[usize]) -> f64 {
        let own = self.shape.iter().zip(&index[index.len() - self.shape.len()..]);
        self.values[own.fold(0, |place, (size, i)| place * size + i % size)]
    }

    /// An array of `shape`, where `source` turns each index into one of this array.
    fn view(&self, shape: Vec<usize>, source: impl Fn(&mut Vec<usize>)) -> Plain {
        let value = |mut index| {
            source(&mut index);
            self.at(&index)
        };
        Plain { values: all_indices(&shape).into_iter().map(value).collect(), shape }
    }
}

/// Which view to take, and three numbers that choose its arguments.
type Step = (u8, [usize; 3]);

fn steps() -> impl Strategy<Value = Vec<Step>> {
    vec((0..6u8, [0..12usize, 0..12, 0..12]), 0..6)
}

/// Takes the same view of both, by different means.
fn take_view((x, plain): (Tensor, Plain), &(kind, [p, q, r]): &Step) -> (Tensor, Plain) {
    let mut shape = plain.shape.clone();
    let (dim, other) = (p % shape.len().max(1), q % shape.len().max(1));
    match (kind, shape.get(dim).copied()) {
        (0, Some(_)) => {
            shape.swap(dim, other);
            (x.transpose(dim as isize, other as isize), plain.view(shape, |i| i.swap(dim, other)))
        }
        (1, Some(size)) => {
            let (start, step) = ((q % 2).min(size), r % 3 + 1);
            shape[dim] = (start..size).step_by(step).count();
            let view = plain.view(shape, |i| i[dim] = start + i[dim] * step);
            (x.slice_step(dim as isize, start.., step), view)
        }
        (2, Some(size @ 1..)) => {
            shape.remove(dim);
            (x.select(dim as isize, q % size), plain.view(shape, |i| i.insert(dim, q % size)))
        }
        (3, Some(_)) => {
            let merged = shape.drain(dim.min(other)..=dim.max(other)).product();
            shape.insert(dim.min(other), merged);
            (x.reshape(&shape), Plain { shape, ..plain })
        }
        (4, Some(size)) if size % 2 == 0 => {
            shape.splice(dim..=dim, [2, size / 2]);
            (x.reshape(&shape), Plain { shape, ..plain })
        }
        _ => {
            shape.insert(dim, q % 2 + 1);
            (x.unsqueeze(dim as isize).expand(&shape), plain.view(shape, |i| _ = i.remove(dim)))
        }
    }
}

fn take_views(x: &Tensor, steps: &[Step]) -> (Tensor, Plain) {
    steps.iter().fold((x.clone(), Plain::of(&x.value())), take_view)
}

fn shapes() -> impl Strategy<Value = Vec<usize>> {
    vec(prop_oneof![1 => Just(0usize), 15 => 1..5usize], 0..5)
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn views_show_the_right_elements_and_send_their_gradients_back(
        shape in shapes(),
        steps in steps(),
    ) {
        // Each element is its own position, so a view's values say where they came from.
        let count: usize = shape.iter().product();
        let x = Tensor::arange(0, count).to(DType::F64).reshape(&shape).with_grad();
        let (view, plain) = take_views(&x, &steps);
        prop_assert_eq!(view.shape(), &plain.shape);
        prop_assert_eq!(&view.to_vec::<f64>(), &plain.values);

        let seed = pattern(1, view.shape());
        let mut expected = vec![0.0; count];
        for (&source, grad) in plain.values.iter().zip(seed.to_vec::<f64>()) {
            expected[source as usize] += grad;
        }
        view.backward_with(&seed.into());
        prop_assert_eq!(x.grad().unwrap().to_vec::<f64>(), expected);
    }

    #[test]
    fn writing_to_a_view_changes_that_view_alone(shape in shapes(), steps in steps()) {
        let x = Tensor::new(pattern(1, &shape));
        let (view, mut plain) = take_views(&x, &steps);
        if let Some(last) = all_indices(view.shape()).pop() {
            let mut view = view.value();
            view.set(&last, 9);
            plain.values.pop();
            plain.values.push(9.0);
            prop_assert_eq!(view.to_vec::<f64>(), plain.values);
        }
        prop_assert_eq!(x.value(), pattern(1, &shape));
    }

    #[test]
    fn broadcasting_pairs_the_right_elements_or_refuses(
        left in vec(0..4usize, 0..4),
        right in vec(prop_oneof![Just(1usize), 0..4usize], 0..4),
        stored in [0..4usize, 0..4],
    ) {
        let (a, b) = (pattern(1, &left), pattern(2, &right));
        let from_end = |shape: &[usize], i| shape.iter().rev().nth(i).copied().unwrap_or(1);
        let size = |i| match (from_end(&left, i), from_end(&right, i)) {
            (1, size) | (size, 1) => Some(size),
            (size, other) => (size == other).then_some(size),
        };
        let shape: Option<Vec<_>> = (0..left.len().max(right.len())).rev().map(size).collect();
        let expected = shape.map(|shape| {
            let (a, b) = (Plain::of(&a), Plain::of(&b));
            let values = all_indices(&shape).iter().map(|i| a.at(i) - b.at(i)).collect();
            Array::from_vec(values, &shape)
        });
        let actual = caught(|| &layouts(&a)[stored[0]].1 - &layouts(&b)[stored[1]].1);
        prop_assert_eq!(actual.ok(), expected);
    }

    #[test]
    fn a_sum_over_any_dims_of_a_view_adds_the_right_elements(
        shape in shapes(),
        steps in steps(),
        chosen in 1..256usize,
    ) {
        let (view, plain) = take_views(&Tensor::new(pattern(1, &shape)), &steps);
        let dims: Vec<_> = (0..view.ndim() as isize).filter(|dim| chosen >> dim & 1 == 1).collect();
        let sums = view.sum_dim(&dims, true);
        let mut expected = vec![0.0; sums.numel()];
        let places = Plain::of(&Array::arange(0, sums.numel()).reshape(sums.shape()));
        for index in all_indices(&plain.shape) {
            expected[places.at(&index) as usize] += plain.at(&index);
        }
        prop_assert!(dims.iter().all(|&dim| sums.size(dim) == 1));
        prop_assert_eq!(sums.to_vec::<f64>(), expected);
    }
}

proptest! {
    #![proptest_config(seeded(60))]

    /// Each op takes any two earlier values, so the graphs have diamonds, repeats and dead ends.
    #[test]
    fn any_expression_passes_gradcheck_twice(ops in vec((0..8u8, 0..99usize, 0..99usize), 1..9)) {
        let f = |inputs: &[Tensor]| {
            let mut values = inputs.to_vec();
            for &(op, i, j) in &ops {
                let (a, b) = (&values[i % values.len()], &values[values.len() - 1 - j % 3]);
                values.push(match op {
                    0 => a + b,
                    1 => a - b.sin(),
                    2 => (a * b).tanh(),
                    3 => a / (b.square() + 1),
                    4 => a.softmax(-1) * b,
                    5 => a.mean_dim(0, true) * b.gelu(),
                    6 => a.expand(&[2, 2]).t().matmul(&b.expand(&[2, 2])).sigmoid(),
                    _ => {
                        let y = a.expand(&[2, 2]).cos();
                        y.slice_assign(0, 1.., b.mean());
                        y
                    }
                });
            }
            values.swap_remove(values.len() - 1)
        };
        let inputs = [pattern(1, &[2, 2]), pattern(2, &[2]), pattern(3, &[])].map(Tensor::new);
        prop_assert_eq!(gradcheck(f, &inputs), Ok(()));
        prop_assert_eq!(gradgradcheck(f, &inputs), Ok(()));
    }
}
