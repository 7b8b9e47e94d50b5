# Which reading of plain DC transfers on all three digit sets? It is tuned on digits that are in none of them.
name: paper-readings
base:
  dataset: mnist
  architecture: conv-mlp
  decoder: dc
  steps: 5000
  learning_rate: 2e-3
  selection_held_out: [0, 1, 3]
  evaluations: [transductive]
  baseline_steps: 3000
  compile: always
  # Stated so that the published figures do not move with the defaults:
  latent_size: 10
  latent_levels: 0
  centre: false
  initial_log_variance: 0
  precision: float32
  batch_size: 64
  triples_per_image: 2
  shift: 0
  view_weight: 0
cells:
  held_out: [[2, 5, 7], [4, 5, 6], [7, 8, 9]]
  context: [[], [Eq, Gr, Su]]
search:
  beta: {low: 1, high: 50, log: true}
  lambda: {low: 100, high: 20000, log: true}
  relation_learning_rate: [0.004, 0.008]
  steepness: [0, 1]
  squared_distance: [false, true]
# Every cell tries the same six, so that one can be chosen for all sets. More `trials` search on from them.
start_from:
  - {beta: 4, lambda: 2000, relation_learning_rate: 0.004, steepness: 1, squared_distance: false}
  - {beta: 4, lambda: 1200, relation_learning_rate: 0.008, steepness: 1, squared_distance: true}
  - {beta: 12, lambda: 4500, relation_learning_rate: 0.004, steepness: 1, squared_distance: true}
  - {beta: 40, lambda: 12000, relation_learning_rate: 0.008, steepness: 1, squared_distance: true}
  - {beta: 3, lambda: 300, relation_learning_rate: 0.008, steepness: 0, squared_distance: false}
  - {beta: 8, lambda: 600, relation_learning_rate: 0.008, steepness: 0, squared_distance: true}
objective: val/zero_shot_f1
trials: 6
asha: null
finalists: 1
confirm_seeds: 0
