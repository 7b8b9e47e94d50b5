"""What a training step draws: batches, triples, views and puzzles."""
