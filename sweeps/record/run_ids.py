"""Which MLflow run shows which trial: the mirror's own file, which it can always write again."""

import json
from contextlib import suppress
from pathlib import Path

from sweeps.record.trial import Key, Role

FILE = "mlflow-runs.jsonl"


def read(folder: Path) -> dict[Key, str]:
    run_ids = {}
    with suppress(FileNotFoundError):
        for line in (folder / FILE).read_bytes().splitlines():
            with suppress(ValueError, TypeError):  # A line that a crash cut short is written again.
                cell, role, number, run_id = json.loads(line)
                run_ids[Key(cell, Role(role), number)] = run_id
    return run_ids


def append(folder: Path, key: Key, run_id: str) -> None:
    with (folder / FILE).open("a") as file:
        file.write("\n" + json.dumps([*key, run_id]))
