"""The files in which a run and a sweep store their dataset. They stand apart from the code, which needs NumPy."""

ROWS = "rows.parquet"
PAIRS = "pairs.parquet"
FACTS = "dataset.json"
SPLIT_LIST = "splits.csv"  # For the user to read.
DATA_FILES = (ROWS, PAIRS, FACTS, SPLIT_LIST)
SWEEP_DATA = "data"  # The folder in which a sweep has those of each dataset, under its hash.
