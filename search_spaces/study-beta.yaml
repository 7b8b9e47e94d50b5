# Without supervision, how does β change the Raven score? Nothing is searched: each β runs on five seeds.
name: study-beta
base:
  dataset: mnist
  steps: 8000
  context: []
  held_out: []
  evaluations: [inductive, latents]
  compile: always
cells:
  beta: [1, 4, 8, 12]
objective: val/rpm_accuracy
confirm_seeds: 5
confirm: {reasoners: [rows], rows_steps: 9000}
