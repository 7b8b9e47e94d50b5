import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import search_spaces
from relvae.config import RunConfig
from relvae.config.files import parse_config, read_document
from relvae.errors import InputError
from relvae.parsing import documents
from sweeps.spec.cells import parse_spec
from sweeps.spec.spec import Spec
from tests.harness import relvae, settings

PLAIN = """\
base:
  steps: 12000
  learning_rate: 0.001
  held_out: [2, 5, 7]
cells:
  context: [[], [Eq, Gr]]
  decoder: [dc, ntn]
search:
  beta: {low: 0.5, high: 16, log: true}
  lambda: {low: 0.5, high: 300, log: true}
objective: val/zero_shot_f1
"""


def parse(folder, content, *assignments):
    path = folder / "spec.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return parse_spec(read_document(path).override(assignments), "spec")


@pytest.mark.parametrize(
    "variant",
    [
        PLAIN.replace("\n", "\r\n"),
        *(PLAIN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")),
        *(PLAIN.replace("12000", steps) for steps in ("12_000", "1.2e4", "'12000'", "12000.0")),
        PLAIN.replace("0.001", "1e-3"),
        PLAIN.replace(" ", "\xa0"),
        PLAIN.replace("[2, 5, 7]", "[7,'2',5]"),
        PLAIN.replace("[dc, ntn]", "[DC, NTN+]")
        .replace("val/zero_shot_f1", "VAL/zero_shot_f1")
        .replace("true", "True"),
        PLAIN.replace("beta", "β").replace("lambda", "λ").replace("[[], [Eq, Gr]]", "[∅, {isGreater, isEqual}]"),
        PLAIN.replace("beta: {", "beta: &range {").replace(
            "{low: 0.5, high: 300, log: true}", "{<<: *range, high: 300}"
        ),
        f"---\n# a comment\n{PLAIN}...\n",
    ],
    ids=range(16),
)
def test_a_spec_means_the_same_however_it_is_written(tmp_path, variant):
    assert parse(tmp_path, variant) == parse(tmp_path, PLAIN)


BOMB = "a0: &a0 [x, x, x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
REFUSED = [
    ("base:\n  stesp: 5", "line 2: base.stesp: unknown key: did you mean 'steps'"),
    ("trials: 2\ntrials: 3", "line 2: trials is given twice"),
    ("base: {β: 1, beta: 2}", "beta is given twice"),
    ("steps: 5", "Put it under base"),
    ("base:\n\tsteps: 5", "line 2: this line has a tab"),
    ("base:\n  beta: 0,5", "line 2: base.beta: '0,5' has a comma"),
    ("search:\n  beta: {low: 0,5, high: 2}", "line 2: .*comma"),
    ("cells:\n  beta: [0,5, 1]", "line 2: '0,5' may be one number or two"),
    ("base: {steps: 12.000}", "whole number"),
    ("base: {beta: .nan}", "base.beta: needs a"),
    ("search: {beta: {low: 4, high: 1}}", "search.beta: low .* must be under high"),
    ("search: {beta: {low: 0, high: 1, log: true}}", "must start above 0"),
    ("search: {latent_size: {low: 0, high: 8}}", "search.latent_size.low"),
    ("search: {latent_size: {low: 1, high: 80000}}", "search.latent_size.high"),
    ("search: {latent_levels: {low: 1, high: 8}}", "search.latent_levels.*one level"),
    ("base: {latent_levels: 8, architecture: 'mine:Net'}", "cannot change the encoder of mine:Net"),
    ("search: {shift: {low: 0, high: 9}}", "search.shift: 9 pixels"),
    ("search: {image_size: {low: 8, high: 16}}", "search.image_size: each of its values is another dataset"),
    ("search: {held_out: [[2, 5], [0, 1]]}", "search.held_out: changes what is scored"),
    ("search: {dataset: [digits, mnist]}", "search.dataset: changes what is scored"),
    ("search: {image_size: [8, 16]}\nobjective: reconstruction", "search.image_size: changes what is scored"),
    ("search: {context: [[Eq], [Gr]]}\nobjective: relation_loss", "search.context: changes what is scored"),
    ("search: {decoder: {low: dc, high: ntn}}", "choices"),
    ("search: {beta: {low: 1, high: 2, step: 0.3}}", "search.beta.step: steps of 0.3 from 1 do not end at 2"),
    ("search: {latent_size: {low: 1, high: 2, step: 0.5}}", "step: must be a whole number"),
    ("search: {beta: {low: 1, high: 2, step: 1, log: true}}", "no even steps"),
    ("search: {beta: [1, 2]}\nstart_from: [{beta: 3}]", "line 2: start_from.beta: 3.0 is not in its range, 1, 2"),
    ("start_from: [{beta: 3}]", "start_from.beta: is not searched"),
    ("start_from: earlier", "line 1: start_from: there is no sweep 'earlier'"),
    ("search: {latent_levels: {low: 0, high: 4}}\nstart_from: {latent_levels: 1}", "start_from.*one level"),
    ("cells:\n  net:\n    a: {stesp: 5}", "line 3: cells.net.a.stesp: unknown key: did you mean 'steps'"),
    ("cells: {net: {a: 5}}", "cells.net.a: needs fields"),
    ("cells: {net: {a/b: {}}}", "cannot name a set"),
    ("cells: {kind: {a: {}}}", "cannot name sets"),
    ("cells: {bta: [1, 2]}", "did you mean 'beta'"),
    ("cells: {net: {a: {beta: 1}}, beta: [2]}", "beta is set under cells.net too"),
    ("cells: {net: {a: {beta: 1}}}\nsearch: {beta: [1, 2]}", "search.beta: is set under cells.net too"),
    ("cells: {net: {small: {beta: 1}}}\nexclude: [{net: smal}]", "did you mean 'small'"),
    ("seed_per_trial: false", r"line 1: seed_per_trial: is no longer a field.*`seed: \[0\]` under search"),
    ("patience: 0", "patience: must be greater"),
    ("finalists: 6", "Raise keep_best"),
    *((f"time_limit: '{limit}'", "with its unit") for limit in ("8", "8:00", "8 months", "1,5h")),
    ("objective: [zero_shot_f1, reconstruction]", "point the same way"),
    ("objective: [mig, val/mig]", "two different ones"),
    ("objective: [mig, val/rpm]", "'val/rpm' is unknown"),
    ("cells: {beta: [1]}\nsearch: {beta: {low: 1, high: 2}}", "is set under cells.beta too"),
    ("objective: val/zeroshot_f1", "did you mean 'val/zero_shot_f1'"),
    ("objective: test/zero_shot_f1", "Use val/zero_shot_f1"),
    ("objective: val/loss\nsearch: {beta: {low: 1, high: 2}}", "rescale"),
    ("base: {evaluations: [latents]}\nobjective: zero_shot_f1", "needs 'transductive'"),
    ("objective: rpm_wren_accuracy", "needs 'wren' among the reasoners"),
    ("objective: relation_loss\ncells: {context: [[], [Eq]]}", "needs a context that is not empty"),
    ("direction: minimise", "line 1: direction: val/zero_shot_f1 is always to maximise"),
    ("base: {held_out: [2]}", "two or more"),
    ("base: {held_out: [2, 12]}", "no class '12'"),
    ("base: {selection_held_out: [1, 2]}", "in held_out too"),
    ("base: {dataset: mnsit}", "base.dataset: .*did you mean 'mnist'"),
    ("base: {decoder: 'nowhere:Net'}", "--include nowhere.py"),
    *((f"name: '{name}'", "cannot name") for name in ("../up", "/abs", "a/b", "..", "a\\b")),
    ("name: !!python/object/apply:os.getcwd []", "tag .* is not allowed"),
    ("#" * 100_001, "limit of 100,000 bytes"),
    ("a: " + "[" * 5000, "limit of 20 levels"),
    ("a: &a [*a]", "limit of 20 levels"),
    (BOMB, "limit of 50,000 values"),
    (f"cells: {{seed: {list(range(40))}, beta: {list(range(40))}}}", "limit of 1,000"),
    ("trials: 1e9", "trials: must be less"),
    ("", "must hold"),
]


@pytest.mark.parametrize(("text", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_a_bad_spec_is_refused_before_anything_is_made(tmp_path, text, message):
    path = tmp_path / "spec.yaml"
    path.write_text(text)
    output = relvae("sweep", path, "--root", tmp_path / "runs", "--dry-run", code=2).err
    assert str(path) in output, output
    assert re.search(message, output), output
    assert list(tmp_path.iterdir()) == [path]


values = st.recursive(
    st.sampled_from(["1", "-1", "0.5", "1e999", "x", "''", "null", "true", "Eq", "dc", "a:b", "∅"]),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | st.tuples(st.sampled_from(["low", "choices", "beta", "cpu", "dataset"]), inner).map(
            lambda pair: "{{{}: {}}}".format(*pair)
        )
    ),
    max_leaves=4,
)


@pytest.mark.parametrize("section", ["", "base.", "cells.", "search.", "confirm."])
@given(values)
def test_any_value_in_any_field_is_taken_or_refused_in_words(section, value):
    for field in RunConfig.names() if section else Spec.names():
        try:
            spec, _ = parse_spec(documents.Document("spec", {}).override([f"{section}{field}={value}"]), "spec")
        except InputError as error:
            assert str(error).startswith(("--set", "spec"))
        else:
            assert Spec.parse(spec.plain()) == spec


def test_lambda_is_not_searched_without_relations_and_equal_cells_merge(tmp_path):
    _, cells = parse(tmp_path, PLAIN, "cells.decoder=[dc, ntn, dc-shared]", "cells.context=[[], [Eq, Gr], [Gr, Eq]]")
    assert {cell.name: len(cell.search) for cell in cells} == {
        "none/dc": 1,
        "none/ntn": 1,
        "Eq+Gr/dc": 2,
        "Eq+Gr/ntn": 2,
        "Eq+Gr/dc-shared": 2,
    }
    _, cells = parse(tmp_path, PLAIN, "objective=val/rpm_accuracy", "base.evaluations=[inductive]")
    assert [cell.name for cell in cells] == ["none", "Eq+Gr/dc", "Eq+Gr/ntn"]


def test_an_accent_may_be_typed_either_way(tmp_path):
    spec, _ = parse(tmp_path, "name: e\u0301te\u0301\nbase: {classes: [e\u0301]}")
    assert (spec.name, spec.base["classes"]) == ("\xe9t\xe9", ["\xe9"])


def test_paths_may_be_relative_spaced_or_from_home(tmp_path, monkeypatch):
    data = tmp_path / "mes données"
    data.mkdir()
    monkeypatch.setenv("HOME", str(tmp_path))
    for written in ("mes données", "./mes données/", "~/mes données", data):
        assert parse(tmp_path, f"base:\n  dataset: {written}")[1][0].config.dataset == str(data)
    (data / "more.csv").touch()
    _, cells = parse(tmp_path, "cells: {more_labels: [[], [mes données/more.csv]]}")
    assert [cell.config.more_labels for cell in cells] == [(), (str(data / "more.csv"),)]


@pytest.mark.parametrize("name", search_spaces.presets())
def test_every_preset_parses(name):
    document = read_document(search_spaces.presets()[name])
    if name in search_spaces.names(configs=True):
        assert parse_config(document).dataset == "mnist" or name == "photos"
    else:
        assert parse_spec(document, "other")[0].name == name


def test_a_dry_run_shows_the_plan_and_writes_nothing(tmp_path):
    path = tmp_path / "spec.yaml"
    path.write_text(PLAIN)
    changes = settings(trials=10, objective="KL")
    output = relvae("sweep", path, "--dry-run", "--root", tmp_path / "runs", *changes).out
    assert "minimising val/kl" in output
    assert "3000, 6000" in output
    assert "slots of 1 CPU" in output
    assert "At most 480,000 steps" in output
    assert "search beta: " in output
    assert "steps=12000" in output
    assert re.search(r"about \d+m \d+s and [\d.]+ MB", output)
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("fields", "finalists"),
    [({"trials": 15}, 1), ({"trials": 16}, 2), ({"trials": 36}, 3), ({"trials": 36, "keep_best": 2}, 2)],
)
def test_the_search_that_was_measured_best_is_the_default(fields, finalists):
    assert Spec.parse({"name": "a"} | fields).finalists == finalists


SETS = """\
base: {latent_size: 6}
cells:
  network:
    small: {latent_size: 4, batch_size: 32}
    usual: {}
  context: [[], [Eq]]
"""


def test_a_named_set_gives_its_cells_its_fields_and_its_name(tmp_path):
    spec, cells = parse(tmp_path, SETS, "exclude=[{network: usual, context: []}]")
    assert [(cell.name, cell.config.latent_size, cell.config.batch_size) for cell in cells] == [
        ("small/none", 4, 32),
        ("small/Eq", 4, 32),
        ("usual/Eq", 6, RunConfig().batch_size),
    ]
    assert cells[0].choices == {"network": "small", "context": []}
    assert spec.cells["latent_size"] == [4, 6]
    assert Spec.parse(spec.plain()) == spec


def test_a_path_in_a_named_set_is_read_from_the_specs_folder(tmp_path):
    (tmp_path / "north").mkdir()
    _, cells = parse(tmp_path, "cells: {site: {north: {dataset: north}, built_in: {dataset: digits}}}")
    assert [cell.config.dataset for cell in cells] == [str(tmp_path / "north"), "digits"]


def test_a_winner_is_confirmed_with_its_own_evaluations():
    winner = RunConfig.parse({"evaluations": ["transductive"], "replicas": 3})
    assert Spec.parse({"name": "a"}).confirming(winner) == winner.replace({"replicas": 1})


@pytest.mark.parametrize(("limit", "seconds"), [("8h", 28800), ("1h30m", 5400), ("1.5 Hours", 5400), ("90 min", 5400)])
def test_a_time_limit_is_read_with_its_units(limit, seconds):
    assert Spec.parse({"name": "a", "time_limit": limit}).seconds_allowed == seconds
