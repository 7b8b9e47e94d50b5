"""Where each cell stands, and the order of the cells. Every choice here reads `val/` metrics alone."""

import math
import statistics
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from sweeps.record.journal import Record
from sweeps.record.messages import State
from sweeps.record.trial import Key, Role, Trial
from sweeps.results.clear_leads import is_hopeless, is_unbeaten
from sweeps.results.intervals import Estimate, difference, estimate, over_images
from sweeps.spec.cells import Cell
from sweeps.spec.objective import Objective
from sweeps.spec.ranges import shown
from sweeps.spec.spec import Spec

# Added to a trial's own seed. With the most seeds and replicas, the three kinds of run still share none.
FIRST_FRESH_SEED = 1000
FIRST_FINAL_SEED = 100_000
FINAL_SEEDS = 2

# The cells that are scored on the same questions, named by the values that set them apart, such as `held_out=2+5+7`.
# The name is empty if a sweep has one group. JSON and MLflow have it under the key `exam`.
ComparisonGroup = str


class Due(NamedTuple):
    """A run of `original`'s config on `seed` that has yet to start."""

    role: Role
    original: Trial
    seed: int


@dataclass(frozen=True)
class Finalist:
    """One of a cell's best trials, with its runs in the final, in any state."""

    trial: Trial
    runs: list[Trial]

    @property
    def seeds(self) -> range:
        return _seeds(self.trial.config["seed"] + FIRST_FINAL_SEED, FINAL_SEEDS, self.trial.config["replicas"])

    def scores(self, objective: Objective) -> list[float]:
        return [run.metrics[objective.val] for run in (self.trial, *self.runs) if run.finished]


@dataclass(frozen=True)
class Standing:
    """Where a cell stands.

    Attributes:
        trials: Its search trials, in order.
        ranked: Those that finished, best first. The earlier one wins a tie. Once a final is over, its trials lead.
            With `keep_first`, an unbeaten first trial leads them all.
        searched: Whether its whole budget of trials has ended.
        finalists: Its best trials, and those that were in the final of an earlier launch.
        decided: Whether the final, if any, has ended too.
        seeds: Those on which its present winner is to be confirmed. With `keep_first`, a hopeless one has none.
        retrainings: The confirmation runs of that winner, in any state. Only these count.
        superseded: The confirmation runs of earlier winners.
    """

    cell: Cell
    trials: list[Trial]
    ranked: list[Trial]
    searched: bool
    finalists: list[Finalist]
    decided: bool
    seeds: range
    retrainings: list[Trial]
    superseded: list[Trial]

    @property
    def winner(self) -> Trial | None:
        return self.ranked[0] if self.ranked else None

    @property
    def dead(self) -> list[Trial]:
        """Its search trials that collapsed or blew up."""
        return [trial for trial in self.trials if trial.state in (State.UNFIT, State.DIVERGED)]

    @property
    def confirmations(self) -> list[Trial]:
        return [trial for trial in self.retrainings if trial.finished]

    @property
    def complete(self) -> bool:
        return self.decided and _are_over(self.seeds, self.retrainings)

    @property
    def seeds_tried(self) -> int:
        return len({*self.seeds, *(trial.config["seed"] for trial in self.retrainings)})

    @property
    def lost_seeds(self) -> bool:
        """Whether the confirmed mean leaves out seeds that were unfit, diverged or failed."""
        return self.complete and len(self.confirmations) < self.seeds_tried

    def due(self, ignoring: Collection[Key] = ()) -> list[Due]:
        """What can start now, if the runs in `ignoring` do not count."""
        if not self.searched:
            return []
        finals = [
            Due(Role.FINAL, finalist.trial, seed)
            for finalist in self.finalists
            for seed in _missing(finalist.seeds, finalist.runs, ignoring)
        ]
        if finals or not self.decided:
            return finals
        return [
            Due(Role.CONFIRMATION, self.ranked[0], seed) for seed in _missing(self.seeds, self.retrainings, ignoring)
        ]

    def values(self, metric: str) -> list[float]:
        """The metric in each finished confirmation run that has it."""
        return [trial.metrics[metric] for trial in self.confirmations if metric in trial.metrics]

    def confirmed(self, metric: str) -> Estimate | None:
        """The metric's mean over those runs."""
        values = self.values(metric)
        return estimate(values) if values else None

    def less(self, other: "Standing", metric: str) -> Estimate:
        """Its confirmed mean less another cell's.

        The margin covers the seeds and, where the runs measured it, the choice of images. For that it takes the
        margin of one score, which is right if the two cells' errors on the same images correlate by a half.
        """
        gap = difference(self.values(metric), other.values(metric))
        intervals = [over_images(run.metrics, metric) for run in (*self.confirmations, *other.confirmations)]
        margins = [interval.margin for interval in intervals if interval]
        if gap.margin is None or not margins:
            return gap
        return Estimate(gap.mean, math.hypot(gap.margin, statistics.fmean(margins)))


def _seeds(first: int, count: int, replicas: int) -> range:
    """The seeds of `count` runs. A run's replicas take the seeds after its own."""
    return range(first, first + count * replicas, replicas)


def _missing(seeds: range, runs: list[Trial], ignoring: Collection[Key] = ()) -> list[int]:
    started = {run.config["seed"] for run in runs if run.key not in ignoring}
    return [seed for seed in seeds if seed not in started]


def _are_over(seeds: range, runs: list[Trial]) -> bool:
    return not _missing(seeds, runs) and all(run.settled for run in runs)


def _finalists(record: Record, cell: Cell, ranked: list[Trial]) -> list[Finalist]:
    """The best trials that differ in their values, and any that an earlier final has trained again."""
    size = record.manifest.spec.finalists
    if size == 1:
        return []
    runs = record.of(cell, Role.FINAL)
    by_point = dict[str, Trial]()
    for trial in ranked:
        if len(by_point) < size:
            by_point.setdefault(repr(cell.point(trial.config)), trial)
    numbers = {trial.number for trial in by_point.values()} | {run.retrains for run in runs}
    finalists = [
        Finalist(trial, [run for run in runs if run.retrains == trial.number])
        for trial in ranked
        if trial.number in numbers
    ]
    return finalists if len(finalists) > 1 else []


def standing(record: Record, cell: Cell) -> Standing:
    """Where a cell stands, by the record."""
    spec = record.manifest.spec
    trials = record.of(cell)
    objective = spec.objective
    finished = [trial for trial in trials if trial.finished]
    ranked = sorted(finished, key=lambda trial: objective.merit(trial.metrics[objective.val]), reverse=True)
    searched = record.spent(cell) >= record.budget(cell) and all(trial.settled for trial in trials)
    if not ranked:
        return Standing(cell, trials, ranked, searched, [], searched, range(0), [], [])

    def merit(finalist: Finalist) -> tuple[int, float]:
        scores = finalist.scores(objective)
        return len(scores), objective.merit(statistics.fmean(scores))

    finalists = _finalists(record, cell, ranked)
    final_is_over = all(_are_over(finalist.seeds, finalist.runs) for finalist in finalists)
    if final_is_over:
        finalists.sort(key=merit, reverse=True)
        in_the_final = {finalist.trial.number for finalist in finalists}
        others = [trial for trial in ranked if trial.number not in in_the_final]
        ranked = [finalist.trial for finalist in finalists] + others
    if spec.keep_first and is_unbeaten(objective, trials[0], ranked):
        ranked = [trials[0], *(trial for trial in ranked if trial is not trials[0])]
    winner = ranked[0]
    retrainings = record.of(cell, Role.CONFIRMATION)
    count = 0 if _is_out_of_the_running(record, cell, winner) else spec.confirm_seeds
    seeds = _seeds(winner.config["seed"] + FIRST_FRESH_SEED, count, spec.confirm.get("replicas", 1))
    of_the_winner = [run for run in retrainings if run.retrains == winner.number]
    # Only runs whose replicas share no seed are independent samples.
    independent = [run for run in of_the_winner if (run.config["seed"] - seeds.start) % seeds.step == 0]
    superseded = [run for run in retrainings if run.retrains != winner.number]
    decided = searched and final_is_over
    return Standing(cell, trials, ranked, searched, finalists, decided, seeds, independent, superseded)


def _is_out_of_the_running(record: Record, cell: Cell, winner: Trial) -> bool:
    """Whether, with `keep_first`, a cell's winner is so far behind the sweep's first trial that no seed could help."""
    spec = record.manifest.spec
    first_cell = record.manifest.cells[0]
    if not (spec.keep_first and record.of(first_cell)):
        return False
    is_comparable = comparison_group(spec, cell) == comparison_group(spec, first_cell)
    return is_comparable and is_hopeless(spec.objective, winner, record.of(first_cell)[0])


def comparison_group(spec: Spec, cell: Cell) -> ComparisonGroup:
    fields = spec.objective.question_fields
    varied = [field for field, values in spec.cells.items() if field in fields and len(values) > 1]
    config = cell.config.plain() if varied else {}
    return ", ".join(f"{field}={shown(config[field])}" for field in varied)


@dataclass(frozen=True)
class Standings:
    """The cells of each comparison group: those with a winner, best first, then those without.

    Search scores are biased upward and confirmed ones are not, so the two are never mixed: `confirmed`
    says which kind ordered the cells. With `keep_first`, an unbeaten first cell leads.
    `tied` are within the noise of the best cell of their group.
    """

    groups: dict[ComparisonGroup, list[Standing]]
    confirmed: bool
    tied: list[Standing]

    @property
    def results(self) -> list[Standing]:
        return [result for results in self.groups.values() for result in results]

    @property
    def leaders(self) -> list[Standing]:
        return [results[0] for results in self.groups.values() if results[0].winner]

    @property
    def champion(self) -> Standing | None:
        """The best of the first group. The highest score of all would only find the easiest one."""
        return next(iter(self.leaders), None)

    @property
    def complete(self) -> bool:
        return all(result.complete for result in self.results)

    @property
    def failure(self) -> str | None:
        """Why the sweep has failed, if it has. A cell of unfit models is a finding, while another has a winner."""
        empty = [result for result in self.results if result.searched and not result.winner]
        broken = [result.cell.name for result in empty if all(t.state is not State.UNFIT for t in result.trials)]
        if broken:
            return f"no trial finished in {', '.join(broken)}"
        return "no model is fit, so the sweep has no champion" if len(empty) == len(self.results) else None

    def group_of(self, result: Standing) -> ComparisonGroup:
        return next(name for name, results in self.groups.items() if any(other is result for other in results))


def standings(record: Record) -> Standings:
    """Where all cells stand, in their order."""
    spec = record.manifest.spec
    objective = spec.objective
    results = [standing(record, cell) for cell in record.manifest.cells]
    won = [result for result in results if result.winner]
    confirmed = any(result.confirmations for result in won) and all(result.complete for result in won)

    def merit(result: Standing) -> tuple[float, float]:
        """A mean that leaves out the seeds that diverged is flattered, so the share that finished comes first."""
        if not result.winner:
            return -1, 0
        if not confirmed:
            return 0, objective.merit(result.winner.metrics[objective.val])
        values = result.values(objective.val)
        if not values:
            return 0, -math.inf
        share_finished = len(values) / result.seeds_tried
        return share_finished, objective.merit(statistics.fmean(values))

    def ties(best: Standing, other: Standing) -> bool:
        if not (confirmed and other.confirmations and merit(other)[0] == merit(best)[0]):
            return False
        if merit(other) > merit(best):  # The best one leads only since it was the first, and is unbeaten.
            return True
        gap = best.less(other, objective.val)
        return gap.margin is None or abs(gap.mean) <= gap.margin

    groups: dict[ComparisonGroup, list[Standing]] = {}
    for result in results:
        groups.setdefault(comparison_group(spec, result.cell), []).append(result)
    for members in groups.values():
        first = members[0]
        members.sort(key=merit, reverse=True)
        winners = [result.winner for result in members if result.winner]
        if spec.keep_first and first.winner and not first.lost_seeds and is_unbeaten(objective, first.winner, winners):
            members.sort(key=lambda result: result is not first)
    tied = [other for best, *rest in groups.values() for other in rest if ties(best, other)]
    return Standings(groups, confirmed, tied)
