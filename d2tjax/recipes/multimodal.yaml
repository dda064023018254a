extends: parts/sentences
description: Sums up a sentence and a picture, with attention over both (Li et al. 2018)
data:
  source: flickr8k_small
  image: image
  image_size: 128
  min_count: 3
model:
  encoder: {kind: gru, size: 128}
  decoder: {kind: gru, size: 128, attention: modality, attend_first: true, coverage: true}
loss:
  coverage: 0.1
train:
  validate_every: 100
sizes:
  paper:
    data: {image_size: 448}
    model:
      embedding: 300
      encoder: {size: 1024}
      decoder: {size: 512}
      dropout: 0.2
    loss: {coverage: 1.0, label_smoothing: 0.0}
    train: {epochs: 15, learning_rate: 0.0005}
    decode: {beam_size: 10}
