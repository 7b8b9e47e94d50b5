"""What a run will cost, from a few timed steps of everything that it trains."""

import time
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import torch

from relvae.config import RunConfig
from relvae.data.datasets import Dataset
from relvae.engine import hardware
from relvae.engine.learner import Learner, Mode
from relvae.engine.modes import side_learner
from relvae.evaluation.base import EvaluationContext
from relvae.evaluation.baseline import baseline_task
from relvae.evaluation.inductive import REASONERS, reasoner_task
from relvae.models.source import SourceModel
from relvae.runs import folders
from relvae.runs.run import Run

SIDE_STEPS = ("baseline_steps", "rows_steps", "wren_steps")  # Of the small models that evaluations train.
FEW_STEPS = 4
MOST_STEPS = 200
TIMED_SECONDS = 0.2


class Timing(NamedTuple):
    """The seconds of one uncompiled step and of one evaluation, and the bytes of the weights and of the other files."""

    step: float
    evaluation: float
    weights: int
    others: int


def time_run(
    config: RunConfig, dataset: Dataset, device: torch.device, test: bool, sources: Sequence[SourceModel] = ()
) -> Timing:
    """Time a short run of the config, and scale up what its evaluations train."""
    harmless = {"learning_rate": 1e-7, "relation_learning_rate": 1e-7, "steps": MOST_STEPS}  # Nothing diverges.
    mode = Mode.EAGER if config.compile == Mode.EAGER else Mode.TRACED
    short = config.replace(harmless | dict.fromkeys(SIDE_STEPS, FEW_STEPS) | {"compile": mode.value})
    with warnings.catch_warnings(action="ignore"), hardware.arithmetic(config.threads, config.precision):
        run = Run(short, dataset, device, sources=sources)
        models = 1 + len(dataset.all_folds)
        step = models * _step_seconds(run.learner, device)
        side_seconds = 0.0
        coded = EvaluationContext(short, dataset, run.joints, ()).coded("train").labelled()
        for field in set(SIDE_STEPS) - config.idle_fields():
            if field == "baseline_steps":
                task = baseline_task(short.replace({field: MOST_STEPS}), dataset, *coded)
            else:
                task = reasoner_task(REASONERS[field.removesuffix("_steps")], coded, config.seeds, MOST_STEPS)
            side_seconds += getattr(config, field) * _step_seconds(side_learner(task, mode), device)
        began = time.monotonic()
        files = run.finish(test, draw=False)
    weights = len(files.pop(folders.WEIGHTS))
    return Timing(step, time.monotonic() - began + models * side_seconds, weights, sum(map(len, files.values())))


def _step_seconds(learner: Learner, device: torch.device) -> float:
    learner.train(FEW_STEPS)
    began = time.monotonic()
    while learner.step < MOST_STEPS and time.monotonic() - began < TIMED_SECONDS:
        learner.train(learner.step + FEW_STEPS)
        if device.type == "cuda":
            torch.cuda.synchronize(device)
    return (time.monotonic() - began) / (learner.step - FEW_STEPS)
