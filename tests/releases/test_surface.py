"""A program written against a release keeps working."""

import itertools
import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import relvae
from relvae.config import RunConfig
from relvae.config.data import DataConfig
from tests import harness
from tests.releases.compare import REMOVED_FIELDS, broken, without_removed_fields
from tests.releases.history import RELEASES

pytestmark = pytest.mark.xdist_group("releases")
SCRIPT = Path(__file__).with_name("surface.py")
REMOVED = {
    "run config": REMOVED_FIELDS,
    "spec": {"seed_per_trial"},
    "presets": {"paper-zero-shot", "study-inductive", "study-beta"},
}
OFF_UNLESS_ASKED_FOR = {
    "takes_photographs",
    "standardise",
    "feature_share",
    "encoder_from",
    "relations_from",
    "source_relations",
    "freeze",
}
# No figure rests on these: a built-in dataset is read in one way, and the figures are means over seeds.
FREE = {*DataConfig.names(), "seed", "replicas", "threads", "compile", "selection_held_out"}


def test_a_changed_or_missing_entry_is_found_and_a_new_one_is_not():
    assert broken({"a": {"b": 1}, "c": 2}, {"a": {"b": 3, "new": 4}}) == ["a/b: was 1, now 3", "c: was 2, now 'gone'"]


@pytest.fixture(scope="module")
def now():
    return json.loads(subprocess.check_output([sys.executable, SCRIPT]))


@pytest.fixture(scope="module")
def then(release):
    return json.loads(release.python(SCRIPT))


def test_every_field_command_flag_function_and_preset_stands(then, now):
    assert then["run config"]["steps"]
    assert then["commands"]["sweep"]["--set"]
    assert then["functions"]["relvae.load"]
    for part, removed in REMOVED.items():
        assert then[part].keys() - removed <= now[part].keys()
    for part in ("commands", "functions"):
        assert broken(then[part], now[part]) == []
    for name, parameters in then["commands"].items():
        added = now["commands"][name].keys() - parameters.keys()
        assert not [flag for flag in added if now["commands"][name][flag]["required"]]


def test_what_was_removed_is_gone_and_has_its_upgrade_step(now):
    changelog = (harness.REPOSITORY / "CHANGELOG.md").read_text()
    for part, removed in REMOVED.items():
        assert removed.isdisjoint(now[part])
        for name in removed:
            assert f"`{name}" in changelog


def test_a_stored_config_keeps_its_values(release, trained_then):
    run = trained_then / "built-in"
    stored = without_removed_fields(yaml.safe_load((run / "config.yaml").read_text()))
    config = relvae.load(run).config
    if not release.has_predictors:
        stored |= {"group": False, "unlabelled": False}  # Left out, these meant none.
        stored["initial_log_variance"] = -4  # `latent_levels` implied it.
    assert broken(stored, config.plain()) == []


def test_a_published_preset_states_every_value_that_it_was_measured_with(release, then, now):
    if release.commit != RELEASES[-1]:
        pytest.skip("the last release's presets state the values of the earlier ones")
    presets = then["presets"].keys() - REMOVED["presets"]
    published = [name for name in presets if name.startswith(("paper-", "study-", "best-"))]
    assert len(published) > 5
    for name in published:
        old = then["presets"][name]
        new = now["presets"][name]
        cells = old.get("cells", {})
        stated = {*new.get("base", new), *new.get("cells", ()), *new.get("search", ())}
        stated |= OFF_UNLESS_ASKED_FOR
        for values in itertools.product(*cells.values()):
            choices = dict(zip(cells, values, strict=True))
            before = RunConfig.parse(without_removed_fields(then["run config"] | old.get("base", old) | choices))
            after = RunConfig.parse(new.get("base", new) | choices).plain()
            unused = before.idle_fields() | FREE | REMOVED_FIELDS | set(old.get("search", ()))
            for field in set(RunConfig.names()) - unused:
                assert field in stated, (name, field)
                assert after[field] == before.plain()[field], (name, field)
