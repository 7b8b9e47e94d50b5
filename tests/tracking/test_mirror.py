"""What MLflow is told of sweeps whose workers' reports are made up."""

import html
import re
import shlex
import textwrap
from contextlib import chdir

import pytest

from relvae.errors import Notice
from sweeps.record.roots import store_uri
from sweeps.report import write_report
from sweeps.tracking import descriptions, ui
from sweeps.tracking.mirror import Mirror
from sweeps.tracking.removal import remove
from sweeps.tracking.runs import NOTE
from sweeps.tracking.store import open_store
from tests import harness
from tests.results import recorded as made
from tests.results.recorded import recorded

pytestmark = pytest.mark.xdist_group("mirror")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("mirror") / "my root"


@pytest.fixture(scope="module")
def client(root):
    return open_store(store_uri(root, None), create=True)


def mirrored(record, ended=True):
    Mirror(record, store_uri(record.folder.parent, None)).catch_up(ended)
    return record


def runs(client, name, query=""):
    return client.search_runs([client.get_experiment_by_name(name).experiment_id], query)


@pytest.fixture(scope="module")
def disputed(root, client):
    return mirrored(made.disputed(root / "disputed", weights=True))


def test_every_descriptions_code_runs_as_it_is_shown(root, client, tmp_path, capsys, monkeypatch):
    def outcome(trial):
        return 0.9 - trial.number / 2

    record = mirrored(recorded(root / "pasted", outcome, weights=True, trials=2, confirm_seeds=1))
    notes = [run.data.tags[NOTE] for run in runs(client, "pasted")]
    notes += [version.description for version in client.search_model_versions("name = 'pasted'")]
    blocks = {textwrap.dedent(block).strip() for note in notes for block in re.findall(r"(?m)(?:^    .*\n?)+", note)}
    page = write_report(record)[0].read_text()
    printed = {html.unescape(block) for block in re.findall("<pre>(.*?)</pre>", page)}
    assert len(printed) > 2 and all(block.startswith("relvae resume") for block in printed - blocks)
    resumes = {block for block in blocks if block.startswith("relvae resume")}  # They need Ray. See test_verdicts.
    monkeypatch.setattr("mlflow.tracking._tracking_service.utils._tracking_uri", None)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "")  # Both are put back after the snippet has set them.
    with chdir(tmp_path):
        for block in sorted(blocks - resumes):
            if block.startswith("relvae"):
                harness.relvae(*shlex.split(block)[1:])
            else:
                exec(block, {})
    assert len(list(tmp_path.glob("rerun-*"))) == 3 and len(list(tmp_path.glob("pasted-*"))) == 2
    assert capsys.readouterr().out.startswith("[[")


def test_the_champion_is_the_latest_version_and_each_version_names_it(client, disputed):
    versions = sorted(client.search_model_versions("name = 'disputed'"), key=lambda version: int(version.version))
    assert [version.tags["standing"] for version in versions] == ["behind", "champion"]
    assert client.get_model_version_by_alias("disputed", "champion").version == versions[-1].version
    for text in (client.get_registered_model("disputed").description, *(v.description for v in versions)):
        assert "The champion is version 2, the winner of no relations" in text and "@" not in text


def test_the_sweeps_run_has_its_champions_whole_config_also_when_that_changes(root, client):
    for trials in (1, 2):
        fields = {"trials": trials, "asha": None, "confirm_seeds": 0, "base": {"learning_rate": 0.003}}
        record = mirrored(recorded(root / "growing", lambda trial: 0.8 + trial.number / 10, weights=True, **fields))
        (sweep,), (champion,) = (
            runs(client, "growing", f"tags.{tag}") for tag in ("kind = 'sweep'", "champion = 'true'")
        )
        assert sweep.data.params == champion.data.params and champion.data.tags["trial"] == str(trials - 1)
        assert sweep.data.metrics["config/learning_rate"] == 0.003
        assert runs(client, "growing", "tags.kind = 'cell'")[0].data.tags["mlflow.parentRunId"] == sweep.info.run_id
    assert client.get_model_version("growing", 1).tags["standing"] == "former winner"
    client.set_registered_model_alias("growing", "champion", 1)
    client.update_model_version("growing", 2, mine := f"{client.get_model_version('growing', 2).description} Mine.")
    mirrored(record)
    assert client.get_model_version_by_alias("growing", "champion").version == 1
    assert client.get_model_version("growing", 2).description == mine


def test_an_unfit_winner_says_so_wherever_it_is_offered(root, client, tmp_path):
    mirrored(made.dead_winners(root / "dead", weights=True))
    for run in runs(client, "dead"):
        assert "unfit" in run.data.tags["warning"] and "**Warning:**" in run.data.tags[NOTE]
    for version in client.search_model_versions("name = 'dead'"):
        assert version.description.startswith("Unfit") and version.tags["standing"].startswith("unfit")
    assert "unfit" in client.get_experiment_by_name("dead").tags[NOTE]
    assert "unfit" in client.get_registered_model("dead").description


@pytest.mark.parametrize("taken", ["model", "experiment", "model made meanwhile"])
def test_a_colleagues_model_or_experiment_of_the_same_name_is_left_alone(root, client, taken):
    def state():
        if taken == "experiment":
            return client.get_experiment_by_name(name).tags, runs(client, name)
        model = client.get_registered_model(name)
        return model.aliases, model.tags, model.description, len(client.search_model_versions(f"name = '{name}'"))

    record = recorded(root / (name := f"their {taken}"), lambda _: 0.9, weights=True, search={}, confirm_seeds=0)
    if taken == "model made meanwhile":
        mirrored(record, ended=False)
    if taken == "experiment":
        client.create_experiment(name, (root / "theirs").as_uri())
    else:
        client.create_registered_model(name)
        client.set_registered_model_alias(name, "champion", client.create_model_version(name, "s3://theirs").version)
    before = state()
    with pytest.warns(Notice, match=f"{name}-x"):
        mirrored(record)
    assert client.get_model_version_by_alias(f"{name}-x", "champion").run_id in record.run_ids.values()
    assert state() == before
    remove(record.manifest, client.tracking_uri)
    assert state() == before and not client.search_registered_models(f"name = '{name}-x'")


def test_a_copy_that_became_a_sweep_of_its_own_leaves_its_original_the_name(root, client):
    record = mirrored(recorded(root / "copied", lambda _: 0.9, weights=True, search={}, confirm_seeds=0))
    record.manifest = record.manifest.model_copy(update={"id": "y", "copy_of": "x"})
    with pytest.warns(Notice, match="copied-y"):
        mirrored(record)
    assert [client.get_registered_model(name).tags["relvae.sweep"] for name in ("copied", "copied-y")] == ["x", "y"]


def test_the_ui_ends_the_runs_of_a_driver_that_was_killed(root, client):
    mirrored(made.under_way(root / "killed", weights=True), ended=False)
    assert runs(client, "killed", "attributes.status = 'RUNNING'")
    ui._catch_up(root, client.tracking_uri, ui._shown_as_running(root, client))
    assert not runs(client, "killed", "attributes.status = 'RUNNING'")
    assert client.get_experiment_by_name("killed").tags[NOTE].startswith("Interrupted: the only cell, 0.820")


@pytest.mark.parametrize("name", ["[a](b)", "<img>", "@champion", "http://a.b", "www.a.b", "_a_", "`a`", "*a*"])
def test_a_users_name_stays_text(name):
    assert not re.search(r"[][<>@`*]|://|www\.|\b_|_\b", descriptions.as_text(f"The cell {name} wins."))
