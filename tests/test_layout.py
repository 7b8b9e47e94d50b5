import ast
import re
import subprocess
import sys

import pytest
import typer

import search_spaces
from relvae.config import RunConfig
from relvae.config.data import INPUT_FIELDS, DataConfig
from relvae.evaluation import catalogue
from relvae.parsing.documents import Document
from sweeps.cli import app
from sweeps.spec.spec import Spec
from tests.harness import REPOSITORY, relvae


def test_help_lists_the_presets_without_importing_a_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "sweeps", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not re.search(r"\| +(torch|ray|mlflow|optuna|numpy)$", done.stderr, re.MULTILINE)
    assert all(name in done.stdout for name in search_spaces.presets())


def test_only_ingest_reads_a_field_of_the_data():
    """A run config holds those fields too, so an import contract alone cannot show this."""
    fields = {*DataConfig.names(), "tables", "factor_specs", "factor_columns"} - {*INPUT_FIELDS, "features"}
    readers = []
    for path in (*REPOSITORY.glob("relvae/**/*.py"), *REPOSITORY.glob("sweeps/**/*.py")):
        if {"ingest", "config"}.isdisjoint(path.relative_to(REPOSITORY).parts):
            attributes = [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Attribute)]
            of_a_config = [node for node in attributes if ast.unparse(node.value).endswith("config")]
            readers += [f"{path.name}: {node.attr}" for node in of_a_config if node.attr in fields]
    assert readers == []


def documented(heading):
    """A table of docs/spec.md or docs/config.md, by the name in its first column."""
    page = "docs/spec.md" if heading == "Spec fields" else "docs/config.md"
    section = (REPOSITORY / page).read_text().split(f"## {heading}\n")[1].split("\n## ")[0]
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in section.splitlines() if line.startswith("| `")]
    return {row[0].strip("`"): row[1:] for row in rows}


@pytest.mark.parametrize(("heading", "model"), [("Spec fields", Spec), ("Run config fields", RunConfig)])
def test_the_manual_has_each_fields_default_and_description(heading, model):
    table = documented(heading)
    required = {"name": "any"} if model is Spec else {}
    assert list(table) == model.names()
    for (name, (default, meaning)), field in zip(table.items(), model.model_fields.values(), strict=True):
        assert re.sub(r"\[([^]]+)\]\([^)]+\)", r"\1", meaning) == field.description
        stated = Document("the manual", dict(required)).override([f"{name}={default.strip('`')}"] if default else [])
        assert model.parse(stated.data) == model.parse(required)
        assert default or name in required or not model.parse(required).plain()[name]


def test_the_manual_names_every_metric_and_preset():
    metrics, presets = ("".join(documented(heading)) for heading in ("Metrics", "Presets"))
    assert [name for name in catalogue.METRICS if name not in metrics] == []
    assert [name for name in search_spaces.presets() if name not in presets] == []


def test_listing_a_sweep_waits_for_no_heavy_library(finished):
    command = [sys.executable, "-X", "importtime", "-m", "sweeps", "best", "demo", "--root", finished.root]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "relvae rerun" in done.stdout
    assert not re.search(r"\| +(torch|ray|mlflow)$", done.stderr, re.MULTILINE)


def test_the_manual_names_every_option():
    manual = (REPOSITORY / "docs/commands.md").read_text()
    for command in typer.main.get_command(app).commands:
        options = set(re.findall(r"--[a-z-]+", relvae(command, "--help").out)) - {"--help"}
        assert f"relvae {command}" in manual
        assert [option for option in options if option not in manual] == []


def test_a_trial_imports_no_library_that_only_figures_or_some_metrics_need():
    code = "import sys, relvae.runs.run, sweeps.cluster.attempt; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "torch" in imported
    assert not {"matplotlib", "sklearn", "scipy.stats", "pandas"}.intersection(imported)
