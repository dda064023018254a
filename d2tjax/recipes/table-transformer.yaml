description: A Transformer that reads a table by its rows and fields, in no order, and copies
extends: parts/infobox
model:
  encoder: {kind: table, layers: 2, heads: 4, feed_forward: 512}
  decoder: {kind: transformer, layers: 2, heads: 4, feed_forward: 512}
  dropout: 0.2
train:
  epochs: 16
  warmup: 200
  clip_norm: 1.0
decode:
  length_penalty: 1.4
sizes:
  paper:
    data: {source: wikibio, min_field_count: 100}
    model:
      embedding: 512
      encoder: {layers: 6, heads: 8, feed_forward: 2048}
      decoder: {layers: 6, heads: 8, feed_forward: 2048}
      dropout: 0.1
    train: {batch_size: 256, learning_rate: 0.0007, warmup: 4000, validate_every: 2000}
