"""What is worth searching on photographs, and what `relvae sweep TABLE` gains over `relvae train TABLE`.

python -m benchmarks.photo_search [fields|champions|all_signs] [SET...] [KEY=VALUE...]

KEY=VALUE changes the sweeps, as after --set.
"""

import sys
import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas

import relvae
import sweeps
from benchmarks.label_budgets import features, print_row
from benchmarks.photo_sets import METRICS, photographs, saved, score, with_labels
from relvae.engine.randomness import CPU
from relvae.evaluation.base import EvaluationContext
from relvae.models.trained import TrainedModel
from relvae.runs import local
from relvae.runs.request import read_request
from relvae.runs.run import Run

LABELS = 150
DRAWS = range(3)
TUNING_DRAWS = range(100, 104)
CHANGES: list[dict[str, Any]] = [
    {"seed": 1},
    {"lambda": 5000},
    {"learning_rate": 5e-4},
    {"beta": 10},
    {"latent_size": 8},
    {"latent_size": 128},
    {"steps": 100},
    {"steps": 1000},
    {"context": []},
    {"guess_labels": False},
    *({"early_weight": weight} for weight in (0, 0.25, 0.5, 1, 2, 4)),
]


def effects(name: str, draw: int) -> list[float]:
    """What each change adds to the default's score on the run's unlabelled images. No test image is scored."""
    _, others = photographs(name)
    given = with_labels(others, LABELS, draw)
    is_unlabelled = given.label.isna().to_numpy()
    with saved(given) as table:
        checked = local.check(read_request(table, (), is_config=True), {}, CPU)
    dataset = replace(checked.dataset, folds=())  # They only set a temperature, which changes no answer.

    def score_with(changes: dict[str, Any]) -> float:
        run = Run(checked.config.replace(changes), dataset, CPU)
        run.train(run.config.steps)
        subject = EvaluationContext(run.config, dataset, run.joints, [])
        model = subject.models[0]
        model.predictor = subject.fitted[0].predictor
        answers = model.predict(features(name)[1][is_unlabelled]).label.to_numpy()
        return score(name, answers, others.label.to_numpy()[is_unlabelled])

    default = score_with({})
    return [score_with(changes) - default for changes in CHANGES]


def fields(names: Iterable[str]) -> None:
    by_set = {name: np.mean([effects(name, draw) for draw in TUNING_DRAWS], axis=0) for name in names}
    print_row("change", *by_set)
    for changes, gains in zip(CHANGES, zip(*by_set.values(), strict=True), strict=True):
        ((field, value),) = changes.items()
        print_row(f"`{field}: {value}`", *(f"{gain:+.3f}" for gain in gains))


def _on_test(name: str, model: TrainedModel) -> float:
    test, _ = photographs(name)
    return score(name, model.predict(test.file).label.to_numpy(), test.label.to_numpy())


def _compare(name: str, given: pandas.DataFrame) -> tuple[float, float, float]:
    """The test scores of `train` and of the sweep's champion, and the sweep's seconds."""
    with saved(given) as table:
        trained = _on_test(name, relvae.train(table, progress=False))
        began = time.monotonic()
        changes = [argument for argument in sys.argv if "=" in argument]
        champion = sweeps.run(table, set=changes, root=table.with_name("runs"), progress=False).load()
        seconds = time.monotonic() - began
        swept = _on_test(name, champion)
    config = champion.config
    kind = f"{config.backbone or 'pixels'}, {list(config.context)}, {config.early_weight}, {config.guess_labels}"
    print(f"{name}: {trained:.3f} and {swept:.3f}, by {kind}", file=sys.stderr)
    return trained, swept, seconds


def champions(names: Iterable[str]) -> None:
    print_row(f"set, with {LABELS} labels", "`train`", "the sweep's champion", "the sweep took")
    for name in names:
        _, others = photographs(name)
        trained, swept, seconds = np.mean([_compare(name, with_labels(others, LABELS, draw)) for draw in DRAWS], axis=0)
        print_row(name, trained, swept, f"{seconds:.0f} s")


def all_signs(_: Iterable[str]) -> None:
    _, others = photographs("sign-digits")
    trained, swept, seconds = _compare("sign-digits", others)
    print_row(f"sign-digits, with all {len(others):,} labels", trained, swept, f"{seconds:.0f} s")


if __name__ == "__main__":
    tables = (fields, champions, all_signs)
    for table in [table for table in tables if table.__name__ in sys.argv] or tables:
        table([name for name in METRICS if name in sys.argv] or list(METRICS))
