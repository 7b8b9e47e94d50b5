# A minute or two on two cores, with no download: does supervision help the embeddings transfer?
name: quickstart
base:
  dataset: digits
  steps: 1200
  learning_rate: 3e-3
  relation_learning_rate: 3e-2
  baseline_steps: 600
  evaluations: [transductive, latents]
  compile: never
cells:
  context: [[], [Eq, Gr, Su]]
  decoder: [dc, ntn]
search:
  beta: {low: 0.2, high: 1.5, log: true}
  lambda: {low: 8, high: 100, log: true}
objective: val/zero_shot_f1
trials: 5
confirm_seeds: 5
