"""Frozen pretrained networks that turn photographs into features, and the cache of those features."""
