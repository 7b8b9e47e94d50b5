"""How a dataset differs from the one that an earlier run stored, in words."""

import csv
import io
import re
from collections import Counter
from pathlib import Path

from relvae.data.datasets import Dataset
from relvae.data.summary import splits_csv

JUDGED = re.compile(r"([\d,]+) pairs judged for")


def describe_changes(stored_splits: Path, dataset: Dataset, stored_summary: str = "") -> str:
    """Such as "50 labels were added", from the earlier run's splits.csv and its `Data:` line, for the pairs."""
    tables = stored_splits.read_bytes(), splits_csv(dataset)
    then, now = (list(csv.DictReader(io.StringIO(table.decode()))) for table in tables)
    # Row numbers shift when a row is added, and a file's path changes with its class folder.
    key = "content" if all(row.get("content") for row in then + now) else "image"
    before, after = (_by_key(rows, key) for rows in (then, now))
    counts: Counter[tuple[str, str]] = Counter()
    counts["image", "added"], counts["image", "removed"] = len(after.keys() - before), len(before.keys() - after)
    for image, row in after.items():
        old, new = before.get(image, {}).get("label"), row["label"]
        if (old or "") != new:
            counts["label", "changed" if old and new else "added" if new else "removed"] += 1
        if image in before and before[image]["split"] != row["split"]:
            counts["image", "moved to another split"] += 1
    if stored_summary and (more := _judgements("; ".join(dataset.remarks)) - _judgements(stored_summary)):
        counts["judged pair", "added" if more > 0 else "removed"] = abs(more)
    parts = [f"{n:,} {what}{' was' if n == 1 else 's were'} {how}" for (what, how), n in counts.items() if n]
    return ", ".join(parts) or "the images and labels are the same, but their pixels, factors, groups or pairs differ"


def _by_key(rows: list[dict[str, str]], key: str) -> dict[tuple[str, int], dict[str, str]]:
    """The rows by a column's value. Copies are told apart by their turn."""
    turns: Counter[str] = Counter()
    keyed = {}
    for row in sorted(rows, key=lambda row: row["image"]):
        turns[row[key]] += 1
        keyed[row[key], turns[row[key]]] = row
    return keyed


def _judgements(summary: str) -> int:
    return sum(int(count.replace(",", "")) for count in JUDGED.findall(summary))
