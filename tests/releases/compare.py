"""Comparisons of what a release gave with what relvae gives today."""

import csv
import json

from safetensors.numpy import load_file

# The fields that relvae no longer has.
REMOVED_FIELDS = {"empty_answers", "split_rule", "probe", "shift_fill"}


def broken(then, now, path=()):
    """What `then` has and `now` lacks or has changed. `now` may have more."""
    if not (isinstance(then, dict) and isinstance(now, dict)):
        return [] if then == now else [f"{'/'.join(path)}: was {then!r}, now {now!r}"]
    found = []
    for key, value in then.items():
        found += broken(value, now.get(key, "gone"), (*path, key))
    return found


def without_removed_fields(config):
    return {field: value for field, value in config.items() if field not in REMOVED_FIELDS}


def weights(run_folder):
    """A run's weights, as their bytes by name."""
    return {name: array.tobytes() for name, array in load_file(run_folder / "model.safetensors").items()}


def read_json(path):
    return json.loads(path.read_text())


def read_csv(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def contents(folder):
    """Each file's bytes. A reader may leave a lock behind."""
    files = [path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock"]
    return {path: path.read_bytes() for path in files}
