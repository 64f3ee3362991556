"""Tiny models with random weights, saved as transformers and timm publish them."""

import json
from pathlib import Path
from typing import Any

import timm
import tokenizers
import torch
import transformers
from safetensors.torch import save_file

# Some of these libraries' functions have no type annotations.
hf: Any = transformers
vision: Any = timm
tokens: Any = tokenizers

PROMPT = "The café opened at nine, and"
TEXT = "Wolfgang Müller-Schmidt left Berlin for New York. He joined the United Nations, not IBM."
TEMPLATE = """{{ bos_token }}{% for message in messages %}
  {% if message.role == 'system' %}[{{ message.content.upper() }}]{% continue %}{% endif %}
{{ message['role'] | title }}: {{ message['content'].strip() + eos_token }}
{% endfor %}
{% if add_generation_prompt and tools is none %}Assistant:{% endif %}
"""


def amend(path: Path, **settings: Any) -> None:
    """Adds settings to a JSON file, which need not exist."""
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | settings))


def shaken(model: Any, amount: float) -> Any:
    """The model with noise on every weight, so that no bias is 0 and no scale is 1."""
    for value in model.state_dict().values():
        if value.is_floating_point():
            value += amount * (2 * torch.rand_like(value) - 1)
    return model


def gpt(folder: Path) -> str:
    tokenizer = tokens.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator([PROMPT, TEXT], 300, 1, False, ["<|endoftext|>"])
    sizes = {"vocab_size": 304, "n_positions": 64, "n_embd": 24, "n_layer": 2, "n_head": 3}
    config = hf.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)
    shaken(hf.GPT2LMHeadModel(config), 0.5).save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    return str(folder)


def bert(folder: Path, lowercase: bool) -> str:
    """An uncased tagger has just a vocab.txt, and a cased one a tokenizer.json."""
    tokenizer = tokens.BertWordPieceTokenizer(lowercase=lowercase)
    tokenizer.train_from_iterator([TEXT], 70, 1, show_progress=False)
    labels = dict(enumerate(["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]))
    sizes = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 3}
    config = hf.BertConfig(vocab_size=100, intermediate_size=32, id2label=labels, **sizes)
    model = shaken(hf.BertForTokenClassification(config), 0.2)
    model.bert.embeddings.word_embeddings.weight.normal_()
    model.save_pretrained(folder)
    if lowercase:
        tokenizer.save_model(str(folder))
    else:
        hf.BertTokenizer(tokenizer.get_vocab(), do_lower_case=False).save_pretrained(folder)
    return str(folder)


def llama(folder: Path, sentencepiece: bool, **settings: Any) -> str:
    """In shards of bf16, with a tokenizer like Llama 2's, or else like SmolLM2's."""
    sizes = {"hidden_size": 32, "intermediate_size": 40, "num_hidden_layers": 2, "num_attention_heads": 4}
    config = hf.LlamaConfig(vocab_size=300, num_key_value_heads=2, eos_token_id=[2, 7], **sizes, **settings)
    shaken(hf.LlamaForCausalLM(config), 0.4).bfloat16().save_pretrained(folder, max_shard_size="20KB")
    tokenizer = tokens.SentencePieceBPETokenizer() if sentencepiece else tokens.ByteLevelBPETokenizer()
    special = ["<unk>", "<s>", "</s>"]
    tokenizer.train_from_iterator([PROMPT, TEXT, TEMPLATE], 300, 1, special_tokens=special, show_progress=False)
    tokenizer.save(str(folder / "tokenizer.json"))
    names = dict(zip(["unk_token", "bos_token", "eos_token"], special, strict=True))
    if sentencepiece:
        amend(folder / "tokenizer_config.json", tokenizer_class="LlamaTokenizer", **names)
        (folder / "chat_template.jinja").write_text(TEMPLATE)
    else:
        amend(folder / "tokenizer_config.json", tokenizer_class="GPT2Tokenizer", chat_template=TEMPLATE, **names)
    return str(folder)


def resnet(folder: Path, architecture: str, preparation: dict[str, Any], **arguments: Any) -> str:
    model = shaken(vision.create_model(architecture, **arguments), 0.05)
    folder.mkdir()
    save_file(model.state_dict(), folder / "model.safetensors")
    settings = {**model.pretrained_cfg, "input_size": (3, 64, 64), **preparation}
    amend(folder / "config.json", architecture=architecture, model_args=arguments, pretrained_cfg=settings)
    return str(folder)
