"""A worker, as Tune calls it. It is reused for trial after trial, until an attempt is lost."""

import gc
import json
import time
import warnings
from typing import Any

import ray
from ray import tune

from relvae.errors import Notice, for_the_user
from sweeps.cluster import shipping, slots
from sweeps.record.messages import Job, Message, NodeFault

DRAIN_CHECK_SECONDS = 1.0


class RelvaeTrainable(tune.Trainable):
    """A worker process. Each `step` advances its present attempt."""

    def setup(self, config: dict[str, Any], shared: list[ray.ObjectRef], code: shipping.Bundle) -> None:  # type: ignore[override]
        gc.set_threshold(50_000)  # The default spends a second on what torch imports, so torch comes after this.
        self.datasets, self.sources = ray.get(shared)
        self.copies = shipping.make_importable(code)
        self.node = ray.get_runtime_context().get_node_id()
        self.checked_at = 0.0
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        from sweeps.cluster.attempt import Attempt

        self.greeted = False
        self.attempt = Attempt(Job(**json.loads(new_config["job"])), self.datasets, self.sources)
        return True

    def step(self) -> dict[str, Any]:
        # The first answer only names the node, so that the driver knows where to look if this worker dies.
        message = self._work() if self.greeted else Message(self.node)
        self.greeted = True
        return {"message": message.to_json()}  # As text, since Tune would flatten and copy a nested result.

    def _work(self) -> Message:
        self._leave_a_draining_node()
        with warnings.catch_warnings(record=True, action="always", category=Notice) as caught:
            update = self.attempt.work()
        notes = (for_the_user(warning.message) for warning in caught)
        return Message(self.node, update, list(dict.fromkeys(filter(None, notes))))

    def _leave_a_draining_node(self) -> None:
        if time.monotonic() - self.checked_at > DRAIN_CHECK_SECONDS:
            self.checked_at = time.monotonic()
            if self.node in slots.draining():
                self.attempt.save()
                raise NodeFault("is being drained")

    def cleanup(self) -> None:
        self.attempt.save()
