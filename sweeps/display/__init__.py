"""What the terminal and a notebook are shown."""
