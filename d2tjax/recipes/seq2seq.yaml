description: LSTM encoder and decoder with attention (Luong, Pham and Manning 2015)
data:
  source: e2e
model:
  embedding: 128
  encoder: {kind: lstm, size: 256}
  decoder: {kind: lstm, size: 256, attention: bilinear}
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
  paper:
    data: {vocabulary_size: 50000}
    model:
      embedding: 1000
      encoder: {layers: 4, size: 1000}
      decoder: {layers: 4, size: 1000}
    train: {epochs: 12, batch_size: 128, learning_rate: 0.0005}
    decode: {beam_size: 5}
