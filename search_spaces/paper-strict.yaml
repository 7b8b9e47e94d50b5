# The best cell of study-transductive, tuned on two other withheld digits so that its test score is strictly zero-shot.
name: paper-strict
base:
  dataset: mnist
  steps: 8000
  context: [Eq, Gr, Su]
  decoder: dc-shared
  held_out: [2, 5, 7]
  selection_held_out: [3, 8]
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
  mask_sparsity: 0.3
  batch_size: 64
  learning_rate: 0.001
  relation_learning_rate: 0.01
  triples_per_image: 2
  shift: 0
  view_weight: 0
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
