# The best cell of study-transductive, tuned on two other withheld digits so that its test score is strictly zero-shot.
name: paper-strict
base:
  dataset: mnist
  steps: 8000
  context: [Eq, Gr, Su]
  decoder: dc-shared
  held_out: [2, 5, 7]
  selection_held_out: [3, 8]
  evaluations: [transductive]
search:
  beta: {low: 1, high: 12, log: true}
  lambda: {low: 30, high: 1500, log: true}
objective: val/zero_shot_f1
trials: 8
asha: {grace_steps: 1000, reduction_factor: 2}
confirm_seeds: 5
confirm: {evaluations: [transductive]}
