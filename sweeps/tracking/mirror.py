"""Brings MLflow up to date with the record. Every step is safe to repeat, wherever the last try ended.

Runs are found again by a key in their tags, and each metric carries its time from the record, so that
MLflow takes a second sending as the same row.
"""

import hashlib
import json
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from relvae.errors import last_line, notice
from relvae.metrics import is_headline, is_per_unit
from relvae.runs import folders
from sweeps.record import run_ids
from sweeps.record.journal import Record
from sweeps.record.messages import State
from sweeps.record.storage import Storage
from sweeps.record.trial import Key, Role, Trial
from sweeps.results import caveats
from sweeps.results.retention import displaced
from sweeps.results.standings import Standing, Standings, standings
from sweeps.results.stored import stored_files
from sweeps.results.wording import run_label, searched_values, seeds
from sweeps.spec.cells import Cell
from sweeps.spec.ranges import shown
from sweeps.tracking import FORMAT, experiments, registry, views
from sweeps.tracking.store import FORMAT_TAG, open_store

STATUS = {
    State.RUNNING: "RUNNING",
    State.FINISHED: "FINISHED",
    State.PRUNED: "KILLED",
    State.INTERRUPTED: "KILLED",
    State.DIVERGED: "FAILED",
    State.FAILED: "FAILED",
}
NOTE = "mlflow.note.content"
Point = tuple[str, float, float, int]


@dataclass
class _Run:
    """`digest` sums up what the run was last brought up to."""

    id: str
    artifact_uri: str
    start: int
    digest: str | None = None
    deleted: bool = False
    sent_steps: int = 0


class Mirror:
    def __init__(self, record: Record, uri: str, warn: Callable[[str], None] = notice) -> None:
        self.record, self.uri, self.warn, self.spec = record, uri, warn, record.manifest.spec
        self.storage = Storage.of(record)
        self._runs: dict[str, _Run] = {}
        self._seen: dict[Any, Any] = {}
        self._connected = False

    def catch_up(self, ended: bool) -> None:
        """`ended`: the launch is over, so nothing is running."""
        try:
            if not self._connected:
                self._connect()
            table, losers = standings(self.record), displaced(self.record)
            sweep = self._run("sweep", self.spec.name, {"kind": "sweep"})
            errors = []
            for result in table.results:
                try:
                    self._cell_and_trials(result, sweep, table, losers, ended)
                except Exception as error:  # One cell's trouble must not hold up the others.
                    errors.append(error)
                    self.client.get_experiment(self.experiment)  # If the store itself is away, this ends the round.
            self._sweep(sweep, table, ended)
            if errors:
                raise errors[0]
        except Exception:
            # The server may have done what it failed to answer, so look again before trusting our notes.
            self._connected = False
            raise

    def _cell_and_trials(self, result: Standing, sweep: _Run, table: Standings, losers: set[Key], ended: bool) -> None:
        cell = result.cell
        if trials := [trial for role in Role for trial in self.record.of(cell, role)]:
            parent = self._run(cell.slug, cell.name, _cell_tags(cell, "cell"), sweep)
            for trial in trials:
                self._trial(cell, trial, parent, _honours(table, result, trial), trial.key in losers)
            self._cell(result, parent, table, ended)

    def _connect(self) -> None:
        from mlflow.entities import ViewType

        client = self.client = open_store(self.uri, create=True)
        self.place = experiments.find_or_create(client, self.uri, self.record)
        self.experiment = self.place.experiment_id
        if (name := self.record.folder.name) != self.place.name:
            self.warn(
                f"another root has a sweep named {name} in this MLflow store, so this one's experiment and "
                f"registered model are named {self.place.name}."
            )
        for key, value in views.outdated(self.spec, client.get_experiment(self.experiment).tags).items():
            client.set_experiment_tag(self.experiment, key, value)
        self._runs, self._seen, token = {}, {}, None
        while True:
            query = f"tags.`{experiments.SWEEP_TAG}` = '{self.record.manifest.id}'"
            page = client.search_runs([self.experiment], query, ViewType.ALL, 500, page_token=token)
            for run in page:
                info, found = run.info, run.data.tags
                deleted = info.lifecycle_stage == "deleted"
                self._runs[found["relvae.key"]] = _Run(
                    info.run_id, info.artifact_uri, info.start_time, found.get("relvae.digest"), deleted
                )
            if not (token := page.token):
                break
        self._connected = True

    def _run(
        self,
        key: str,
        name: str,
        tags: dict[str, str],
        parent: _Run | None = None,
        start: float | None = None,
    ) -> _Run:
        key = f"{tags['kind']}/{key}"
        if start and key in self._runs and self._runs[key].start != int(1000 * start):
            self._set_apart(key)
        if key not in self._runs:
            tags = tags | {
                experiments.SWEEP_TAG: self.record.manifest.id,
                "relvae.key": key,
                FORMAT_TAG: str(FORMAT),
            }
            if parent:
                tags["mlflow.parentRunId"] = parent.id
            info = self.client.create_run(self.experiment, int(1000 * (start or time.time())), tags, name[:240]).info
            self._runs[key] = _Run(info.run_id, info.artifact_uri, info.start_time)
        return self._runs[key]

    def _set_apart(self, key: str) -> None:
        """The run is of a trial that an older copy of the journal has forgotten, and its number is in use again."""
        run = self._runs[key]
        if run.deleted:
            self.client.restore_run(run.id)  # A deleted run takes no tags.
        tags = {"kind": "forgotten", "winner": "false", "champion": "false", "relvae.key": f"forgotten/{run.id}"}
        for name, value in tags.items():
            self.client.set_tag(run.id, name, value)
        if run.deleted:
            self.client.delete_run(run.id)
        del self._runs[key]

    def _update(
        self,
        run: _Run,
        tags: dict[str, str],
        points: Iterable[Point],
        version: object,
        rest: Callable[[], None],
        end: float | None = None,
    ) -> None:
        """The digest goes last, so a run that has it has all the rest."""
        from mlflow.entities import Metric, RunTag

        digest = hashlib.sha256(repr((tags, version)).encode()).hexdigest()[:12]
        if digest == run.digest or run.deleted:
            return
        metrics = [Metric(name, value, int(1000 * when), step) for name, value, when, step in points]
        self.client.log_batch(run.id, metrics, tags=[RunTag(key, value[:5000]) for key, value in tags.items()])
        rest()
        if tags["state"] == State.RUNNING:
            self.client.update_run(run.id, "RUNNING")
        else:
            self.client.set_terminated(run.id, STATUS[State(tags["state"])], int(1000 * end) if end else None)
        self.client.set_tag(run.id, "relvae.digest", digest)
        run.digest = digest

    def _trial(self, cell: Cell, trial: Trial, parent: _Run, honours: dict[str, str], loser: bool) -> None:
        from mlflow.entities import Param

        version = (trial.state.value, len(trial.history), loser)
        if self._seen.get(trial.key) == (version, honours):
            return
        name = f"{cell.name} {run_label(trial)} {searched_values(cell, trial)}".strip()
        fixed = _cell_tags(cell, trial.role.value) | {"trial": str(trial.number)}
        run = self._run(f"{cell.slug}/{trial.number}", name, fixed, parent, trial.started)
        if self.record.run_ids.get(trial.key) != run.id:
            run_ids.append(self.record.folder, trial.key, run.id)
            self.record.run_ids[trial.key] = run.id
        tags = {
            "state": trial.state.value,
            **honours,
            **{f"env.{key}": value for key, value in trial.environment.items()},
        }
        if trial.finished:
            tags["weights"] = "dropped" if loser else "kept"
        if trial.error:
            tags["error"] = last_line(trial.error)

        def rest() -> None:
            if run.digest is None:
                # Params cannot change, and this one is settled by the worker.
                fields = {key: value for key, value in trial.config.items() if key != "compile"}
                self.client.log_batch(run.id, params=[Param(key, _param(value)) for key, value in fields.items()])
            if run.digest is None or trial.settled:
                self._artifacts(trial, run, loser)

        steps = list(trial.history)[run.sent_steps :]
        points = ((key, value, trial.times[step], step) for step in steps for key, value in trial.history[step].items())
        self._update(run, tags, points, version, rest, trial.updated)
        run.sent_steps = len(trial.history)
        self._seen[trial.key] = (version, honours)

    def _files(self, trial: Trial, weights: bool) -> dict[str, bytes]:
        files = stored_files(self.record, trial, weights)
        if trial.finished:
            self.storage.check_is_there()  # Or the run would be taken as whole, without its files.
        return files

    def _artifacts(self, trial: Trial, run: _Run, loser: bool) -> None:
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        repository = get_artifact_repository(run.artifact_uri, self.uri)
        with tempfile.TemporaryDirectory() as scratch:
            for name, content in self._files(trial, weights=not loser).items():
                Path(scratch, name).parent.mkdir(exist_ok=True)
                Path(scratch, name).write_bytes(content)
            repository.log_artifacts(scratch)
        if loser and any(info.path == folders.WEIGHTS for info in repository.list_artifacts()):
            repository.delete_artifacts(folders.WEIGHTS)

    def _winner(self, result: Standing) -> tuple[dict[str, str], list[Point]]:
        """The step of a cell's metrics counts its finished runs, so the newest winner's are the latest."""
        winner = result.winner
        if winner is None or winner.key not in self.record.run_ids:
            return {}, []
        run_id = self.record.run_ids[winner.key]
        tags = {
            "winner_run_id": run_id,
            "winner_values": searched_values(result.cell, winner),
            NOTE: views.winner_note(self.experiment, run_id, winner.number),
        }
        step = sum(t.finished and t.updated <= winner.updated for t in self.record.of(result.cell))
        points = [
            (name, value, winner.updated, step) for name, value in winner.metrics.items() if not is_per_unit(name)
        ]
        if result.complete and result.confirmations:
            last = max(result.confirmations, key=lambda trial: trial.updated)
            step = sum(t.finished and t.updated <= last.updated for t in self.record.of(result.cell, Role.CONFIRMATION))
            for name in last.metrics:
                if is_headline(name) and (found := result.confirmed(name)):
                    points.append((f"confirmed/{name}", found.mean, last.updated, step))
                    if found.margin is not None:
                        points.append((f"confirmed/{name}_ci95", found.margin, last.updated, step))
        return tags, points

    def _cell(self, result: Standing, run: _Run, table: Standings, ended: bool) -> None:
        tags, points = self._winner(result)
        tags["state"] = _state(result.complete, ended, result.winner is not None)
        tags["tied_with_champion"] = str(result in table.tied and _same_exam(table, result)).lower()
        if result.seeds_tried:
            tags["confirmed_on"] = seeds(result)
        if exam := table.exam_of(result):
            tags["exam"] = exam

        def rest() -> None:
            if result.complete:
                self._register(result, result.cell.slug)

        self._update(run, tags, points, points, rest)

    def _register(self, result: Standing, alias: str) -> None:
        if (winner := result.winner) and winner.key in self.record.run_ids:
            run = self._runs.get(f"{Role.SEARCH}/{result.cell.slug}/{winner.number}")
            if run and not run.deleted:
                files = self._files(winner, weights=True)
                registry.register(
                    self.client,
                    self.place,
                    alias,
                    run.id,
                    run.artifact_uri,
                    files,
                    result.cell.name,
                )

    def _sweep(self, run: _Run, table: Standings, ended: bool) -> None:
        complete = table.complete and ended
        tags = {"state": _state(complete, ended, all(result.winner for result in table.results))}
        tags["objective"] = self.spec.objective.val
        if complete and table.champion:
            tags |= self._winner(table.champion)[0] | {"champion_cell": table.champion.cell.name}
            said = caveats.alarms(self.record, table), caveats.notes(self.record, table)
            tags[NOTE] = views.sweep_note(tags.get(NOTE, ""), *said)
        paths = [self.record.folder / name for name in ("report.html", "results.csv", "sweep.json")]

        def rest() -> None:
            for path in paths if ended else ():
                if path.exists():
                    self.client.log_artifact(run.id, str(path))
            if complete and table.champion:
                self._register(table.champion, registry.CHAMPION)

        self._update(run, tags, [], self.record.manifest.launch, rest)


def _state(complete: bool, ended: bool, has_winner: bool) -> str:
    if complete:
        return (State.FINISHED if has_winner else State.FAILED).value
    return (State.INTERRUPTED if ended else State.RUNNING).value


def _same_exam(table: Standings, result: Standing) -> bool:
    return table.champion is not None and table.exam_of(table.champion) == table.exam_of(result)


def _cell_tags(cell: Cell, kind: str) -> dict[str, str]:
    return {"kind": kind, "cell": cell.name, **{field: shown(value) for field, value in cell.choices.items()}}


def _honours(table: Standings, result: Standing, trial: Trial) -> dict[str, str]:
    if trial.role is not Role.SEARCH:
        return {}
    winner = result.winner is not None and result.winner.key == trial.key
    return {
        "winner": str(winner).lower(),
        "champion": str(winner and table.complete and result is table.champion).lower(),
    }


def _param(value: Any) -> str:
    return (json.dumps(value, ensure_ascii=False).replace('"', "") if isinstance(value, list) else str(value))[:5000]
