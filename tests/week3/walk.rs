//! The walk over a tree of modules.

use std::sync::Arc;

use forge::prelude::*;
use forge_harness::{numbers, value};

use crate::support::random;
use crate::{names, net, tied};

pub const PARAMETERS: [&str; 9] = [
    "encoder.scale",
    "encoder.fc.weight",
    "encoder.fc.bias",
    "encoder.bn.weight",
    "encoder.bn.bias",
    "head.0.weight",
    "head.0.bias",
    "head.2.weight",
    "head.2.bias",
];

/// Checks a list of names, and says in what way it differs.
#[track_caller]
pub fn expect_names(what: &str, actual: Vec<String>, expected: &[&str], order: &str) {
    let missed = expected.iter().find(|name| !actual.iter().any(|found| found == *name));
    let advice = match (actual.len().cmp(&expected.len()), missed) {
        (std::cmp::Ordering::Greater, _) => "some are doubled, or do not belong".into(),
        (std::cmp::Ordering::Less, Some(name)) => format!("some are missed, such as {name:?}"),
        (_, Some(name)) => {
            format!("{name:?} is misnamed: a name is the whole path, made by `join`")
        }
        _ => format!("they are out of order: {order}"),
    };
    value(what, actual).otherwise(advice).expect(expected);
}

pub fn modules_are_listed_parents_first() {
    let order = "each module is followed by its first child's whole subtree, then the next child's";
    let net = net(0);
    let paths = ["", "encoder", "encoder.fc", "encoder.bn", "head", "head.0", "head.1", "head.2"];
    expect_names("the list of modules", names(net.named_modules()), &paths, order);
    expect_names("the list for a lone layer", names(ReLU::new().named_modules()), &[""], order);
    let deep = sequential![sequential![sequential![ReLU::new()], Tanh::new()], Sigmoid::new()];
    let paths = ["", "0", "0.0", "0.0.0", "0.1", "1"];
    expect_names("the list for nested layers", names(deep.named_modules()), &paths, order);

    value("the number of children", net.children().len()).expect(2);
    value("the length of the head", net.head.len()).expect(3);
    value("whether head[1] is a ReLU", net.head[1].is::<ReLU>()).expect(true);
    let buffers = ["encoder.bn.running_mean", "encoder.bn.running_var"];
    expect_names("the list of buffers", names(net.named_buffers()), &buffers, order);
}

pub fn every_path_leads_to_its_module() {
    let net = net(0);
    let (encoder, head) = (&net.encoder, &net.head);
    let modules: [&dyn Module; 8] =
        [&net, encoder, &encoder.fc, &encoder.bn, head, &head[0], &head[1], &head[2]];
    for ((path, found), module) in net.named_modules().into_iter().zip(modules) {
        let same = std::ptr::eq(found.mode(), module.mode());
        value(format!("whether {path:?} comes with its own module"), same).expect(true);
    }

    let shared = Arc::new(ReLU::new());
    let twice: ModuleList<_> = [shared.clone(), shared].into_iter().collect();
    value("the paths in a list that holds one module twice", names(twice.named_modules()))
        .otherwise("every child is listed, even one that has been seen under another name")
        .expect(["", "0", "1"]);
}

pub fn parameters_are_named_in_order() {
    let order = "follow `named_modules`, with each module's own as `members()` lists them";
    let net = net(0);
    expect_names("the list of parameters", names(net.named_parameters()), &PARAMETERS, order);
    let own = names(net.encoder.fc.named_parameters());
    expect_names("the list for a lone Linear", own, &["weight", "bias"], order);
    let same = net.parameters()[1].is_same(&net.encoder.fc.weight);
    value("whether encoder.fc.weight is the layer's own parameter", same)
        .otherwise("list handles, made by `clone`: an optimizer would train a copy in vain")
        .expect(true);
}

pub fn a_tied_weight_is_counted_once() {
    let model = tied();
    value("the parameters, when 2.weight is 0.weight", names(model.named_parameters()))
        .otherwise("a tied parameter is listed once, under its first name, whatever lies between")
        .expect(["0.weight", "0.bias", "1.weight", "2.bias"]);
    value("the count of numbers", model.num_parameters()).expect(12);

    let values = Array::ones(&[2]);
    let (a, b) = (Parameter::new(values.clone()), Parameter::new(values));
    let list: ModuleList<_> = [a.clone(), b, a].into_iter().collect();
    value("the parameters of [a, b, a], where b has a's values", names(list.named_parameters()))
        .otherwise("tell parameters apart by `id()`: two with equal values are still two")
        .expect(["0", "1"]);
}

pub fn the_walk_sees_the_present_members() {
    let mut net = net(0);
    let bias = Parameter::new([1f32, 2.0, 3.0]);
    net.encoder.fc.bias = Some(bias.clone());
    net.encoder.fc.weight.set_requires_grad(false);
    value("the parameters, with a new bias and a frozen weight", names(net.named_parameters()))
        .otherwise("a frozen parameter is still a parameter")
        .expect(PARAMETERS);
    value("whether the new bias is listed", net.parameters()[2].is_same(&bias)).expect(true);
}

#[track_caller]
fn expect_mode(net: &crate::Net, training: bool, advice: &str) {
    let modules = net.named_modules().into_iter();
    let strays = modules.filter(|(_, module)| module.is_training() != training).collect();
    value(format!("the list of modules whose is_training() is not {training}"), names(strays))
        .otherwise(advice)
        .expect([""; 0]);
}

pub fn modes_reach_every_descendant() {
    let net = net(0);
    let advice = "the mode must be passed down to every descendant, and set on the root too";
    expect_mode(&net, true, "modules start in training");
    expect_mode(net.eval(), false, advice);
    expect_mode(net.train(), true, advice);
    expect_mode(net.eval().train().eval(), false, advice);
}

pub fn modes_are_set_whatever_they_were() {
    let net = net(0);
    let advice = "set each mode to `training`, whatever it or its parent's was before";
    net.encoder.bn.eval();
    value("whether a layer's parent is still training", net.encoder.is_training()).expect(true);
    expect_mode(net.train(), true, advice);
    net.eval().head[1].set_training(true);
    expect_mode(net.eval(), false, advice);
}

pub fn backward_reaches_every_parameter() {
    let net = net(0);
    let with_gradients =
        || names(net.named_parameters().into_iter().filter(|(_, x)| x.grad().is_some()).collect());
    net.forward(&random(1, &[6, 4]).to(DType::F32)).square().sum().backward();
    value("the list of parameters with a gradient", with_gradients())
        .otherwise("the graph is cut: use each parameter itself, not its `value()` or `detach()`")
        .expect(PARAMETERS);
    net.zero_grad();
    value("that list after zero_grad", with_gradients()).expect([""; 0]);
}

pub fn dtypes_convert_and_mix() {
    let net = net(0);
    let dtypes = || {
        let (parameters, buffers) = (net.parameters(), net.buffers());
        parameters.iter().map(|x| x.dtype()).chain(buffers.iter().map(|x| x.dtype())).collect()
    };
    let x = random(1, &[6, 4]);
    value("the dtype for an f32 input", net.forward(&x.to(DType::F32)).dtype()).expect(DType::F32);
    let mixed = net.forward(&x);
    value("the dtype for an f64 input to an f32 network", mixed.dtype()).expect(DType::F64);
    value::<Vec<_>>("the dtypes of the parameters and buffers", dtypes()).expect([DType::F32; 11]);
    net.to(DType::F64);
    value("those dtypes after to(F64)", dtypes()).expect([DType::F64; 11]);
    numbers("the output after to(F64)", net.forward(&x).to_vec::<f64>())
        .tolerance(1e-4)
        .expect(mixed.to_vec::<f64>());
}
