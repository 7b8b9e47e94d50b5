# Can anything beat the preset `photos` on your photographs? relvae sweep TABLE_OR_FOLDER
name: photos-search
base:
  backbone: vit_small_patch14_dinov2.lvd142m
cells:
  model:
    features: {}
    pixels:  # Learns from warped views, which can beat a backbone on simple shapes.
      backbone: null
      features: null
      image_size: 32
      architecture: conv-mlp
      standardise: true
      initial_log_variance: -6
      context: [Eq]
      lambda: 3000
      triples_per_image: 16
      view_weight: 1
      shift: 2
      learning_rate: 2e-3
      steps: 1000
      evaluations: [latents, relations]
      takes_photographs: true  # So that the champion is used in the same way, whichever cell wins.
    no-relations: {context: []}
optional: [pixels, no-relations]
search:  # On features, the VAE's own fields hardly move the score.
  early_weight: [null, 0, 0.5, 2]
  guess_labels: [true, false]
start_from: [{early_weight: null, guess_labels: true}]  # What `photos` takes.
keep_first: true  # With few labels, most differences between trials are noise.
trials: 8
asha: null  # Scoring at a rung takes longer than the training that pruning would save.
confirm_seeds: 3
