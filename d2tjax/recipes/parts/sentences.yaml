# What the recipes for running text share.
data:
  source: google_compression
  tokeniser: auto
  linearise: values
  delexicalise: []
  min_count: 4
model:
  embedding: 128
  dropout: 0.3
loss:
  label_smoothing: 0.1
train:
  epochs: 8
  min_steps: 600
  learning_rate: 0.003
  buckets: 3
  validate_every: 250
decode:
  beam_size: 4
