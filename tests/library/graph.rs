//! What backward promises, apart from the values of the derivatives.

use forge::autograd::{Backward, Keep, grad, gradcheck, gradgradcheck, is_grad_enabled};
use forge::prelude::*;

use crate::pytorch::{Case, caught, pattern, table};

fn leaf(values: impl Into<Array>) -> Tensor {
    Tensor::new(values).with_grad()
}

fn grad_of(x: &Tensor) -> Option<Vec<f64>> {
    x.grad().map(|grad| grad.to_vec())
}

#[test]
fn a_chain_of_a_million_ops_runs_backward_and_drops_on_a_small_stack() {
    let chain = || {
        let x = leaf([3.0]);
        let y = (0..1_000_000).fold(x.clone(), |y, i| if i % 2 == 0 { -y } else { y.abs() });
        y.backward();
        drop(y);
        assert_eq!(grad_of(&x), Some(vec![1.0]));
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(chain).unwrap().join().unwrap();
}

#[test]
fn a_graph_with_far_more_paths_than_nodes_is_quick() {
    let x = leaf([1.0]);
    (0..200).fold(x.clone(), |y, _| &y + &y).backward();
    assert_eq!(grad_of(&x), Some(vec![2f64.powi(200)]));
}

#[test]
fn leaves_accumulate_and_other_tensors_keep_a_gradient_only_if_asked() {
    let x = leaf([2.0]);
    for expected in [12.0, 24.0] {
        let (kept, dropped) = (x.square(), &x * 1);
        kept.retain_grad();
        (&kept * &dropped).backward();
        assert_eq!((grad_of(&kept), grad_of(&dropped)), (Some(vec![2.0]), None));
        assert_eq!(grad_of(&x), Some(vec![expected]));
    }
}

#[test]
fn a_second_backward_needs_a_retained_graph_unless_nothing_was_saved() {
    let x = leaf([2.0]);
    let (saves, saves_nothing) = (x.exp(), &x + 1);
    Backward::of(&saves).retain_graph(true).run();
    saves.backward();
    let refusal = caught(|| saves.backward()).unwrap_err();
    assert!(refusal.contains("freed the values that exp saved") && refusal.contains(file!()));

    x.set_grad(None);
    saves_nothing.backward();
    saves_nothing.backward();
    assert_eq!(grad_of(&x), Some(vec![2.0]));
}

#[test]
fn backward_frees_the_saved_values() {
    // A write copies storage that anyone else still holds, and so moves it.
    let moves_when_written = |run_backward: bool| {
        let mut values = Array::ones(&[4]);
        let y = (leaf([1.0f32]) * &values).sum();
        if run_backward {
            y.backward();
        }
        let before = values.as_slice::<f32>().unwrap().as_ptr();
        before != values.as_slice_mut::<f32>().unwrap().as_ptr()
    };
    assert_eq!([false, true].map(moves_when_written), [true, false]);
}

#[test]
fn writes_between_forward_and_backward_never_change_a_gradient() {
    let cases: &[Case] = table!([a, b, index]:
        "mul" => a * b,
        "div" => a / b,
        "pow" => a.abs().pow(b),
        "exp" => a.exp(),
        "relu" => a.relu(),
        "sigmoid" => a.sigmoid(),
        "gelu" => a.gelu(),
        "clamp" => a.clamp(-1, 1),
        "max" => a.amax(0, false),
        "matmul" => a.matmul(b),
        "softmax" => a.softmax(0),
        "gather" => a.gather(0, &index.unsqueeze(0)),
        "index_select" => a.index_select(0, index),
        "cross_entropy" => cross_entropy(a, index),
        "conv2d" => conv2d(&a.unsqueeze(0), &b.reshape(&[1, 1, 3, 3]), None, 1, 1, 1, 1),
        "max_pool2d" => MaxPool2d::new(2).forward(&a.unsqueeze(0)),
    );
    for (name, op) in cases {
        let gradients = |disturb: bool| {
            let inputs =
                [leaf(pattern(1, &[3, 3])), leaf(pattern(2, &[3, 3])), Tensor::new([2i64, 0, 1])];
            let y = op(&inputs).remove(0);
            if disturb {
                no_grad(|| inputs.iter().chain([&y]).for_each(|x| x.mul_(0)));
            }
            y.backward_with(&pattern(3, y.shape()).into());
            inputs.each_ref().map(grad_of)
        };
        assert_eq!(gradients(true), gradients(false), "{name}");
    }
}

#[test]
fn a_recorded_write_leaves_earlier_uses_with_the_old_value() {
    let x = leaf([3.0]);
    let mut y = &x * 1;
    let before = y.square();
    y *= &x;
    (before + y.square()).backward();
    assert_eq!(grad_of(&x), Some(vec![2.0 * 3.0 + 4.0 * 27.0]));
}

#[test]
fn a_write_changes_clones_but_not_views_copies_or_other_gradients() {
    let x = Tensor::zeros(&[2, 2]);
    let (clone, view, copy) = (x.clone(), x.select(0, 0), x.detach());
    x.fill_(1);
    view.set(&[0], 5);
    assert_eq!([clone, view, copy].map(|x| x.sum().item::<f64>()), [4.0, 5.0, 0.0]);

    let (a, b) = (leaf([1.0]), leaf([1.0]));
    (&a + &b).backward();
    (&a * 2).backward();
    let copy = b.grad().unwrap();
    copy.fill_(9);
    assert_eq!(copy.item::<f64>(), 9.0);
    assert_eq!((grad_of(&a), grad_of(&b)), (Some(vec![3.0]), Some(vec![1.0])));
}

#[test]
fn a_frozen_parameter_passes_gradients_through_but_gets_none() {
    let model = sequential![Linear::new(2, 2), Linear::new(2, 1)];
    let reached = || {
        model.zero_grad();
        model.forward(&Tensor::ones(&[2])).backward();
        model.parameters().iter().map(|x| x.grad().is_some()).collect::<Vec<_>>()
    };
    model[1].set_requires_grad(false);
    assert_eq!(reached(), [true, true, false, false]);
    model[1].set_requires_grad(true);
    assert_eq!(reached(), [true; 4]);

    let recorded_earlier = model.forward(&Tensor::ones(&[2]));
    model.zero_grad();
    model.set_requires_grad(false);
    recorded_earlier.backward();
    assert!(model.parameters().iter().all(|x| x.grad().is_none()));
    assert!(!model.forward(&Tensor::ones(&[2])).requires_grad());
}

#[test]
fn no_grad_nests_survives_a_panic_and_stays_on_its_thread() {
    no_grad(|| {
        no_grad(|| ());
        assert!(!is_grad_enabled());
        assert!(std::thread::spawn(is_grad_enabled).join().unwrap());
    });
    assert!(caught(|| no_grad(|| panic!("on purpose"))).is_err());
    assert!(is_grad_enabled());
}

#[test]
fn grad_reaches_any_tensor_and_leaves_the_stored_gradients_alone() {
    let (x, unused) = (leaf([2.0]), leaf([1.0]));
    let middle = x.square();
    let grads = grad(&(&middle * &x), &[&middle, &x, &unused]);
    assert_eq!(grads.iter().map(Tensor::item).collect::<Vec<f64>>(), [2.0, 12.0, 0.0]);
    assert_eq!(grad_of(&x), None);

    // A penalty on a gradient trains like any other loss: d/dx (3x²)² = 36x³.
    grads[1].square().backward();
    assert_eq!(grad_of(&x), Some(vec![288.0]));
}

#[test]
fn mixed_floats_promote_but_numbers_do_not_and_gradients_keep_their_own_dtype() {
    let x = leaf([1.0f32]);
    assert_eq!((&x * 0.5f64).dtype(), DType::F32);
    let y = &x * Tensor::scalar(0.5f64);
    y.backward();
    assert_eq!((y.dtype(), x.grad().unwrap().dtype()), (DType::F64, DType::F32));
    assert_eq!(Linear::new(1, 1).forward(&y).dtype(), DType::F64);
}

fn hypot(a: &Tensor, b: &Tensor, rule: fn(Tensor, Tensor) -> Tensor) -> Tensor {
    let y = (a.value().square() + b.value().square()).sqrt();
    Tensor::from_op("hypot", y, [a, b], Keep::All, move |grad, ctx| {
        [0, 1].map(|i| grad * rule(ctx.input(i), ctx.output()))
    })
}

#[test]
fn gradcheck_tells_a_users_right_rule_from_wrong_ones() {
    let inputs = [pattern(1, &[2, 3]), pattern(2, &[3])].map(Tensor::new);
    let verdicts = |rule| {
        let f = |x: &[Tensor]| hypot(&x[0], &x[1], rule);
        [gradcheck(f, &inputs).is_ok(), gradgradcheck(f, &inputs).is_ok()]
    };
    assert_eq!(verdicts(|x, y| x / y), [true, true]);
    assert_eq!(verdicts(|x, y| x / y.detach()), [true, false]);
    assert!(!verdicts(|x, y| x / y * 1.01)[0]);
    assert!(!verdicts(|x, _| x * f64::NAN)[0]);
    assert!(gradcheck(|x| x[0].detach(), &inputs).is_err());
}

#[test]
fn a_users_faulty_rule_is_named() {
    let x = leaf([1.0, 2.0]);
    let run = |rule: fn(&Tensor, &forge::autograd::Context) -> [Tensor; 1]| {
        let y = Tensor::from_op("mine", x.value(), [&x], Keep::Nothing, rule);
        caught(|| y.sum().backward()).unwrap_err()
    };
    assert!(run(|grad, _| [grad.sum()]).contains("mine: its rule gave a gradient of shape []"));
    assert!(run(|_, ctx| [ctx.input(0)]).contains("mine: its rule reads input 0"));
    assert!(run(|_, ctx| [ctx.output()]).contains("mine: its rule reads the output"));
}
