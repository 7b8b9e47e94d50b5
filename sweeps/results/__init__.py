"""What follows from a record: standings, intervals, verdicts, and the words for them."""
