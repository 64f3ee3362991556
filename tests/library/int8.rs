//! Weights in int8.

use forge::autograd::grad;
use forge::models::{Gpt, GptConfig};
use forge::nn::quantize_int8;
use forge::prelude::*;

use crate::pytorch::{PyTorch, each, filled, indices, pattern};

#[test]
fn int8_layers_match_pytorch_on_rounded_weights() {
    const ROUND: &str = "w = m.weight.detach().float(); s = w.abs().amax(1, True) / 127; \
                         w = (w / s).round() * s; ";
    let pytorch = &mut PyTorch::answers("int8");
    let forward = |m: &Linear, x: &[Tensor]| {
        let mut m = m.deep_copy().unwrap();
        quantize_int8(&mut m).unwrap();
        m.forward(&x[0].to(DType::F32)).to(DType::F32).detach()
    };
    let code = format!("{ROUND}F.linear(a.float(), w, m.bias.float()).detach()");
    let rows = each(&[&[2, 3, 37], &[37], &[0, 37], &[2, 36]]);
    pytorch.module(("nn.Linear(37, 5)", || Linear::new(37, 5)), (&code, forward), &rows);

    let look_up = |m: &Embedding, x: &[Tensor]| {
        let mut m = m.deep_copy().unwrap();
        quantize_int8(&mut m).unwrap();
        m.forward(&x[0])
    };
    let ids = [vec![indices(4, &[2, 3])], vec![indices(4, &[])], vec![[4i64].into()]];
    let code = format!("{ROUND}F.embedding(a, w)");
    pytorch.module(("nn.Embedding(4, 3)", || Embedding::new(4, 3)), (&code, look_up), &ids);
}

#[test]
fn gradients_pass_through_int8_attention() {
    let mut layer = filled(MultiheadAttention::new(6, 2), DType::F32);
    let x = Tensor::new(pattern(0, &[2, 3, 6]).to(DType::F32)).with_grad();
    let slope = |layer: &MultiheadAttention| {
        grad(&layer.forward(&x, &x, &x, &AttentionMask::causal()).sum(), &[&x]).remove(0)
    };
    let exact = slope(&layer);
    quantize_int8(&mut layer).unwrap();
    assert_eq!(layer.num_parameters(), 18 + 6, "only the biases are left");
    assert!(slope(&layer).allclose(&exact, 0.0, 0.03));
}

#[test]
fn zero_rows_stay_zero_and_nan_is_not_hidden() {
    let mut layer = Linear::new(2, 3).without_bias();
    layer.weight = Parameter::new([[0.0f32, 0.0], [f32::NAN, 1.0], [-254.0, 100.0]]);
    quantize_int8(&mut layer).unwrap();
    let y = layer.forward(&Tensor::ones(&[2])).to_vec::<f32>();
    assert!(y[0] == 0.0 && y[1].is_nan() && y[2] == -154.0, "{y:?}");
}

#[test]
fn tied_weights_are_kept_once() {
    let (table, mut head) = (Embedding::new(8, 16), Linear::new(16, 8).without_bias());
    head.weight = table.weight.clone();
    let mut net = sequential![table, head];
    quantize_int8(&mut net).unwrap();
    let sizes: Vec<_> = net.buffers().iter().map(|buffer| buffer.numel()).collect();
    assert_eq!(sizes, [8 * 16 / 8, 8], "eight values in each i64, and a scale for each row");
}

#[test]
fn a_quantised_gpt_is_close_and_its_state_loads_only_into_another() {
    manual_seed(0);
    let config = r#"{"vocab_size": 30, "n_positions": 8, "n_embd": 16, "n_layer": 2, "n_head": 2}"#;
    let new = || Gpt::new(&GptConfig::from_json(config).unwrap()).unwrap();
    let (mut model, mut other, ids) = (new(), new(), Tensor::new([[3i64, 1, 4, 1, 5]]));
    let exact = model.eval().forward(&ids);
    quantize_int8(&mut model).unwrap();
    quantize_int8(&mut model).unwrap();
    let rounded = model.forward(&ids);
    assert!(rounded.allclose(&exact, 0.0, 0.01) && rounded.value() != exact.value());

    assert!(other.load_state_dict(&model.state_dict()).is_err());
    assert!(model.load_state_dict(&other.state_dict()).is_err());
    quantize_int8(&mut other).unwrap();
    other.load_state_dict(&model.state_dict()).unwrap();
    assert_eq!(other.eval().forward(&ids).value(), rounded.value());
}
