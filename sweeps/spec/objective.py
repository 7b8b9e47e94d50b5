"""The objective: the one validation metric by which trials are pruned, and winners and cells are ranked."""

from dataclasses import dataclass

from relvae.metrics import Floor


@dataclass(frozen=True)
class Objective:
    """`metric` has no split in its name, as in `zero_shot_f1`."""

    metric: str
    maximise: bool

    def __str__(self) -> str:
        return self.val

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
        from relvae.evaluation import catalogue  # It imports torch, which a listing need not wait for.

        return catalogue.floor(self.metric)
