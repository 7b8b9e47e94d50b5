"""The dataset: its labels, factors, pairs and splits, and the inputs that the VAE sees."""
