"""A trial as the record knows it."""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, NamedTuple

from relvae.metrics import Metrics
from sweeps.record.messages import State, Update


class Role(StrEnum):
    """Why a trial is run. The value is its `kind` in MLflow."""

    SEARCH = "trial"
    FINAL = "final"  # It retrains one of the best trials on another seed, to help choose the winner.
    CONFIRMATION = "confirmation"  # It retrains a winner on a fresh seed, and is scored on the test images too.


class Key(NamedTuple):
    """What names a trial. Each cell numbers the trials of each role from 0."""

    cell: str
    role: Role
    number: int


@dataclass(frozen=True)
class Trial:
    """One run of a sweep, as a snapshot that other threads can read.

    `retrains` is the search trial whose config it runs again: a finalist, a winner, or one that failed. `weights` is
    the SHA-256 of its weights, if the journal has it. `resamples` are as in `Update`.
    """

    cell: str
    number: int
    config: dict[str, Any]
    started: float
    role: Role = Role.SEARCH
    retrains: int | None = None
    state: State = State.INTERRUPTED
    step: int = 0
    history: dict[int, Metrics] = field(default_factory=dict)
    times: dict[int, float] = field(default_factory=dict)
    updated: float = 0.0
    seconds: float = 0.0
    error: str | None = None
    environment: dict[str, str] = field(default_factory=dict)
    weights: str | None = None
    resamples: list[list[float]] | None = None

    @property
    def key(self) -> Key:
        return Key(self.cell, self.role, self.number)

    @property
    def settled(self) -> bool:
        return self.state.settled

    @property
    def finished(self) -> bool:
        return self.state is State.FINISHED

    @property
    def metrics(self) -> Metrics:
        return self.history.get(self.step, {})

    def curve(self, metric: str) -> dict[int, float]:
        return {step: row[metric] for step, row in self.history.items() if metric in row}

    def latest(self, metric: str) -> float | None:
        values = [] if self.state.troubled else list(self.curve(metric).values())
        return values[-1] if values else None

    def after(self, update: Update) -> "Trial":
        return replace(
            self,
            state=update.outcome or self.state,
            step=max(self.step, update.step),
            history=self.history | update.rows,
            times=self.times | dict.fromkeys(update.rows, update.time),
            updated=update.time,
            seconds=self.seconds + update.seconds,
            error=update.error,
            environment=update.environment or self.environment,
            weights=update.weights,
            resamples=update.resamples,
        )
