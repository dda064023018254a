description: Box scores to summaries, with one softmax over words and records (Wiseman et al. 2017)
extends: conditional-copy
model:
  copy_head: joint
  reconstruction: 64
sizes:
  paper:
    model: {reconstruction: 200}
