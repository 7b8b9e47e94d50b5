# The best config that we know for Raven matrices on MNIST.
dataset: mnist
architecture: conv-mlp
context: [Eq]
decoder: ntn
ntn_slices: 8
beta: 4
lambda: 1000
learning_rate: 2e-3
shift: 1
triples_per_image: 8
held_out: []
evaluations: [inductive, latents]
rows_steps: 20000
