# The experiment on β whose results we publish. Nothing is searched: each β runs on five seeds.
name: paper-beta
base:
  dataset: mnist
  steps: 8000
  context: []
  held_out: []
  evaluations: [inductive, latents]
  rows_steps: 1500  # The search has one point, so only the confirmation's reasoner counts.
  compile: always
  # Stated so that the published figures do not move with the defaults:
  architecture: mlp
  latent_size: 10
  latent_levels: 0
  centre: false
  initial_log_variance: 0
  precision: float32
  batch_size: 64
  learning_rate: 0.001
  shift: 0
  reasoners: [rows]
cells:
  beta: [1, 4, 8, 12]
objective: val/rpm_accuracy
confirm_seeds: 5
confirm: {reasoners: [rows], rows_steps: 48000}
