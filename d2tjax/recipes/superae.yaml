extends: parts/sentences
description: An autoencoder of summaries supervises the encoder (Ma et al. 2018)
data:
  source: chinese_medical_questions
model:
  encoder: {kind: lstm, size: 128}
  decoder: {kind: lstm, size: 128, attention: bilinear}
  assistant: true
train:
  learning_rate: 0.006
sizes:
  paper:
    data: {vocabulary_size: 4000}
    model:
      embedding: 512
      encoder: {size: 1024, layers: 2}
      decoder: {size: 512}
      dropout: 0.0
    loss: {label_smoothing: 0.0}
    train: {epochs: 10, learning_rate: 0.001}
    decode: {beam_size: 10}
