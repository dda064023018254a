extends: parts/sentences
description: Summaries guided by a retrieved and reranked template (Wang, Quan and Wang 2019)
data:
  templates: 8
  second_tokens: 24
model:
  encoder: {kind: lstm, size: 192}
  decoder: {kind: lstm, size: 128, attention: bilinear}
  # Unlike the paper's, whose corpus is large enough to teach it every name.
  copying: true
  selective_read: true
stages:
  ranker:
    component: ranker
    model:
      embedding: 32
      encoder: {kind: glu, layers: 4}
      decoder: {kind: relevance, size: 10}
    train: {epochs: 1, min_steps: 300, batch_size: 128, buckets: 1, validate_every: 500}
  main: {}
sizes:
  paper:
    data: {templates: 30, vocabulary_size: 50000}
    model:
      embedding: 500
      encoder: {size: 500, layers: 2}
      decoder: {size: 500, layers: 2}
      copying: false
      selective_read: false
    train: {epochs: 15, learning_rate: 0.001}
    decode: {beam_size: 5}
    stages:
      ranker:
        model: {embedding: 300}
        train: {batch_size: 48}
