extends: parts/sentences
description: Says only the words of its input, by pointing (Vinyals, Fortunato and Jaitly 2015)
model:
  encoder: {kind: lstm, size: 192}
  decoder: {kind: lstm, size: 128, attention: additive, input_feeding: false}
  copying: true
  copy_head: only
  selective_read: true
loss:
  label_smoothing: 0.0
decode:
  source_words: once
sizes:
  paper:
    model:
      encoder: {size: 512, bidirectional: false}
      decoder: {size: 512}
      dropout: 0.0
    train: {epochs: 20, batch_size: 128, optimiser: sgd, learning_rate: 1.0, clip_norm: 2.0}
