"""What MLflow is told of sweeps whose workers' reports are made up."""

import html
import re
import shlex
import textwrap
from contextlib import chdir

import pytest

from relvae.errors import Notice
from sweeps.record.messages import Message, Update
from sweeps.record.roots import store_uri
from sweeps.report import write_report
from sweeps.tracking import FORMAT_TAG, RETRAINS_TAG, descriptions, ui
from sweeps.tracking.fetch import fetch
from sweeps.tracking.mirror import Mirror
from sweeps.tracking.removal import remove
from sweeps.tracking.runs import NOTE
from sweeps.tracking.store import open_store
from tests import harness
from tests.results import recorded as made
from tests.results.recorded import recorded
from tests.search.test_dispatch import dispatcher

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
    blocks |= {command for note in notes for command in re.findall(r"(?m)^`(.+)`$", note)}
    page = write_report(record)[0].read_text()
    printed = {html.unescape(block) for block in re.findall("<pre>(.*?)</pre>", page)}
    assert len(printed) > 2
    assert all(block.startswith("relvae resume") for block in printed - blocks)
    resumes = {block for block in blocks if block.startswith("relvae resume")}  # They need Ray. See test_verdicts.
    monkeypatch.setattr("mlflow.tracking._tracking_service.utils._tracking_uri", None)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "")  # Both are put back after the snippet has set them.
    with chdir(tmp_path):
        for block in sorted(blocks - resumes):
            if block.startswith("relvae"):
                harness.relvae(*shlex.split(block)[1:])
            else:
                exec(block, {})
    assert len(list(tmp_path.glob("rerun-*"))) == 3
    assert len(list(tmp_path.glob("pasted-*"))) == 2
    assert capsys.readouterr().out.startswith("[[")


def test_the_champion_is_the_latest_version_and_each_version_names_it(client, disputed):
    versions = sorted(client.search_model_versions("name = 'disputed'"), key=lambda version: int(version.version))
    assert [version.tags["standing"] for version in versions] == ["behind", "champion"]
    assert client.get_model_version_by_alias("disputed", "champion").version == versions[-1].version
    for text in (client.get_registered_model("disputed").description, *(v.description for v in versions)):
        assert "The champion is version 2, the winner of no relations" in text
        assert "@" not in text


def test_the_sweeps_run_has_its_champions_whole_config_also_when_that_changes(root, client):
    for trials in (1, 2):
        fields = {"trials": trials, "asha": None, "confirm_seeds": 0, "base": {"learning_rate": 0.003}}
        record = mirrored(recorded(root / "growing", lambda trial: 0.8 + trial.number / 10, weights=True, **fields))
        (sweep,) = runs(client, "growing", "tags.kind = 'sweep'")
        (champion,) = runs(client, "growing", "tags.champion = 'true'")
        assert sweep.data.params == champion.data.params
        assert champion.data.tags["trial"] == str(trials - 1)
        assert sweep.data.metrics["config/learning_rate"] == 0.003
        assert runs(client, "growing", "tags.kind = 'cell'")[0].data.tags["mlflow.parentRunId"] == sweep.info.run_id
    assert client.get_model_version("growing", 1).tags["standing"] == "former winner"
    client.set_registered_model_alias("growing", "champion", 1)
    mine = f"{client.get_model_version('growing', 2).description} Mine."
    client.update_model_version("growing", 2, mine)
    mirrored(record)
    assert client.get_model_version_by_alias("growing", "champion").version == 1
    assert client.get_model_version("growing", 2).description == mine


def test_an_unfit_winner_says_so_wherever_it_is_offered(root, client, tmp_path):
    mirrored(made.dead_winners(root / "dead", weights=True))
    for run in runs(client, "dead"):
        assert "unfit" in run.data.tags["warning"]
        assert "**Warning:**" in run.data.tags[NOTE]
    for version in client.search_model_versions("name = 'dead'"):
        assert version.description.startswith("Unfit")
        assert version.tags["standing"].startswith("unfit")
    assert "unfit" in client.get_experiment_by_name("dead").tags[NOTE]
    assert "unfit" in client.get_registered_model("dead").description


@pytest.mark.parametrize("taken", ["model", "experiment", "model made meanwhile"])
def test_a_colleagues_model_or_experiment_of_the_same_name_is_left_alone(root, client, taken):
    name = f"their {taken}"

    def state():
        if taken == "experiment":
            return client.get_experiment_by_name(name).tags, runs(client, name)
        model = client.get_registered_model(name)
        return model.aliases, model.tags, model.description, len(client.search_model_versions(f"name = '{name}'"))

    record = recorded(root / name, lambda _: 0.9, weights=True, search={}, confirm_seeds=0)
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
    assert state() == before
    assert not client.search_registered_models(f"name = '{name}-x'")


def test_a_copy_that_became_a_sweep_of_its_own_leaves_its_original_the_name(root, client):
    record = mirrored(recorded(root / "copied", lambda _: 0.9, weights=True, search={}, confirm_seeds=0))
    record.manifest = record.manifest.model_copy(update={"id": "y", "copy_of": "x"})
    with pytest.warns(Notice, match="copied-y"):
        mirrored(record)
    assert [client.get_registered_model(name).tags["relvae.sweep"] for name in ("copied", "copied-y")] == ["x", "y"]


@pytest.mark.parametrize("stored_format", [1, 2, 3])
def test_a_fetched_run_comes_with_its_own_confirmation_seeds(root, client, tmp_path, stored_format):
    name = f"format-{stored_format}"
    for trials in (1, 2):  # The second launch has a new winner, and so other confirmation runs.
        fields = {"trials": trials, "asha": None, "confirm_seeds": 2}
        record = recorded(root / name, lambda _, score=0.7 + trials / 10: score, weights=True, **fields)
    for run in runs(client, mirrored(record).folder.name):
        client.set_tag(run.info.run_id, FORMAT_TAG, str(stored_format))
        if stored_format == 3:
            client.update_run(run.info.run_id, name="renamed by its user")
        elif RETRAINS_TAG in run.data.tags:
            client.delete_tag(run.info.run_id, RETRAINS_TAG)
    for key, trial in record.trials.items():
        logged = fetch(record.run_ids[key], client.tracking_uri, tmp_path)
        assert logged.confirmed == [trial.metrics[made.F1]] * 2


def test_an_unfinished_sweep_has_params_and_no_winner_yet_and_keeps_its_run_to_the_end(root, client):
    fields = {"trials": 2, "asha": None, "confirm_seeds": 0, "base": {"learning_rate": 0.003}, "weights": True}
    mirrored(recorded(root / "halfway", lambda _: 0.9, runs=1, **fields))
    (early,) = runs(client, "halfway", "tags.kind = 'sweep'")
    (cell,) = runs(client, "halfway", "tags.kind = 'cell'")
    assert early.data.params["learning_rate"] == "0.003"
    assert "beta" not in early.data.params
    for note in (early.data.tags[NOTE], cell.data.tags[NOTE]):
        assert "The best trial of the only cell so far" in note
        assert "relvae resume halfway" in note
    mirrored(recorded(root / "halfway", lambda _: 0.8, **fields))
    (late,) = runs(client, "halfway", "tags.kind = 'sweep'")
    assert late.info.run_id == early.info.run_id
    assert "beta" in late.data.params


def test_a_sweeps_and_a_cells_times_are_those_of_their_trials(client, disputed):
    for run in runs(client, "disputed"):
        tags = run.data.tags
        if tags["kind"] in ("sweep", "cell"):
            trials = [trial for trial in disputed.trials.values() if trial.cell == tags.get("cell", trial.cell)]
            assert run.info.start_time == int(1000 * min(trial.started for trial in trials))
            assert run.info.end_time == int(1000 * max(trial.updated for trial in trials))


def test_a_cell_without_a_fit_model_says_why(root, client):
    mirrored(made.collapsed(root / "collapsed"))
    cells = runs(client, "collapsed", "tags.kind = 'cell'")
    assert [run.data.tags["standing"] for run in cells] == ["no fit model: collapsed"] * 2
    assert "Lower beta" in cells[0].data.tags["warning"]
    assert "collapsed" in client.get_experiment_by_name("collapsed").tags[NOTE]


def test_a_trial_gets_its_run_with_its_first_steps(root, client):
    driver = dispatcher(root / "starting", name="starting", base=made.BASE, cells={})
    driver.record.manifest.write(root / "starting")
    driver.next_job("slot")
    mirrored(driver.record, ended=False)
    assert not runs(client, "starting", "tags.kind = 'trial'")
    driver.on_message("slot", Message("node", Update(1)))
    mirrored(driver.record, ended=False)
    assert [run.info.status for run in runs(client, "starting", "tags.kind = 'trial'")] == ["RUNNING"]


def test_the_ui_ends_the_runs_of_a_driver_that_was_killed(root, client):
    mirrored(made.under_way(root / "killed", weights=True), ended=False)
    assert runs(client, "killed", "attributes.status = 'RUNNING'")
    ui._catch_up(root, client.tracking_uri, ui._shown_as_running(root, client))
    assert not runs(client, "killed", "attributes.status = 'RUNNING'")
    assert client.get_experiment_by_name("killed").tags[NOTE].startswith("Interrupted: the only cell, 0.820")


@pytest.mark.parametrize("name", ["[a](b)", "<img>", "@champion", "http://a.b", "www.a.b", "_a_", "`a`", "*a*"])
def test_a_users_name_stays_text(name):
    assert not re.search(r"[][<>@`*]|://|www\.|\b_|_\b", descriptions.as_text(f"The cell {name} wins."))
