"""A run: its checks, its training, its folder and its export."""
