description: Box scores to summaries, with a supervised switch to copying (Wiseman et al. 2017)
data:
  source: rotowire
  tokeniser: auto
  linearise: values
  delexicalise: []
  min_count: 3
  max_target_tokens: 8192
model:
  embedding: 96
  encoder: {kind: records, size: 128}
  decoder: {kind: lstm, size: 128, attention: bilinear}
  copying: true
  copy_head: conditional
  selective_read: true
  dropout: 0.2
train:
  epochs: 20
  # By tokens, so that a step takes as much memory for long summaries as for short ones.
  batch_tokens: 2000
  buckets: 4
  learning_rate: 0.005
  clip_norm: 1.0
decode:
  min_length: 150
  block_ngrams: 12
sizes:
  paper:
    model:
      embedding: 600
      encoder: {size: 600}
      decoder: {size: 600, layers: 2}
      selective_read: false
      dropout: 0.5
    train: {epochs: 50, batch_tokens: 6400, learning_rate: 0.001}
    decode: {min_length: 1, block_ngrams: null}
