"""A cell's next point: one from `start_from`, or else a draw of Optuna's that is valid and has not run yet."""

import itertools
import random
import warnings
import zlib
from collections.abc import Iterator
from typing import Any

import optuna
from optuna.samplers import QMCSampler, RandomSampler, TPESampler

from relvae.parsing.documents import FieldError
from sweeps.record.distributions import distributions, to_point
from sweeps.record.journal import Record
from sweeps.results.history import study_of
from sweeps.spec.cells import Cell

Point = dict[str, Any]
GUIDED_DRAWS, RANDOM_DRAWS = 4, 100
MAX_LISTED = 200_000  # Twice the most trials of a sweep, so in a larger space random draws soon find a new point.


def startup_trials(budget: int) -> int:
    """TPE's own 10 random trials would be a small cell's whole budget."""
    return min(10, max(3, budget // 3))


class Sampler:
    """Seeded by cell and trial: one seed for all would repeat its points in each cell and at each resume."""

    def __init__(self, record: Record, cell: Cell) -> None:
        self.record, self.cell, self.spec = record, cell, record.manifest.spec
        self._cell_seed = zlib.crc32(f"{cell.config.seed}/{cell.name}".encode())
        self._sequence = self._quasi_random()

    def next_config(self) -> dict[str, Any]:
        config = self._next_point()
        if self.spec.seed_per_trial:
            # Each trial has as many seeds to itself as any may have replicas.
            replicas = (
                max(self.cell.search["replicas"].ends()) if "replicas" in self.cell.search else config["replicas"]
            )
            config["seed"] += replicas * len(self.record.of(self.cell))
        return config

    def _next_point(self) -> dict[str, Any]:
        """As a config. If every point of the cell has run, one of them repeats."""
        ran = [self.cell.point(trial.config) for trial in self.record.of(self.cell)]
        start, seen, repeat = self._start(ran), set(map(repr, ran)), None
        for point in (drawn | start for drawn in self._candidates(len(ran))):
            if (repeat is None or repr(point) not in seen) and (config := self._config(point)):
                if repr(point) not in seen:
                    return config
                repeat = config
        return repeat or self.cell.config.replace(start).plain()

    def _start(self, ran: list[Point]) -> Point:
        """The first of `start_from` that no trial has had. It may lack fields."""
        for point in self.spec.start_from:
            own = {field: value for field, value in point.items() if field in self.cell.search}
            if not any(own.items() <= other.items() for other in ran):
                return own
        return {}

    def _config(self, point: Point) -> dict[str, Any] | None:
        try:
            return self.cell.config.replace(point).plain()
        except FieldError:
            return None

    def _seed(self, number: int) -> int:
        return zlib.crc32(str(number).encode(), self._cell_seed)

    def _candidates(self, number: int) -> Iterator[Point]:
        seed, ranges = self._seed(number), self.cell.search
        if self.spec.sampler == "qmc":
            # After a resume the sequence starts again, and passes over the points that have run.
            yield from itertools.islice(self._sequence, number + RANDOM_DRAWS)
        if self.spec.sampler == "tpe" and (study := study_of(self.record, self.cell)) and _has_a_score(study):
            study.sampler = TPESampler(seed=seed, n_startup_trials=startup_trials(self.spec.trials))
            yield from (self._ask(study) for _ in range(GUIDED_DRAWS))
        study = optuna.create_study(sampler=RandomSampler(seed))
        yield from (self._ask(study) for _ in range(RANDOM_DRAWS))
        if self.cell.size <= MAX_LISTED:
            points = list(itertools.product(*(bounds.values() for bounds in ranges.values())))
            random.Random(seed).shuffle(points)
            yield from (dict(zip(ranges, values, strict=True)) for values in points)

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


def _has_a_score(study: optuna.Study) -> bool:
    """If all have diverged, TPE would take one of them for the best."""
    return any(trial.value is not None or trial.intermediate_values for trial in study.get_trials(deepcopy=False))
