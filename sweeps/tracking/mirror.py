"""Brings MLflow up to date with the record: a run for the sweep, for each cell and for each trial.

A trial's metrics carry their times from the record, so that MLflow takes a second sending as the same row.
"""

import json
import tempfile
import time
from collections.abc import Callable, Container
from pathlib import Path
from typing import Any

from relvae.errors import last_line, notice
from relvae.metrics import Metrics
from relvae.runs import folders
from sweeps.record import run_ids
from sweeps.record.journal import Record
from sweeps.record.messages import State
from sweeps.record.storage import Storage
from sweeps.record.trial import Key, Role, Trial
from sweeps.results import wording
from sweeps.results.retention import displaced
from sweeps.results.standings import Standing, Standings, standings
from sweeps.results.stored import stored_files
from sweeps.results.verdicts import finding
from sweeps.spec.cells import Cell
from sweeps.spec.ranges import shown
from sweeps.tracking import descriptions, experiments, summaries, views
from sweeps.tracking.registry import Registry
from sweeps.tracking.runs import NOTE, NOTE_DIGEST, Point, Run, Runs, digest, is_our_note
from sweeps.tracking.store import open_store
from sweeps.tracking.summaries import Summary

CHAMPIONS_TAGS = ("dataset", "architecture", "context", "decoder", "held_out")


class Mirror:
    """`drawn` has the winners whose figures are in the storage. It grows as they are drawn."""

    def __init__(
        self, record: Record, uri: str, warn: Callable[[str], None] = notice, drawn: Container[Key] = ()
    ) -> None:
        self.drawn = drawn
        self.record, self.uri, self.warn, self.spec = record, uri, warn, record.manifest.spec
        self._seen: dict[Key, object] = {}
        self._connected = False

    def catch_up(self, ended: bool) -> None:
        """One round of updates. `ended` says that the launch is over, so that nothing is running."""
        try:
            if not self._connected:
                self._connect()
            # The latest of a metric is that of its highest step, so a summary's step must never fall.
            trials = list(self.record.trials.values())
            self._step = self.record.manifest.launch + sum(trial.settled for trial in trials)
            self._last_change = max((trial.updated for trial in trials), default=None)
            table, losers = standings(self.record), displaced(self.record)
            sweep = self._sweeps_run(table)
            errors = []
            for result in table.results:
                try:
                    self._cell_and_trials(result, sweep, table, losers, ended)
                except Exception as error:  # One cell's trouble must not hold up the others.
                    errors.append(error)
                    self.client.get_experiment(self.experiment)  # If the store itself is away, this ends the round.
            self._sweep(sweep, table, ended)
            if ended:
                self._register(table)
            if errors:
                raise errors[0]
        except Exception:
            # The server may have done what it failed to answer, so look again before trusting our notes.
            self._connected = False
            raise

    def _connect(self) -> None:
        client = self.client = open_store(self.uri, create=True)
        self.place = experiments.find_or_create(client, self.uri, self.record)
        self.experiment = self.place.experiment_id
        if (name := self.record.folder.name) != self.place.names[0]:
            self.warn(
                f"the name {name} is another's in this MLflow store, so this sweep's experiment and registered "
                f"model are named {self.place.names[0]}."
            )
        for key, value in views.outdated(self.spec, client.get_experiment(self.experiment).tags).items():
            client.set_experiment_tag(self.experiment, key, value)
        self.runs, self._seen = Runs(client, self.experiment, self.record.manifest.id), {}
        self._connected = True

    def _sweeps_run(self, table: Standings) -> Run:
        """The run that stands for the sweep. Its params, which cannot change, are the champion's config."""
        former, wanted = self.runs.by_key.get("sweep/sweep"), _champions_params(table)
        if former and any(wanted.get(key, value) != value for key, value in former.params.items()):
            if not former.deleted:
                self.client.update_run(former.id, "FINISHED", f"{self.spec.name}, with an earlier champion")
            self.runs.set_apart("sweep/sweep")
        return self.runs.find_or_create("sweep", self.spec.name, {"kind": "sweep"})

    def _cell_and_trials(self, result: Standing, sweep: Run, table: Standings, losers: set[Key], ended: bool) -> None:
        cell = result.cell
        parent = self.runs.find_or_create(cell.slug, cell.name, _cell_tags(cell, "cell"), sweep)
        for role in Role:
            for trial in self.record.of(cell, role):
                self._trial(result, trial, parent, self._honours(table, result, trial), trial.key in losers)
        self._cell(result, parent, sweep, table, ended)

    def _points(self, numbers: Metrics) -> list[Point]:
        return [(name, value, time.time(), self._step) for name, value in numbers.items()]

    def _honours(self, table: Standings, result: Standing, trial: Trial) -> Summary:
        if trial.role is not Role.SEARCH:
            return Summary({}, {})
        if result.winner is None or result.winner.key != trial.key:
            return Summary({"winner": "false", "champion": "false", "standing": ""}, {})
        tags, numbers = summaries.of_winner(self.record, table, result)
        champion = table.complete and result is table.champion
        return Summary(tags | {"winner": "true", "champion": str(champion).lower()}, numbers)

    def _trial(self, result: Standing, trial: Trial, parent: Run, honours: Summary, loser: bool) -> None:
        is_drawn = trial.key in self.drawn
        version = repr((trial.state.value, len(trial.history), loser, honours, is_drawn))
        if self._seen.get(trial.key) == version:
            return
        cell, wrong = result.cell, finding(self.record, result, trial)
        name = f"{cell.name} {wording.run_label(trial)} {wording.searched_values(cell, trial)}".strip()
        fixed = _cell_tags(cell, trial.role.value) | {"trial": str(trial.number)}
        run = self.runs.find_or_create(f"{cell.slug}/{trial.number}", name, fixed, parent, trial.started)
        if self.record.run_ids.get(trial.key) != run.id:
            run_ids.append(self.record.folder, trial.key, run.id)
            self.record.run_ids[trial.key] = run.id
        tags = {
            "state": trial.state.value,
            "reason": wording.reason(self.record, trial),
            "warning": wrong.sentence if wrong else "",
            NOTE: descriptions.of_trial(self.record, trial, wrong, trial.finished and not loser),
            **honours.tags,
            **{f"env.{key}": value for key, value in trial.environment.items()},
        }
        if trial.finished:
            tags["weights"] = "dropped" if loser else "kept"
        if is_drawn:
            tags["figures"] = "drawn"
        if trial.error:
            tags["error"] = last_line(trial.error)

        def rest() -> None:
            if run.digest is None:
                self._log_params(run, _params(trial))
            has_its_files = all(run.tags.get(key) == tags[key] for key in tags.keys() & {"state", "weights", "figures"})
            if run.digest is None or (trial.settled and not has_its_files):
                self._artifacts(trial, run, loser)

        steps = list(trial.history)[run.sent_steps :]
        points = [(key, value, trial.times[step], step) for step in steps for key, value in trial.history[step].items()]
        fields = summaries.searched_numbers(self.spec, trial.config)
        points += [(key, value, trial.started, 0) for key, value in fields.items()]
        points += [("step_reached", trial.step, trial.updated, trial.step), *self._points(honours.numbers)]
        self.runs.update(run, tags, points, version, rest, trial.updated)
        run.sent_steps, self._seen[trial.key] = len(trial.history), version

    def _log_params(self, run: Run, params: dict[str, str]) -> None:
        from mlflow.entities import Param

        self.client.log_batch(run.id, params=[Param(key, value) for key, value in params.items()])
        run.params = run.params | params

    def _artifacts(self, trial: Trial, run: Run, loser: bool) -> None:
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        if trial.finished:
            Storage.of(self.record).check_is_there()  # Or the run would be taken as whole, without its files.
        repository = get_artifact_repository(run.artifact_uri, self.uri)
        with tempfile.TemporaryDirectory() as scratch:
            for name, content in stored_files(self.record, trial, weights=not loser).items():
                Path(scratch, name).parent.mkdir(exist_ok=True)
                Path(scratch, name).write_bytes(content)
            repository.log_artifacts(scratch)
        if loser and any(info.path == folders.WEIGHTS for info in repository.list_artifacts()):
            repository.delete_artifacts(folders.WEIGHTS)

    def _cell(self, result: Standing, run: Run, sweep: Run, table: Standings, ended: bool) -> None:
        tags, numbers = summaries.with_winner(self.record, table, result)
        tags |= {
            "state": _state(result.complete, ended, result.winner is not None),
            "progress": wording.progress(self.record, [result]),
            "tied_with_champion": str("tied with champion" in tags["standing"]).lower(),
            "mlflow.parentRunId": sweep.id,
            NOTE: descriptions.of_cell(self.record, table, result, self.experiment),
        }
        self.runs.update(run, tags, self._points(numbers), numbers, lambda: None, self._last_change)

    def _register(self, table: Standings) -> None:
        runs = [
            (result, self.runs.by_key.get(f"{Role.SEARCH}/{result.cell.slug}/{result.ranked[0].number}"))
            for result in table.results
            if result.complete and result.winner
        ]
        winners = [(result, run) for result, run in runs if run and not run.deleted]
        registry = Registry(self.client, self.uri, self.place, self.record)
        registry.update(table, winners)
        if registry.model and registry.model.name != self.place.names[0]:
            self.warn(f"this sweep's registered model is named {registry.model.name}, since its own name is another's.")

    def _sweep(self, run: Run, table: Standings, ended: bool) -> None:
        complete, best = table.complete and ended, table.champion
        tags, numbers = summaries.with_winner(self.record, table, best) if best else Summary({}, {})
        if best and best.winner:
            fields, config = dict.fromkeys([*summaries.varied(self.spec), *CHAMPIONS_TAGS]), best.winner.config
            numbers |= summaries.field_numbers(config, config)
            tags |= {
                f"champion_{field}": shown(config[field]) for field in fields if not summaries.is_number(config[field])
            }
            # The page that compares runs lists metrics by name, and these come first.
            numbers[f"best/{self.spec.objective}"] = best.winner.metrics[self.spec.objective.val]
            for name in (self.spec.objective.val, self.spec.objective.test):
                if f"confirmed/{name}" in numbers:
                    numbers[f"best/confirmed/{name}"] = numbers[f"confirmed/{name}"]
            tags["champion_cell"] = best.cell.name
        tags |= {
            "state": _state(complete, ended, best is not None),
            "objective": self.spec.objective.val,
            "progress": wording.progress(self.record, table.results),
            NOTE: descriptions.of_sweep(self.record, table, self.experiment),
        }
        paths = [self.record.folder / name for name in ("report.html", "results.csv", "sweep.json")]
        paths = [path for path in paths if ended and path.exists()]

        def rest() -> None:
            for path in paths:
                self.client.log_artifact(run.id, str(path))
            self._log_params(run, _champions_params(table))
            self._describe_experiment(table, tags["state"])

        written = [path.stat().st_mtime for path in paths]
        self.runs.update(
            run, tags, self._points(numbers), (self.record.manifest.launch, numbers, written), rest, self._last_change
        )

    def _describe_experiment(self, table: Standings, state: str) -> None:
        present = self.client.get_experiment(self.experiment).tags
        note = descriptions.of_experiment(self.record, table, state)
        tags = {NOTE: note, NOTE_DIGEST: digest(note)} if is_our_note(present.get(NOTE), present) else {}
        for key, value in (tags | {"state": state}).items():
            if present.get(key) != value:
                self.client.set_experiment_tag(self.experiment, key, value)


def _state(complete: bool, ended: bool, has_winner: bool) -> str:
    if complete:
        return (State.FINISHED if has_winner else State.FAILED).value
    return (State.INTERRUPTED if ended else State.RUNNING).value


def _cell_tags(cell: Cell, kind: str) -> dict[str, str]:
    return {"kind": kind, "cell": cell.name, **{field: shown(value) for field, value in cell.choices.items()}}


def _params(trial: Trial) -> dict[str, str]:
    return {field: _param(value) for field, value in trial.config.items() if field != "compile"}  # A worker may set it.


def _champions_params(table: Standings) -> dict[str, str]:
    return _params(table.champion.ranked[0]) if table.complete and table.champion else {}


def _param(value: Any) -> str:
    return (json.dumps(value, ensure_ascii=False).replace('"', "") if isinstance(value, list) else str(value))[:5000]
