# The best config that we know for zero-shot isEqual on MNIST. For other digits, change held_out alone.
dataset: mnist
architecture: conv-mlp
latent_levels: 32
context: [Eq, Gr, Su, Pr]
decoder: dc-shared
beta: 4
lambda: 3000
steps: 14000
learning_rate: 2e-3
shift: 1
triples_per_image: 16
held_out: [2, 5, 7]
evaluations: [transductive, latents]
