description: Reads entities and their numbers from summaries, for the metrics RG, CS and CO
data:
  source: rotowire
model:
  embedding: 48
  decoder: {kind: relations, size: 256, confidence: 0.7}
  dropout: 0.2
train:
  epochs: 6
  batch_size: 64
  buckets: 4
  learning_rate: 0.003
  validate_every: 1000
  checkpoint_every: 1000
stages:
  convolution:
    component: convolution
    model: {encoder: {kind: convolution, size: 64}}
  recurrent:
    component: recurrent
    model: {encoder: {kind: lstm, size: 192}}
sizes:
  paper:
    model: {embedding: 200, decoder: {size: 500}, dropout: 0.5}
    train: {epochs: 10, batch_size: 32, learning_rate: 0.001}
    stages:
      convolution:
        model: {encoder: {size: 200}}
      recurrent:
        model: {encoder: {size: 800}, decoder: {size: 700}}
