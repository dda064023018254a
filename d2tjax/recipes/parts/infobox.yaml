# What the recipes for infoboxes share.
data:
  source: wikitabletext
  tokeniser: auto
  linearise: names
  delexicalise: []
  min_count: 8
  min_field_count: 5
  max_source_tokens: 8192
model:
  embedding: 128
  copying: true
  selective_read: true
  dropout: 0.4
loss:
  label_smoothing: 0.1
  hide_rate: 0.2
train:
  epochs: 8
  learning_rate: 0.003
  buckets: 3
  validate_every: 400
