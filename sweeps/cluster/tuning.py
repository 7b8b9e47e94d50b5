"""The one Ray Tune experiment of a launch, with the thin parts that connect it to the dispatcher."""

import json
import pickle
import tempfile
import traceback
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from relvae.data.datasets import DataKey, Dataset
from relvae.errors import RunError
from relvae.models.source import SourceModel
from relvae.runs.source_models import SourceKey
from sweeps.cluster.fleet import RayFleet
from sweeps.cluster.trainable import RelvaeTrainable
from sweeps.record.messages import AttemptLost, Died, Message
from sweeps.search.dispatch import Dispatcher


class _Link:
    """What Tune's searcher, scheduler and stopper share: the way to the dispatcher."""

    def __init__(self, dispatcher: Dispatcher, interrupted: Callable[[], bool]) -> None:
        self.dispatcher = dispatcher
        self.interrupted = interrupted

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as None. Tune pickles its parts for a `Tuner.restore` that we never use: the record resumes."""
        return type(None), ()

    @property
    def stopping(self) -> bool:
        return self.interrupted() or self.dispatcher.error is not None

    def call(self, method: Callable[..., Any], *arguments: object) -> Any:
        """Call the dispatcher, and keep its error. Tune would wrap that, and skip the workers' last checkpoints."""
        try:
            return method(*arguments)
        except RunError as error:
            self.dispatcher.error = error
        except Exception:
            self.dispatcher.error = RunError(f"relvae's driver failed, which is a bug:\n\n{traceback.format_exc()}")
        return None


class CellSearcher(Searcher):
    """Tune's source of trials, which asks the dispatcher."""

    def __init__(self, link: _Link) -> None:
        super().__init__()
        self.link = link

    def suggest(self, trial_id: str) -> Any:
        link = self.link
        dispatcher = link.dispatcher
        job = None if link.stopping else link.call(dispatcher.next_job, trial_id)
        if job:
            return {"job": json.dumps(asdict(job)), "left_out": list(dispatcher.fleet.left_out)}
        return Searcher.FINISHED if link.stopping or dispatcher.done else None

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The scheduler has seen to it: only it is shown a trial's last result."""

    def get_state(self) -> dict[str, Any]:
        return {}

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


class CellScheduler(FIFOScheduler):
    """Tune's judge of results, which asks the dispatcher."""

    def __init__(self, link: _Link) -> None:
        super().__init__()
        self.link = link

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        message = Message.from_json(result["message"])
        goes_on = self.link.call(self.link.dispatcher.on_message, trial.trial_id, message)
        return self.CONTINUE if goes_on and not self.link.stopping else self.STOP

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        if not self.link.stopping:
            self.link.call(self.link.dispatcher.on_loss, trial.trial_id, _loss(trial))


def _loss(trial: Any) -> AttemptLost:
    if trial.pickled_error_file:
        with suppress(Exception):  # An error of the user's own may not unpickle.
            cause = pickle.loads(Path(trial.pickled_error_file).read_bytes()).cause
            if isinstance(cause, AttemptLost):
                return cause
    return Died(Path(trial.error_file).read_text() if trial.error_file else "")


class _Stopper(tune.Stopper):
    def __init__(self, link: _Link) -> None:
        self.link = link

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self.link.stopping


def _placement(request: dict[str, float], left_out: Collection[str]) -> tune.PlacementGroupFactory:
    """A trial's request, which keeps it off the nodes that are left out. Those are never let back in."""
    selectors = [{"ray.io/node-id": f"!in({','.join(sorted(left_out))})"}] if left_out else None
    return tune.PlacementGroupFactory([{"CPU": request["cpu"], "GPU": request["gpu"]}], bundle_label_selector=selectors)


def run_experiment(
    dispatcher: Dispatcher,
    fleet: RayFleet,
    datasets: dict[DataKey, Dataset],
    sources: dict[SourceKey, SourceModel],
    interrupted: Callable[[], bool],
) -> None:
    link = _Link(dispatcher, interrupted)
    request = fleet.needs.request
    # In a list, or Tune would fetch the datasets, and so import torch, before the worker has prepared for that.
    shared = [ray.put(datasets), ray.put(sources)]
    trainable = tune.with_parameters(RelvaeTrainable, shared=shared, code=fleet.needs.code)
    with tempfile.TemporaryDirectory(prefix="relvae-tune-", ignore_cleanup_errors=True) as scratch:
        tune.Tuner(
            tune.with_resources(trainable, lambda config: _placement(request, config["left_out"])),
            tune_config=tune.TuneConfig(
                search_alg=CellSearcher(link),
                scheduler=CellScheduler(link),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name=Path(scratch).name,
                storage_path=scratch,
                stop=_Stopper(link),
                verbose=0,
                progress_reporter=tune.CLIReporter(),  # Its reporter for notebooks shows an empty box.
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
