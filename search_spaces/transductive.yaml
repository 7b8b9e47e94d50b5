# Zero-shot isEqual on MNIST, for every context and decoder.
name: transductive
base:
  dataset: mnist
  steps: 12000
  held_out: [2, 5, 7]
  evaluations: [transductive, inductive, latents]
cells:
  context: [[], [Eq], [Eq, Gr], [Eq, Gr, Su]]
  decoder: [dc, ntn, dc-shared]
exclude:
  - {context: [Eq], decoder: dc-shared}  # One relation has nobody to share a mask with.
search:
  beta: {low: 0.5, high: 16, log: true}
  lambda: {low: 10, high: 3000, log: true}
  latent_size: {choices: [4, 10, 16]}
objective: val/zero_shot_f1
trials: 24
asha: {grace_steps: 1500, reduction_factor: 2}
confirm_seeds: 5
