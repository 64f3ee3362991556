//! Hooks on a layer's output and on a tensor's gradient.

use std::sync::mpsc::channel;

use forge::autograd::{Backward, grad};
use forge::models::ResNet;
use forge::nn::ModuleError;
use forge::prelude::*;

use crate::pytorch::caught;

#[test]
fn grad_cam_reads_a_stages_output_and_its_gradient() {
    let model = ResNet::new([1; 4], [4, 4, 4, 6], 3);
    let (sender, outputs) = channel();
    let stage = model.eval().get_submodule("layer4").unwrap();
    let hook = stage.register_forward_hook(Box::new(move |output| {
        sender.send(output.clone()).unwrap();
        None
    }));
    let score = model.forward(&Tensor::randn(&[1, 3, 64, 32])).select(1, 2).sum();
    let maps = outputs.try_recv().unwrap();
    assert_eq!(maps.shape(), [1, 6, 2, 1]);

    // Only an average and a Linear follow, so the gradient is a row of the weight, shared out.
    let slopes = Backward::of(&score).grad(&[&maps]).remove(0).sum_dim([0, 2, 3], false);
    assert!(slopes.allclose(&model.fc.weight.select(0, 2), 1e-5, 1e-7));

    hook.unwrap().remove();
    model.forward(&Tensor::zeros(&[1, 3, 8, 8]));
    assert!(outputs.try_recv().is_err());
}

#[test]
fn forward_hooks_replace_the_output_in_turn_and_are_copied() {
    let net = sequential![ReLU::new(), Identity::new()];
    let add = net[0].register_forward_hook(Box::new(|y| Some(y + 1))).unwrap();
    net[0].register_forward_hook(Box::new(|y| Some(y * 10))).unwrap();
    net.register_forward_hook(Box::new(|y| Some(-y))).unwrap();
    let copy = net.deep_copy().unwrap();
    add.remove();
    let output = |net: Sequential| net.forward(&Tensor::scalar(2.0)).item::<f64>();
    assert_eq!([output(net), output(copy)], [-20.0, -30.0]);
}

#[test]
fn a_hook_that_could_never_fire_is_refused() {
    struct Mine {
        mode: Mode,
        list: ModuleList<ReLU>,
    }
    module!(Mine { list });

    let model = Mine { mode: Mode::default(), list: ModuleList::default() };
    for path in ["", "list"] {
        let outcome = model.get_submodule(path).unwrap().register_forward_hook(Box::new(|_| None));
        assert!(matches!(outcome, Err(ModuleError::NoHooks { .. })), "{path}");
    }
    let refusal = caught(|| Tensor::ones(&[2]).register_hook(|_| None)).unwrap_err();
    assert!(refusal.starts_with("register_hook: the tensor does not require a gradient"));
}

#[test]
fn a_tensors_hook_sees_its_whole_gradient_once_and_may_replace_it() {
    let x = Tensor::new([1.0, 2.0]).with_grad();
    let (y, (sender, seen)) = (&x * 1, channel());
    y.retain_grad();
    y.register_hook(move |grad| {
        sender.send(grad.to_vec::<f64>()).unwrap();
        Some(grad * 2)
    });
    let on_leaf = x.register_hook(|grad| Some(grad + 1));
    let loss = y.select(0, 0) * 3 + y.select(0, 1) + y.sum();
    loss.backward();
    assert_eq!(Vec::from_iter(seen.try_iter()), [[4.0, 2.0]]);
    assert_eq!(y.grad().unwrap().to_vec::<f64>(), [8.0, 4.0]);
    assert_eq!(x.grad().unwrap().to_vec::<f64>(), [9.0, 5.0]);

    assert_eq!(grad(&x.sum(), &[&x])[0].to_vec::<f64>(), [2.0, 2.0]);
    on_leaf.remove();
    assert_eq!(grad(&x.sum(), &[&x])[0].to_vec::<f64>(), [1.0, 1.0]);

    x.register_hook(|grad| Some(grad.sum()));
    assert!(caught(|| x.sum().backward()).unwrap_err().contains("gave [] for a gradient of [2]"));
}
