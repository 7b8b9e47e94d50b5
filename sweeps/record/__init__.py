"""What a sweep keeps: the journal of its trials, its manifest and its storage."""
