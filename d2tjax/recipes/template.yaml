description: No network; a report of a box score by rule, or any other table's cells in order
data:
  source: rotowire
model:
  decoder: {kind: template, players: 6}
