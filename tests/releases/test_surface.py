"""A program written against a release keeps working."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.xdist_group("releases")
SCRIPT = Path(__file__).with_name("surface.py")


def broken(then, now, path=()):
    """What `then` has and `now` lacks or has changed. `now` may have more."""
    if not (isinstance(then, dict) and isinstance(now, dict)):
        return [] if then == now else [f"{'/'.join(path)}: was {then!r}, now {now!r}"]
    return [found for key, value in then.items() for found in broken(value, now.get(key, "gone"), (*path, key))]


def test_a_changed_or_missing_entry_is_found_and_a_new_one_is_not():
    assert broken({"a": {"b": 1}, "c": 2}, {"a": {"b": 3, "new": 4}}) == ["a/b: was 1, now 3", "c: was 2, now 'gone'"]


def test_every_default_command_flag_function_and_preset_stands(release):
    then, now = json.loads(release.python(SCRIPT)), json.loads(subprocess.check_output([sys.executable, SCRIPT]))
    assert then["run config"]["steps"] and then["commands"]["sweep"]["--set"] and then["functions"]["relvae.load"]
    assert broken(then, now) == []
    for name, parameters in then["commands"].items():
        added = now["commands"][name].keys() - parameters.keys()
        assert not [flag for flag in added if now["commands"][name][flag]["required"]]
