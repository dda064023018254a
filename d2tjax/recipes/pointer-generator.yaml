description: LSTM encoder and decoder that copy from the record (See, Liu and Manning 2017)
data:
  source: e2e
model:
  embedding: 128
  encoder: {kind: lstm, size: 256}
  decoder: {kind: lstm, size: 256, attention: bilinear}
  copying: true
  dropout: 0.2
loss:
  label_smoothing: 0.1
train:
  epochs: 2
  learning_rate: 0.003
decode:
  # On E2E's validation split, wider beams find a stock text that leaves facts out.
  beam_size: 2
sizes:
  documents:
    data:
      tokeniser: auto
      linearise: values
      delexicalise: []
      cut_source: 400
      cut_target: 100
      min_count: 8
      vocabulary_size: 50000
    model:
      encoder: {size: 128}
      decoder: {size: 128, coverage: true}
      selective_read: true
    train: {epochs: 8, min_steps: 600, batch_size: 16, buckets: 2, validate_every: 200}
    decode: {beam_size: 4}
    stages:
      main:
        model: {decoder: {coverage: false}}
      coverage:
        loss: {coverage: 1.0}
        train: {epochs: 1, min_steps: 300, warmup: 10, validate_every: 300}
  paper:
    data: {vocabulary_size: 50000}
    model:
      encoder: {size: 512}
      decoder: {attention: additive, coverage: true}
      dropout: 0.0
    loss: {label_smoothing: 0.0}
    train:
      epochs: 13
      batch_size: 16
      optimiser: adagrad
      learning_rate: 0.15
      schedule: constant
      warmup: 0
      clip_norm: 2.0
    decode: {beam_size: 4}
    stages:
      main:
        model: {decoder: {coverage: false}}
      coverage:
        loss: {coverage: 1.0}
        train: {steps: 3000}
