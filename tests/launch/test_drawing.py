"""Only a cell's winner is drawn, once it is known, and from its stored weights."""

import shutil

import relvae
from relvae.config import RunConfig
from relvae.runs import folders
from sweeps.launch import drawing
from sweeps.record.storage import FIGURE_FILES, trial_folder
from tests.results.recorded import BASE, recorded


def sweep(folder, **options):
    return recorded(folder, lambda trial: 0.8 + trial.number / 100, trials=3, asha=None, **options)


def test_nothing_is_drawn_until_the_final_has_chosen(tmp_path):
    assert not drawing.winners(sweep(tmp_path / "searched", finalists=2, runs=4))
    (winner,) = drawing.winners(sweep(tmp_path / "decided", finalists=2))
    assert winner.finished
    assert winner.role == "trial"


def test_the_driver_draws_what_training_here_draws(tmp_path, digits):
    record = sweep(tmp_path / "demo", search={}, base={"steps": 50, "context": []})
    (winner,) = drawing.winners(record)
    folder = record.folder / trial_folder(record, winner)
    relvae.train(BASE | winner.config, out=folder, progress=False)
    expected = {path: path.read_bytes() for path in (folder / "figures").iterdir()}
    assert len(expected) > 5
    assert {path.relative_to(folder).as_posix() for path in expected} <= set(FIGURE_FILES)
    shutil.rmtree(folder / "figures")
    folders.write(folder, {folders.PUZZLE: b""})
    assert not drawing.has_figures(record, winner)
    drawing.draw(record, winner, {RunConfig().data_key: digits})
    assert drawing.has_figures(record, winner)
    assert {path: path.read_bytes() for path in expected} == expected


def test_a_later_launch_draws_what_is_missing_and_a_failure_costs_only_the_figures(moved):
    first, second = (path.parent for path in moved.folder.glob("trials/*/*/figures/latents.png"))
    for figures in (first, second):
        shutil.rmtree(figures)
    second.with_name(folders.WEIGHTS).unlink()
    (moved.root / "mlflow.db").unlink()
    shutil.rmtree(moved.root / "mlartifacts")
    output = moved.command("sweep", moved.file).out
    assert (first / "latents.png").exists()
    assert len(list(moved.root.glob("mlartifacts/**/figures/latents.png"))) == 1
    assert output.count("could not be drawn") == 1
    assert f"{second.parent} has no {folders.WEIGHTS}" in output
