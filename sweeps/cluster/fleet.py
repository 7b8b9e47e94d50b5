"""Which nodes may run trials. Each is checked as it joins and after a fault, and a bad one is left out for good."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from relvae.errors import InputError, RunError, last_line
from relvae.memory import in_words
from sweeps.cluster import checks, slots
from sweeps.cluster.shipping import Bundle
from sweeps.cluster.slots import Node
from sweeps.record.messages import NodeFault
from sweeps.record.storage import Storage
from sweeps.search.blame import Fleet, Health

CHECK_SECONDS = 180
PAUSE_SECONDS = 3
GRACE_SECONDS = 120  # For a node that has been sound, or that does not answer, to come round.
HOPE_SECONDS = 600  # For a sound node to join a cluster whose nodes are all bad.
MAX_FAULTS = 5  # In a row and without progress, on a node that passes each check in between.
MAX_BAD_NODES = 3  # In a row and without progress. An autoscaler would replace them for ever, at a price.
CONTEXT_BYTES = 500_000_000  # What CUDA and its libraries hold on a card for each process.
# Older versions of Ray hide the cards from a task that asks for none.
SEEING_ALL_CARDS = {"env_vars": {"RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1"}}
ADVICE = (
    "Each node needs relvae's dependencies and the storage: a folder that all share, or an s3:// URI with credentials. "
    "To do without GPUs, pass --device cpu."
)


@dataclass(frozen=True)
class Needs:
    """What a trial needs of its node.

    Attributes:
        request: Its `cpu` and `gpu`. The fleet raises the share of a GPU if a card takes fewer trials than that gives.
        modules: Those of the user's that it imports.
        gpu_bytes: What the largest trial holds on its card.
    """

    request: dict[str, float]
    storage: Storage
    code: Bundle
    modules: Sequence[str]
    gpu_bytes: int = 0


class RayFleet(Fleet):
    """The nodes of the connected Ray.

    Args:
        local: Whether this process has started Ray, on this machine.
        autoscaled: Whether more nodes are counted on.
    """

    def __init__(self, needs: Needs, warn: Callable[[str], None], local: bool, autoscaled: bool) -> None:
        self.needs = needs
        self.warn = warn
        self.local = local
        self.autoscaled = autoscaled
        self.left_out: dict[str, str] = {}
        self._nodes: dict[str, Node] = {}
        self._checks: dict[str, threading.Thread] = {}
        self._were_sound: set[str] = set()
        self._faults: Counter[str] = Counter()
        self._left_out_at_progress = 0
        self._listed_at = -math.inf
        self._slots = 0
        self._hoped_at = time.monotonic()
        self._closed = threading.Event()

    def close(self) -> None:
        """End the checks. Do it before Ray is shut down: a check that went on would start Ray again."""
        self._closed.set()
        for thread in self._checks.values():
            thread.join()

    def await_first_checks(self, give_up: Callable[[], bool]) -> None:
        while self._nodes_that_are(Health.UNDER_CHECK) and not give_up():
            time.sleep(0.05)
        if self.left_out and not self.slots() and not self.autoscaled and not give_up():
            raise InputError(self._no_sound_node())

    def slots(self) -> int:
        """How many trials the sound nodes can run at once."""
        self._slots = sum(node.slots(self.needs.request) for node in self._nodes_that_are(Health.SOUND))
        return self._slots

    def last_count_of_slots(self) -> int:
        """What `slots` last found. It does not ask Ray, so any thread may call it."""
        return self._slots

    def capacity(self) -> int:
        count = self.slots()
        if count or self._nodes_that_are(Health.UNDER_CHECK):
            self._hoped_at = time.monotonic()
            return count + (max(1, count // 2) if self.autoscaled else 0)
        if self.local or self._is_hopeless():
            raise RunError(self._no_sound_node())
        self.warn("no node can run a trial. Waiting for one to join.")
        return 1  # A trial that waits for a node is what makes an autoscaler add one.

    def _is_hopeless(self) -> bool:
        if self.autoscaled:
            return len(self.left_out) - self._left_out_at_progress >= MAX_BAD_NODES
        return bool(self._nodes) and time.monotonic() - self._hoped_at > HOPE_SECONDS

    def _no_sound_node(self) -> str:
        return "no node can run a trial:\n  " + "\n  ".join(self.left_out.values()) + f"\n{ADVICE}"

    def _nodes_that_are(self, health: Health) -> list[Node]:
        if time.monotonic() - self._listed_at > 1:
            self._list()
        return [node for node in self._nodes.values() if self.health(node.id) is health]

    def _list(self) -> None:
        self._nodes = {node.id: node for node in slots.nodes() if node.slots(self.needs.request)}
        self._listed_at = time.monotonic()
        for node in self._nodes.keys() - self._checks.keys():
            self._begin_check(self._nodes[node], None)

    def health(self, node: str) -> Health:
        # In this order, since a check records its verdict and then ends.
        under_check = node in self._checks and self._checks[node].is_alive()
        if node in self.left_out or node not in self._nodes:
            return Health.UNUSABLE
        return Health.UNDER_CHECK if under_check else Health.SOUND

    def progressed(self, node: str) -> None:
        self._faults.pop(node, None)
        self._left_out_at_progress = len(self.left_out)

    def check(self, node: str, fault: str | None = None) -> None:
        self._list()
        if self.health(node) is Health.SOUND:
            self._faults[node] += fault is not None
            self._begin_check(self._nodes[node], fault if self._faults[node] >= MAX_FAULTS else None)

    def _begin_check(self, node: Node, persistent_fault: str | None) -> None:
        def check() -> None:
            fault = self._find_fault(node) or persistent_fault
            if fault and self._is_there(node):
                self.left_out[node.id] = f"{node.name} {fault}"
                self.warn(f"{node.name} {fault}, so it is left out.")
            else:
                self._were_sound.add(node.id)

        self._checks[node.id] = threading.Thread(target=check, daemon=True)
        self._checks[node.id].start()

    def _is_there(self, node: Node) -> bool:
        return node.id in self._nodes and not self._closed.is_set()

    def _find_fault(self, node: Node) -> str | None:
        """What is wrong with the node, if anything. An outage of the storage itself is waited out."""
        deadline = time.monotonic() + GRACE_SECONDS
        while self._is_there(node):
            if self._reaches_storage():
                try:
                    cards = self._run_checks(node)
                    if cards:
                        self._share(cards, node)
                    return None
                except NodeFault as error:
                    fault = str(error)
                    is_final = node.id not in self._were_sound
                except ray.exceptions.RayError as error:
                    fault = f"does not answer ({type(error).__name__})"
                    is_final = False
                if self._reaches_storage():
                    if is_final or time.monotonic() > deadline:
                        return fault
                    self._closed.wait(PAUSE_SECONDS)
                    continue
            self._closed.wait(PAUSE_SECONDS)
            deadline = time.monotonic() + GRACE_SECONDS
        return None

    def _reaches_storage(self) -> bool:
        try:
            self.needs.storage.try_out()
        except OSError:
            self.warn(f"the storage {self.needs.storage.uri} cannot be used. Waiting for it to come back.")
            return False
        return True

    def _share(self, cards: checks.Cards, node: Node) -> None:
        """Put no more trials on any card than this node's take."""
        request = self.needs.request
        needed = self.needs.gpu_bytes + CONTEXT_BYTES
        reason = f"has a GPU of {in_words(cards.memory)}, and a trial needs about {in_words(needed)}"
        if needed > cards.memory:
            raise NodeFault(f"{reason} (lower replicas, batch_size or image_size)")
        most = cards.memory // needed
        if cards.exclusive:
            most = 1
            reason = "has its GPUs in exclusive mode"
        if most < min(node.slots(request), slots.trials_a_card(request["gpu"])):
            request["gpu"] = 1 / most
            self.warn(f"{node.name} {reason}, so each trial takes {request['gpu']:.2g} of a GPU.")

    def _run_checks(self, node: Node) -> checks.Cards | None:
        needs = self.needs
        needs_gpu = bool(self.needs.request["gpu"])
        if self.local and not needs_gpu:
            return None  # This process has shown all the rest.
        there = NodeAffinitySchedulingStrategy(node.id, soft=False)
        probe: Any = ray.remote(num_cpus=0, max_retries=0, max_calls=1, runtime_env=SEEING_ALL_CARDS)(checks.everything)
        answer = probe.options(scheduling_strategy=there).remote(
            Storage(needs.storage.uri), needs.code, needs.modules, needs_gpu
        )
        deadline = time.monotonic() + CHECK_SECONDS
        while not ray.wait([answer], timeout=0.2)[0] and self._is_there(node) and time.monotonic() < deadline:
            pass
        try:
            return ray.get(answer, timeout=0)
        except ray.exceptions.RayTaskError as error:
            cause = last_line(str(error.cause))
            raise NodeFault(cause if isinstance(error.cause, NodeFault) else f"cannot run relvae ({cause})") from None
