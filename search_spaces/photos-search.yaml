# Do labels help on these photographs? relvae sweep photos-search --set base.dataset=FOLDER_OR_TABLE
name: photos-search
base:
  image_size: 32
  architecture: conv-mlp
  standardise: true
  initial_log_variance: -6
  shift: 2
  shift_fill: edge
  held_out: []
  triples_per_image: 16
  view_weight: 1  # Lower view_rotation if turning a photograph can change its class.
  learning_rate: 2e-3
  steps: 3000
  evaluations: [latents, relations]
cells:
  context: [[], [Eq]]
search:
  beta: {low: 0.1, high: 4, log: true}
  lambda: {low: 300, high: 10000, log: true}
objective: val/probe_accuracy
trials: 6
confirm_seeds: 3
confirm: {evaluations: [latents, relations]}
