"""What the driver and a worker tell each other. An `Update` is also the journal's format, so its keys are fixed."""

import json
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from relvae.metrics import Metrics


class State(StrEnum):
    """How a trial stands."""

    RUNNING = "running"
    INTERRUPTED = "interrupted"
    FINISHED = "finished"
    PRUNED = "pruned"
    UNFIT = "unfit"  # Its model collapsed or blew up, though its values stayed finite.
    DIVERGED = "diverged"
    FAILED = "failed"

    @property
    def settled(self) -> bool:
        return self not in (State.RUNNING, State.INTERRUPTED)

    @property
    def troubled(self) -> bool:
        """Whether the trial has no score, and an `error` that says why."""
        return self in (State.UNFIT, State.DIVERGED, State.FAILED)


@dataclass(frozen=True)
class Job:
    """A trial, as a worker is asked to run it.

    Attributes:
        attempt: Tells this try at the trial from any other.
        folder: Its run folder, within `storage`.
        reported_step: How far the driver has heard of it.
        rungs: The steps at which it measures `metrics`, and no others. It must have them at its end too.
        test: Whether its last evaluation includes the test images.
        sharers: How many trials are expected to share its gradient graph.
        code: The hashes of the user's modules.
        fitted: The fields whose values followed the data, since the spec leaves them out.
        bar: If the mean of `metrics` ends up worse than this, it cannot keep its weights, and is scored no further.
        maximise: Whether more of them is better.
    """

    config: dict[str, Any]
    attempt: str
    storage: str
    folder: str
    reported_step: int
    rungs: list[int]
    metrics: list[str]
    test: bool
    gpu: bool
    checkpoint_seconds: float
    sharers: float
    code: dict[str, str]
    fitted: list[str]
    bar: float | None = None
    maximise: bool = True


@dataclass(frozen=True)
class Update:
    """What a trial has done since its last update.

    Attributes:
        rows: The metrics measured, by step.
        outcome: How it ended, if it has.
        environment: Sent when an attempt starts.
        weights: The SHA-256 of the weights, once it has finished.
        resamples: Once it has finished, its objective on fixed resamples of the validation images, and on the images
            that each left out. Only a predictor's scores have them.
        time: When the driver recorded it.
    """

    step: int
    rows: dict[int, Metrics] = field(default_factory=dict)
    seconds: float = 0.0
    outcome: State | None = None
    error: str | None = None
    environment: dict[str, str] | None = None
    weights: str | None = None
    resamples: list[list[float]] | None = None
    time: float = 0.0

    def plain(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None}

    @classmethod
    def parse(cls, data: dict[str, Any]) -> "Update":
        rows = {int(step): row for step, row in data.get("rows", {}).items()}
        outcome = State(data["outcome"]) if "outcome" in data else None
        return replace(cls(**data), rows=rows, outcome=outcome)


@dataclass(frozen=True)
class Message:
    """A worker's answer to one call: its node's id, what there is to record, and warnings for the user."""

    node: str
    update: Update | None = None
    notes: list[str] = field(default_factory=list)

    def to_json(self) -> str:
        return json.dumps([self.node, self.update and self.update.plain(), self.notes])

    @classmethod
    def from_json(cls, text: str) -> "Message":
        node, update, notes = json.loads(text)
        return cls(node, update and Update.parse(update), notes)


class AttemptLost(Exception):
    """An attempt ended without an outcome. Its worker is never used again, since an error can outlast its trial."""


class NodeFault(AttemptLost):
    """The worker's node cannot run trials. The text follows the node's name, as in "cannot use its GPU"."""


class Raised(AttemptLost):
    """The trial's code raised an exception. The text is its traceback."""


class Died(AttemptLost):
    """The worker is gone. The text is Ray's account of it."""
