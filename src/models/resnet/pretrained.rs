//! Loading a ResNet's published weights, whose shapes give its size.

use super::{BlockKind, DropRates, ResNet, Stage};
use crate::models::config::{Error, check_probability, check_weight_count};
use crate::nn::{Module, init};
use crate::state::StateDict;

impl ResNet {
    /// A network in evaluation mode, of the size that its weights have: ResNet-18 to ResNet-200,
    /// a wide ResNet or a ResNeXt.
    pub fn from_pretrained(weights: StateDict) -> Result<ResNet, Error> {
        ResNet::load(&weights, DropRates::default())
    }

    pub(crate) fn load(weights: &StateDict, rates: DropRates) -> Result<ResNet, Error> {
        check_probability("drop_rate", rates.drop_rate)?;
        check_probability("drop_path_rate", rates.drop_path_rate)?;
        let (Some(colours), [Some(a), Some(b), Some(c), Some(d)], Some(classes)) = (
            size(weights, "conv1.weight", 1),
            [1, 2, 3, 4].map(|number| stage(weights, number)),
            size(weights, "fc.bias", 0),
        ) else {
            let cause = "these are not the weights of a plain ResNet from timm or torchvision, \
                         such as ResNet-18 or ResNet-50";
            return Err(Error::Config(cause.into()));
        };
        let stages = [a, b, c, d];
        let head = d.channels as f64 * classes as f64;
        check_weight_count(stages.iter().map(least_parameters).sum::<f64>() + head, weights)?;

        let model = init::deferred(|| ResNet::build(colours, stages, classes, rates));
        model.eval().load_state_dict(weights)?;
        Ok(model)
    }
}

/// The size of one dim of a tensor, if there is such a tensor and it is not empty.
fn size(weights: &StateDict, key: &str, dim: usize) -> Option<usize> {
    weights.get(key).filter(|tensor| tensor.numel() > 0)?.shape().get(dim).copied()
}

fn stage(weights: &StateDict, number: usize) -> Option<Stage> {
    let size =
        |block: usize, name, dim| size(weights, &format!("layer{number}.{block}.{name}"), dim);
    let blocks = (0..).take_while(|&block| size(block, "bn1.weight", 0).is_some()).count();
    let width = size(0, "bn1.weight", 0)?;
    let Some(channels) = size(0, "bn3.weight", 0) else {
        return Some(Stage { blocks, channels: width, kind: BlockKind::Basic });
    };
    let per_group = size(0, "conv2.weight", 1).filter(|&inputs| width.is_multiple_of(inputs))?;
    Some(Stage {
        blocks,
        channels,
        kind: BlockKind::Bottleneck { width, groups: width / per_group },
    })
}

/// The weights of one convolution from each block.
fn least_parameters(stage: &Stage) -> f64 {
    let inputs = match stage.kind {
        BlockKind::Basic => 9 * stage.channels,
        BlockKind::Bottleneck { width, .. } => width,
    };
    stage.blocks as f64 * stage.channels as f64 * inputs as f64
}
