//! Reaching, replacing and copying the modules inside a model.

use std::sync::{Arc, Mutex};

use forge::models::{Cnn, Mlp, ResNet};
use forge::nn::{self, ModuleError};
use forge::prelude::*;

/// A model as a user writes one, with each kind of member.
struct Net {
    mode: Mode,
    query: Linear,
    blocks: ModuleList<TransformerEncoderLayer>,
    head: Option<Linear>,
    scale: Parameter,
    table: Tensor,
}

module!(Net { query as "attention.query", blocks, head, scale; skip table });

fn net() -> Net {
    let (query, mut head) = (Linear::new(4, 4), Linear::new(4, 4));
    head.weight = query.weight.clone();
    Net {
        mode: Mode::default(),
        query,
        blocks: (0..11).map(|_| TransformerEncoderLayer::new(4, 2, 8)).collect(),
        head: Some(head),
        scale: Parameter::new([2.0f32]),
        table: Tensor::ones(&[2]),
    }
}

struct Shared {
    mode: Mode,
    own: Linear,
    first: Arc<Linear>,
    second: Arc<Linear>,
}

module!(Shared { own, first, second });

fn shared() -> Shared {
    let first = Arc::new(Linear::new(2, 2));
    Shared { mode: Mode::default(), own: Linear::new(2, 2), second: first.clone(), first }
}

fn resnet() -> ResNet {
    ResNet::new([1, 1, 1, 2], [4; 4], 3)
}

fn values(module: &dyn Module) -> Vec<(String, Array)> {
    module.state_dict().iter().map(|(key, x)| (key.to_string(), x.to_array())).collect()
}

#[test]
fn every_listed_path_leads_to_its_module() {
    let models: [&mut dyn Module; 2] = [&mut net(), &mut resnet()];
    for model in models {
        let listed = model.named_modules().into_iter();
        let listed: Vec<_> = listed.map(|(path, m)| (path, std::ptr::from_ref(m.mode()))).collect();
        for (path, mode) in listed {
            assert!(std::ptr::eq(model.get_submodule(&path).unwrap().mode(), mode), "{path}");
            assert!(std::ptr::eq(model.get_submodule_mut(&path).unwrap().mode(), mode), "{path}");
        }
    }
}

#[test]
fn a_wrong_path_or_type_is_named() {
    let mut model = resnet();
    let message = |path| model.get_submodule(path).err().unwrap().to_string();
    assert_eq!(message("layer4.2"), r#"there is no module "layer4.2": layer4 holds ["0", "1"]"#);
    for path in ["layer", "layer4.", ".layer4", "layer4.00", "fc.weight", "layer40"] {
        assert!(message(path).contains("there is no module"));
    }
    assert_eq!(
        model.set_submodule("conv1", Linear::new(1, 1)).unwrap_err().to_string(),
        r#"cannot replace "conv1", which is a Conv2d, with a Linear"#
    );
}

#[test]
fn a_stage_is_frozen_and_a_layer_replaced_by_path() {
    let mut model = resnet();
    let grey = Conv2d::new(1, 64, 7).stride(2).padding(3).without_bias();
    assert_eq!(model.set_submodule("conv1", grey).unwrap().weight.size(1), 3);
    model.set_submodule("layer4.1.bn2", BatchNorm2d::new(4).eps(0.1)).unwrap();
    model.get_submodule("layer4").unwrap().set_requires_grad(false);
    model.forward(&Tensor::randn(&[2, 1, 8, 8])).sum().backward();
    for (name, parameter) in model.named_parameters() {
        assert_eq!(parameter.grad().is_none(), name.starts_with("layer4."), "{name}");
    }
}

#[test]
fn a_visit_reaches_every_module_of_a_type_or_none() {
    let mut paths = Vec::new();
    nn::visit_mut(&mut net(), |path, _: &mut Linear| paths.push(path.to_string())).unwrap();
    assert_eq!(paths.len(), 2 + 3 * 11);
    assert_eq!(paths[..2], ["attention.query", "blocks.0.self_attn.out_proj"]);

    let mut model = shared();
    let outcome = nn::visit_mut(&mut model, |_, layer: &mut Linear| layer.bias = None);
    assert!(matches!(outcome, Err(ModuleError::Immutable { path, .. }) if path == "first"));
    assert!(model.own.bias.is_some());
}

fn check_copy<M: Module>(model: M) {
    model.eval().parameters()[0].set_requires_grad(false);
    let (before, copy) = (values(&model), model.deep_copy().unwrap());
    assert_eq!(values(&copy), before);
    assert!(copy.named_modules().iter().all(|(_, module)| !module.is_training()));
    let learning = |m: &M| Vec::from_iter(m.parameters().iter().map(|x| x.requires_grad()));
    assert_eq!(learning(&copy), learning(&model));

    no_grad(|| copy.parameters().iter().for_each(|x| x.fill_(7)));
    copy.train().buffers().iter().for_each(|x| x.fill_(7));
    assert_eq!(values(&model), before);
    assert!(!model.is_training());
}

#[test]
fn a_deep_copy_is_equal_and_independent() {
    check_copy(net());
    check_copy(shared());
    check_copy(resnet());
    check_copy(Cnn::new(4, 2));
    check_copy(Mlp::new(&[3, 4, 2]));
}

#[test]
fn a_deep_copy_keeps_ties_and_shares_no_handle() {
    let model = net();
    let copy = model.deep_copy().unwrap();
    assert!(copy.query.weight.is_same(&copy.head.unwrap().weight));
    assert!(!copy.table.is_same(&model.table));
    let copy = shared().deep_copy().unwrap();
    assert!(Arc::ptr_eq(&copy.first, &copy.second));

    let dropout = Dropout::new(0.5).generator(&Generator::new(1));
    let (copy, x) = (dropout.deep_copy().unwrap(), Tensor::ones(&[64]));
    assert_eq!(copy.forward(&x).value(), dropout.forward(&x).value());
}

#[test]
fn a_field_that_cannot_be_copied_is_named() {
    struct Counting {
        mode: Mode,
        calls: Mutex<usize>,
    }
    module!(Counting { ; skip calls });

    let model = Counting { mode: Mode::default(), calls: Mutex::new(0) };
    assert_eq!(
        model.deep_copy().err().unwrap().to_string(),
        "cannot copy the field calls of Counting: its type must be Clone"
    );
}

#[test]
fn a_removed_layer_goes_back_as_itself() {
    let mut net = sequential![Linear::new(3, 5), ReLU::new(), Linear::new(5, 2)];
    let before = values(&net);
    let first = net.remove(0);
    net.insert(0, first);
    assert!(net[0].is::<Linear>());
    assert_eq!(values(&net), before);
    let relu = net.replace(1, Tanh::new());
    assert!(net[1].is::<Tanh>() && net.with(relu)[3].is::<ReLU>());
}
