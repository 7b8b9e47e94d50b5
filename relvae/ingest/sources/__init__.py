"""Where a dataset comes from: a built-in name, a function, arrays, a folder or a table."""
