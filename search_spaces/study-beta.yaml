# Without supervision, how does β change the Raven score? Nothing is searched: each β runs on five seeds.
name: study-beta
base:
  dataset: mnist
  steps: 8000
  context: []
  held_out: []
  evaluations: [inductive, latents]
  compile: always
  # Stated so that the published figures do not move with the defaults:
  architecture: mlp
  latent_size: 10
  latent_levels: 0
  centre: false
  standardise: false
  initial_log_variance: 0
  precision: float32
  batch_size: 64
  learning_rate: 0.001
  shift: 0
  probe: plain
  reasoners: [rows]
  rows_steps: 3000
cells:
  beta: [1, 4, 8, 12]
objective: val/rpm_accuracy
confirm_seeds: 5
confirm: {reasoners: [rows], rows_steps: 9000}
