//! Small networks, and one product.

use std::hint::black_box;
use std::path::Path;

use forge::data::mnist;
use forge::prelude::*;

use crate::step::{Scale, Step, descend};

fn classifier(model: Sequential, batch: usize) -> Step {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("data/mnist");
    let train = mnist::train(folder).expect("the checkout has MNIST");
    let (images, labels) =
        (Tensor::new(train.inputs().clone()), Tensor::new(train.labels().clone()));
    descend(Adam::new(model.parameters()).lr(1e-3), move || {
        let rows = Tensor::randint(0, labels.numel() as i64, &[batch]);
        cross_entropy(
            &model.forward(&images.index_select(0, &rows)),
            &labels.index_select(0, &rows),
        )
    })
}

/// 784-256-10, batch 128, Adam.
pub fn mlp(scale: Scale) -> Step {
    let model =
        sequential![Flatten::new(), Linear::new(784, 256), ReLU::new(), Linear::new(256, 10)];
    classifier(model, 128 * scale.batch)
}

/// Two 3 × 3 convolutions (32, 64), pool, dropout, 9216-128-10, batch 64, Adam.
pub fn cnn(scale: Scale) -> Step {
    let model = sequential![
        Conv2d::new(1, 32, 3),
        ReLU::new(),
        Conv2d::new(32, 64, 3),
        ReLU::new(),
        MaxPool2d::new(2),
        Dropout::new(0.25),
        Flatten::new(),
        Linear::new(9216, 128),
        ReLU::new(),
        Dropout::new(0.5),
        Linear::new(128, 10),
    ];
    classifier(model, 64 * scale.batch)
}

struct Gpt {
    mode: Mode,
    tokens: Embedding,
    positions: Embedding,
    blocks: ModuleList<TransformerEncoderLayer>,
    norm: LayerNorm,
    head: Linear,
}

module!(Gpt { tokens, positions, blocks, norm, head });

impl Forward for Gpt {
    fn forward(&self, ids: &Tensor) -> Tensor {
        let mut x = self.tokens.forward(ids) + &self.positions.weight; // [batch, time, width]
        for block in &self.blocks {
            x = block.forward(&x, &AttentionMask::causal());
        }
        self.head.forward(&self.norm.forward(&x))
    }
}

/// 4 pre-norm blocks, 4 heads, width 128, context 64, vocabulary 65, batch 12, AdamW.
pub fn gpt(scale: Scale) -> Step {
    let (vocabulary, width, context) = (65, 128, 64);
    let block = |_| {
        let layer = TransformerEncoderLayer::new(width, 4, 4 * width);
        layer.dropout(0.0).activation(Tensor::gelu).norm_first(true)
    };
    let model = Gpt {
        mode: Mode::default(),
        tokens: Embedding::new(vocabulary, width),
        positions: Embedding::new(context, width),
        blocks: (0..4 * scale.depth).map(block).collect(),
        norm: LayerNorm::new(width),
        head: Linear::new(width, vocabulary),
    };
    descend(AdamW::new(model.parameters()).lr(1e-3), move || {
        let ids = Tensor::randint(0, vocabulary as i64, &[12 * scale.batch, context + 1]);
        let logits = model.forward(&ids.slice(1, ..context));
        cross_entropy(&logits.flatten(0, 1), &ids.slice(1, 1..).flatten(0, 1))
    })
}

/// 2-16-16-1 with ReLU on 100 points, mean squared error, SGD: the cost of the graph itself.
pub fn tiny(scale: Scale) -> Step {
    let mut model = sequential![Linear::new(2, 16), ReLU::new()];
    for _ in 0..3 * scale.depth - 2 {
        model = model.with(Linear::new(16, 16)).with(ReLU::new());
    }
    model.push(Linear::new(16, 1));
    let points = 100 * scale.batch;
    let (x, y) = (Tensor::randn(&[points, 2]), Tensor::randn(&[points, 1]));
    descend(SGD::new(model.parameters()).lr(1e-2), move || mse_loss(&model.forward(&x), &y))
}

/// 1024 × 1024 × 1024 in f32.
pub fn matmul(scale: Scale) -> Step {
    let (a, b) = (Tensor::randn(&[1024 * scale.batch, 1024]), Tensor::randn(&[1024, 1024]));
    Box::new(move || drop(black_box(a.matmul(&b))))
}
