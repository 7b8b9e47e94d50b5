"""What to label or judge next, which labels to doubt, and the pages that ask."""
