# The Raven experiment whose results we publish. No digit is withheld.
name: paper-raven
base:
  dataset: mnist
  steps: 5000
  held_out: []
  evaluations: [inductive]
  rows_steps: 1500
cells:
  context: [[], [Eq], [Eq, Gr], [Eq, Gr, Su]]
  decoder: [dc, ntn]
search:
  beta: {low: 0.5, high: 12, log: true}
  lambda: {low: 30, high: 1500, log: true}
objective: val/rpm_accuracy
trials: 6
asha: {grace_steps: 1000, reduction_factor: 4}
confirm_seeds: 5
confirm: {reasoners: [rows], rows_steps: 6000}
