"""The objective: the one validation score by which trials are pruned, and winners and cells are ranked."""

import math
import statistics
from dataclasses import dataclass

from relvae.config import DataConfig
from relvae.metrics import Floor, Metrics, built_in, floor

MEAN = "objective_mean"
OVER_THE_CONTEXT = {"relation_accuracy", "relation_loss", "loss"}  # Each covers whichever relations the context has.
# These change how the same images are given to the model, which matters only to a loss.
INPUT_FIELDS = {"image_size", "alpha", "backbone", "features"}


@dataclass(frozen=True)
class Objective:
    """What a sweep optimises. `parts` are one metric or two, with no split in their names, as in `zero_shot_f1`."""

    parts: tuple[str, ...]
    maximise: bool

    def __str__(self) -> str:
        return self.val

    @property
    def metric(self) -> str:
        return self.parts[0] if len(self.parts) == 1 else MEAN

    @property
    def description(self) -> str:
        names = " and ".join(f"val/{part}" for part in self.parts)
        return names if len(self.parts) == 1 else f"the mean of {names}"

    def added_to(self, row: Metrics) -> Metrics:
        """The row, with the mean of two parts as one more metric, on each split that has both."""
        means = {
            f"{split}/{MEAN}": statistics.fmean(row[f"{split}/{part}"] for part in self.parts)
            for split in ("val", "test")
            if len(self.parts) > 1 and all(f"{split}/{part}" in row for part in self.parts)
        }
        return row | means

    @property
    def val(self) -> str:
        return f"val/{self.metric}"

    @property
    def test(self) -> str:
        return f"test/{self.metric}"

    @property
    def question_fields(self) -> set[str]:
        """The run config fields that decide what is scored. Runs that differ in one cannot be compared."""
        fields = {"held_out", "selection_held_out", *DataConfig.names()} - {"label_budget"}
        if not any(metric.is_loss for metric in map(built_in, self.parts) if metric):
            fields -= INPUT_FIELDS
        return fields if OVER_THE_CONTEXT.isdisjoint(self.parts) else fields | {"context"}

    def merit(self, score: float) -> float:
        """A score turned so that more is better."""
        return score if self.maximise else -score

    @property
    def floor(self) -> Floor | None:
        floors = list(filter(None, map(floor, self.parts)))
        if len(floors) < len(self.parts):
            return None
        return floors[0] if len(floors) == 1 else Floor(statistics.fmean(each.score for each in floors), "trivial")

    def is_trivial(self, score: float) -> bool:
        return self.floor is not None and math.isclose(score, self.floor.score, rel_tol=1e-6)
