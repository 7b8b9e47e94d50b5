# The cells of `transductive` that have two or three relations, with a search that depends less on luck.
name: steady
base:
  dataset: mnist
  steps: 12000
  held_out: [2, 5, 7]
  evaluations: [transductive, inductive, latents]
cells:
  context: [[Eq, Gr], [Eq, Gr, Su]]
  decoder: [dc, ntn, dc-shared]
search:
  beta: {low: 0.5, high: 16, log: true}
  lambda: {low: 10, high: 3000, log: true}
  latent_size: [4, 10, 16]
objective: val/zero_shot_f1
trials: 36
finalists: 3
asha: {grace_steps: 1500, reduction_factor: 2}
confirm_seeds: 5
confirm: {reasoners: [rows]}
