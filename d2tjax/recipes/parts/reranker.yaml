# What `reranker=true` adds to a recipe (Dušek and Jurčíček 2016).
decode: {rerank: 100}
stages:
  reranker:
    component: reranker
    model:
      embedding: 64
      encoder: {kind: lstm, size: 128}
      decoder: {kind: facts}
    train:
      epochs: 3
      min_steps: 600
      batch_size: 64
      batch_tokens: null
      buckets: 3
      optimiser: adam
      learning_rate: 0.005
      schedule: linear
      warmup: 50
      average: 1
