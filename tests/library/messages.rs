//! A mistake panics with the op and the shapes, and points at the caller's own line.

use std::cell::RefCell;
use std::sync::Once;

use forge::prelude::*;

use crate::pytorch::caught;

thread_local! {
    static LAST_PANIC: RefCell<String> = const { RefCell::new(String::new()) };
}

/// Says what is wrong with the way that `mistake`, written on `line`, panics.
fn complaint(expected: &str, line: u32, mistake: &dyn Fn()) -> Option<String> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |info| {
            LAST_PANIC.set(info.location().map(ToString::to_string).unwrap_or_default());
            usual(info);
        }));
    });
    let message = caught(mistake).err().unwrap_or("no panic".into());
    let place = LAST_PANIC.take();
    let right = message.contains(expected) && place.starts_with(&format!("{}:{line}:", file!()));
    (!right).then(|| format!("line {line}: {message}, at {place}"))
}

macro_rules! mistake {
    ($mistake:expr, $expected:literal) => {
        complaint($expected, line!(), &|| _ = $mistake)
    };
}

#[test]
#[rustfmt::skip] // Each mistake must stay on one line.
fn mistakes_are_named_at_the_callers_line() {
    let (x, y) = (&Tensor::zeros(&[2, 3]), &Tensor::zeros(&[4, 5]));
    let (w, labels) = (&Tensor::ones(&[2]).with_grad(), &Tensor::new([0i64, 3]));
    let (a, b, none) = (&x.value(), &y.value(), &Tensor::zeros(&[0]));
    let complaints = [
        mistake!(x + y, "add: cannot broadcast [2, 3] with [4, 5]"),
        mistake!(a / b, "div: cannot broadcast [2, 3] with [4, 5]"),
        mistake!(x.pow(y), "pow: cannot broadcast [2, 3] with [4, 5]"),
        mistake!(x.maximum(y), "maximum: cannot broadcast"),
        mistake!(x.gt(y), "gt: cannot broadcast [2, 3] with [4, 5]"),
        mistake!(x.clamp(b, 1), "clamp: cannot broadcast [2, 3] with [4, 5]"),
        mistake!(1 - x.gt(0), "sub: cannot subtract with bools"),
        mistake!(x.where_cond(x, x), "where: the mask is float32, not bool"),
        mistake!(x.masked_fill(&y.gt(0), 1), "masked_fill: cannot broadcast"),
        mistake!(x.matmul(y), "matmul: cannot multiply [2, 3] by [4, 5]: the inner sizes 3 and 4"),
        mistake!(x.reshape(&[4, -1]), "reshape: cannot turn [2, 3] into [4, -1]"),
        mistake!(x.reshape(&[1usize << 40, 1 << 40]), "reshape: cannot turn [2, 3]"),
        mistake!(x.permute(&[0, 0]), "permute: [0, 0] must name each dim of shape [2, 3]"),
        mistake!(x.transpose(0, 2), "transpose: dim 2 is out of range for shape [2, 3]"),
        mistake!(x.expand(&[4, 3]), "expand: cannot broadcast [2, 3] to [4, 3]"),
        mistake!(x.select(1, -4), "select: index -4 is out of range for dim 1"),
        mistake!(x.narrow(1, 2, 2), "narrow: 2..4 is out of range"),
        mistake!(x.chunk(2, 2), "chunk: dim 2 is out of range"),
        mistake!(x.unbind(2), "unbind: dim 2 is out of range"),
        mistake!(x.split_with_sizes(&[1, 1], 1), "split: sizes [1, 1] do not add up"),
        mistake!(Tensor::cat(&[x, y], 0), "cat: cannot join [2, 3] and [4, 5] along dim 0"),
        mistake!(Tensor::stack(&[x, y], 0), "stack: the shapes [2, 3] and [4, 5] differ"),
        mistake!(x.sum_dim([0, -2], false), "sum: dim 0 appears twice"),
        mistake!(x.var_dim(2, 1, false), "var: dim 2 is out of range"),
        mistake!(x.softmax(2), "softmax: dim 2 is out of range"),
        mistake!(labels.mean(), "mean: needs floats, not int64"),
        mistake!(none.max(), "max: there is nothing to choose from"),
        mistake!(x.index_select(1, labels), "index_select: index 3 is out of range"),
        mistake!(x.gather(0, labels), "gather: an index of shape [2] does not fit [2, 3]"),
        mistake!(x.gt(0).index_add(0, &labels.sign(), x), "index_add: cannot add to bools"),
        mistake!(x.item::<f32>(), "item: needs exactly one element, not [2, 3]"),
        mistake!(x.get::<f32>(&[2, 0]), "get: index [2, 0] is out of range"),
        mistake!(x.copy_(y), "copy_: cannot broadcast [4, 5] to [2, 3]"),
        mistake!(labels.add_(0.5), "+=: the result is float32 [2], which does not fit in int64"),
        mistake!(Tensor::from_vec(vec![1.0], &[2]), "from_vec: 1 values do not fill shape [2]"),
        mistake!(Tensor::zeros(&[1 << 40, 1 << 40]), "has too many elements"),
        mistake!(w.fill_(0), "fill_: cannot change a leaf that requires a gradient"),
        mistake!((w * 2).backward(), "backward: the root is [2], not one number"),
        mistake!(x.sum().backward(), "backward: the tensor does not require a gradient"),
        mistake!(labels.detach().with_grad(), "requires_grad: needs floats"),
        mistake!(Linear::new(4, 2).forward(x), "cannot multiply [2, 3] by [4, 2]"),
        mistake!(sequential![Linear::new(4, 2)].forward(x), "cannot multiply [2, 3] by [4, 2]"),
        mistake!(BatchNorm1d::new(3).forward(&x.slice(0, ..1)), "more than one value per channel"),
        mistake!(Conv2d::new(3, 1, 1).forward(&x.unsqueeze(0)), "does not fit the 1 channels"),
        mistake!(Dropout::new(1.5), "dropout: p is a chance"),
        mistake!(cross_entropy(x, labels), "cross_entropy: target 3 is out of range for 3 classes"),
        mistake!(mse_loss(&w.unsqueeze(1), w), "mse_loss: the input is [2, 1] but the target is [2]"),
        mistake!(DataLoader::from_arrays(x, y, 1), "inputs [2, 3] and labels [4, 5] must have"),
    ];
    let complaints: Vec<_> = complaints.into_iter().flatten().collect();
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
}
