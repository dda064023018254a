extends: parts/sentences
description: Points at a text and at its knowledge (Sun et al. 2018)
data:
  source: chinese_medical_questions
  extract: [keywords]
  terms: 4
  second_tokens: 24
model:
  encoder: {kind: lstm, size: 128}
  decoder: {kind: lstm, size: 128, attention: multi_source}
  copying: true
  selective_read: true
loss:
  knowledge: 1.0
  unsaid_rate: 0.7
sizes:
  paper:
    model:
      encoder: {size: 256, bidirectional: false}
      decoder: {size: 256}
      copy_head: only
      selective_read: false
    loss: {label_smoothing: 0.0, knowledge: 0.0, unsaid_rate: 0.0}
    train: {epochs: 10, batch_size: 128, optimiser: adagrad, learning_rate: 0.15, schedule: constant}
