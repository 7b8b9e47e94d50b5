"""What the driver and a worker tell each other. An `Update` is also the journal's format, so its keys are fixed."""

import json
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from typing import Any

from relvae.metrics import Metrics


class State(StrEnum):
    RUNNING = "running"
    INTERRUPTED = "interrupted"
    FINISHED = "finished"
    PRUNED = "pruned"
    DIVERGED = "diverged"
    FAILED = "failed"

    @property
    def settled(self) -> bool:
        return self not in (State.RUNNING, State.INTERRUPTED)

    @property
    def troubled(self) -> bool:
        return self in (State.DIVERGED, State.FAILED)


@dataclass(frozen=True)
class Job:
    """A trial, as a worker is asked to run it.

    Attributes:
        folder: Its run folder, within `storage`.
        reported_step: How far the driver has heard of it.
        rungs: The steps at which it measures `metrics`, and no others. It must have them at its end too.
        test: Whether its last evaluation includes the test images.
        sharers: How many trials are expected to share its gradient graph.
        code: The hashes of the user's modules.
    """

    config: dict[str, Any]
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

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Job":
        return cls(**json.loads(text))


@dataclass(frozen=True)
class Update:
    """What a trial has done since its last update.

    Attributes:
        rows: The metrics measured, by step.
        outcome: How it ended, if it has.
        config: Sent at the start, when the worker has settled `compile`. So is `environment`.
        time: When the driver recorded it.
    """

    step: int
    rows: dict[int, Metrics] = field(default_factory=dict)
    seconds: float = 0.0
    outcome: State | None = None
    error: str | None = None
    config: dict[str, Any] | None = None
    environment: dict[str, str] | None = None
    time: float = 0.0

    def plain(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None}

    @classmethod
    def parse(cls, data: dict[str, Any]) -> "Update":
        rows = {int(step): row for step, row in data.get("rows", {}).items()}
        return replace(cls(**data), rows=rows, outcome=State(data["outcome"]) if "outcome" in data else None)


@dataclass(frozen=True)
class StorageLost:
    """The worker cannot use the storage. That is no fault of the trial, and is not recorded."""

    reason: str


@dataclass(frozen=True)
class Message:
    """A worker's answer to one call. `notes` are warnings for the user."""

    content: Update | StorageLost
    notes: list[str] = field(default_factory=list)

    def to_json(self) -> str:
        content = self.content.plain() if isinstance(self.content, Update) else {"lost": self.content.reason}
        return json.dumps(content | {"notes": self.notes})

    @classmethod
    def from_json(cls, text: str) -> "Message":
        data = json.loads(text)
        notes = data.pop("notes")
        return cls(StorageLost(data["lost"]) if "lost" in data else Update.parse(data), notes)
