# The paper's own model, plain DC with ten latent units, for zero-shot isEqual on MNIST.
dataset: mnist
architecture: conv-mlp
context: [Eq, Gr, Su]
decoder: dc
latent_size: 10
triples_per_image: 2
steepness: 1  # Learned, it lets Eq spread over a second unit at no cost, and that part does not transfer.
relation_learning_rate: 4e-3  # Slow enough for the number line to form before the masks settle.
beta: 4
lambda: 2000  # At 3000, some seeds afford the second unit all the same.
steps: 5000
learning_rate: 2e-3
compile: always
held_out: [2, 5, 7]
evaluations: [transductive, latents]
# Stated so that the published figures do not move with the defaults:
latent_levels: 0
centre: false
initial_log_variance: 0
precision: float32
squared_distance: false
batch_size: 64
shift: 0
view_weight: 0
