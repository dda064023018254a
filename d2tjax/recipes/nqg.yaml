extends: parts/sentences
description: Asks for an answer in a sentence, from tagged words (Zhou et al. 2017)
data:
  source: squad
  answer: answer
  tags: [answer, case]
  min_count: 12
model:
  encoder: {kind: gru, size: 192}
  decoder: {kind: gru, size: 128, attention: additive}
  copying: true
  selective_read: true
loss:
  hide_rate: 0.2
sizes:
  paper:
    data: {tags: [answer, case, pos, entity], tagger: en_core_web_sm, min_count: 1}
    model:
      embedding: 300
      encoder: {size: 512}
      decoder: {size: 512}
      selective_read: false
      dropout: 0.5
    loss: {supervised_switch: true, hide_rate: 0.0, label_smoothing: 0.0}
    train: {epochs: 20, learning_rate: 0.001}
    decode: {beam_size: 5}
