description: A field-gating LSTM with dual attention over words and fields (Liu et al. 2018)
extends: parts/infobox
model:
  encoder: {kind: lstm, size: 256, field_gate: true}
  decoder: {kind: lstm, size: 256, attention: dual, input_feeding: false}
sizes:
  paper:
    data: {source: wikibio, linearise: values, min_count: 1, min_field_count: 100}
    model:
      embedding: 400
      encoder: {size: 500, bidirectional: false}
      decoder: {size: 500}
      copying: false
      selective_read: false
      dropout: 0.0
    loss: {label_smoothing: 0.0}
    train: {batch_size: 32, learning_rate: 0.0003, schedule: constant, validate_every: 10000}
    decode: {search: greedy, replace_unknown: true}
