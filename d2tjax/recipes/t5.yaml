description: Fine-tunes a pretrained T5 or Flan-T5 (Raffel et al. 2020; Kale and Rastogi 2020)
checks: true
data:
  source: webnlg
  tokeniser: auto
  linearise: text
  delexicalise: []
model:
  # Training reads the sizes from the model's own files.
  pretrained: google-t5/t5-small
  encoder: {kind: transformer}
  decoder: {kind: transformer}
  dropout: 0.1
train:
  epochs: 2
  min_steps: 150
  batch_size: 32
  buckets: 5
  optimiser: adafactor
  learning_rate: 0.004
  warmup: 20
  clip_norm: null
  validate_every: 250
  checkpoint_every: 250
  keep_checkpoints: 1
  log_every: 25
decode:
  search: greedy
  drafted: 15
  # So that neither drafts nor the batch change a word.
  precision: float32
sizes:
  paper:
    model:
      pretrained: google-t5/t5-large
      encoder: {remat: true}
      decoder: {remat: true}
    train:
      min_steps: 5000
      batch_size: 128
      learning_rate: 0.001
      schedule: constant
      sharding: sharded
