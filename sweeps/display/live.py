"""A running sweep on the screen: a live table on a terminal, and plain lines anywhere else."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rich.live import Live
from rich.table import Table

from relvae.errors import last_line
from relvae.progress import Printed, duration, now_and_then
from sweeps.display.tables import afterword, console, table, winners_table
from sweeps.record.journal import Record
from sweeps.record.messages import State
from sweeps.record.trial import Role, Trial
from sweeps.results.standings import Standings, standing
from sweeps.results.verdicts import verdict
from sweeps.results.wording import command, number, rerun_command, run_label, searched_values
from sweeps.search.estimate import Estimator
from sweeps.search.progress import SweepProgress
from sweeps.spec.cells import Cell

MAX_ROWS = 24


class Terminal(SweepProgress, Printed):
    """A sweep's progress, printed."""

    def __init__(self) -> None:
        super().__init__()
        self.console = console()
        self._tally: _Tally | None = None

    def _print(self, content: str | Table, style: str | None = None) -> None:
        with suppress(OSError):  # A closed terminal must not end the night's work.
            self.console.print(content, style=style, soft_wrap=isinstance(content, str))

    def say(self, message: str) -> None:
        self._print(message)

    def show_warning(self, message: str) -> None:
        self._print(f"warning: {message}", "yellow")

    @contextmanager
    def following(self, record: Record, estimator: Estimator) -> Iterator[None]:
        tally = _Tally(record, estimator)
        self._tally = tally
        if not self.console.is_terminal:
            with now_and_then(lambda: self.say(tally.running())):
                yield
            return
        with Live(console=self.console, get_renderable=tally.table, refresh_per_second=1, transient=True):
            yield

    def settled(self, trial: Trial) -> None:
        if self._tally and (trial.state is State.FAILED or not self.console.is_terminal):
            self.say(self._tally.line(trial))

    def concluded(self, record: Record, standings: Standings) -> None:
        self.say("")
        self._print(winners_table(record, standings))
        for line in afterword(record, standings):
            self.say(line)
        report = record.folder / "report.html"
        if report.exists():
            self.say(f"\nReport: {report}")
        self.say(f"Next:\n  {command(record, 'ui', tracking=True)}")
        self.say(f"  {command(record, 'best', record.folder.name)}")
        best = standings.champion
        if best and not verdict(record, standings, best).is_useless:
            self.say(f"  {rerun_command(record, best.ranked[0])}")

    def planned(self, rows: list[dict[str, str]]) -> None:
        view = table(*rows[0])
        for row in rows:
            view.add_row(*row.values())
        self._print(view)


class _Tally:
    """How far a launch has come."""

    def __init__(self, record: Record, estimator: Estimator) -> None:
        self.record = record
        self.estimator = estimator
        self.spec = record.manifest.spec
        self.cells = {cell.name: cell for cell in record.manifest.cells}
        self._began = time.monotonic()

    def _status(self) -> str:
        status = f"{self.estimator.share_done():.0%} after {duration(time.monotonic() - self._began)}"
        if self.spec.time_limit or not self.estimator.can_tell():
            return status
        left = self.estimator.seconds_left()
        return f"{status}, about {duration(left)} left" if left else status

    def running(self) -> str:
        trials = [trial for trial in list(self.record.trials.values()) if trial.state is State.RUNNING]
        some = ", ".join(f"{trial.cell} {run_label(trial)} at {_share_trained(trial)}" for trial in trials[:3])
        more = f" and {len(trials) - 3} more" if len(trials) > 3 else ""
        return f"Running: {some or 'no trial'}{more} [{self._status()}]"

    def line(self, trial: Trial) -> str:
        cell = self.cells[trial.cell]
        objective = self.spec.objective
        outcome = last_line(trial.error or f"{objective} {number(trial.latest(objective.val))}")
        values = f" ({searched_values(cell, trial)})" if cell.search else ""
        return (
            f"{cell.name} {run_label(trial)}{values} {trial.state} at step {trial.step}: {outcome} [{self._status()}]"
        )

    def table(self) -> Table:
        view = table(
            "cell", "trials", "running", "pruned", "unfit or failed", "confirmed", f"best {self.spec.objective}"
        )
        rows = [self._row(cell) for cell in self.cells.values()]
        if len(rows) > MAX_ROWS:
            rows = sorted(rows, key=lambda row: not row[2])[:MAX_ROWS]  # Cells that are running come first.
        for row in rows:
            view.add_row(*row)
        view.caption = self._status()
        return view

    def _row(self, cell: Cell) -> list[str]:
        result = standing(self.record, cell)
        states = Counter(trial.state for trial in result.trials)
        settled = sum(trial.settled for trial in result.trials)
        troubled = sum(trial.state.troubled for trial in result.trials)
        running = [trial for role in Role for trial in self.record.of(cell, role) if trial.state is State.RUNNING]
        return [
            cell.name,
            f"{settled}/{self.record.budget(cell)}",
            " ".join(map(_share_trained, running)) if len(running) < 4 else f"{len(running)} trials",
            str(states[State.PRUNED] or ""),
            str(troubled or ""),
            f"{len(result.confirmations)}/{self.spec.confirm_seeds}" if self.spec.confirm_seeds else "",
            number(result.winner.latest(self.spec.objective.val)) if result.winner else "",
        ]


def _share_trained(trial: Trial) -> str:
    return f"{trial.step / trial.config['steps']:.0%}"
