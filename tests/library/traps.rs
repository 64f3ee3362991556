//! Programs that PyTorch users write, and that must not go wrong in silence.

use std::process::Command;

use forge::autograd::{Keep, grad, gradcheck, gradgradcheck};
use forge::prelude::*;

use crate::pytorch::{caught, pattern};

/// What the test called `name` prints on standard error, in a process of its own.
fn standard_error(name: &str, quiet: &str) -> String {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", &format!("traps::{name}"), "--ignored", "--nocapture"]);
    String::from_utf8(command.env("FORGE_QUIET", quiet).output().unwrap().stderr).unwrap()
}

#[test]
#[ignore = "run by the next test, which reads what it prints"]
fn writes() {
    let w = Tensor::ones(&[2, 2]).with_grad();
    w.sum().backward();
    for _ in 0..3 {
        no_grad(|| w.select(0, 0).fill_(0));
        no_grad(|| w.t().set(&[0, 1], 0));
        no_grad(|| w.reshape(&[4]).add_(1));
        no_grad(|| w.unbind(0).iter().for_each(|row| row.mul_(2)));
        w.detach().mul_(0.5);
        w.grad().unwrap().fill_(0);
    }
    // These are meant.
    let (copy, scratch) = (w.detach(), Tensor::zeros(&[2]));
    copy.mul_(0.5);
    scratch.fill_(1);
    no_grad(|| w.clone().slice_assign(0, ..1, 0));
    assert_eq!(copy.sum().item::<f64>(), 2.0);
}

#[test]
fn a_lost_write_is_reported_once_for_each_line() {
    let printed = standard_error("writes", "");
    let remedies = ["slice_assign"; 4].into_iter().chain(["no_grad", "set_grad"]);
    assert_eq!(printed.lines().count(), 6, "{printed}");
    for (line, remedy) in printed.lines().zip(remedies) {
        assert!(line.contains(file!()) && line.contains(remedy), "{line}");
    }
    assert_eq!(standard_error("writes", "1"), "");
}

#[test]
#[ignore = "run by the next test, which reads what it prints"]
#[should_panic = "BatchNorm1d"]
fn misfit() {
    let net = sequential![ReLU::new(), sequential![Tanh::new(), ReLU::new(), BatchNorm1d::new(4)]];
    net.forward(&Tensor::ones(&[2, 3]));
}

#[test]
fn a_layer_that_does_not_fit_its_input_is_named() {
    let place = "in layer 2 (BatchNorm1d) of a Sequential, in layer 1 (Sequential) of a Sequential";
    assert_eq!(standard_error("misfit", "").matches(place).count(), 1);

    let net = sequential![Linear::new(3, 5), ReLU::new(), Linear::new(4, 2)];
    let message = caught(|| net.forward(&Tensor::ones(&[2, 3]))).unwrap_err();
    assert!(message.starts_with("Linear(4, 2), in layer 2 (Linear) of a Sequential"), "{message}");
    let message = caught(|| net[2].forward(&Tensor::ones(&[2, 3]))).unwrap_err();
    assert!(message.starts_with("Linear(4, 2): cannot multiply [2, 3]"), "{message}");
}

#[test]
fn a_retained_gradient_follows_its_tensor_through_writes() {
    let writes: [fn(&Tensor); 3] =
        [|y| y.mul_(3), |y| y.set(&[0], y.sum() * 3), |y| y.copy_(&(y * 3))];
    for write in writes {
        let x = Tensor::new([2.0]).with_grad();
        let y = &x * 1;
        y.retain_grad();
        let earlier = &y * 5;
        write(&y);
        (y.square() + earlier).backward();
        assert_eq!([y, x].map(|x| x.grad().unwrap().item::<f64>()), [12.0, 41.0]);
    }
}

#[test]
fn a_model_converted_between_forward_and_backward_gets_its_gradients() {
    let model = Linear::new(2, 1);
    let loss = model.forward(&Tensor::new([1.0f32, 2.0])).sum() + model.weight.select(1, 0).sum();
    model.to(DType::F64);
    assert_eq!(grad(&loss, &[&model.weight])[0].value(), Array::from([[2.0, 2.0]]));
    loss.backward();
    assert_eq!(model.weight.grad().unwrap().value(), Array::from([[2.0, 2.0]]));
}

#[test]
fn variance_is_exact_for_large_offsets_and_extreme_scales() {
    // The unbiased variance of these is 115 / 12.
    let (values, variance) = (Array::from([1.0, 2.0, 4.0, 8.0]), 115.0f64 / 12.0);
    let close = |x: f64, expected: f64| (x / expected - 1.0).abs() < 1e-6;
    let shifted = Tensor::new((&values / 16 + 1e6).to(DType::F32));
    assert!(close(shifted.var().item(), variance / 256.0));
    assert!(close(shifted.value().var().item(), variance / 256.0));
    for scale in [1e19, 1e37, 1e-23] {
        let x = Tensor::new((&values * scale).to(DType::F32)).with_grad();
        assert!(close(x.std().item(), variance.sqrt() * scale));
        assert!(close(x.value().std().item(), variance.sqrt() * scale));
        assert!(close(grad(&x.std(), &[&x])[0].get(&[3]), 4.25 / 3.0 / variance.sqrt()));
    }
}

#[test]
fn an_op_without_second_derivatives_refuses_only_when_one_is_taken() {
    let x = Tensor::new([3.0]).with_grad();
    let y = Tensor::from_op("mine", x.value().square(), [&x], Keep::Inputs, |grad, ctx| {
        ctx.refuse_second_derivatives();
        [Tensor::new(grad.value() * 2 * ctx.input(0).value())]
    });
    let slope = grad(&y, &[&x]).remove(0);
    assert_eq!(slope.item::<f64>(), 6.0);
    for refusal in [caught(|| slope.backward()), caught(|| drop(grad(&slope, &[&x])))] {
        assert!(refusal.unwrap_err().starts_with("mine: second derivatives are not supported"));
    }
}

#[test]
fn reads_and_writes_of_overlapping_parts_pass_gradcheck() {
    for seed in 0..20 {
        let picks = Generator::new(seed).randint(0, 4, &[8, 3]).to_vec::<i64>();
        let f = |x: &[Tensor]| {
            let (table, mut total) = (x[0].t() * 1, x[0].select(0, 1).sum());
            for &[action, i, j] in picks.as_chunks::<3>().0 {
                match action {
                    0 => table.slice_assign(0, i..i + 1, table.select(0, j).tanh()),
                    1 => table.set(&[i as usize, 1], total.tanh()),
                    2 => total = &total + table.slice(0, i..).square().mean(),
                    _ => {
                        total = &total + table.index_select(0, &Tensor::new([i, j, i])).tanh().sum()
                    }
                }
            }
            if seed % 2 == 0 { total + table.select(1, 1).sum() } else { total * table }
        };
        let inputs = [pattern(1, &[2, 4]).into()];
        assert_eq!(gradcheck(f, &inputs).and(gradgradcheck(f, &inputs)), Ok(()), "seed {seed}");
    }
}

#[test]
fn topk_is_the_start_of_a_stable_sort() {
    let ties = Tensor::new(Generator::new(0).randint(0, 9, &[3, 60])).to(DType::F32);
    let with_nans = ties.masked_fill(&ties.eq(4), f64::NAN);
    for x in [ties.gt(4), ties.sort(1, false).0, ties.to(DType::I64), with_nans, ties] {
        for (k, dim) in [(0, 1), (1, 1), (7, -1), (30, 1), (31, 1), (60, 1), (1, 0), (3, 0)] {
            assert_eq!(x.topk(k, dim).1.value(), x.argsort(dim, true).slice(dim, ..k).value());
        }
    }
}
