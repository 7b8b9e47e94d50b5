# The paper's zero-shot experiment at a size for two cores: every context and decoder on three exclusion sets.
name: study-transductive
base:
  dataset: mnist
  steps: 8000
  evaluations: [transductive]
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
  mask_sparsity: 0.3
  batch_size: 64
  learning_rate: 0.001
  relation_learning_rate: 0.01
  triples_per_image: 2
  shift: 0
  view_weight: 0
  baseline_steps: 1500
cells:
  held_out: [[2, 5, 7], [4, 5, 6], [7, 8, 9]]
  context: [[], [Eq], [Eq, Gr], [Eq, Gr, Su]]
  decoder: [dc, ntn, dc-shared]
exclude:
  - {context: [Eq], decoder: dc-shared}  # One relation has nobody to share a mask with.
search:
  beta: {low: 1, high: 12, log: true}
  lambda: {low: 30, high: 1500, log: true}
  seed: [0]  # One seed for all trials.
objective: val/zero_shot_f1
trials: 8
asha: {grace_steps: 1000, reduction_factor: 2}
sampler: tpe
finalists: 1
confirm_seeds: 5
confirm: {evaluations: [transductive]}
