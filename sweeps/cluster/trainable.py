"""A worker, as Tune calls it. It is reused for trial after trial, until an attempt is lost."""

import gc
import json
import time
import warnings
from typing import Any

import ray
from ray import tune

from relvae.errors import Notice
from sweeps.cluster import shipping, slots
from sweeps.record.messages import DrawingJob, Job, Message, NodeFault

DRAIN_CHECK_SECONDS = 1.0


class RelvaeTrainable(tune.Trainable):
    def setup(self, config: dict[str, Any], datasets: list[ray.ObjectRef], code: shipping.Bundle) -> None:  # type: ignore[override]
        gc.set_threshold(50_000)  # The default spends a second on what torch imports, so torch comes after this.
        self.datasets, self.copies = ray.get(datasets[0]), shipping.make_importable(code)
        self.node, self.checked_at = ray.get_runtime_context().get_node_id(), 0.0
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        from sweeps.cluster.attempt import Attempt
        from sweeps.cluster.drawing import Drawing

        job, self.greeted = json.loads(new_config["job"]), False
        self.attempt = (
            Drawing(DrawingJob(**job), self.datasets) if new_config["draws"] else Attempt(Job(**job), self.datasets)
        )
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
        return Message(self.node, update, [str(warning.message) for warning in caught if warning.category is Notice])

    def _leave_a_draining_node(self) -> None:
        if time.monotonic() - self.checked_at > DRAIN_CHECK_SECONDS:
            self.checked_at = time.monotonic()
            if self.node in slots.draining():
                self.attempt.save()
                raise NodeFault("is being drained")

    def cleanup(self) -> None:
        self.attempt.save()
