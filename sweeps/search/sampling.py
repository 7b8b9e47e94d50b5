"""A cell's next point: one from `start_from`, or else a draw of Optuna's that is valid and has not run yet."""

import itertools
import random
import warnings
import zlib
from collections.abc import Iterator
from typing import Any

import optuna
from optuna.samplers import QMCSampler, RandomSampler, TPESampler
from optuna.trial import TrialState

from relvae.parsing.documents import FieldError
from sweeps.record.distributions import distributions, to_point
from sweeps.record.journal import Record
from sweeps.search.history import History
from sweeps.spec.cells import Cell

Point = dict[str, Any]
GUIDED_DRAWS = 4
RANDOM_DRAWS = 100
MAX_LISTED = 200_000  # Twice the most trials of a sweep, so in a larger space random draws soon find a new point.


def startup_trials(budget: int) -> int:
    """How many trials are random before TPE guides the search. Its own 10 would be a small cell's whole budget."""
    return min(10, max(3, budget // 3))


class Sampler:
    """Draws one cell's points. Each draw has its own seed, or points would repeat in each cell and at each resume."""

    def __init__(self, record: Record, cell: Cell) -> None:
        self.record = record
        self.cell = cell
        self.spec = record.manifest.spec
        self._cell_seed = zlib.crc32(f"{cell.config.seed}/{cell.name}".encode())
        self._sequence = self._quasi_random()
        self._history = History(record, cell)
        self._ran: list[Point] = []
        self._seen: set[str] = set()

    def next_config(self) -> dict[str, Any]:
        config = self._next_point()
        if not self.spec.varies("seed"):
            # Each trial has its own seed, and room after it for as many replicas as any trial may have.
            searched = self.cell.search.get("replicas")
            replicas = max(searched.ends()) if searched else config["replicas"]
            config["seed"] += replicas * len(self.record.of(self.cell))
        return config

    def _next_point(self) -> dict[str, Any]:
        """The next point, as a config. If every point of the cell has run, one of them repeats."""
        for trial in self.record.of(self.cell)[len(self._ran) :]:
            self._ran.append(self.cell.point(trial.config))
            self._seen.add(repr(self._ran[-1]))
        start = self._start()
        repeat = None
        for drawn in self._candidates(len(self._ran)):
            config = self._config(drawn | start)
            if config is None:
                continue
            if repr(self.cell.point(config)) not in self._seen:
                return config
            repeat = repeat or config
        return repeat or self.cell.config.replace(start).plain()

    def _start(self) -> Point:
        """The first point of `start_from` that no trial has had. It may lack fields."""
        winners = self.record.manifest.earlier_winners
        ranges = self.cell.search
        champion = next(iter(winners.values()), {})
        for point in (winners.get(self.cell.name) or champion, *self.spec.points):
            start = {field: value for field, value in point.items() if field in ranges and ranges[field].holds(value)}
            if start and not self._has_run(start):
                return start
        return {}

    def _has_run(self, start: Point) -> bool:
        """Whether a trial had these values. A field that its point lacks had no effect, so any value of it has run."""
        for point in self._ran:
            in_effect = start.keys() & point.keys()
            if all(point[field] == start[field] for field in in_effect):
                return True
        return False

    def _config(self, point: Point) -> dict[str, Any] | None:
        """The point's config, or None if it is invalid. A field without effect there keeps the cell's own value."""
        try:
            in_effect = self.cell.point(self.cell.config.plain() | point)
            return self.cell.config.replace(in_effect).plain()
        except FieldError:
            return None

    def _seed(self, number: int) -> int:
        return zlib.crc32(str(number).encode(), self._cell_seed)

    def _candidates(self, number: int) -> Iterator[Point]:
        seed = self._seed(number)
        ranges = self.cell.search
        if self.spec.sampler == "qmc":
            # After a resume the sequence starts again, and passes over the points that have run.
            yield from itertools.islice(self._sequence, number + RANDOM_DRAWS)
        if self.spec.sampler == "tpe":
            yield from self._guided(seed)
        study = optuna.create_study(sampler=RandomSampler(seed))
        yield from (self._ask(study) for _ in range(RANDOM_DRAWS))
        if self.cell.size <= MAX_LISTED:
            points = list(itertools.product(*(bounds.values() for bounds in ranges.values())))
            random.Random(seed).shuffle(points)
            yield from (dict(zip(ranges, values, strict=True)) for values in points)

    def _guided(self, seed: int) -> Iterator[Point]:
        study = self._history.catch_up()
        if not self._history.has_a_score:
            return  # TPE would take one of the dead for the best.
        study.sampler = TPESampler(seed=seed, n_startup_trials=startup_trials(self.spec.trials))
        for _ in range(GUIDED_DRAWS):
            asked = study.ask(distributions(self.cell))
            study.tell(asked, state=TrialState.FAIL)  # So TPE ignores it. If it runs, it comes back from the record.
            yield to_point(self.cell, asked.params)

    def _quasi_random(self) -> Iterator[Point]:
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            first = RandomSampler(self._seed(0))
            sampler = QMCSampler(
                scramble=True, seed=self._cell_seed, independent_sampler=first, warn_independent_sampling=False
            )
        study = optuna.create_study(sampler=sampler)
        for number in itertools.count():
            yield self._ask(study)
            study.tell(number, 0)

    def _ask(self, study: optuna.Study) -> Point:
        return to_point(self.cell, study.ask(distributions(self.cell)).params)
