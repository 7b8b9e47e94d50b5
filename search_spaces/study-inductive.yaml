# The paper's Raven experiment at a size for two cores. No digit is withheld.
name: study-inductive
base:
  dataset: mnist
  steps: 8000
  held_out: []
  evaluations: [inductive, latents]
cells:
  context: [[], [Eq], [Eq, Gr], [Eq, Gr, Su]]
  decoder: [dc, ntn]
search:
  beta: {low: 0.5, high: 12, log: true}
  lambda: {low: 30, high: 1500, log: true}
objective: val/rpm_accuracy
trials: 8
asha: {grace_steps: 1000, reduction_factor: 4}
confirm_seeds: 5
confirm: {reasoners: [rows], rows_steps: 9000}
