# The best config that we know for MNIST with 600 labels. The other images teach Eq through warped views.
dataset: mnist
label_budget: 600
architecture: conv-mlp
latent_size: 16
initial_log_variance: -6
context: [Eq]
held_out: []
lambda: 3000
triples_per_image: 4
view_weight: 1
view_rotation: 25
view_stretch: 0.25
steps: 4000
learning_rate: 3e-3
compile: always
evaluations: [latents]
