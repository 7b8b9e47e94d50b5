"""The objective: the one validation score by which trials are pruned, and winners and cells are ranked."""

import math
import statistics
from dataclasses import dataclass

from relvae.config.run import DATA_FIELDS
from relvae.metrics import JOINT_CONSISTENCY, UNTAUGHT_ACCURACY, Floor, Metrics, built_in, floor

MEAN = "objective_mean"
# Each covers whichever relations the context has, or lacks.
OVER_THE_CONTEXT = {"relation_accuracy", "relation_loss", "loss", UNTAUGHT_ACCURACY, JOINT_CONSISTENCY}
# These change how the same images are given to the model, which matters only to a loss.
INPUT_FIELDS = {"image_size", "alpha", "backbone", "jpeg_draft", "backbone_precision", "features"}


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
        if len(self.parts) == 1:
            return row
        means = {}
        for split in ("val", "test"):
            names = [f"{split}/{part}" for part in self.parts]
            if all(name in row for name in names):
                means[f"{split}/{MEAN}"] = statistics.fmean(row[name] for name in names)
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
        fields = {"held_out", "selection_held_out", *DATA_FIELDS} - {"label_budget"}
        if not any(metric.is_loss for metric in map(built_in, self.parts) if metric):
            fields -= INPUT_FIELDS
        return fields if OVER_THE_CONTEXT.isdisjoint(self.parts) else fields | {"context"}

    def merit(self, score: float) -> float:
        """A score turned so that more is better."""
        return score if self.maximise else -score

    @property
    def floor(self) -> Floor | None:
        """The score of a model that has learned nothing, if every part has a known one."""
        floors = list(filter(None, map(floor, self.parts)))
        if len(floors) < len(self.parts):
            return None
        if len(floors) == 1:
            return floors[0]
        return Floor(statistics.fmean(each.score for each in floors), "trivial")

    def is_trivial(self, score: float) -> bool:
        return self.floor is not None and math.isclose(score, self.floor.score, rel_tol=1e-6)
