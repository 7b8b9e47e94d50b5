# The paper's Raven experiment at a size for two cores. No digit is withheld.
name: study-inductive
base:
  dataset: mnist
  steps: 8000
  held_out: []
  evaluations: [inductive, latents]
  # Stated so that the published figures do not move with the defaults:
  architecture: mlp
  latent_size: 10
  latent_levels: 0
  centre: false
  standardise: false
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
  probe: plain
  reasoners: [rows]
  rows_steps: 3000
cells:
  context: [[], [Eq], [Eq, Gr], [Eq, Gr, Su]]
  decoder: [dc, ntn]
search:
  beta: {low: 0.5, high: 12, log: true}
  lambda: {low: 30, high: 1500, log: true}
objective: val/rpm_accuracy
trials: 8
asha: {grace_steps: 1000, reduction_factor: 4}
sampler: tpe
seed_per_trial: false
finalists: 1
confirm_seeds: 5
confirm: {reasoners: [rows], rows_steps: 9000}
