"""A program written against a release keeps working."""

import itertools
import json
import subprocess
import sys
from pathlib import Path

import pytest

from relvae.config import DataConfig, RunConfig
from relvae.migration import upgrade_config

pytestmark = pytest.mark.xdist_group("releases")
SCRIPT = Path(__file__).with_name("surface.py")
# No figure rests on these: a built-in dataset is read in one way, and the figures are means over seeds.
FREE = {*DataConfig.names(), "seed", "replicas", "threads", "compile", "selection_held_out"}


def broken(then, now, path=()):
    """What `then` has and `now` lacks or has changed. `now` may have more."""
    if not (isinstance(then, dict) and isinstance(now, dict)):
        return [] if then == now else [f"{'/'.join(path)}: was {then!r}, now {now!r}"]
    return [found for key, value in then.items() for found in broken(value, now.get(key, "gone"), (*path, key))]


def test_a_changed_or_missing_entry_is_found_and_a_new_one_is_not():
    assert broken({"a": {"b": 1}, "c": 2}, {"a": {"b": 3, "new": 4}}) == ["a/b: was 1, now 3", "c: was 2, now 'gone'"]


@pytest.fixture(scope="module")
def now():
    return json.loads(subprocess.check_output([sys.executable, SCRIPT]))


@pytest.fixture(scope="module")
def then(release):
    return json.loads(release.python(SCRIPT))


def test_every_field_command_flag_function_and_preset_stands(then, now):
    assert then["run config"]["steps"] and then["commands"]["sweep"]["--set"] and then["functions"]["relvae.load"]
    for part in ("run config", "spec", "presets"):
        assert then[part].keys() <= now[part].keys()
    for part in ("commands", "functions"):
        assert broken(then[part], now[part]) == []
    for name, parameters in then["commands"].items():
        added = now["commands"][name].keys() - parameters.keys()
        assert not [flag for flag in added if now["commands"][name][flag]["required"]]


def test_a_stored_config_takes_no_value_from_todays_defaults(then):
    assert upgrade_config(then["run config"]).keys() == set(RunConfig.names())
    assert upgrade_config(upgraded := upgrade_config(then["run config"] | {"latent_levels": 4})) == upgraded
    assert upgraded["initial_log_variance"] == -4 and upgrade_config({"latent_levels": 4}) == {"latent_levels": 4}


def test_a_published_preset_states_every_value_that_it_was_measured_with(then, now):
    published = [name for name in then["presets"] if name.startswith(("paper-", "study-", "best-"))]
    assert len(published) > 5
    for name in published:
        old, new = then["presets"][name], now["presets"][name]
        cells, stated = old.get("cells", {}), {*new.get("base", new), *new.get("cells", ()), *new.get("search", ())}
        for values in itertools.product(*cells.values()):
            choices = dict(zip(cells, values, strict=True))
            before = RunConfig.parse(upgrade_config(then["run config"] | old.get("base", old) | choices))
            after = RunConfig.parse(new.get("base", new) | choices).plain()
            for field in set(RunConfig.names()) - before.idle_fields() - FREE - set(old.get("search", ())):
                assert field in stated and after[field] == before.plain()[field], (name, field)
