description: Attention that learns which field follows which (Sha et al. 2018)
extends: parts/infobox
model:
  encoder: {kind: lstm, size: 256}
  decoder: {kind: lstm, size: 256, attention: hybrid, attend_first: true}
  table_features: true
  copy_head: added
sizes:
  paper:
    data: {source: wikibio, linearise: values, min_count: 1, min_field_count: 100}
    model:
      embedding: 400
      field_size: 400
      encoder: {size: 500, bidirectional: false}
      decoder: {size: 500}
      selective_read: false
      dropout: 0.0
    loss: {label_smoothing: 0.0}
    train: {batch_size: 32, learning_rate: 0.0003, validate_every: 10000}
    decode: {search: greedy}
