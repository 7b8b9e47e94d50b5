"""The evaluations, a file each, and what runs them."""
