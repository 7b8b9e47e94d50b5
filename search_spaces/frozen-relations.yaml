# A new encoder learns photographs of ordered classes through Su alone, and is asked Eq, Gr, Ls and Pr.
#   relvae sweep mnist-sources
#   relvae sweep frozen-relations --set base.dataset=TABLE_OR_FOLDER
name: frozen-relations
base:
  backbone: vit_small_patch14_dinov2.lvd142m
  folds: 0
  architecture: mlp
  context: [Su]
  freeze: [relations]
  early_weight: 0.7
  steps: 800
  evaluations: [relations, consistency]
cells:
  source:
    dc-narrow: {relations_from: mnist-sources/dc/narrow}
    dc-wide: {relations_from: mnist-sources/dc/wide}
    ntn-narrow: {relations_from: mnist-sources/ntn/narrow}
    ntn-wide: {relations_from: mnist-sources/ntn/wide}
    scratch: {decoder: ntn, latent_size: 10, source_relations: [Eq, Gr, Su, Ls, Pr]}
search:
  learning_rate: {low: 4e-4, high: 2e-3, log: true}
  lambda: {low: 5000, high: 50000, log: true}
  initial_log_variance: {low: -6, high: -1}
start_from: [{learning_rate: 7e-4, lambda: 30000, initial_log_variance: -2}]
objective: val/relation_accuracy/untaught
trials: 4
asha: null
confirm_seeds: 2
