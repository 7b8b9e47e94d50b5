"""The driver's decisions, which need no running Ray."""
