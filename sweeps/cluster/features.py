"""A backbone's features, computed for a sweep by other processes. They are sent the weights and the resized images."""

import operator
import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from joblib.externals.loky import ProcessPoolExecutor

from relvae.backbones import pickling
from relvae.backbones.backbone import GPU_BATCH, Backbone
from relvae.backbones.extraction import OnThisMachine, Reader, batched, in_threads
from relvae.engine.hardware import arithmetic, choose_device
from relvae.errors import last_line
from sweeps.cluster import connection, shipping, slots

CPU_BATCH = 16

Parcel = tuple[bytes, shipping.Bundle]  # A pickled backbone, and the user's code that it may need.


class _Worker:
    """Holds a backbone on one device, for as long as its process lasts."""

    def __init__(self, parcel: Parcel, device: str) -> None:
        pickled, code = parcel
        self.code_folder = shipping.make_importable(code)
        self.device = choose_device(device)
        self.backbone: Backbone = pickle.loads(pickled)
        self.backbone.check_unchanged()  # Another version of a library may compute other features.
        self.backbone.to(self.device)

    def features(self, images: list[np.ndarray]) -> np.ndarray:
        with arithmetic(threads=1):
            return self.backbone.features(images, self.device)


def _resized(readers: Iterator[Reader], batch_size: int) -> Iterator[list[np.ndarray]]:
    """Batches of images, which all cores decode."""
    return batched(in_threads(operator.call, readers, joblib.cpu_count()), batch_size)


@dataclass(frozen=True)
class InChildProcess:
    """A `Computer` for a GPU that the trials need next.

    A process holds a part of a card until it ends, and a card in exclusive mode serves only one process.
    """

    modules: Mapping[str, Path]

    def __call__(self, backbone: Backbone, readers: Iterator[Reader]) -> Iterator[np.ndarray]:
        parcel = pickling.dumps(backbone), shipping.bundle(self.modules)
        with ProcessPoolExecutor(1) as child:
            child.submit(_start_the_child, parcel).result()
            pending: deque[Any] = deque()
            for images in _resized(readers, GPU_BATCH):
                pending.append(child.submit(_features_in_the_child, images))
                if len(pending) > 2:
                    yield from pending.popleft().result()
            for answer in pending:
                yield from answer.result()


_in_this_child: list[_Worker] = []


def _start_the_child(parcel: Parcel) -> None:
    _in_this_child.append(_Worker(parcel, "auto"))


def _features_in_the_child(images: list[np.ndarray]) -> np.ndarray:
    return _in_this_child[0].features(images)


@dataclass(frozen=True)
class OnCluster:
    """A `Computer` that joins the cluster only if the cache lacks some features.

    Attributes:
        modules: The user's own, which their backbone may need.
        use_gpus: Whether to use the nodes' GPUs, if they have any.
    """

    address: str
    modules: Mapping[str, Path]
    use_gpus: bool
    warn: Callable[[str], None]

    def __call__(self, backbone: Backbone, readers: Iterator[Reader]) -> Iterator[np.ndarray]:
        with connection.connected(self.address, list(self.modules.values()), None):
            nodes = slots.nodes()
            request = {"cpu": 1.0, "gpu": float(self.use_gpus and any(node.gpu and node.cpu for node in nodes))}
            count = sum(node.slots(request) for node in nodes)
            if count:
                yield from self._spread(backbone, readers, request, count)
                return
        yield from OnThisMachine()(backbone, readers)

    def _spread(
        self, backbone: Backbone, readers: Iterator[Reader], request: dict[str, float], count: int
    ) -> Iterator[np.ndarray]:
        """A batch that fails on its node is computed here."""
        import ray

        actor: Any = ray.remote(num_cpus=request["cpu"], num_gpus=request["gpu"])(_Worker)
        parcel = ray.put((pickling.dumps(backbone), shipping.bundle(self.modules)))
        device = "cuda" if request["gpu"] else "cpu"
        pool = _Pool([actor.remote(parcel, device) for _ in range(count)], self.warn)
        pending: deque[tuple[Any, list[np.ndarray]]] = deque()

        def oldest() -> Iterable[np.ndarray]:
            answer, images = pending.popleft()
            if answer is not None and pool.has_come(answer):
                return ray.get(answer)
            return OnThisMachine(choose_device("cpu"))(backbone, (image.copy for image in images))

        with closing(pool):
            for images in _resized(readers, GPU_BATCH if request["gpu"] else CPU_BATCH):
                pending.append((pool.hand_out(images), images))
                if len(pending) > 2 * count:
                    yield from oldest()
            while pending:
                yield from oldest()


class _Pool:
    """Actors that each take a batch whenever they are free. One that has yet to start, or has failed, takes none."""

    def __init__(self, actors: list[Any], warn: Callable[[str], None]) -> None:
        self.actors = actors
        self.warn = warn
        self._busy = {actor.__ray_ready__.remote(): actor for actor in actors}  # By the answer that each one owes.
        self._faults: set[str] = set()

    def hand_out(self, images: list[np.ndarray]) -> Any:
        """Ray's reference to their features, or None if no actor is left."""
        import ray

        while self._busy:
            (owed,), _ = ray.wait(list(self._busy))
            actor = self._busy.pop(owed)
            if self.has_come(owed):
                answer = actor.features.remote(images)
                self._busy[answer] = actor
                return answer
        return None

    def has_come(self, answer: Any) -> bool:
        """Wait for an answer. If it is an error, the user is told."""
        import ray

        try:
            ray.get(answer)
        except ray.exceptions.RayError as error:
            cause = last_line(str(error))
            if cause not in self._faults:
                self._faults.add(cause)
                self.warn(f"a node could not compute features ({cause}), so others do its share.")
            return False
        return True

    def close(self) -> None:
        import ray

        for actor in self.actors:
            ray.kill(actor)
