"""Learners, gradient graphs, kernels, devices and random streams. It knows nothing of VAEs."""
