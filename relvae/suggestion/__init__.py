"""What to label or judge next: the choice, and the table and the page that ask for it."""
