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
# Stated so that the published figures do not move with the defaults:
latent_size: 10
centre: false
initial_log_variance: -4
precision: float32
squared_distance: false
steepness: 0
mask_sparsity: 0.3
batch_size: 64
relation_learning_rate: 0.01
view_weight: 0
