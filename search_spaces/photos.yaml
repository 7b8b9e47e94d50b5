# A start for photographs with labels: relvae train photos --set dataset=FOLDER --out DIR
image_size: 32
architecture: conv-mlp
standardise: true
initial_log_variance: -6
shift: 2
shift_fill: edge
context: [Eq]
held_out: []
lambda: 3000
triples_per_image: 16
view_weight: 1  # Lower view_rotation if turning a photograph can change its class.
learning_rate: 2e-3
steps: 3000
evaluations: [latents, relations]
