//! The picture of a computation. It is traced into steps, which are folded into cards, which are
//! laid out and drawn.

mod card;
mod draw;
mod fold;
mod layout;
mod trace;

use std::collections::HashMap;
use std::io;
use std::path::Path;

use super::Picture;
use super::svg::save_text;
use crate::autograd::watch::Identity;
use crate::autograd::{Backward, Tensor};
use crate::nn::Module;
use trace::Step;

/// The ops that led to a tensor, with their shapes, values and gradients.
///
/// ```
/// use forge::{Tensor, viz::Graph};
///
/// let (w, x) = (Tensor::scalar(3.0).with_grad(), Tensor::scalar(2.0));
/// let graph = Graph::trace(|| (&w * &x).tanh()).name(&w, "w").name(&x, "x").with_gradients();
/// assert!(graph.to_dot().contains("tanh"));
/// # let folder = tempfile::tempdir()?;
/// # std::env::set_current_dir(&folder)?;
/// graph.save("graph.svg")?;
/// # Ok::<(), std::io::Error>(())
/// ```
#[must_use = "nothing is drawn until `save`, `to_svg` or `to_dot` is called"]
pub struct Graph {
    /// Each comes after its inputs, and the last is the result.
    steps: Vec<Step>,
    /// A line about each module, by its path.
    modules: HashMap<String, String>,
    max_boxes: usize,
}

impl Graph {
    /// Runs `body`, and keeps every op on this thread that its result was computed from.
    pub fn trace(body: impl FnOnce() -> Tensor) -> Graph {
        Graph { steps: trace::steps(body), modules: HashMap::new(), max_boxes: 40 }
    }

    /// Adds the gradient of the result, or of its sum, with respect to each tensor that requires
    /// one. The graph must not have been freed by a `backward`. No tensor's own gradient changes.
    #[track_caller]
    pub fn with_gradients(mut self) -> Graph {
        let result = self.steps[self.steps.len() - 1].tensor.clone();
        if result.requires_grad() {
            let steps: Vec<_> =
                self.steps.iter_mut().filter(|s| s.tensor.requires_grad()).collect();
            let tensors: Vec<_> = steps.iter().map(|step| &step.tensor).collect();
            let pass = Backward::of(&result).seed(&result.ones_like()).retain_graph(true);
            let grads = pass.grad(&tensors);
            for (step, grad) in steps.into_iter().zip(grads) {
                step.grad = Some(grad.value());
            }
        }
        self
    }

    /// Labels a tensor, if it is in the graph.
    pub fn name(mut self, tensor: &Tensor, name: &str) -> Graph {
        let identity = Identity::of(tensor);
        for step in self.steps.iter_mut().filter(|step| step.identity == identity) {
            step.name = Some(name.into());
        }
        self
    }

    /// Labels the parameters and buffers of `model`, and lets a large graph be folded by module.
    pub fn module(mut self, model: &dyn Module) -> Graph {
        let parameters = model.named_parameters().into_iter().map(|(n, x)| (Identity::of(&x), n));
        let buffers = model.named_buffers().into_iter().map(|(n, x)| (Identity::of(&x), n));
        let names: HashMap<_, _> = parameters.chain(buffers).collect();
        for step in &mut self.steps {
            if let Some(name) = names.get(&step.identity) {
                step.name = Some(name.clone());
                step.owner = name.rsplit_once('.').map(|(path, _)| path.into());
            }
        }
        for (path, module) in model.named_modules() {
            let plain_type = module.type_name().split('<').next().unwrap_or_default();
            let kind = plain_type.rsplit("::").next().unwrap_or_default();
            self.modules.insert(path, format!("{kind}, {} parameters", module.num_parameters()));
        }
        self
    }

    /// The most boxes to draw, which is 40 unless set here.
    ///
    /// A larger graph is folded: each module becomes one box, innermost modules first, until it
    /// fits. If that is not enough, the earliest ops share a box.
    pub fn max_boxes(self, max_boxes: usize) -> Graph {
        Graph { max_boxes, ..self }
    }

    /// The graph, drawn from its inputs at the top to its result at the bottom.
    pub fn to_svg(&self) -> Picture {
        draw::svg(&fold::cards(self))
    }

    /// The graph in Graphviz's DOT language.
    pub fn to_dot(&self) -> String {
        draw::dot(&fold::cards(self))
    }

    /// Writes DOT if `path` ends in `.dot` or `.gv`, and SVG otherwise.
    pub fn save(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let extension = path.as_ref().extension().unwrap_or_default().to_ascii_lowercase();
        match extension.to_str() {
            Some("dot" | "gv") => save_text(path, &self.to_dot()),
            _ => self.to_svg().save(path),
        }
    }
}
