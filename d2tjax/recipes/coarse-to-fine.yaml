description: A pre-selector of records that refines the attention (Mei, Bansal and Walter 2016)
extends: parts/infobox
model:
  encoder: {kind: lstm, size: 256, keep_input: true}
  decoder: {kind: lstm, size: 256, attention: coarse_to_fine, attend_first: true}
  table_features: true
sizes:
  paper:
    data: {linearise: values, min_count: 1}
    model:
      encoder: {size: 1000}
      decoder: {size: 500}
      copying: false
      selective_read: false
      dropout: 0.0
    loss: {label_smoothing: 0.0}
    train: {batch_size: 100, learning_rate: 0.001}
    decode: {search: greedy}
