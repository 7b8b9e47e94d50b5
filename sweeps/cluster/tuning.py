"""The one Ray Tune experiment of a launch, with the thin parts that connect it to the dispatcher."""

import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from relvae.data.datasets import DataKey, Dataset
from relvae.errors import RunError
from sweeps.cluster.shipping import Bundle
from sweeps.cluster.trainable import RelvaeTrainable
from sweeps.record.messages import Message
from sweeps.search.dispatch import Dispatcher


class _Link:
    """Tune pickles its parts for a `Tuner.restore` that we never use: the record is what resumes."""

    def __init__(self, dispatcher: Dispatcher, interrupted: Callable[[], bool]) -> None:
        self.dispatcher, self.interrupted = dispatcher, interrupted

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()

    @property
    def stopping(self) -> bool:
        return self.interrupted() or self.dispatcher.error is not None

    def call(self, method: Callable[..., Any], *arguments: object) -> Any:
        """Tune would wrap our error in its own, and skip the workers' last checkpoints."""
        try:
            return method(*arguments)
        except RunError as error:
            self.dispatcher.error = error
        except Exception:
            self.dispatcher.error = RunError(f"relvae's driver failed, which is a bug:\n\n{traceback.format_exc()}")
        return None


class CellSearcher(Searcher):
    def __init__(self, link: _Link) -> None:
        super().__init__()
        self.link = link

    def suggest(self, trial_id: str) -> Any:
        dispatcher = self.link.dispatcher
        if not self.link.stopping and (job := self.link.call(dispatcher.next_job, trial_id)):
            return {"job": job.to_json()}
        return None if dispatcher.live and not self.link.stopping else Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The scheduler has seen to it: only it is shown a trial's last result."""

    def get_state(self) -> dict[str, Any]:
        return {}

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


class CellScheduler(FIFOScheduler):
    def __init__(self, link: _Link) -> None:
        super().__init__()
        self.link = link

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        message = Message.from_json(result["message"])
        goes_on = self.link.call(self.link.dispatcher.on_message, trial.trial_id, message)
        return self.CONTINUE if goes_on and not self.link.stopping else self.STOP

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        if not self.link.stopping:
            details = Path(trial.local_path, "error.txt")
            text = details.read_text() if details.exists() else ""
            self.link.call(self.link.dispatcher.on_worker_lost, trial.trial_id, text)


class _Stopper(tune.Stopper):
    def __init__(self, link: _Link) -> None:
        self.link = link

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self.link.stopping


def run_experiment(
    dispatcher: Dispatcher,
    datasets: dict[DataKey, Dataset],
    code: Bundle,
    request: dict[str, float],
    interrupted: Callable[[], bool],
) -> None:
    link = _Link(dispatcher, interrupted)
    trainable = tune.with_parameters(RelvaeTrainable, datasets=datasets, code=code)
    with tempfile.TemporaryDirectory(prefix="relvae-tune-", ignore_cleanup_errors=True) as scratch:
        tune.Tuner(
            tune.with_resources(trainable, request),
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
