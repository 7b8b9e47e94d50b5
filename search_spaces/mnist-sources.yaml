# Four sets of relation decoders that are learned on MNIST, for the preset `frozen-relations`.
name: mnist-sources
base:
  dataset: mnist
  architecture: mlp
  context: [Eq, Gr, Su, Ls, Pr]
  held_out: []
  beta: 4
  lambda: 3000
  steps: 4000
  triples_per_image: 8
  learning_rate: 2e-3
  relation_learning_rate: 2e-2
  evaluations: [relations, consistency]
  compile: never
cells:
  decoder: [dc, ntn]
  size:
    narrow: {latent_size: 3}
    wide: {latent_size: 10}
objective: val/relation_accuracy/Su
