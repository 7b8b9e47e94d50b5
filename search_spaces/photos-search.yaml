# A search around the preset `photos`: relvae sweep TABLE_OR_FOLDER
name: photos-search
base:
  backbone: vit_small_patch14_dinov2.lvd142m
search:
  lambda: {low: 3000, high: 300000, log: true}
  learning_rate: {low: 5e-4, high: 5e-3, log: true}
start_from: [{lambda: 76800, learning_rate: 2e-3}]  # What `photos` takes with this backbone.
keep_first: true  # With few labels, most differences between trials are noise.
trials: 12
asha: null  # Scoring at a rung takes longer than the training that pruning would save.
confirm_seeds: 3
