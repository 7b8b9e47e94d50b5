"""Brings MLflow up to date with the record: a run for the sweep, for each cell and for each trial.

A trial's metrics carry their times from the record, so that MLflow takes a second sending as the same row.
"""

import json
import tempfile
import time
from collections.abc import Callable, Container
from pathlib import Path
from typing import Any

from relvae.errors import RunError, last_line, notice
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
from sweeps.results.verdicts import Placing, finding, placing
from sweeps.spec.cells import Cell
from sweeps.spec.ranges import shown
from sweeps.tracking import FORMAT, RETRAINS_TAG, artifacts, descriptions, experiments, summaries, views
from sweeps.tracking.registry import Registry
from sweeps.tracking.runs import NOTE, NOTE_DIGEST, MirroredRun, Point, Runs, digest, is_our_note
from sweeps.tracking.store import open_store
from sweeps.tracking.summaries import Summary

CHAMPIONS_TAGS = ("dataset", "architecture", "context", "decoder", "held_out")


class Mirror:
    """A sweep's view in MLflow.

    `drawn` has the winners whose figures are in the storage. It grows as they are drawn.
    """

    def __init__(
        self, record: Record, uri: str, warn: Callable[[str], None] = notice, drawn: Container[Key] = ()
    ) -> None:
        self.drawn = drawn
        self.record = record
        self.uri = uri
        self.warn = warn
        self.spec = record.manifest.spec
        self._seen: dict[Key, object] = {}
        self._connected = False

    def catch_up(self, ended: bool) -> None:
        """One round of updates. `ended` says that the launch is over, so that nothing is running."""
        try:
            self._catch_up(ended)
        except Exception as error:
            # The server may have done what it failed to answer, so look again before trusting our notes.
            self._connected = False
            if isinstance(error, artifacts.UnusableStore):
                raise RunError(f"MLflow stays behind until this is mended and the sweep resumed: {error}") from error
            raise

    def _catch_up(self, ended: bool) -> None:
        if not self._connected:
            self._connect()
        trials = list(self.record.trials.values())
        # The latest of a metric is that of its highest step, so a summary's step must never fall.
        self._step = self.record.manifest.launch + sum(trial.settled for trial in trials)
        ranking = standings(self.record)
        losers = displaced(self.record)
        self._save_views(ranking)
        sweep = self._sweeps_run(ranking, min((trial.started for trial in trials), default=time.time()))
        errors = []
        for result in ranking.results:
            try:
                self._cell_and_trials(result, sweep, ranking, losers, ended)
            except Exception as error:  # One cell's trouble must not hold up the others.
                errors.append(error)
                self.client.get_experiment(self.experiment)  # If the store itself is away, this ends the round.
        self._sweep(sweep, ranking, ended, max((trial.updated for trial in trials), default=None))
        if ended:
            self._register(ranking)
        if errors:
            raise errors[0]

    def _connect(self) -> None:
        client = self.client = open_store(self.uri, create=True)
        self.place = experiments.find_or_create(client, self.uri, self.record)
        self.experiment = self.place.experiment_id
        name = self.record.folder.name
        if name != self.place.names[0]:
            self.warn(
                f"the name {name} is another's in this MLflow store, so this sweep's experiment and registered "
                f"model are named {self.place.names[0]}."
            )
        self.runs = Runs(client, self.experiment, self.record.manifest.id)
        self._seen = {}
        self._connected = True

    def _save_views(self, ranking: Standings) -> None:
        has_test_scores = any(result.values(self.spec.objective.test) for result in ranking.results)
        present = self.client.get_experiment(self.experiment).tags
        for key, value in views.outdated(self.record.manifest, has_test_scores, present).items():
            self.client.set_experiment_tag(self.experiment, key, value)

    def _sweeps_run(self, ranking: Standings, start: float) -> MirroredRun:
        """The run that stands for the sweep. Params cannot change, so a new champion needs a new one."""
        former = self.runs.by_key.get("sweep/sweep")
        wanted = _sweeps_params(self.record, ranking)
        if former and any(wanted.get(key, value) != value for key, value in former.params.items()):
            if not former.deleted:
                self.client.update_run(former.id, "FINISHED", f"{self.spec.name}, with an earlier champion")
            self.runs.set_apart("sweep/sweep")
        return self.runs.find_or_create("sweep", self.spec.name, {"kind": "sweep"}, None, start)

    def _cell_and_trials(
        self, result: Standing, sweep: MirroredRun, ranking: Standings, losers: set[Key], ended: bool
    ) -> None:
        if not result.trials:
            return  # A run's start cannot change, so a cell's run waits for its first trial.
        cell = result.cell
        trials = [trial for role in Role for trial in self.record.of(cell, role)]
        parent = self.runs.find_or_create(cell.slug, cell.name, _cell_tags(cell, "cell"), sweep, trials[0].started)
        for trial in trials:
            if trial.state is State.RUNNING and not trial.step and not ended:
                continue  # It has nothing to show yet, and a short one would be sent twice.
            self._trial(result, trial, parent, self._summary(ranking, result, trial), trial.key in losers)
        self._cell(result, parent, sweep, ranking, ended, max(trial.updated for trial in trials))

    def _news(self, run: MirroredRun, numbers: Metrics) -> list[Point]:
        """Those of a summary's numbers that have changed. Otherwise each round would add a row for every one."""
        changed = {name: value for name, value in numbers.items() if run.summary.get(name) != value}
        run.summary |= changed
        return [(name, value, time.time(), self._step) for name, value in changed.items()]

    def _summary(self, ranking: Standings, result: Standing, trial: Trial) -> Summary:
        """Whether a trial is a winner and, if so, where its cell stands."""
        if trial.role is not Role.SEARCH:
            return Summary({}, {})
        if result.winner is None or result.winner.key != trial.key:
            return Summary({"winner": "false", "champion": "false", "standing": ""}, {})
        tags, numbers = summaries.of_winner(self.record, ranking, result)
        champion = ranking.complete and result is ranking.champion
        return Summary(tags | {"winner": "true", "champion": str(champion).lower()}, numbers)

    def _trial(self, result: Standing, trial: Trial, parent: MirroredRun, summary: Summary, loser: bool) -> None:
        is_drawn = trial.key in self.drawn
        version = repr((FORMAT, trial.state.value, len(trial.history), loser, summary, is_drawn))
        if self._seen.get(trial.key) == version:
            return
        cell = result.cell
        wrong = finding(self.record, result, trial)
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
            **summary.tags,
            **{f"env.{key}": value for key, value in trial.environment.items()},
        }
        if trial.role is not Role.SEARCH:
            tags[RETRAINS_TAG] = str(trial.retrains)
        if trial.finished:
            tags["weights"] = "dropped" if loser else "kept"
        if is_drawn:
            tags["figures"] = "drawn"
        if trial.error:
            tags["error"] = last_line(trial.error)

        def rest() -> None:
            if run.digest is None:
                self._log_params(run, _params(trial.config))
            has_its_files = all(run.tags.get(key) == tags[key] for key in tags.keys() & {"state", "weights", "figures"})
            if run.digest is None or (trial.settled and not has_its_files):
                self._artifacts(trial, run, loser)

        points = self._trials_points(trial, run.sent_steps) + self._news(run, summary.numbers)
        self.runs.update(run, tags, points, version, rest, trial.updated)
        run.sent_steps = len(trial.history)
        self._seen[trial.key] = version

    def _trials_points(self, trial: Trial, sent_steps: int) -> list[Point]:
        """A trial's own metrics, less those of the steps that MLflow has already."""
        steps = list(trial.history)[sent_steps:]
        points = [(key, value, trial.times[step], step) for step in steps for key, value in trial.history[step].items()]
        fields = summaries.searched_numbers(self.spec, trial.config)
        points += [(key, value, trial.started, 0) for key, value in fields.items()]
        points.append(("step_reached", trial.step, trial.updated, trial.step))
        score = trial.latest(self.spec.objective.val)
        if trial.role is Role.SEARCH and trial.settled and score is not None:
            points.append((summaries.SEARCH_SCORE + self.spec.objective.val, score, trial.updated, trial.step))
        return points

    def _log_params(self, run: MirroredRun, params: dict[str, str]) -> None:
        from mlflow.entities import Param

        missing = [Param(key, value) for key, value in params.items() if run.params.get(key) != value]
        if missing:
            self.client.log_batch(run.id, params=missing)
        run.params = run.params | params

    def _artifacts(self, trial: Trial, run: MirroredRun, loser: bool) -> None:
        if trial.finished:
            Storage.of(self.record).check_is_there()  # Or the run would be taken as whole, without its files.
        with tempfile.TemporaryDirectory() as scratch, artifacts.repository(run.artifact_uri, self.uri) as repository:
            for name, content in stored_files(self.record, trial, weights=not loser).items():
                Path(scratch, name).parent.mkdir(exist_ok=True)
                Path(scratch, name).write_bytes(content)
            repository.log_artifacts(scratch)
            if loser and any(info.path == folders.WEIGHTS for info in repository.list_artifacts()):
                repository.delete_artifacts(folders.WEIGHTS)

    def _cell(
        self, result: Standing, run: MirroredRun, sweep: MirroredRun, ranking: Standings, ended: bool, end: float
    ) -> None:
        tags, numbers = summaries.with_winner(self.record, ranking, result)
        tags |= {
            "state": _state(result.complete, ended, result.winner is not None),
            "progress": wording.progress(self.record, [result]),
            "tied_with_champion": str(placing(ranking, result) is Placing.TIED_WITH_CHAMPION).lower(),
            "mlflow.parentRunId": sweep.id,
            NOTE: descriptions.of_cell(self.record, ranking, result, self.experiment),
        }
        self.runs.update(run, tags, self._news(run, numbers), numbers, lambda: None, end)

    def _register(self, ranking: Standings) -> None:
        runs = [
            (result, self.runs.by_key.get(f"{Role.SEARCH}/{result.cell.slug}/{result.ranked[0].number}"))
            for result in ranking.results
            if result.complete and result.winner
        ]
        winners = [(result, run) for result, run in runs if run and not run.deleted]
        registry = Registry(self.client, self.uri, self.place, self.record)
        registry.update(ranking, winners)
        if registry.model and registry.model.name != self.place.names[0]:
            self.warn(f"this sweep's registered model is named {registry.model.name}, since its own name is another's.")

    def _sweep(self, run: MirroredRun, ranking: Standings, ended: bool, end: float | None) -> None:
        complete = ranking.complete and ended
        best = ranking.champion
        if best:
            tags, numbers = self._of_the_champion(ranking, best)
        else:
            tags, numbers = summaries.of_winner(self.record, ranking, ranking.results[0])
        tags |= {f"search.{field}": str(bounds) for field, bounds in self.spec.search.items()}
        tags |= {
            "state": _state(complete, ended, best is not None),
            "objective": self.spec.objective.val,
            "progress": wording.progress(self.record, ranking.results),
            NOTE: descriptions.of_sweep(self.record, ranking, self.experiment),
        }
        paths = [self.record.folder / name for name in ("report.html", "results.csv", "sweep.json")]
        paths = [path for path in paths if ended and path.exists()]

        def rest() -> None:
            with artifacts.repository(run.artifact_uri, self.uri) as repository:
                for path in paths:
                    repository.log_artifact(str(path))
            self._log_params(run, _sweeps_params(self.record, ranking))
            self._describe_experiment(ranking, tags["state"])

        written = [path.stat().st_mtime for path in paths]
        version = self.record.manifest.launch, numbers, written
        self.runs.update(run, tags, self._news(run, numbers), version, rest, end)

    def _of_the_champion(self, ranking: Standings, best: Standing) -> Summary:
        """What the sweep's run shows of its best model."""
        objective = self.spec.objective
        tags, numbers = summaries.with_winner(self.record, ranking, best)
        config = best.ranked[0].config
        numbers |= summaries.field_numbers(config, config)
        for field in (*summaries.varied(self.spec), *CHAMPIONS_TAGS):
            if not summaries.is_number(config[field]):
                tags[f"champion_{field}"] = shown(config[field])
        tags["champion_cell"] = best.cell.name
        # The page that compares runs lists metrics by name, and these come first.
        numbers[f"best/{objective}"] = best.ranked[0].metrics[objective.val]
        for name in (objective.val, objective.test):
            if f"confirmed/{name}" in numbers:
                numbers[f"best/confirmed/{name}"] = numbers[f"confirmed/{name}"]
        return Summary(tags, numbers)

    def _describe_experiment(self, ranking: Standings, state: str) -> None:
        present = self.client.get_experiment(self.experiment).tags
        note = descriptions.of_experiment(self.record, ranking, state)
        tags = {NOTE: note, NOTE_DIGEST: digest(note)} if is_our_note(present.get(NOTE), present) else {}
        for key, value in (tags | {"state": state}).items():
            if present.get(key) != value:
                self.client.set_experiment_tag(self.experiment, key, value)


def _state(complete: bool, ended: bool, has_winner: bool) -> str:
    if complete:
        return (State.FINISHED if has_winner else State.FAILED).value
    return (State.INTERRUPTED if ended else State.RUNNING).value


def _cell_tags(cell: Cell, kind: str) -> dict[str, str]:
    choices = {axis: shown(value) for axis, value in cell.choices.items()}
    return choices | {"kind": kind, "cell": cell.name}


def _params(config: dict[str, Any]) -> dict[str, str]:
    return {field: _param(value) for field, value in config.items() if field != "compile"}  # A worker may set it.


def _sweeps_params(record: Record, ranking: Standings) -> dict[str, str]:
    """The champion's config. Until there is one, the fields that are the same in every trial."""
    if ranking.complete and ranking.champion:
        return _params(ranking.champion.ranked[0].config)
    first, *others = (_params(cell.config.plain()) for cell in record.manifest.cells)
    varying = {"seed", *record.manifest.spec.search}
    varying |= {field for field in first for other in others if other[field] != first[field]}
    return {field: value for field, value in first.items() if field not in varying}


def _param(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False).replace('"', "") if isinstance(value, list) else str(value)
    return text[:5000]
