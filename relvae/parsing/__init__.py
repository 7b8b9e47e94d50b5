"""YAML with line numbers, and the types of fields."""
