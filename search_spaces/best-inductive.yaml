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
# Stated so that the published figures do not move with the defaults:
latent_size: 10
latent_levels: 0
centre: false
initial_log_variance: 0
precision: float32
steepness: 0
steps: 12000
batch_size: 64
relation_learning_rate: 0.01
view_weight: 0
reasoners: [rows]
