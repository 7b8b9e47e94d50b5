"""How much of a sweep is done, and how long the rest will take at the pace of this launch."""

import statistics
from collections.abc import Sequence

from sweeps.record.journal import Record
from sweeps.record.trial import Role, Trial
from sweeps.results.standings import standing
from sweeps.search.timetable import final_runs
from sweeps.spec.cells import Cell


class Clock:
    """It weighs each run by its seconds on a worker, so a confirmation counts for more than a trial that is pruned."""

    def __init__(self, record: Record) -> None:
        self.record, self.spec = record, record.manifest.spec
        self._earlier = {key: trial.seconds for key, trial in record.trials.items()}

    def reading(self) -> tuple[float, float | None]:
        """The share of the work that is done, and the seconds left, or None until this launch has trained."""
        trials = list(self.record.trials.values())
        if not (begun := [trial for trial in trials if trial.step and trial.seconds]):
            return 0.0, None
        runs = [run for cell in self.record.manifest.cells for run in self._to_come(cell, begun)]
        done, left = sum(trial.seconds for trial in trials), sum(count * seconds for count, seconds in runs)
        longest, pace = max((seconds for count, seconds in runs if count), default=0), self._pace(trials)
        return done / (done + left), pace and max(left * pace, longest)

    def _pace(self, trials: list[Trial]) -> float | None:
        """The seconds that pass for each second of work. The time in which Ray and its workers started is left out."""
        works = [(trial.updated, trial.seconds - self._earlier.get(trial.key, 0)) for trial in trials]
        if not (works := [(end, seconds) for end, seconds in works if seconds > 0]):
            return None
        passed = max(end for end, _ in works) - min(end - seconds for end, seconds in works)
        return passed / sum(seconds for _, seconds in works)

    def _to_come(self, cell: Cell, begun: list[Trial]) -> list[tuple[int, float]]:
        """The cell's runs that have yet to end, as counts with the seconds that each still needs."""
        result, own = standing(self.record, cell), [trial for trial in begun if trial.cell == cell.name]
        steps = result.winner.config["steps"] if result.winner else cell.config.steps
        a_step = _seconds_a_step(own, begun)
        # Confirmations may have other evaluations, which only one that has finished can tell of.
        confirmations = [trial for trial in begun if trial.role is Role.CONFIRMATION and trial.finished]
        a_confirming_step = _seconds_a_step(
            [trial for trial in confirmations if trial in own], confirmations, own, begun
        )
        usual_steps = statistics.fmean([trial.step for trial in result.trials if trial.settled] or [steps])
        finals = [run for finalist in result.finalists for run in finalist.runs]
        runs = [
            (max(0, self.record.manifest.budget(cell) - self.record.spent(cell)), usual_steps * a_step),
            (0 if result.decided else max(0, final_runs(self.spec, cell) - len(finals)), steps * a_step),
        ]
        if result.winner or not result.searched:
            count = max(0, self.spec.confirm_seeds - (len(result.retrainings) if result.decided else 0))
            runs.append((count, self.spec.confirm.get("steps", steps) * a_confirming_step))
        for trial in (*result.trials, *finals, *result.retrainings):
            if not trial.settled:
                rate = a_confirming_step if trial.role is Role.CONFIRMATION else a_step
                runs.append((1, (trial.config["steps"] - trial.step) * rate))
        return runs


def _seconds_a_step(*groups: Sequence[Trial]) -> float:
    """The median in the first group that has a trial. A mean would count a worker's compiling for every run."""
    return statistics.median_low(trial.seconds / trial.step for trial in next(filter(None, groups)))
