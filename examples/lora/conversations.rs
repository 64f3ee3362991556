//! From a file of conversations to tokens, and the places of those that the assistant wrote.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use forge::Tensor;
use forge::hub::{ChatTemplate, Message, Tokenizer};
use serde::Deserialize;

const FORMAT: &str = r#"each line must be like {"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]}"#;
const ROLES: [&str; 4] = ["system", "user", "assistant", "tool"];

/// A conversation as the model sees it.
#[derive(Clone)]
pub struct Conversation {
    /// Its tokens, `[time]`.
    pub ids: Tensor,
    /// The positions in `ids` of the assistant's answers, with the tokens that end them.
    pub answers: Tensor,
}

#[derive(Deserialize)]
struct Line {
    messages: Vec<Message>,
}

/// Reads JSON Lines, and cuts each conversation to `max_tokens`. Blank lines are skipped.
pub fn read(
    path: &Path,
    tokenizer: &Tokenizer,
    template: &ChatTemplate,
    max_tokens: usize,
) -> Result<Vec<Conversation>> {
    let (text, name) = (forge::program::read_text(path)?, path.display());
    let (mut conversations, mut cut) = (Vec::new(), 0);
    for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
        let encoded = parse(line).and_then(|messages| encode(&messages, tokenizer, template));
        let (mut ids, mut answers) = encoded.with_context(|| format!("{name}, line {number}"))?;
        cut += usize::from(ids.len() > max_tokens);
        ids.truncate(max_tokens);
        answers.retain(|&position| position < max_tokens as i64);
        ensure!(
            !answers.is_empty(),
            "{name}, line {number}: no answer starts within {max_tokens} tokens: raise --max-tokens"
        );
        conversations.push(Conversation { ids: Tensor::new(ids), answers: Tensor::new(answers) });
    }
    ensure!(!conversations.is_empty(), "{name} has no conversations: {FORMAT}");
    if cut > 0 {
        eprintln!("note: {cut} conversation(s) in {name} are cut to --max-tokens {max_tokens}");
    }
    Ok(conversations)
}

fn parse(line: &str) -> Result<Vec<Message>> {
    let Line { messages } = serde_json::from_str(line).context(FORMAT)?;
    for Message { role, .. } in &messages {
        ensure!(ROLES.contains(&role.as_str()), "the role {role:?} is not one of {ROLES:?}");
    }
    ensure!(
        messages.iter().skip(1).any(|message| message.role == "assistant"),
        "there is nothing to learn: no message from the assistant answers another"
    );
    Ok(messages)
}

/// The tokens of a conversation, and the positions of the answers among them.
fn encode(
    messages: &[Message],
    tokenizer: &Tokenizer,
    template: &ChatTemplate,
) -> Result<(Vec<i64>, Vec<i64>)> {
    let text = template.render(messages, false)?;
    let ids = tokenizer.encode_bare(&text)?;
    // How many of the tokens stand for the first messages, and perhaps the opening of an answer.
    let tokens_until = |count: usize, open_answer: bool| -> Result<i64> {
        let start = template.render(&messages[..count], open_answer)?;
        ensure!(text.starts_with(&start), "the model's chat template rewrites earlier messages");
        let own = tokenizer.encode_bare(&start)?;
        Ok(own.iter().zip(&ids).take_while(|(a, b)| a == b).count() as i64)
    };
    let mut answers = Vec::new();
    for i in (1..messages.len()).filter(|&i| messages[i].role == "assistant") {
        answers.extend(tokens_until(i, true)?.max(1)..tokens_until(i + 1, false)?);
    }
    Ok((ids, answers))
}
