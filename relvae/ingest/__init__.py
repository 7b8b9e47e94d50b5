"""From the user's folders, tables and arrays to a prepared dataset. No other package reads a user's table."""
