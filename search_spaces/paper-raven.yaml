# The Raven experiment whose results we publish. No digit is withheld.
name: paper-raven
base:
  dataset: mnist
  steps: 5000
  held_out: []
  evaluations: [inductive]
  rows_steps: 24000
  # Stated so that the published figures do not move with the defaults:
  architecture: mlp
  latent_size: 10
  latent_levels: 0
  centre: false
  initial_log_variance: 0
  precision: float32
  squared_distance: false
  steepness: 0
  ntn_slices: 1
  batch_size: 64
  learning_rate: 0.001
  relation_learning_rate: 0.01
  triples_per_image: 2
  shift: 0
  view_weight: 0
  reasoners: [rows]
cells:
  context: [[], [Eq], [Eq, Gr], [Eq, Gr, Su]]
  decoder: [dc, ntn]
search:
  beta: {low: 0.5, high: 12, log: true}
  lambda: {low: 30, high: 1500, log: true}
start_from: [{beta: 1, lambda: 300}]
objective: val/rpm_accuracy
trials: 5
asha: null  # A rung's reasoner would take longer than the training that pruning saves.
sampler: tpe
finalists: 1
confirm_seeds: 5
confirm: {evaluations: [inductive, latents], reasoners: [rows], rows_steps: 48000}
