# Which codes of your photographs best part classes that training never saw?
#   relvae sweep photos-transfer --set base.dataset=TABLE_OR_FOLDER
name: photos-transfer
base:
  backbone: vit_small_patch14_dinov2.lvd142m
  class_folds: 3
  steps: 150
  evaluations: [transfer]
cells:
  context: [[], [Eq]]
  decoder: [distance, dc]
search:
  feature_share: {low: 0.05, high: 0.95}
  early_weight: {low: 0, high: 1}
  latent_size: [16, 32]
  beta: {low: 0.1, high: 10, log: true}
  lambda: {low: 10000, high: 300000, log: true}
start_from:
  - {feature_share: 0.4, early_weight: 1, latent_size: 32, beta: 1, lambda: 76800}
  - {feature_share: 0.8, early_weight: 0.25, latent_size: 32, beta: 1, lambda: 76800}
objective: val/transfer/pair_auroc
trials: 4
asha: null  # Scoring at a rung takes about as long as the training that pruning would save.
confirm_seeds: 2
