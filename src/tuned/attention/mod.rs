//! Attention a block of queries at a time, so that its memory is linear in the context.
//!
//! Forward keeps only each query's softmax constants. Backward computes the weights again, a block
//! at a time, and draws dropout's random values again too: the very ones of the plain path.

mod block;
mod softmax;

use std::ops::Range;

use block::Block;
use softmax::{Softmax, softmax_backward, softmax_in_place};

use super::layout::{defer, strided};
use super::op::{all_f32, fused};
use crate::array::shape::{self, Dims};
use crate::array::{Array, DType, Matrices, UniformDraw, default_generator};
use crate::autograd::{Keep, Tensor};
use crate::kernel::buffer::{Buffer, Scratch};
use crate::kernel::gemm::{Matrix, MatrixMut, Write, gemm};
use crate::kernel::vector::{compiled_for, with_vector};
use crate::kernel::{lanes, parallel};
use crate::nn::{self, AttentionMask};

/// Backward takes the keys in blocks of this many.
const KEYS: usize = 256;

/// The last two dims of the three inputs fit each other. Only the plain path has weights to record.
#[track_caller]
pub(crate) fn attention(
    query: &Tensor,
    key: &Tensor,
    value: &Tensor,
    mask: &AttentionMask,
    dropout_p: f64,
    recording: bool,
) -> Option<Tensor> {
    let (batch, queries, keys) = (&query.shape()[..query.ndim() - 2], query.size(-2), key.size(-2));
    let stretches = |shape: &[usize], to: &[usize]| {
        shape::broadcast_shapes(shape, to).is_some_and(|both| *both == *to)
    };
    let scores: Dims = batch.iter().copied().chain([queries, keys]).collect();
    let covered = all_f32([query, key, value])
        && [key, value].iter().all(|x| stretches(&x.shape()[..x.ndim() - 2], batch))
        && mask.bias.as_ref().is_none_or(|bias| {
            bias.dtype() == DType::F32 && !bias.requires_grad() && stretches(bias.shape(), &scores)
        })
        && (0.0..1.0).contains(&dropout_p);
    if !covered || recording {
        return None;
    }
    let generator_before = default_generator().state();
    let problem = Problem {
        batch: shape::copied(batch),
        queries,
        keys,
        scale: 1.0 / (query.size(-1) as f32).sqrt(),
        first_position: mask.causal_offset(queries, keys),
        bias: mask.bias.as_ref().map(|bias| bias.value().expanded("attention", &scores)),
        dropout: (dropout_p > 0.0).then(|| (dropout_p, UniformDraw::new(&default_generator()))),
        interleaved: if query.value().is_contiguous() { 1 } else { batch.iter().skip(1).product() },
    };
    let (output, softmax) = problem.forward([query, key, value].map(Tensor::value));

    let mask = mask.clone();
    let plain = move |[query, key, value]: &[Tensor; 3]| {
        let now = default_generator().state();
        default_generator().set_state(generator_before);
        let output = nn::scaled_dot_product_attention(query, key, value, &mask, dropout_p);
        default_generator().set_state(now);
        output
    };
    Some(fused("attention", output, [query, key, value], Keep::All, plain, move |grad, ctx| {
        let inputs = [0, 1, 2].map(|i| ctx.input(i).value());
        problem.backward(inputs, ctx.output().value(), grad, &softmax).map(Some)
    }))
}

/// Everything about one call but its three inputs. A *head* is one matrix of the batch.
struct Problem {
    batch: Dims,
    queries: usize,
    keys: usize,
    scale: f32,
    /// Under a causal mask, the position of query 0.
    first_position: Option<usize>,
    /// `[.., queries, keys]`, broadcast.
    bias: Option<Array>,
    dropout: Option<(f64, UniformDraw)>,
    /// How many heads lie side by side in each row of a result, as `split_heads` left the queries.
    /// Merging the heads again then copies nothing.
    interleaved: usize,
}

impl Problem {
    fn forward(&self, inputs: [Array; 3]) -> (Array, Vec<Softmax>) {
        let ([query, key, value], block) = (inputs.map(|x| strided(&x)), self.block());
        let (width, [query, key, value]) =
            (value.size(-1), [&query, &key, &value].map(|x| Matrices::new(x, &self.batch)));
        let mut output = Buffer::dirty(self.heads() * self.queries * width);
        let mut softmax = vec![Softmax::default(); self.heads() * self.queries];
        let mut tasks = Vec::new();
        let heads =
            self.split(&mut output, self.queries, width).zip(softmax.chunks_mut(self.queries));
        for (head, (output, softmax)) in heads.enumerate() {
            let blocks =
                output.into_blocks([block, width]).into_iter().zip(softmax.chunks_mut(block));
            tasks.extend(
                blocks.map(|(([first, _], output), softmax)| (head, first, output, softmax)),
            );
        }
        parallel::for_each_part(tasks.into_iter(), &|_, (head, first, output, softmax)| {
            let rows = first..first + softmax.len();
            let seen = self.visible(rows.end - 1);
            let (mut weights, dropout) =
                (Block::new(rows.len(), seen), self.dropout_factors(head, rows.clone()));
            gemm(
                part(query.get(head), rows.clone()),
                part(key.get(head), 0..seen).t(),
                weights.matrix_mut(),
                Write::Over,
            );
            let bias = self.bias(head);
            with_vector!(V => compiled_for!(V => for (i, softmax) in softmax.iter_mut().enumerate() {
                let row = self.scores(weights.row(i), first + i, 0, bias);
                *softmax = softmax_in_place(row);
                if let Some(factors) = &dropout {
                    row.iter_mut().zip(&factors[i * self.keys..]).for_each(|(weight, factor)| *weight *= factor);
                }
            }));
            gemm(weights.matrix(), part(value.get(head), 0..seen), output, Write::Over);
        });
        (self.join(output, self.queries, width), softmax)
    }

    /// The gradients of the three inputs, each with the whole batch shape.
    fn backward(
        &self,
        [query, key, value]: [Array; 3],
        output: Array,
        grad: Array,
        softmax: &[Softmax],
    ) -> [Array; 3] {
        let shapes = [
            (self.queries, query.size(-1)),
            (self.keys, key.size(-1)),
            (self.keys, value.size(-1)),
        ];
        let arrays = [query, key, value, output, grad].map(|x| with_contiguous_rows(&x));
        let matrices = arrays.each_ref().map(|x| Matrices::new(x, &self.batch));
        let mut grads = shapes.map(|(rows, width)| Buffer::dirty(self.heads() * rows * width));
        let [by_query, by_key, by_value] = &mut grads;
        let by_query = self.split(by_query, shapes[0].0, shapes[0].1);
        let (by_key, by_value) = (
            self.split(by_key, self.keys, shapes[1].1),
            self.split(by_value, self.keys, shapes[2].1),
        );
        parallel::for_each_part(by_query.zip(by_key).zip(by_value), &|head,
                                                                      (
            (by_query, by_key),
            by_value,
        )| {
            let softmax = &softmax[head * self.queries..];
            self.head_backward(
                head,
                matrices.each_ref().map(|x| x.get(head)),
                softmax,
                [by_query, by_key, by_value],
            );
        });
        let mut shapes = shapes.into_iter();
        grads.map(|grad| {
            shapes.next().map(|(rows, width)| self.join(grad, rows, width)).expect("one shape each")
        })
    }

    fn head_backward(
        &self,
        head: usize,
        matrices: [Matrix<f32>; 5],
        softmax: &[Softmax],
        mut grads: [MatrixMut<f32>; 3],
    ) {
        let ([query, key, value, output, grad], bias) = (matrices, self.bias(head));
        for grad in &mut grads {
            (0..grad.shape()[0]).for_each(|i| grad.row(i).fill(0.0));
        }
        let [by_query, by_key, by_value] = &mut grads;
        for first in (0..self.queries).step_by(self.block()) {
            let rows = first..self.queries.min(first + self.block());
            let (query, grad, output) =
                (part(query, rows.clone()), part(grad, rows.clone()), part(output, rows.clone()));
            // Softmax's rule needs Σ weight × its gradient over all keys, which is output · grad.
            let means: Vec<f32> =
                (0..rows.len()).map(|i| lanes::dot(row(output, i), row(grad, i))).collect();
            let (seen, dropout) =
                (self.visible(rows.end - 1), self.dropout_factors(head, rows.clone()));
            for keys in (0..seen).step_by(KEYS).map(|key| key..seen.min(key + KEYS)) {
                let (key, value) = (part(key, keys.clone()), part(value, keys.clone()));
                let (mut weights, mut by_scores) =
                    (Block::new(rows.len(), keys.len()), Block::new(rows.len(), keys.len()));
                gemm(query, key.t(), weights.matrix_mut(), Write::Over);
                gemm(grad, value.t(), by_scores.matrix_mut(), Write::Over);
                with_vector!(V => compiled_for!(V => for (i, &mean) in means.iter().enumerate() {
                    let weights = self.scores(weights.row(i), first + i, keys.start, bias);
                    let (by_scores, hidden) = by_scores.row(i).split_at_mut(weights.len());
                    hidden.fill(0.0);
                    let factors = dropout.as_ref().map(|factors| &factors[i * self.keys + keys.start..]);
                    softmax_backward(weights, by_scores, softmax[first + i], mean, self.scale, factors);
                }));
                gemm(
                    weights.matrix().t(),
                    grad,
                    by_value.block(keys.clone(), 0..grad.cols),
                    Write::Add,
                );
                gemm(by_scores.matrix().t(), query, by_key.block(keys, 0..query.cols), Write::Add);
                gemm(
                    by_scores.matrix(),
                    key,
                    by_query.block(rows.clone(), 0..key.cols),
                    Write::Add,
                );
            }
        }
    }

    /// Turns one query's dot products, with the keys from `first_key` on, into scores. Those that
    /// the causal mask hides become weights of 0, and the others are returned.
    #[inline(always)]
    fn scores<'a>(
        &self,
        row: &'a mut [f32],
        query: usize,
        first_key: usize,
        bias: Option<Matrix<f32>>,
    ) -> &'a mut [f32] {
        let (row, hidden) =
            row.split_at_mut(self.visible(query).saturating_sub(first_key).min(row.len()));
        hidden.fill(0.0);
        match bias {
            None => row.iter_mut().for_each(|x| *x *= self.scale),
            Some(bias) if bias.col_stride == 1 => {
                let bias = &bias.data[query * bias.row_stride + first_key..];
                row.iter_mut().zip(bias).for_each(|(x, bias)| *x = *x * self.scale + bias);
            }
            Some(bias) => (first_key..)
                .zip(&mut *row)
                .for_each(|(key, x)| *x = *x * self.scale + bias.at(query, key)),
        }
        row
    }

    /// How many keys the causal mask lets `query` see.
    #[inline(always)]
    fn visible(&self, query: usize) -> usize {
        self.first_position.map_or(self.keys, |first| (first + query + 1).min(self.keys))
    }

    /// The queries of a block. Under a causal mask, a taller one would compute more hidden scores.
    fn block(&self) -> usize {
        if self.first_position.is_some() { (self.keys / 6).clamp(32, 96) / 16 * 16 } else { 96 }
    }

    fn heads(&self) -> usize {
        self.batch.iter().product()
    }

    fn bias(&self, head: usize) -> Option<Matrix<'_, f32>> {
        self.bias.as_ref().map(|bias| Matrices::new(bias, &self.batch).get(head))
    }

    /// What dropout multiplies the weights of these queries by: `[rows, keys]`.
    fn dropout_factors(&self, head: usize, rows: Range<usize>) -> Option<Scratch> {
        let (p, draw) = self.dropout.as_ref()?;
        let (mut factors, kept) = (Scratch::new(rows.len() * self.keys), (1.0 / (1.0 - p)) as f32);
        draw.fill((head * self.queries + rows.start) * self.keys, &mut factors);
        factors.iter_mut().for_each(|x| *x = if *x < *p as f32 { 0.0 } else { kept });
        Some(factors)
    }

    /// A result's matrices, one for each head in turn.
    fn split<'a>(
        &self,
        values: &'a mut [f32],
        rows: usize,
        width: usize,
    ) -> impl ExactSizeIterator<Item = MatrixMut<'a, f32>> + use<'a> {
        let all = MatrixMut::row_major(
            values,
            self.heads() / self.interleaved * rows,
            self.interleaved * width,
        );
        all.into_blocks([rows, width]).into_iter().map(|(_, head)| head)
    }

    /// The array of the matrices that [`split`](Self::split) gave.
    fn join(&self, values: Buffer<f32>, rows: usize, width: usize) -> Array {
        let stored = Array::from_buffer(
            values,
            &[self.heads() / self.interleaved, rows, self.interleaved, width],
        );
        defer(stored.transpose(1, 2))
            .reshaped(&self.batch.iter().copied().chain([rows, width]).collect::<Dims>())
    }
}

fn part(matrix: Matrix<f32>, rows: Range<usize>) -> Matrix<f32> {
    matrix.block(rows, 0..matrix.cols)
}

fn row(matrix: Matrix<'_, f32>, i: usize) -> &[f32] {
    &matrix.data[i * matrix.row_stride..][..matrix.cols]
}

fn with_contiguous_rows(x: &Array) -> Array {
    let x = strided(x);
    if x.strides()[x.ndim() - 1] == 1 { x } else { x.contiguous() }
}
