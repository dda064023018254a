extends: parts/sentences
description: One softmax over words and source positions, with a selective read (Gu et al. 2016)
model:
  encoder: {kind: gru, size: 192}
  decoder: {kind: gru, size: 128, attention: additive, attend_first: true, weighted_read: true}
  copying: true
  copy_head: copynet
sizes:
  paper:
    data: {vocabulary_size: 10000}
    model:
      embedding: 350
      encoder: {size: 1000}
      decoder: {size: 500}
    train: {epochs: 10, learning_rate: 0.001}
    decode: {beam_size: 10}
