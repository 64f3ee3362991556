//! Compares forge with PyTorch. A test gives a piece of Python and the same thing in Rust:
//!
//! ```ignore
//! let mut pytorch = PyTorch::answers("arithmetic");
//! pytorch.smooth(&[floats(&[&[2, 3], &[3]])], table!([a, b]: "a + b" => a + b));
//! ```
//!
//! Each case runs in `f64` and `f32`, on four layouts of its inputs. Its results and gradients must
//! have PyTorch's dtypes, shapes and values, and it must panic exactly where PyTorch raises.
//! `scripts/record/pytorch.py` records the answers, for the tests with `pytorch` in their names.

mod inputs;
mod record;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use forge::autograd::{gradcheck, gradgradcheck};
use forge::prelude::*;
pub use inputs::{each, floats, indices, layouts, pattern};
use serde_json::{Map, Value, json};

/// Python in which the inputs are `a`, `b`, `c`…, and the same in Rust.
pub type Case = (&'static str, fn(&[Tensor]) -> Vec<Tensor>);

/// A list of [`Case`]s: `table!([a, b]: "a + b" => a + b, "a.max(0)" => a.max_dim(0, false))`.
macro_rules! table {
    ($inputs:tt: $($python:expr => $rust:expr),+ $(,)?) => {
        &[$(($python, |inputs| {
            #[allow(unused_variables)]
            let $inputs = inputs else { unreachable!("the table names the wrong number of inputs") };
            $crate::pytorch::Results::list($rust)
        })),+]
    };
}
pub(crate) use table;

/// What a case may give: one tensor, or several.
pub trait Results {
    fn list(self) -> Vec<Tensor>;
}

impl Results for Tensor {
    fn list(self) -> Vec<Tensor> {
        vec![self]
    }
}

impl Results for Array {
    fn list(self) -> Vec<Tensor> {
        vec![self.into()]
    }
}

impl<R: Results> Results for (R, R) {
    fn list(self) -> Vec<Tensor> {
        vec![self.0, self.1].list()
    }
}

impl<R: Results> Results for Vec<R> {
    fn list(self) -> Vec<Tensor> {
        self.into_iter().flat_map(R::list).collect()
    }
}

/// Runs a case afresh on inputs whose floats have the given dtype.
type Run<'a> = &'a dyn Fn(&[Tensor], DType) -> (Vec<Tensor>, Option<Box<dyn Module>>);

/// Agreement, or what is wrong.
type Outcome = Result<(), String>;

/// Compares forge's result in one float dtype with PyTorch's answer.
type Judge<'a> = &'a dyn Fn(DType, &str) -> Outcome;

/// One test's file of answers. Each method panics if forge disagrees with them.
pub struct PyTorch {
    answers: Value,
    /// While the script is recording, where the questions go. Nothing is compared then.
    questions: Option<(PathBuf, Vec<Value>)>,
}

impl PyTorch {
    /// Reads `answers/NAME.json`. Each test has a name of its own.
    pub fn answers(name: &str) -> PyTorch {
        let file = format!("{name}.json");
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/library/answers");
        let text = std::fs::read_to_string(folder.join(&file)).unwrap_or("{}".into());
        let questions = std::env::var_os("FORGE_QUESTIONS").map(PathBuf::from);
        PyTorch {
            answers: serde_json::from_str(&text).expect("the answers are JSON"),
            questions: questions.map(|folder| (folder.join(file), Vec::new())),
        }
    }

    /// Compares each case on each set of inputs.
    #[track_caller]
    pub fn agrees(&mut self, input_sets: &[Vec<Array>], cases: &[Case]) {
        let mut outcomes = Vec::new();
        for (code, rust) in cases {
            for inputs in input_sets {
                let run: Run = &|inputs, _| (rust(inputs), None);
                outcomes.push(self.compare(code, Value::Null, inputs, run));
            }
        }
        self.assert_all(outcomes);
    }

    /// [`agrees`](Self::agrees), for small inputs away from any kink. The first and second
    /// derivatives must pass gradcheck too.
    #[track_caller]
    pub fn smooth(&mut self, input_sets: &[Vec<Array>], cases: &[Case]) {
        self.agrees(input_sets, cases);
        for (code, rust) in cases {
            for inputs in input_sets {
                self.differentiates(code, inputs, rust);
            }
        }
    }

    /// Compares a module, which the Python `build` makes and `code` uses under the name `m`.
    ///
    /// Its parameters and buffers are filled with patterns, and PyTorch must load them strictly.
    /// The parameters' gradients are compared too, and so are the buffers afterwards.
    #[track_caller]
    pub fn module<M: Module, R: Results>(
        &mut self,
        (build, make): (&str, impl Fn() -> M),
        (code, rust): (&str, impl Fn(&M, &[Tensor]) -> R),
        input_sets: &[Vec<Array>],
    ) {
        let description = describe(build, &filled(make(), DType::F64));
        let run: Run = &|inputs, floats| {
            let module = filled(make(), floats);
            (rust(&module, inputs).list(), Some(Box::new(module)))
        };
        let compare = |inputs: &Vec<_>| self.compare(code, description.clone(), inputs, run);
        let outcomes = input_sets.iter().map(compare).collect();
        self.assert_all(outcomes);
    }

    /// The first and second derivatives of the first result must pass gradcheck, wherever that
    /// result exists and is finite.
    #[track_caller]
    pub fn differentiates(
        &mut self,
        name: &str,
        inputs: &[Array],
        rust: &dyn Fn(&[Tensor]) -> Vec<Tensor>,
    ) {
        let inputs: Vec<_> = inputs.iter().cloned().map(Tensor::new).collect();
        let f = |inputs: &[Tensor]| rust(inputs).remove(0);
        if self.questions.is_none() && caught(|| f(&inputs).isfinite().all()) == Ok(true) {
            let outcome = caught(|| gradcheck(f, &inputs).and_then(|()| gradgradcheck(f, &inputs)));
            if let Err(fault) = outcome.and_then(|check| check.map_err(|e| e.to_string())) {
                let shapes: Vec<_> = inputs.iter().map(Tensor::shape).collect();
                panic!("{name} on {shapes:?}: gradcheck: {fault}");
            }
        }
    }

    /// Compares the text that `code` makes of each input with the text that `print` makes.
    #[track_caller]
    pub fn prints(&mut self, input_sets: &[Vec<Array>], code: &str, print: fn(&Array) -> String) {
        let mut outcomes = Vec::new();
        for inputs in input_sets {
            outcomes.push(self.ask(code, Value::Null, inputs, &|floats, answer| {
                let text = print(&with_floats(&inputs[0], floats));
                if text == answer { Ok(()) } else { Err(format!("\n{text}\nis not\n{answer}")) }
            }));
        }
        self.assert_all(outcomes);
    }

    /// Fails the test with every disagreement. While recording, saves the questions so far.
    #[track_caller]
    fn assert_all(&self, outcomes: Vec<Outcome>) {
        if let Some((path, questions)) = &self.questions {
            let text = serde_json::to_string(questions).expect("the questions are JSON");
            std::fs::write(path, text).expect("the script made the folder");
        }
        let faults: Vec<_> = outcomes.into_iter().filter_map(Result::err).collect();
        assert!(faults.is_empty(), "{} cases disagree:\n* {}", faults.len(), faults.join("\n* "));
    }

    fn compare(&mut self, code: &str, module: Value, inputs: &[Array], run: Run) -> Outcome {
        self.ask(code, module, inputs, &|floats, answer| {
            on_each_layout(inputs, floats, run, answer)
        })
    }

    /// Has `judge` consider the answer for each float dtype.
    fn ask(&mut self, code: &str, module: Value, inputs: &[Array], judge: Judge) -> Outcome {
        let title = module["code"].as_str().map_or(code.into(), |m| format!("m = {m}; {code}"));
        let texts: Vec<_> = inputs.iter().map(record::to_text).collect();
        let shapes: String = inputs.iter().map(|x| format!("{:?}", x.shape())).collect();
        let key = format!("{shapes} {:08x}", crc32fast::hash(texts.concat().as_bytes()));
        if let Some((_, questions)) = &mut self.questions {
            questions.push(
                json!({"title": title, "key": key, "code": code, "inputs": texts, "module": module}),
            );
            return Ok(());
        }
        let answers = &self.answers[&title][&key];
        let Some(wide) = answers[0].as_str() else {
            return Err(format!("{title} on {key}: run python -m scripts.record.pytorch"));
        };
        // The answer in f32 is recorded only if it differs by more than rounding.
        let narrow = answers[1].as_str().map_or(wide.replace("float64", "float32"), String::from);
        for (floats, answer) in [(DType::F64, wide), (DType::F32, &narrow)] {
            judge(floats, answer)
                .map_err(|fault| format!("{title} on {key} in {floats}: {fault}"))?;
        }
        Ok(())
    }
}

fn with_floats(x: &Array, floats: DType) -> Array {
    if x.dtype().is_float() { x.to(floats) } else { x.clone() }
}

fn on_each_layout(inputs: &[Array], floats: DType, run: Run, answer: &str) -> Outcome {
    let stored: Vec<_> = inputs.iter().map(|x| layouts(&with_floats(x, floats))).collect();
    for layout in 0..4 {
        let leaf = |stored: &[(_, Array); 4]| {
            let x = Tensor::new(stored[layout].1.clone());
            if x.dtype().is_float() { x.with_grad() } else { x }
        };
        let leaves: Vec<_> = stored.iter().map(leaf).collect();
        let outcome = match caught(|| results_and_gradients(&leaves, floats, run)) {
            Ok(results) => record::compare(&results, answer, floats),
            Err(_) if answer == "error" => Ok(()),
            Err(message) => Err(format!("forge panics ({message}), but PyTorch: {answer}")),
        };
        let how = stored.first().map_or("", |stored| stored[layout].0);
        outcome.map_err(|fault| format!("{how}: {fault}"))?;
    }
    Ok(())
}

fn results_and_gradients(inputs: &[Tensor], floats: DType, run: Run) -> Vec<(String, Array)> {
    let (results, module) = run(inputs, floats);
    let mut leaves: Vec<_> = ('a'..).map(String::from).zip(inputs.iter().cloned()).collect();
    let parameters = module.iter().flat_map(|module| module.named_parameters());
    leaves.extend(parameters.map(|(name, x)| (name, Tensor::clone(&x))));
    leaves.retain(|(_, x)| x.dtype().is_float());

    let numbered = || (1..).zip(&results);
    let mut all: Vec<_> = numbered().map(|(i, y)| (format!("result {i}"), y.value())).collect();
    let term =
        |(i, y): (usize, &Tensor)| (y * Tensor::new(pattern(i, y.shape()).to(y.dtype()))).sum();
    let terms = numbered().filter(|(_, y)| y.requires_grad()).map(term);
    if let Some(loss) = terms.reduce(|sum, term| sum + term) {
        loss.backward();
        for (name, x) in leaves {
            all.push((format!("gradient of {name}"), x.grad().unwrap_or(x.zeros_like()).value()));
        }
    }
    let buffers = module.iter().flat_map(|module| module.named_buffers());
    all.extend(buffers.map(|(name, x)| (name, x.value())));
    all
}

/// The module in `dtype`, with patterns for its values. Buffers are positive, as variances must be.
pub fn filled<M: Module>(module: M, dtype: DType) -> M {
    module.to(dtype);
    for (i, x) in module.parameters().iter().enumerate() {
        no_grad(|| x.copy_(&(pattern(i + 20, x.shape()) / 4).into()));
    }
    for (i, x) in module.buffers().iter().enumerate().filter(|(_, x)| x.dtype().is_float()) {
        x.copy_(&(pattern(i + 11, x.shape()).abs() + 0.25).into());
    }
    module
}

fn describe(code: &str, module: &dyn Module) -> Value {
    fn names<T>(named: Vec<(String, T)>) -> Vec<String> {
        named.into_iter().map(|(name, _)| name).collect()
    }
    let text = |stored: &forge::state::StoredTensor| record::to_text(&stored.to_array()).into();
    let state: Map<_, _> =
        module.state_dict().iter().map(|(key, stored)| (key.to_string(), text(stored))).collect();
    let (parameters, buffers) = (names(module.named_parameters()), names(module.named_buffers()));
    json!({"code": code, "state": state, "parameters": parameters, "buffers": buffers})
}

/// What `body` returns, or the message that it panics with.
pub fn caught<R>(body: impl FnOnce() -> R) -> Result<R, String> {
    catch_unwind(AssertUnwindSafe(body)).map_err(|payload| match payload.downcast::<String>() {
        Ok(message) => *message,
        Err(payload) => payload.downcast_ref::<&str>().unwrap_or(&"").to_string(),
    })
}
