description: Dialogue acts to text, with a classifier that reranks the beam (Dušek and Jurčíček 2016)
reranker: true
data:
  source: e2e
  linearise: triples
model:
  embedding: 64
  encoder: {kind: lstm, size: 128, bidirectional: false}
  decoder: {kind: lstm, size: 128, attention: additive}
  dropout: 0.1
train:
  epochs: 5
  learning_rate: 0.005
  buckets: 4
decode:
  beam_size: 30
  length_penalty: 0.5
stages:
  main: {}
sizes:
  paper:
    model:
      embedding: 50
      encoder: {size: 50}
      decoder: {size: 50}
      dropout: 0.0
    train: {epochs: 20, batch_size: 20, learning_rate: 0.0005, schedule: constant, select: bleu}
    decode: {beam_size: 10, length_penalty: 0.0}
    stages:
      reranker:
        model:
          embedding: 50
          encoder: {size: 50, bidirectional: false}
          decoder: {pooling: last}
          dropout: 0.0
        train: {epochs: 20, batch_size: 20, learning_rate: 0.001, schedule: constant}
