"""The objective: the one validation score by which trials are pruned, and winners and cells are ranked."""

import math
import statistics
from dataclasses import dataclass

from relvae.metrics import Floor, Metrics, floor

MEAN = "objective_mean"


@dataclass(frozen=True)
class Objective:
    """`parts` are one metric or two, with no split in their names, as in `zero_shot_f1`."""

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
        """With the mean of two parts as one more metric, on each split that has both."""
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

    def merit(self, score: float) -> float:
        """A score turned so that more is better."""
        return score if self.maximise else -score

    @property
    def floor(self) -> Floor | None:
        floors = [found for part in self.parts if (found := floor(part))]
        if len(floors) < len(self.parts):
            return None
        return floors[0] if len(floors) == 1 else Floor(statistics.fmean(each.score for each in floors), "trivial")

    def is_trivial(self, score: float) -> bool:
        return self.floor is not None and math.isclose(score, self.floor.score, rel_tol=1e-6)
