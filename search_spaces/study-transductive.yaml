# The paper's zero-shot experiment at a size for two cores: every context and decoder on three exclusion sets.
name: study-transductive
base:
  dataset: mnist
  steps: 8000
  evaluations: [transductive]
cells:
  held_out: [[2, 5, 7], [4, 5, 6], [7, 8, 9]]
  context: [[], [Eq], [Eq, Gr], [Eq, Gr, Su]]
  decoder: [dc, ntn, dc-shared]
exclude:
  - {context: [Eq], decoder: dc-shared}  # One relation has nobody to share a mask with.
search:
  beta: {low: 1, high: 12, log: true}
  lambda: {low: 30, high: 1500, log: true}
objective: val/zero_shot_f1
trials: 8
asha: {grace_steps: 1000, reduction_factor: 2}
confirm_seeds: 5
confirm: {evaluations: [transductive]}
