"""A backbone's features, computed on a cluster's nodes. The driver sends them the weights and the resized images."""

import operator
import pickle
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from relvae.backbones import pickling
from relvae.backbones.backbone import GPU_BATCH, Backbone
from relvae.backbones.extraction import OnThisMachine, Reader, batched, in_threads
from relvae.engine.hardware import arithmetic, choose_device
from relvae.errors import last_line
from sweeps.cluster import connection, shipping, slots

CPU_BATCH = 16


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
        """Ray repeats the task of a node that is lost. A batch that fails on its node is computed here."""
        import ray

        task: Any = ray.remote(num_cpus=request["cpu"], num_gpus=request["gpu"], max_calls=0)(_features)
        parcel = ray.put((pickling.dumps(backbone), shipping.bundle(self.modules)))
        pending: deque[tuple[Any, list[np.ndarray]]] = deque()
        faults: set[str] = set()

        def oldest() -> np.ndarray:
            answer, images = pending.popleft()
            try:
                return ray.get(answer)
            except ray.exceptions.RayError as error:
                cause = last_line(str(error))
                if cause not in faults:
                    faults.add(cause)
                    self.warn(f"a node could not compute features ({cause}), so this machine does its share.")
                compute_here = OnThisMachine(choose_device("cpu"))
                batch_readers = (image.copy for image in images)
                return np.stack(list(compute_here(backbone, batch_readers)))

        resized = in_threads(operator.call, readers, joblib.cpu_count())
        for images in batched(resized, GPU_BATCH if request["gpu"] else CPU_BATCH):
            pending.append((task.remote((parcel,), images, "cuda" if request["gpu"] else "cpu"), images))
            if len(pending) > 2 * count:
                yield from oldest()
        while pending:
            yield from oldest()


def _features(parcel: tuple[Any], images: list[np.ndarray], device: str) -> np.ndarray:
    """Runs on a node. The parcel's reference is in a tuple, or Ray would fetch it again for each task."""
    backbone, _ = _unpacked(*parcel, device)
    with arithmetic(threads=1):
        return backbone.features(images, choose_device(device))


@lru_cache(maxsize=1)
def _unpacked(parcel: Any, device: str) -> tuple[Backbone, object]:
    """The backbone, and the folder of the user's code, which lasts as long as it is held."""
    import ray

    pickled, code = ray.get(parcel)
    folder = shipping.make_importable(code)
    backbone: Backbone = pickle.loads(pickled)
    backbone.check_unchanged()  # Another version of a library may compute other features from the same weights.
    return backbone.to(choose_device(device)), folder
