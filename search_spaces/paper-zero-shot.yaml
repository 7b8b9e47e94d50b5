# A short zero-shot sweep on set a alone, with paper-dc's network. Both decoders may fix their steepness.
name: paper-zero-shot
base:
  dataset: mnist
  architecture: conv-mlp
  steps: 2500
  learning_rate: 2e-3
  relation_learning_rate: 8e-3  # Twice that of paper-dc, in half its steps.
  held_out: [2, 5, 7]
  evaluations: [transductive]
  baseline_steps: 3000
  compile: never  # Most graphs serve too few steps to pay for their compiling.
  # Stated so that the published figures do not move with the defaults:
  latent_size: 10
  latent_levels: 0
  centre: false
  standardise: false
  initial_log_variance: 0
  precision: float32
  squared_distance: false
  ntn_slices: 1
  batch_size: 64
  triples_per_image: 2
  shift: 0
  view_weight: 0
cells:
  context: [[], [Eq], [Eq, Gr], [Eq, Gr, Su]]
  decoder: [dc, ntn]
search:
  beta: {low: 1, high: 12, log: true}
  lambda: {low: 100, high: 4000, log: true}
  steepness: [0, 1]
start_from:
  - {beta: 4, lambda: 2000, steepness: 1}
  - {beta: 4, lambda: 300, steepness: 0}
objective: val/zero_shot_f1
trials: 8
seed_per_trial: true
asha: {grace_steps: 1250, reduction_factor: 3}
sampler: tpe
finalists: 1
confirm_seeds: 5
confirm: {evaluations: [transductive]}
