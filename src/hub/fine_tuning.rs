//! Giving a published model a new head, and saving it once it has been trained.

use std::fs;
use std::path::Path;

use serde_json::{Map, Value, json};

use super::{Error, Repo, tokenizer};
use crate::checkpoint;
use crate::files::write_atomically;
use crate::models::config::Json;
use crate::models::{self, BertConfig, BertForSequenceClassification, ResNet};
use crate::nn::{Linear, Module};

/// A network that [`Repo::save_fine_tuned`] can save: a [`ResNet`] or a
/// [`BertForSequenceClassification`].
pub trait Classifier: Module + sealed::Describe {}

impl Classifier for ResNet {}
impl Classifier for BertForSequenceClassification {}

mod sealed {
    use super::{Map, Value};

    pub trait Describe {
        /// The published files that go with the weights unchanged.
        const OTHER_FILES: &[&str];

        fn classes(&self) -> usize;

        /// Changes the published model's `config.json` to describe this one.
        fn describe(config: &mut Map<String, Value>, labels: &[String]);
    }
}

impl sealed::Describe for ResNet {
    const OTHER_FILES: &[&str] = &[];

    fn classes(&self) -> usize {
        self.fc.weight.size(0)
    }

    fn describe(config: &mut Map<String, Value>, labels: &[String]) {
        // timm looks for the classes in three places.
        let forget_classes = |table: &mut Map<String, Value>| {
            table.retain(|key, _| !key.starts_with("label"));
            table.entry("num_classes").and_modify(|count| *count = labels.len().into());
        };
        config.values_mut().filter_map(Value::as_object_mut).for_each(forget_classes);
        forget_classes(config);
        config.insert("num_classes".into(), labels.len().into());
        config.insert("label_names".into(), labels.into());
    }
}

impl sealed::Describe for BertForSequenceClassification {
    const OTHER_FILES: &[&str] = &tokenizer::FILES;

    fn classes(&self) -> usize {
        self.classifier.weight.size(0)
    }

    fn describe(config: &mut Map<String, Value>, labels: &[String]) {
        let outdated = ["num_labels", "_num_labels", "problem_type", "dtype", "torch_dtype"];
        config.retain(|key, _| !outdated.contains(&key.as_str()));
        let numbered = || labels.iter().cloned().enumerate();
        config.insert("model_type".into(), "bert".into());
        config.insert("architectures".into(), json!(["BertForSequenceClassification"]));
        config.insert(
            "id2label".into(),
            numbered().map(|(id, name)| (id.to_string(), name)).collect(),
        );
        config.insert("label2id".into(), numbered().map(|(id, name)| (name, id)).collect());
    }
}

impl Repo {
    /// This ResNet in evaluation mode, with an untrained `fc` for these classes.
    pub fn image_classifier(&self, labels: &[String]) -> Result<ResNet, Error> {
        let mut model: ResNet = self.model()?;
        model.fc = Linear::new(model.num_features(), labels.len());
        model.eval();
        Ok(model)
    }

    /// This BERT's encoder in evaluation mode, with an untrained classifier for these classes.
    pub fn text_classifier(
        &self,
        labels: &[String],
    ) -> Result<BertForSequenceClassification, Error> {
        let mut config = self.config(BertConfig::from_json)?;
        config.id2label = labels.to_vec();
        Ok(BertForSequenceClassification::with_new_head(&config, self.weights()?)?)
    }

    /// Saves a model that was made from this one, as a folder that [`Repo::open`] takes.
    ///
    /// `transformers`' `from_pretrained(folder)` loads a BERT strictly, with its tokenizer, and
    /// `timm.create_model("local-dir:folder", pretrained=True)` a ResNet. Files of the same names
    /// are replaced, but never those of the model that it was made from.
    pub fn save_fine_tuned<M: Classifier>(
        &self,
        model: &M,
        labels: &[String],
        folder: impl AsRef<Path>,
    ) -> Result<(), Error> {
        let (folder, classes) = (folder.as_ref(), model.classes());
        if labels.len() != classes {
            let cause = format!("the model has {classes} classes, but {} labels", labels.len());
            return Err(models::Error::Config(cause).into());
        }
        fs::create_dir_all(folder).map_err(|cause| Error::writing(folder, cause))?;
        let published_config = fs::canonicalize(self.file("config.json")?)?;
        if fs::canonicalize(folder.join("config.json")).is_ok_and(|path| path == published_config) {
            return Err(Error::file(folder, "it holds the original model: save to another folder"));
        }
        let write = |name: &str, bytes: &[u8]| {
            let path = folder.join(name);
            write_atomically(&path, |file| file.write_all(bytes))
                .map_err(|cause| Error::writing(&path, cause))
        };

        // The weights go first, since they are what could not be made again.
        checkpoint::save(model.state_dict(), folder.join("model.safetensors"))?;
        let Json(mut config) = self.config(Json::parse)?;
        M::describe(&mut config, labels);
        write("config.json", format!("{:#}\n", Value::from(config)).as_bytes())?;
        for name in M::OTHER_FILES {
            match self.find(name)? {
                Some(published) => write(name, &fs::read(published)?)?,
                None if folder.join(name).exists() => {
                    let cause =
                        "it is another model's, and would change this one's tokens: remove it";
                    return Err(Error::file(&folder.join(name), cause));
                }
                None => {}
            }
        }
        Ok(())
    }
}
