//! Putting a tokenizer together, from its vocabulary and its settings.

use tokenizers::decoders::{
    self, DecoderWrapper, byte_fallback::ByteFallback, fuse::Fuse, strip::Strip,
};
use tokenizers::models::ModelWrapper;
use tokenizers::models::bpe::BPE;
use tokenizers::models::wordpiece::WordPiece;
use tokenizers::normalizers::{BertNormalizer, NormalizerWrapper, Replace};
use tokenizers::pre_tokenizers::bert::BertPreTokenizer;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::pre_tokenizers::metaspace::{Metaspace, PrependScheme};
use tokenizers::processors::bert::BertProcessing;
use tokenizers::processors::template::TemplateProcessing;
use tokenizers::{AddedVocabulary, Model, Result, Tokenizer};

use super::settings::{Class, Config, Settings};
use crate::hub::repo::parse_file;
use crate::hub::{Error, Repo};

const NO_NORMALIZER: Option<NormalizerWrapper> = None;

pub(super) fn tokenizer(repo: &Repo, settings: &Settings) -> std::result::Result<Tokenizer, Error> {
    let path = repo.first_of(match settings.class {
        Class::Bert => &["tokenizer.json", "vocab.txt"],
        Class::Gpt2 => &["tokenizer.json", "vocab.json"],
        Class::Llama | Class::Other => &["tokenizer.json"],
    })?;
    let mut tokenizer = if path.ends_with("vocab.txt") {
        parse_file(&path, |text| word_pieces(text, settings))?
    } else if path.ends_with("vocab.json") {
        let vocab = parse_file(&path, |text| serde_json::from_str(text))?;
        parse_file(&repo.file("merges.txt")?, |merges| byte_pairs(vocab, merges))?
    } else {
        parse_file(&path, |text| Tokenizer::from_bytes(text))?
    };
    let is_bare_vocabulary = !path.ends_with("tokenizer.json");
    configure(&mut tokenizer, settings, is_bare_vocabulary)
        .map_err(|cause| Error::file(&path, cause))?;
    Ok(tokenizer)
}

fn word_pieces(vocab: &str, settings: &Settings) -> Result<Tokenizer> {
    let unknown = settings.named_tokens().remove("unk_token").unwrap_or_default();
    let vocab = WordPiece::read_bytes(vocab.as_bytes())?;
    Ok(Tokenizer::new(WordPiece::builder().vocab(vocab).unk_token(unknown).build()?))
}

fn byte_pairs(vocab: tokenizers::models::bpe::Vocab, merges: &str) -> Result<Tokenizer> {
    let lines = merges.lines().filter(|line| !line.is_empty() && !line.starts_with("#version"));
    let pair = |line: &str| match line.split_once(' ') {
        Some((left, right)) => Ok((left.to_string(), right.to_string())),
        None => Err(format!("{line:?} is not two tokens")),
    };
    let merges = lines.map(pair).collect::<std::result::Result<_, _>>()?;
    Ok(Tokenizer::new(BPE::builder().vocab_and_merges(vocab, merges).build()?))
}

fn configure(
    tokenizer: &mut Tokenizer,
    settings: &Settings,
    is_bare_vocabulary: bool,
) -> Result<()> {
    let tokens = tokenizer.get_model().get_vocab_size();
    if let Some(size) = settings.model.vocab_size.filter(|&size| size < tokens) {
        return Err(format!("the tokenizer has {tokens} tokens, but the model {size}").into());
    }
    let defaults = Config::default();
    let config = settings.config.as_ref().unwrap_or(&defaults);
    let added = settings.added_tokens(tokenizer.get_added_tokens_decoder().into_iter().collect());
    tokenizer.with_added_vocabulary(AddedVocabulary::new());
    tokenizer.with_padding(None).with_truncation(None)?;

    match settings.class {
        Class::Bert => {
            let normalizer = bert_normalizer(tokenizer, settings.config.as_ref());
            tokenizer.with_normalizer(Some(normalizer))?.with_pre_tokenizer(Some(BertPreTokenizer));
            tokenizer.with_decoder(Some(decoders::wordpiece::WordPiece::default()));
        }
        Class::Gpt2 => {
            let bytes =
                ByteLevel::default().add_prefix_space(config.add_prefix_space == Some(true));
            tokenizer.with_normalizer(NO_NORMALIZER)?.with_pre_tokenizer(Some(bytes));
            tokenizer.with_decoder(Some(bytes));
            reset_byte_pairs(tokenizer, false);
        }
        // Some models name this class for a vocabulary of bytes, which it would ruin.
        Class::Llama if !matches!(tokenizer.get_decoder(), Some(DecoderWrapper::ByteLevel(_))) => {
            let prefix = match (config.add_prefix_space, config.legacy) {
                (Some(false), _) => PrependScheme::Never,
                (_, Some(true)) => PrependScheme::Always,
                _ => PrependScheme::First,
            };
            tokenizer.with_normalizer(NO_NORMALIZER)?;
            tokenizer.with_pre_tokenizer(Some(Metaspace::new('▁', prefix, false)));
            let mut steps: Vec<DecoderWrapper> = vec![
                Replace::new("▁", " ")?.into(),
                ByteFallback::new().into(),
                Fuse::new().into(),
            ];
            if prefix != PrependScheme::Never {
                steps.push(Strip::new(' ', 1, 0).into());
            }
            tokenizer.with_decoder(Some(decoders::sequence::Sequence::new(steps)));
            reset_byte_pairs(tokenizer, true);
        }
        Class::Llama | Class::Other => {}
    }
    tokenizer.add_tokens(added)?;
    tokenizer.set_encode_special_tokens(config.split_special_tokens == Some(true));

    let named = settings.named_tokens();
    let token = |role: &str| {
        let found =
            named.get(role).and_then(|text| Some((text.clone(), tokenizer.token_to_id(text)?)));
        found.ok_or(format!("there is no {role}"))
    };
    if settings.class == Class::Bert {
        let wrapping = BertProcessing::new(token("sep_token")?, token("cls_token")?);
        tokenizer.with_post_processor(Some(wrapping));
    } else if is_bare_vocabulary {
        let wanted = |role, flag: Option<bool>| token(role).ok().filter(|_| flag == Some(true));
        let start = wanted("bos_token", config.add_bos_token);
        let end = wanted("eos_token", config.add_eos_token);
        tokenizer.with_post_processor(Some(wrapping(start, end)?));
    }
    Ok(())
}

/// Keeps only the vocabulary and the merges of the file's model. With `byte_fallback`, a character
/// that has no token is spelt in bytes.
fn reset_byte_pairs(tokenizer: &mut Tokenizer, byte_fallback: bool) {
    if let ModelWrapper::BPE(model) = tokenizer.get_model() {
        let mut model = model.clone();
        (model.dropout, model.unk_token, model.ignore_merges) = (None, None, false);
        (model.continuing_subword_prefix, model.end_of_word_suffix) = (None, None);
        model.byte_fallback = byte_fallback;
        tokenizer.with_model(model);
    }
}

fn bert_normalizer(tokenizer: &Tokenizer, config: Option<&Config>) -> NormalizerWrapper {
    if let Some(config) = config {
        let splits_chinese = config.tokenize_chinese_chars.unwrap_or(true);
        let lowercase = config.do_lower_case.unwrap_or(true);
        return BertNormalizer::new(true, splits_chinese, config.strip_accents, lowercase).into();
    }
    // With no settings `transformers` lowercases, which would ruin a cased model.
    tokenizer.get_normalizer().cloned().unwrap_or_else(|| {
        // An uncased vocabulary has capitals only in tokens such as [CLS].
        let is_cased = |token: &String| token.starts_with(|c: char| c.is_ascii_uppercase());
        BertNormalizer::new(true, true, None, !tokenizer.get_vocab(false).keys().any(is_cased))
            .into()
    })
}

/// The rule that puts these tokens, each a text and an id, before and after every text.
fn wrapping(
    start: Option<(String, u32)>,
    end: Option<(String, u32)>,
) -> Result<TemplateProcessing> {
    let pieces = [start.as_ref().map(|_| "start"), Some("$A"), end.as_ref().map(|_| "end")];
    let ids = [start.map(|(_, id)| ("start", id)), end.map(|(_, id)| ("end", id))];
    let mut rule = TemplateProcessing::builder();
    rule.try_single(Vec::from_iter(pieces.into_iter().flatten()))?;
    Ok(rule.special_tokens(Vec::from_iter(ids.into_iter().flatten())).build()?)
}
