description: A feed-forward language model conditioned on a table (Lebret, Grangier and Auli 2016)
extends: parts/infobox
data:
  linearise: values
model:
  embedding: 64
  encoder: {kind: descriptors, size: 128}
  decoder: {kind: window, size: 256, context: 10}
  copy_head: added
  dropout: 0.2
sizes:
  paper:
    data: {source: wikibio, min_count: 1, min_field_count: 100}
    model: {dropout: 0.0}
    loss: {label_smoothing: 0.0}
    train: {learning_rate: 0.0025, validate_every: 10000}
