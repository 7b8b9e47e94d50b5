"""A running sweep on the screen: a live table on a terminal, and plain lines anywhere else."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rich.live import Live
from rich.table import Table

from sweeps.display import console, duration, number, searched_values, table
from sweeps.record import Record, Trial
from sweeps.selection import result

MAX_ROWS = 24


class Progress:
    def __init__(self, record: Record) -> None:
        self.record, self.spec, self.console = record, record.manifest.spec, console()
        self.cells = {cell.name: cell for cell in record.manifest.cells}
        self.total = sum(cell.budget(self.spec) + self.spec.confirm_seeds for cell in self.cells.values())
        self._warned: set[str] = set()
        self._began, self._done_before = time.monotonic(), self._done()

    def _done(self) -> float:
        trials = [trial for cell in self.cells.values() for trial in self.record.of(cell)]
        if self.spec.confirm_seeds:
            for cell in self.cells.values():
                standing = result(self.record, cell)
                current = standing.winner.number if standing.searched and standing.winner else None
                trials += [trial for trial in self.record.of(cell, confirming=True) if trial.confirms == current]
        return sum(1 if trial.settled else trial.step / trial.config["steps"] for trial in trials)

    def _status(self) -> str:
        done, elapsed = min(self._done(), self.total), time.monotonic() - self._began
        status = f"{done / self.total:.0%} after {duration(elapsed)}"
        if done - self._done_before >= 1 and done < self.total:
            status += f", about {duration(elapsed * (self.total - done) / (done - self._done_before))} left"
        return status

    def say(self, message: str, style: str | None = None) -> None:
        with suppress(OSError):  # A closed terminal must not end the night's work.
            self.console.print(message, style=style, soft_wrap=True)

    def warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            self.say(f"warning: {message}", "yellow")

    def settled(self, trial: Trial) -> None:
        if self.console.is_terminal and trial.state != "failed":
            return
        cell = self.cells[trial.cell]
        which = f"#{trial.number}" if trial.confirms is None else f"seed {trial.config['seed']}"
        score = f"{self.spec.objective} {number(trial.latest(self.spec.objective))}"
        outcome = (trial.error or score).strip().rpartition("\n")[2]
        values = f" ({searched_values(cell, trial)})" if cell.search else ""
        self.say(f"{cell.name} {which}{values} {trial.state} at step {trial.step}: {outcome} [{self._status()}]")

    def _table(self) -> Table:
        view = table("cell", "trials", "running", "pruned", "failed", "confirmed", f"best {self.spec.objective}")
        rows = []
        for cell in self.cells.values():
            trials, standing = self.record.of(cell), result(self.record, cell)
            states = Counter(trial.state for trial in trials)
            running = [t for t in trials + self.record.of(cell, confirming=True) if t.state == "running"]
            shares = " ".join(f"{trial.step / trial.config['steps']:.0%}" for trial in running)
            rows.append(
                [
                    cell.name,
                    f"{sum(trial.settled for trial in trials)}/{cell.budget(self.spec)}",
                    shares if len(running) < 4 else f"{len(running)} trials",
                    str(states["pruned"] or ""),
                    str(states["failed"] + states["diverged"] or ""),
                    f"{len(standing.confirmations)}/{self.spec.confirm_seeds}" if self.spec.confirm_seeds else "",
                    number(standing.winner.latest(self.spec.objective)) if standing.winner else "",
                ]
            )
        for row in sorted(rows, key=lambda row: not row[2])[:MAX_ROWS] if len(rows) > MAX_ROWS else rows:
            view.add_row(*row)
        view.caption = self._status()
        return view

    @contextmanager
    def showing(self) -> Iterator[None]:
        self._began = time.monotonic()
        if not self.console.is_terminal:
            yield
            return
        with Live(console=self.console, get_renderable=self._table, refresh_per_second=1, transient=True):
            yield
