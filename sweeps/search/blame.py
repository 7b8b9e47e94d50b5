"""Whose fault a lost attempt was. A machine's never counts against a trial."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from enum import Enum, auto

from relvae.errors import RunError
from sweeps.record.messages import AttemptLost, Died, NodeFault, Raised
from sweeps.record.trial import Key

# A trial fails after so many losses of one kind, without progress, on nodes that prove sound afterwards.
MAX_STRIKES = {Raised: 2, Died: 3}
MAX_FALSE_STARTS = 10


class Health(Enum):
    """What is known of a node."""

    SOUND = auto()
    UNDER_CHECK = auto()
    UNUSABLE = auto()  # Left out, draining or gone.


class Fleet(ABC):
    """The cluster's nodes, by their ids. `left_out` has the bad ones, with what is wrong."""

    left_out: dict[str, str]

    @abstractmethod
    def capacity(self) -> int:
        """How many trials may be handed out now. Raises a `RunError` if there is no hope of any."""

    @abstractmethod
    def health(self, node: str) -> Health: ...

    @abstractmethod
    def check(self, node: str, fault: str | None = None) -> None:
        """Begin a new check of the node, as after a worker there has reported a `fault`."""

    @abstractmethod
    def progressed(self, node: str) -> None:
        """A trial has got further there."""


class Blame:
    """The lost attempts of each trial, and the verdict that they come to."""

    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet
        self._strikes: defaultdict[Key, list[tuple[str, AttemptLost]]] = defaultdict(list)
        self._false_starts: Counter[Key] = Counter()

    def heard_from_a_worker(self) -> None:
        self._false_starts.clear()

    def progressed(self, trial: Key, node: str) -> None:
        self._strikes.pop(trial, None)
        self.fleet.progressed(node)

    def lost(self, trial: Key, node: str | None, loss: AttemptLost) -> None:
        """Note a lost attempt. Without a `node` the trial is blameless, since a worker names that first of all."""
        if node is None:
            self._false_starts[trial] += 1
            if self._false_starts[trial] >= MAX_FALSE_STARTS:
                raise RunError(f"{MAX_FALSE_STARTS} workers in a row could not start. The last one:\n\n{loss}")
        elif isinstance(loss, NodeFault):
            self.fleet.check(node, str(loss))
        else:
            self._strikes[trial].append((node, loss))
            if self.verdict(trial):
                # Ray can take a minute to notice that a node is gone, and its workers often die first.
                for suspect in {node for node, _ in self._strikes[trial]}:
                    self.fleet.check(suspect)

    def is_decided(self, trial: Key) -> bool:
        """Whether the `verdict` stands, and waits for no node's check."""
        healths = [self.fleet.health(node) for node, _ in self._strikes.get(trial, ())]
        return self.verdict(trial) is None or Health.UNDER_CHECK not in healths

    def verdict(self, trial: Key) -> str | None:
        """The error with which the trial fails, or None if it gets another attempt."""
        strikes = [loss for node, loss in self._strikes.get(trial, ()) if self.fleet.health(node) != Health.UNUSABLE]
        for kind, limit in MAX_STRIKES.items():
            alike = [loss for loss in strikes if isinstance(loss, kind)]
            if len(alike) >= limit:
                error = str(alike[-1])
                if kind is Died:
                    error += f"\nThe trial's worker died {limit} times without progress: a crash, or too little memory."
                return error
        return None
