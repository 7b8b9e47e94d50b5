"""One launch, from a checked spec to its standings. It prints nothing."""
