# The Raven experiment whose results we publish. No digit is withheld.
name: paper-raven
base:
  dataset: mnist
  steps: 5000
  held_out: []
  evaluations: [inductive]
  rows_steps: 24000
cells:
  context: [[], [Eq], [Eq, Gr], [Eq, Gr, Su]]
  decoder: [dc, ntn]
search:
  beta: {low: 0.5, high: 12, log: true}
  lambda: {low: 30, high: 1500, log: true}
start_from: [{beta: 1, lambda: 300}]
objective: val/rpm_accuracy
trials: 5
seed_per_trial: true
asha: null  # A rung's reasoner would take longer than the training that pruning saves.
confirm_seeds: 5
confirm: {reasoners: [rows], rows_steps: 48000}
