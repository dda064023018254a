description: Transformer encoder and decoder with tied embeddings (Vaswani et al. 2017)
data:
  source: e2e
model:
  embedding: 128
  encoder: {kind: transformer, layers: 2, heads: 4, feed_forward: 512}
  decoder: {kind: transformer, layers: 2, heads: 4, feed_forward: 512}
  dropout: 0.1
loss:
  label_smoothing: 0.1
train:
  epochs: 3
  warmup: 200
  clip_norm: 1.0
sizes:
  medium:
    data: {tokeniser: subword, vocabulary_size: 8000, min_count: 1}
    model:
      embedding: 256
      encoder: {layers: 3, feed_forward: 1024}
      decoder: {layers: 3, feed_forward: 1024}
    train: {epochs: 8, learning_rate: 0.0015, warmup: 400}
  paper:
    data: {tokeniser: subword, vocabulary_size: 37000, min_count: 1}
    model:
      embedding: 512
      encoder: {layers: 6, heads: 8, feed_forward: 2048}
      decoder: {layers: 6, heads: 8, feed_forward: 2048}
    train:
      min_steps: 100000
      batch_tokens: 25000
      schedule: inverse_sqrt
      learning_rate: 0.0007
      warmup: 4000
      average: 5
    decode: {beam_size: 4, length_penalty: 0.6}
