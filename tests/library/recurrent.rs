//! RNN, GRU and LSTM, and their cells.

use forge::nn::{GRU, GRUCell, LSTM, LSTMCell, RNN, RNNCell};
use forge::prelude::*;

use crate::pytorch::{PyTorch, caught, each, filled, floats, pattern};

#[test]
fn cells_match_pytorch() {
    let pytorch = &mut PyTorch::answers("cells");
    let inputs = [
        floats(&[&[2, 3], &[2, 4], &[2, 4]]),
        floats(&[&[3], &[4], &[4]]),
        floats(&[&[2, 3], &[1, 4], &[1, 4]]),
        floats(&[&[2, 2], &[2, 4], &[2, 4]]),
    ];
    let plain: [(_, fn() -> _); 2] = [
        ("nn.RNNCell(3, 4)", || RNNCell::new(3, 4)),
        ("nn.RNNCell(3, 4, False, 'relu')", || RNNCell::new(3, 4).without_bias().relu()),
    ];
    for cell in plain {
        pytorch.module(cell, ("m(a, b)", |m, x| m.forward(&x[0], Some(&x[1]))), &inputs);
    }
    let gru = ("nn.GRUCell(3, 4)", || GRUCell::new(3, 4));
    pytorch.module(gru, ("m(a, b)", |m, x| m.forward(&x[0], Some(&x[1]))), &inputs);
    let lstm = ("nn.LSTMCell(3, 4)", || LSTMCell::new(3, 4));
    let forward =
        |m: &LSTMCell, x: &[Tensor]| m.forward(&x[0], Some(&(x[1].clone(), x[2].clone())));
    pytorch.module(lstm, ("m(a, (b, c))", forward), &inputs);
    pytorch.module(lstm, ("m(a)", |m, x| m.forward(&x[0], None)), &inputs);
}

fn listed((y, (hidden, cell)): (Tensor, (Tensor, Tensor))) -> Vec<Tensor> {
    vec![y, hidden, cell]
}

fn deep_lstm() -> LSTM {
    LSTM::new(3, 2).num_layers(2).bidirectional(true).batch_first(true)
}

const DEEP_LSTM: &str = "nn.LSTM(3, 2, 2, batch_first=True, bidirectional=True)";

#[test]
fn recurrent_layers_match_pytorch() {
    let pytorch = &mut PyTorch::answers("recurrent");
    let sequences = each(&[&[4, 2, 3], &[4, 3], &[1, 1, 3], &[0, 2, 3], &[4, 2, 2], &[3]]);
    let plain: [(_, fn() -> _); 2] = [
        ("nn.RNN(3, 2)", || RNN::new(3, 2)),
        ("nn.RNN(3, 2, 2, 'relu', False)", || RNN::new(3, 2).relu().without_bias().num_layers(2)),
    ];
    for layer in plain {
        pytorch.module(layer, ("m(a)", |m, x| m.forward(&x[0], None)), &sequences[..4]);
    }
    // A chance of 1 shows where the dropout is: between the layers, and not after the last.
    let gru = ("nn.GRU(3, 2, 2, dropout=1.0)", || GRU::new(3, 2).num_layers(2).dropout(1.0));
    pytorch.module(gru, ("m(a)", |m, x| m.forward(&x[0], None)), &sequences[..2]);
    pytorch.module(gru, ("m.eval()(a)", |m, x| m.eval().forward(&x[0], None)), &sequences[..2]);
    let lstm = ("nn.LSTM(3, 2)", || LSTM::new(3, 2));
    let code = "y, (h, c) = m(a); y, h, c";
    pytorch.module(lstm, (code, |m, x| listed(m.forward(&x[0], None))), &sequences);

    let with_state = [
        floats(&[&[3, 5, 3], &[4, 3, 2], &[4, 3, 2]]),
        floats(&[&[5, 3], &[4, 2], &[4, 2]]),
        floats(&[&[3, 5, 3], &[4, 1, 2], &[4, 1, 2]]),
    ];
    let forward =
        |m: &LSTM, x: &[Tensor]| listed(m.forward(&x[0], Some(&(x[1].clone(), x[2].clone()))));
    let code = "y, (h, c) = m(a, (b, c)); y, h, c";
    pytorch.module((DEEP_LSTM, || deep_lstm().deep_copy().unwrap()), (code, forward), &with_state);
    let m = filled(LSTM::new(2, 2), DType::F64);
    pytorch
        .differentiates(code, &floats(&[&[3, 1, 2], &[1, 1, 2], &[1, 1, 2]]), &|x| forward(&m, x));
}

#[test]
fn padded_batches_match_packed_ones_in_pytorch() {
    let pytorch = &mut PyTorch::answers("recurrent_padded");
    let code = "R = nn.utils.rnn; y, (h, c) = m(R.pack_padded_sequence(a, [2, 4, 1], True, False), \
                (b, c)); R.pad_packed_sequence(y, True, total_length=5)[0], h, c";
    let forward = |m: &LSTM, x: &[Tensor]| {
        listed(m.forward_padded(&x[0], &[2, 4, 1], Some(&(x[1].clone(), x[2].clone()))))
    };
    let mut inputs = floats(&[&[3, 5, 3], &[4, 3, 2], &[4, 3, 2]]);
    inputs[0].set(&[0, 3, 1], f64::NAN);
    pytorch.module((DEEP_LSTM, deep_lstm), (code, forward), &[inputs]);

    let code = "R = nn.utils.rnn; y, h = m(R.pack_padded_sequence(a, [3, 1])); \
                R.pad_packed_sequence(y)[0], h";
    let gru = ("nn.GRU(3, 2, bidirectional=True)", || GRU::new(3, 2).bidirectional(true));
    let inputs = each(&[&[3, 2, 3]]);
    pytorch.module(gru, (code, |m, x| m.forward_padded(&x[0], &[3, 1], None)), &inputs);
    let rnn = ("nn.RNN(3, 2)", || RNN::new(3, 2));
    pytorch.module(rnn, (code, |m, x| m.forward_padded(&x[0], &[3, 1], None)), &inputs);
}

#[test]
fn parameters_have_the_order_and_the_bound_that_optimizers_expect() {
    manual_seed(0);
    let lstm = LSTM::new(3, 25).num_layers(2).bidirectional(true);
    let names: Vec<_> = lstm.named_parameters().into_iter().map(|(name, _)| name).collect();
    let first =
        ["weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0", "weight_ih_l0_reverse"];
    assert_eq!((&names[..5], &*names[8]), (&first.map(String::from)[..], "weight_ih_l1"));
    for parameter in lstm.parameters() {
        assert!((0.18..=0.2).contains(&parameter.abs().max().item::<f64>()));
    }
    assert!(lstm.summary().contains("LSTM"));

    let x = Tensor::new(pattern(0, &[4, 2, 3]));
    let fault = caught(|| lstm.forward_padded(&x, &[4, 5], None)).unwrap_err();
    assert!(fault.contains("LSTM: a batch of 2 needs that many lengths, of at most 4"), "{fault}");
}
