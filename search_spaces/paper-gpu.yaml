# The conv VAE at full length on all three exclusion sets, four trials a GPU.
name: paper-gpu
base:
  dataset: mnist
  architecture: conv
  steps: 100000
  replicas: 4
  rows_steps: 9000
  precision: tf32
  squared_distance: false
  compile: never  # The CUDA graph already removes the overhead that compiling would.
  # Stated so that it does not move with the defaults:
  latent_levels: 0
  centre: false
  initial_log_variance: 0
  steepness: 0
  ntn_slices: 1
  mask_sparsity: 0.3
  batch_size: 64
  learning_rate: 0.001
  relation_learning_rate: 0.01
  triples_per_image: 2
  shift: 0
  view_weight: 0
  evaluations: [transductive, inductive, latents]
  baseline_steps: 1500
  reasoners: [rows]
  wren_steps: 24000
cells:
  held_out: [[2, 5, 7], [4, 5, 6], [7, 8, 9]]
  context: [[], [Eq], [Eq, Gr], [Eq, Gr, Su]]
  decoder: [dc, ntn, dc-shared]
exclude:
  - {context: [Eq], decoder: dc-shared}  # One relation has nobody to share a mask with.
search:
  beta: {low: 0.5, high: 16, log: true}
  lambda: {low: 10, high: 3000, log: true}
  latent_size: {choices: [4, 10, 16]}
  seed: [0]  # One seed for all trials.
objective: val/zero_shot_f1
trials: 24
asha: {grace_steps: 25000, reduction_factor: 2}
sampler: tpe
finalists: 1
confirm_seeds: 5
confirm: {reasoners: [rows, wren]}
resources: {cpu: 1, gpu: 0.25}
checkpoint_seconds: 60
