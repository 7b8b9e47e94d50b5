"""A sweep's runs in one experiment. Every step is safe to repeat, wherever the last try ended.

Runs are found again by a key in their tags, and a digest says what each was last brought up to.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from sweeps.record.messages import State
from sweeps.record.trial import Role
from sweeps.tracking import FORMAT, FORMAT_TAG, SWEEP_TAG

if TYPE_CHECKING:
    from mlflow import MlflowClient, entities

STATUS = {
    State.RUNNING: "RUNNING",
    State.FINISHED: "FINISHED",
    State.PRUNED: "KILLED",
    State.INTERRUPTED: "KILLED",
    State.UNFIT: "FAILED",
    State.DIVERGED: "FAILED",
    State.FAILED: "FAILED",
}
NOTE = "mlflow.note.content"
NOTE_DIGEST = "relvae.note"
Point = tuple[str, float, float, int]  # A metric's name, value, time and step.


@dataclass
class MirroredRun:
    """A run in MLflow.

    Attributes:
        tags: Those that it had when it was last brought up to date, whole.
        summary: The numbers that sum it up, as this launch last sent them.
    """

    id: str
    artifact_uri: str
    start: int
    digest: str | None = None
    deleted: bool = False
    tags: dict[str, str] = field(default_factory=dict)
    params: dict[str, str] = field(default_factory=dict)
    summary: dict[str, float] = field(default_factory=dict)
    sent_steps: int = 0


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]


def is_our_note(note: str | None, tags: Mapping[str, str]) -> bool:
    """Whether a description is empty or as we wrote it. Any other is the user's, and stays."""
    return not note or digest(note) == tags.get(NOTE_DIGEST)


def of_sweep(client: "MlflowClient", experiment: str, sweep: str, kind: str | None = None) -> Iterator["entities.Run"]:
    """A sweep's runs, of one kind or of all, deleted ones included."""
    from mlflow.entities import ViewType

    query = f"tags.`{SWEEP_TAG}` = '{sweep}'" + (f" and tags.kind = '{kind}'" if kind else "")
    token = None
    while True:
        page = client.search_runs([experiment], query, ViewType.ALL, 500, page_token=token)
        yield from page
        token = page.token
        if not token:
            return


class Runs:
    """A sweep's runs in MLflow, by their keys."""

    def __init__(self, client: "MlflowClient", experiment: str, sweep: str) -> None:
        self.client = client
        self.experiment = experiment
        self.sweep = sweep
        self.by_key: dict[str, MirroredRun] = {}
        for run in of_sweep(client, experiment, sweep):
            info = run.info
            tags = run.data.tags
            last = tags.get("relvae.digest")
            deleted = info.lifecycle_stage == "deleted"
            # The status is set after the files, so one that is behind the tags shows an update that was cut short.
            whole = last and info.status == STATUS[State(tags["state"])]
            self.by_key[tags["relvae.key"]] = MirroredRun(
                info.run_id,
                info.artifact_uri,
                info.start_time,
                last,
                deleted,
                dict(tags) if whole else {},
                run.data.params,
            )

    def find_or_create(
        self, key: str, name: str, tags: dict[str, str], parent: MirroredRun | None, start: float
    ) -> MirroredRun:
        """The run of this kind and key. `start` is in seconds, and cannot be changed later."""
        key = f"{tags['kind']}/{key}"
        milliseconds = int(1000 * start)
        is_trial = tags["kind"] in list(Role)
        if is_trial and key in self.by_key and self.by_key[key].start != milliseconds:
            self.set_apart(key)  # An older copy of the journal has forgotten that trial, and reuses its number.
        if key not in self.by_key:
            tags = tags | {SWEEP_TAG: self.sweep, "relvae.key": key, FORMAT_TAG: str(FORMAT)}
            if parent:
                tags["mlflow.parentRunId"] = parent.id
            info = self.client.create_run(self.experiment, milliseconds, tags, name[:240]).info
            self.by_key[key] = MirroredRun(info.run_id, info.artifact_uri, info.start_time)
        return self.by_key[key]

    def set_apart(self, key: str) -> None:
        """Leave a run that no longer shows the record out of all views. A new one can then take its key."""
        run = self.by_key[key]
        if run.deleted:
            self.client.restore_run(run.id)  # A deleted run takes no tags.
        tags = {"kind": "forgotten", "winner": "false", "champion": "false", "relvae.key": f"forgotten/{run.id}"}
        for name, value in tags.items():
            self.client.set_tag(run.id, name, value)
        if run.deleted:
            self.client.delete_run(run.id)
        del self.by_key[key]

    def update(
        self,
        run: MirroredRun,
        tags: dict[str, str],
        points: Iterable[Point],
        version: object,
        rest: Callable[[], None],
        end: float | None = None,
    ) -> None:
        """Send what is new, if `tags` or `version` has changed. The digest goes last, so it vouches for the rest."""
        from mlflow.entities import Metric, RunTag

        wanted = digest((tags, version))
        if wanted == run.digest or run.deleted:
            return
        tags = {key: value[:5000] for key, value in tags.items()}
        tags[NOTE_DIGEST] = digest(tags[NOTE])
        if run.digest and tags[NOTE] != run.tags.get(NOTE) and self._has_the_users_note(run):
            del tags[NOTE], tags[NOTE_DIGEST]
        metrics = [Metric(name, value, int(1000 * when), step) for name, value, when, step in points]
        changed = [RunTag(key, value) for key, value in tags.items() if run.tags.get(key) != value]
        self.client.log_batch(run.id, metrics, tags=changed)
        rest()
        if tags["state"] == State.RUNNING:
            self.client.update_run(run.id, "RUNNING")
        else:
            end_time = max(run.start, int(1000 * end)) if end else None
            self.client.set_terminated(run.id, STATUS[State(tags["state"])], end_time)
        self.client.set_tag(run.id, "relvae.digest", wanted)
        run.digest = wanted
        run.tags = run.tags | tags

    def _has_the_users_note(self, run: MirroredRun) -> bool:
        tags = self.client.get_run(run.id).data.tags
        return not is_our_note(tags.get(NOTE), tags)
