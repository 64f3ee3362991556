# The default config of the `translate` example. Paths start from the folder that you run it in.

model:
  d_model: 64
  heads: 4
  layers: 2         # in the encoder, and again in the decoder
  d_ff: 128
  dropout: 0.0
  folder: weights   # for checkpoints, exported weights and the two tokenizers
  preload: null     # `latest`, or a name in that folder such as `epoch-3`

training:
  epochs: 3
  batch_size: 32
  lr: 0.003
  seed: 0

dataset:
  path: null        # lines of `source<TAB>target`; null generates numbers in English and French
  src_lang: en
  tgt_lang: fr
  src_tokenizer: word-level   # or bpe
  tgt_tokenizer: word-level
  vocab_size: 8000  # the most tokens that a new tokenizer gets
  max_tokens: 100   # longer sentences are left out of training and testing
