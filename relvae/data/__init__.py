"""Datasets, and the triples and puzzles drawn from them."""
