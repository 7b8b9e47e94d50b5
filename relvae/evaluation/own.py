"""An evaluation of the user's own: a function `score(model, train, split)` that returns numbers by name."""

import math
import numbers
import re
import traceback
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from relvae import extensions
from relvae.config import RunConfig
from relvae.data.datasets import Dataset, Split
from relvae.engine.randomness import seeded
from relvae.errors import InputError
from relvae.evaluation.base import Evaluation, EvaluationContext, Findings
from relvae.metrics import Metrics, on_split
from relvae.models.intake import Intake
from relvae.models.trained import TrainedModel
from relvae.parsing.documents import FieldError

NAME = re.compile(r"\w[\w-]*([./ ]\w[\w-]*)*")  # What MLflow takes for a key, and a shell or a query for a word.
MAX_NAME_LENGTH = 200
MAX_METRICS = 100


@dataclass(frozen=True)
class NamedSplit(Split):
    """A split as the user's function gets it. Its `name` is `train`, `val` or `test`."""

    name: str = ""

    @classmethod
    def of(cls, dataset: Dataset, name: str) -> "NamedSplit":
        view = dataset.splits[name].read_only()
        return cls(view.inputs, view.labels, view.table, name=name)


class OwnEvaluation(Evaluation):
    def __init__(self, path: str) -> None:
        self.path = path

    def gives(self, config: RunConfig, dataset: Dataset) -> list[str]:
        """Its metrics, which a try on an untrained model and the validation images shows."""
        model = TrainedModel.untrained(config, Intake.of(config, dataset), dataset.classes)
        try:
            extensions.resolve(self.path)
        except InputError as error:
            raise FieldError(("evaluations",), str(error)) from error
        try:
            scores = self._call(model, dataset, "val", config.seed)
        except FieldError:
            raise
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[2:3]
            where = f" in {place[0].filename}, line {place[0].lineno}" if place else ""
            raise self._refusal(f"failed on an untrained model{where}: {error!r}") from error
        for name, value in scores.items():
            if not math.isfinite(value):
                raise self._refusal(
                    f"gave {value} for '{name}' on an untrained model. Return a finite number: "
                    "a run with any other counts as diverged."
                )
        return list(scores)

    def score(self, subject: EvaluationContext) -> Findings:
        scores: list[Metrics] = [{} for _ in subject.models]
        for seed, model, replica in zip(subject.config.seeds, subject.models, scores, strict=True):
            for split in subject.splits:
                # A copy, so that a function which fine-tunes it cannot change the run.
                copy = TrainedModel.untrained(model.config, model.intake, model.classes).to(subject.device)
                copy.load_state_dict(model.state_dict())
                replica |= on_split(split, self._call(copy, subject.dataset, split, seed))
        return Findings(scores)

    def _call(self, model: TrainedModel, dataset: Dataset, split: str, seed: int) -> Metrics:
        function = extensions.resolve(self.path)
        with seeded(seed, self.path, split, device=model.device):
            result = function(model, NamedSplit.of(dataset, "train"), NamedSplit.of(dataset, split))
        if not isinstance(result, Mapping) or not 1 <= len(result) <= MAX_METRICS:
            raise self._refusal(
                f"must return a dict of 1 to {MAX_METRICS} numbers, such as {{'accuracy': 0.9}}, not {result!r:.80}."
            )
        return {self._name(name): self._number(name, value) for name, value in result.items()}

    def _name(self, name: Any) -> str:
        if not isinstance(name, str) or not NAME.fullmatch(name) or len(name) > MAX_NAME_LENGTH:
            raise self._refusal(f"returned the key {name!r:.80}. Use letters, digits and '_', such as 'top_5'.")
        if name.lower().startswith(("train/", "val/", "test/")):
            raise self._refusal(f"returned the key '{name}'. Leave out the split: relvae adds it.")
        return name

    def _number(self, name: str, value: Any) -> float:
        number = value.item() if getattr(value, "shape", None) in ((), (1,)) else value
        if isinstance(number, bool) or not isinstance(number, numbers.Real):
            raise self._refusal(f"gave {value!r:.80} for '{name}', which is not a number. Return one float.")
        return float(number)

    def _refusal(self, problem: str) -> FieldError:
        return FieldError(("evaluations",), f"{self.path}(model, train, split) {problem}")
