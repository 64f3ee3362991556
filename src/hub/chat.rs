//! Writing out a conversation as the text that a chat model was trained on.

use std::collections::BTreeMap;

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, ErrorKind, Value, context};
use serde::{Deserialize, Serialize};

use super::repo::parse_file;
use super::tokenizer::Settings;
use super::{Error, Repo};

const NAME: &str = "chat_template";
/// A template comes with a model, and could loop for ever. This bounds its steps for each message.
const FUEL_PER_MESSAGE: u64 = 100_000;

/// One turn of a conversation.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Message {
    /// Who speaks: usually `system`, `user` or `assistant`.
    pub role: String,
    /// What they say.
    pub content: String,
}

impl Message {
    /// A message in any role.
    pub fn new(role: impl Into<String>, content: impl Into<String>) -> Message {
        Message { role: role.into(), content: content.into() }
    }

    /// Instructions for the model, which come first.
    pub fn system(content: impl Into<String>) -> Message {
        Message::new("system", content)
    }

    /// What the user says.
    pub fn user(content: impl Into<String>) -> Message {
        Message::new("user", content)
    }

    /// What the model says.
    pub fn assistant(content: impl Into<String>) -> Message {
        Message::new("assistant", content)
    }
}

/// A chat model's own Jinja template.
///
/// ```no_run
/// use forge::hub::{Message, Repo};
///
/// let repo = Repo::open("HuggingFaceTB/SmolLM2-135M-Instruct")?;
/// let text = repo.chat_template()?.render(&[Message::user("What is a tensor?")], true)?;
/// let prompt = repo.tokenizer()?.encode_bare(&text)?;
/// # Ok::<(), forge::hub::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ChatTemplate {
    environment: Environment<'static>,
}

impl Repo {
    /// The template in `chat_template.jinja`, or else in `tokenizer_config.json`.
    pub fn chat_template(&self) -> Result<ChatTemplate, Error> {
        let settings = Settings::of(self)?;
        let compile = |source: &str| ChatTemplate::new(source, settings.named_tokens());
        if let Some(path) = self.find("chat_template.jinja")? {
            return parse_file(&path, compile);
        }
        let Some(source) = settings.chat_template() else {
            let message = "the model has no chat template: choose one that was tuned to chat";
            return Err(Error::NotFound(message.into()));
        };
        let path = self.file("tokenizer_config.json")?;
        compile(source).map_err(|cause| Error::file(&path, cause))
    }
}

impl ChatTemplate {
    /// Sets Jinja up as `transformers` does.
    fn new(source: &str, tokens: BTreeMap<String, String>) -> Result<Self, minijinja::Error> {
        let mut environment = Environment::new();
        environment
            .set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        environment
            .set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_function("raise_exception", |message: String| {
            Err::<Value, _>(minijinja::Error::new(ErrorKind::InvalidOperation, message))
        });
        for (name, token) in tokens {
            environment.add_global(name, token);
        }
        // Jinja reads any line ending as a newline.
        environment.add_template_owned(NAME, source.replace("\r\n", "\n"))?;
        Ok(ChatTemplate { environment })
    }

    /// The conversation as one text, for [`encode_bare`](super::Tokenizer::encode_bare).
    ///
    /// With `add_generation_prompt`, the text ends where the model's next answer starts.
    pub fn render(
        &self,
        messages: &[Message],
        add_generation_prompt: bool,
    ) -> Result<String, Error> {
        let mut environment = self.environment.clone();
        let bytes: usize = messages.iter().map(|message| message.content.len()).sum();
        environment
            .set_fuel(Some(FUEL_PER_MESSAGE * (1 + messages.len() as u64) + 10 * bytes as u64));
        let turn = |Message { role, content }: &Message| {
            context! { role => role.as_str(), content => content.as_str() }
        };
        let variables = context! {
            messages => Value::from_iter(messages.iter().map(turn)),
            add_generation_prompt,
            tools => (),
            documents => (),
        };
        let text = environment.get_template(NAME).and_then(|template| template.render(variables));
        text.map_err(|cause| Error::text(format!("the chat template failed: {cause}")))
    }
}
