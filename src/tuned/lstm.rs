//! An LSTM's loop over time as one op.
//!
//! The weights are packed once for all the steps, and their gradient is one product at the end.
//! Sequences do not affect each other, so each thread takes some of them from start to finish.

use super::linear::{matrix, product};
use super::op::{all_f32, fused};
use super::pointwise::sigmoid;
use crate::array::Array;
use crate::autograd::{Keep, Tensor};
use crate::kernel::buffer::Buffer;
use crate::kernel::gemm::pack::Panels;
use crate::kernel::gemm::tile::{Left, Row, Run, multiply};
use crate::kernel::gemm::{Matrix, MatrixMut, Write};
use crate::kernel::math::tanh;
use crate::kernel::parallel;
use crate::kernel::vector::{Vector, compiled_for, with_vector};
use crate::nn::{Recurrence, Step};

/// `from_inputs` is `[time, batch, 4 hidden]`.
#[track_caller]
pub(crate) fn lstm(
    recurrence: Recurrence,
    from_inputs: &Tensor,
    first_state: &[Tensor],
) -> Option<(Tensor, Vec<Tensor>)> {
    let Recurrence { step, weight, bias, padding, reverse } = recurrence;
    let (Step::Lstm, [hidden, cell]) = (step, first_state) else { return None };
    let (time, batch, width) = (from_inputs.size(0), from_inputs.size(1), hidden.size(1));
    let bias = &bias.cloned().unwrap_or_else(|| Tensor::zeros(&[4 * width]));
    let fits = weight.shape() == [4 * width, width]
        && bias.shape() == [4 * width]
        && from_inputs.size(2) == 4 * width;
    // Packing the weights for one step or two would cost more than it saves.
    if !fits || time < 3 || !all_f32([from_inputs, weight, bias, hidden, cell]) {
        return None;
    }
    let padded = padding.map_or_else(|| vec![false; time * batch], Tensor::to_vec);
    let lstm = Lstm { time, batch, width, reverse, padded };
    let arrays = [from_inputs, weight, bias, hidden, cell].map(|x| x.value().contiguous());
    let (states, steps) = with_vector!(V => lstm.forward::<V>(&arrays));

    let padding = padding.cloned();
    let plain = move |[from_inputs, weight, bias, hidden, cell, _]: &[Tensor; 6]| {
        let recurrence =
            Recurrence { step, weight, bias: Some(bias), padding: padding.as_ref(), reverse };
        let (outputs, state) = recurrence.run(from_inputs, &[hidden.clone(), cell.clone()]);
        Tensor::cat(&[outputs, Tensor::stack(&state, 0)], 0)
    };
    let inputs = [from_inputs, weight, bias, hidden, cell, &steps.into()];
    let states = fused("lstm", states, inputs, Keep::Inputs, plain, move |grad, ctx| {
        let (weight, steps) = (ctx.input(1).value(), ctx.input(5).value());
        let (by_gates, by_state) = with_vector!(V => lstm.backward::<V>(&weight, steps.values(), grad.contiguous().values()));
        let all_gates = by_gates.reshaped(&[batch * time, 4 * width]);
        let hiddens =
            Matrix::strided(&steps.values()[4 * width..], [batch * time, width], [6 * width, 1]);
        [
            Some(by_gates.transpose(0, 1).contiguous()),
            ctx.needs(1).then(|| product(matrix(&all_gates).t(), hiddens, &[], weight.shape())),
            ctx.needs(2).then(|| all_gates.sum_over(&[0], false)),
            Some(by_state.select(1, 0).contiguous()),
            Some(by_state.select(1, 1).contiguous()),
            None,
        ]
    });
    Some((states.narrow(0, 0, time), vec![states.select(0, time), states.select(0, time + 1)]))
}

struct Lstm {
    time: usize,
    batch: usize,
    /// Of the hidden state.
    width: usize,
    reverse: bool,
    /// `[time, batch]`.
    padded: Vec<bool>,
}

impl Lstm {
    /// `[time + 2, batch, width]`: each step's output, and then the last hidden and cell states.
    /// And for backward `[batch, time, 6, width]`: each step's gates, and the state before it.
    fn forward<V: Vector>(
        &self,
        [from_inputs, weight, bias, hidden, cell]: &[Array; 5],
    ) -> (Array, Array) {
        let (&Lstm { time, batch, width, .. }, per_task) = (self, self.sequences_per_task());
        let weight = PackedWeight::new::<V>(matrix(weight).t());
        let mut outputs = Buffer::<f32>::dirty(batch * (time + 2) * width);
        let mut steps = Buffer::<f32>::dirty(batch * time * 6 * width);
        let parts = outputs
            .chunks_mut(per_task * (time + 2) * width)
            .zip(steps.chunks_mut(per_task * time * 6 * width));
        parallel::for_each_part(parts, &|task, (outputs, steps)| {
            let (first, count, apart) =
                (task * per_task, steps.len() / (time * 6 * width), (time + 2) * width);
            for (i, outputs) in (first..).zip(outputs.chunks_mut(apart)) {
                for (to, from) in outputs[time * width..].chunks_mut(width).zip([hidden, cell]) {
                    to.copy_from_slice(&from.values()[i * width..][..width]);
                }
            }
            for t in self.order() {
                let hiddens = Matrix::strided(&outputs[time * width..], [count, width], [apart, 1]);
                let gates = MatrixMut::strided(
                    &mut steps[t * 6 * width..],
                    count,
                    4 * width,
                    time * 6 * width,
                );
                weight.multiply::<V>(hiddens, bias.values(), gates, Write::Over);
                compiled_for!(V => for (i, outputs) in outputs.chunks_mut(apart).enumerate() {
                    let (outputs, state) = outputs.split_at_mut(time * width);
                    let (gates, before) = steps[(i * time + t) * 6 * width..][..6 * width].split_at_mut(4 * width);
                    let (place, output) = (t * batch + first + i, &mut outputs[t * width..][..width]);
                    before.copy_from_slice(state);
                    if self.padded[place] {
                        output.fill(0.0);
                    } else {
                        step(&from_inputs.values()[place * 4 * width..], gates, state);
                        output.copy_from_slice(&state[..width]);
                    }
                });
            }
        });
        let outputs =
            Array::from_buffer(outputs, &[batch, time + 2, width]).transpose(0, 1).contiguous();
        (outputs, Array::from_buffer(steps, &[batch, time, 6, width]))
    }

    /// The gradients of the gates' inputs, `[batch, time, 4 width]`, and of the first state,
    /// `[batch, 2, width]`. `grad` has the shape of `forward`'s first result.
    fn backward<V: Vector>(&self, weight: &Array, steps: &[f32], grad: &[f32]) -> (Array, Array) {
        let (&Lstm { time, batch, width, .. }, per_task) = (self, self.sequences_per_task());
        let weight = PackedWeight::new::<V>(matrix(weight));
        let grad_at = |t: usize, sequence: usize| &grad[(t * batch + sequence) * width..][..width];
        let (mut by_gates, mut by_state) =
            (Buffer::<f32>::dirty(batch * time * 4 * width), Buffer::dirty(batch * 2 * width));
        let parts = by_gates
            .chunks_mut(per_task * time * 4 * width)
            .zip(by_state.chunks_mut(per_task * 2 * width));
        parallel::for_each_part(parts, &|task, (by_gates, by_state)| {
            let (first, count) = (task * per_task, by_state.len() / (2 * width));
            for (i, part) in by_state.chunks_mut(width).enumerate() {
                part.copy_from_slice(grad_at(time + i % 2, first + i / 2));
            }
            for t in self.order().rev() {
                compiled_for!(V => for (i, by_state) in by_state.chunks_mut(2 * width).enumerate() {
                    let by_gates = &mut by_gates[(i * time + t) * 4 * width..][..4 * width];
                    if self.padded[t * batch + first + i] {
                        by_gates.fill(0.0);
                    } else {
                        let saved = &steps[((first + i) * time + t) * 6 * width..];
                        step_backward(saved, grad_at(t, first + i), by_state, by_gates);
                    }
                });
                let by_gates = Matrix::strided(
                    &by_gates[t * 4 * width..],
                    [count, 4 * width],
                    [time * 4 * width, 1],
                );
                weight.multiply::<V>(
                    by_gates,
                    &[],
                    MatrixMut::strided(by_state, count, width, 2 * width),
                    Write::Add,
                );
            }
        });
        (
            Array::from_buffer(by_gates, &[batch, time, 4 * width]),
            Array::from_buffer(by_state, &[batch, 2, width]),
        )
    }

    fn order(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.time).map(|i| if self.reverse { self.time - 1 - i } else { i })
    }

    fn sequences_per_task(&self) -> usize {
        self.batch.div_ceil(parallel::threads()).min(48)
    }
}

/// `values` cut into `N` parts of `width`.
#[inline(always)]
fn parts<const N: usize>(values: &mut [f32], width: usize) -> [&mut [f32]; N] {
    let mut parts = values.chunks_exact_mut(width);
    std::array::from_fn(|_| &mut parts.next().expect("there are N parts")[..width])
}

/// Turns `gates` from the hidden state's share into the four gates, and moves `state` on.
#[inline(always)]
fn step(from_input: &[f32], gates: &mut [f32], state: &mut [f32]) {
    let width = state.len() / 2;
    for (gate, from_input) in gates.iter_mut().zip(from_input) {
        *gate += from_input;
    }
    let ([input, forget, candidate, output], [hidden, cell]) =
        (parts(gates, width), parts(state, width));
    for j in 0..width {
        (input[j], forget[j], output[j]) =
            (sigmoid(input[j]), sigmoid(forget[j]), sigmoid(output[j]));
        candidate[j] = tanh(candidate[j]);
        cell[j] = forget[j] * cell[j] + input[j] * candidate[j];
        hidden[j] = output[j] * tanh(cell[j]);
    }
}

/// Takes `by_state` back through one step, but for the share of the hidden state, which it clears.
#[inline(always)]
fn step_backward(saved: &[f32], by_output: &[f32], by_state: &mut [f32], by_gates: &mut [f32]) {
    let width = by_output.len();
    let [input, forget, candidate, output, _, cell_before] =
        std::array::from_fn(|k| &saved[k * width..][..width]);
    let ([by_input, by_forget, by_candidate, by_gate], [by_hidden, by_cell]) =
        (parts(by_gates, width), parts(by_state, width));
    for j in 0..width {
        let (i, f, g, o, before) = (input[j], forget[j], candidate[j], output[j], cell_before[j]);
        let (squashed, dh) = (tanh(f * before + i * g), by_hidden[j] + by_output[j]);
        let dc = by_cell[j] + dh * o * (1.0 - squashed * squashed);
        by_input[j] = dc * g * i * (1.0 - i);
        by_forget[j] = dc * before * f * (1.0 - f);
        by_candidate[j] = dc * i * (1.0 - g * g);
        by_gate[j] = dh * squashed * o * (1.0 - o);
        (by_hidden[j], by_cell[j]) = (0.0, dc * f);
    }
}

/// The right side of many products.
struct PackedWeight(Buffer<f32>);

impl PackedWeight {
    fn new<V: Vector>(b: Matrix<f32>) -> Self {
        let (mut packed, width) =
            (Buffer::dirty(Panels::<V>::size(b.rows, b.cols)), Panels::<V>::WIDTH);
        parallel::for_each_part(packed.chunks_mut(b.rows * width), &|i, panel| {
            Panels::<V>::pack(b.block(0..b.rows, i * width..b.cols.min((i + 1) * width)), panel);
        });
        Self(packed)
    }

    /// A panel at a time, so that each is fetched once for all the rows.
    fn multiply<V: Vector>(
        &self,
        a: Matrix<f32>,
        bias: &[f32],
        mut c: MatrixMut<f32>,
        write: Write,
    ) {
        let rows: Vec<_> =
            (0..a.rows).map(|i| Row { start: i * a.row_stride, output: i }).collect();
        let left = Left {
            data: a.data,
            rows: &rows,
            runs: &[Run { offset: 0, first: 0, len: a.cols }],
            step: 1,
        };
        for first in (0..c.shape()[1]).step_by(Panels::<V>::WIDTH) {
            let cols = first..c.shape()[1].min(first + Panels::<V>::WIDTH);
            let panel = Panels::<V>::new(&self.0[first * a.cols..], a.cols, cols.len());
            multiply(
                left,
                panel,
                bias.get(first..).unwrap_or_default(),
                &mut c.block(0..a.rows, cols),
                write,
            );
        }
    }
}
