"""A sweep on disk, as `sweeps.run` and `sweeps.open` give it."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import relvae
from relvae.process import preserved
from relvae.runs import folders
from sweeps.record.journal import Record
from sweeps.record.manifest import find_sweep
from sweeps.results import listing
from sweeps.results.standings import standings
from sweeps.results.stored import find_trial, whole_files

if TYPE_CHECKING:
    from pandas import DataFrame

    from relvae.models.trained import TrainedModel


class Sweep:
    """A sweep's results. Each method reads the sweep's folder anew, so it also works while the sweep runs."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.name = folder.name

    def __repr__(self) -> str:
        return f"<the sweep '{self.name}' in {self.folder.parent}>"

    def _record(self) -> Record:
        return Record.read(find_sweep(self.folder.parent, self.name))

    def trials(self) -> "DataFrame":
        """A row for each search trial.

        The columns are `cell`, `trial`, `state`, `step`, `seconds`, each field that varies, and each `val/` metric as
        it last was.

        Example:
            >>> sweep.trials().query("state == 'finished'").plot.scatter("beta", "val/zero_shot_f1")
        """
        from pandas import DataFrame

        rows = listing.trial_rows(self._record())
        return DataFrame(rows) if rows else DataFrame(columns=["cell", "trial", "state", "step", "seconds"])

    def best(self) -> "DataFrame":
        """A row for each cell, best first, with its winner. It is the table of `results.csv`.

        `search/OBJECTIVE` is the winner's own score. Each `val/` and `test/` metric is a mean over the confirmation's
        seeds, and `_ci95` the half-width of its interval.

        Example:
            >>> sweep.best()[["cell", "beta", "test/zero_shot_f1", "test/zero_shot_f1_ci95"]]
        """
        from pandas import DataFrame

        record = self._record()
        return DataFrame(listing.winner_rows(record, standings(record)))

    def load(
        self,
        *,
        cell: str | None = None,
        trial: int | None = None,
        replica: int = 0,
        device: str = "cpu",
        include: Sequence[str | Path] = (),
    ) -> "TrainedModel":
        """A trial's stored weights, as `relvae.load` gives them. Nothing is trained.

        Args:
            cell: A cell's name. By default the best cell so far.
            trial: A trial's number in that cell. By default its winner.
            replica: Which of the trial's replicas.
            device: `auto`, `cpu`, `cuda` or `cuda:N`.
            include: Files or packages of your own code that Python cannot import yet.

        Example:
            >>> sweep.load().encode(images)
            >>> sweep.load(cell="Eq+Gr/dc", trial=3)
        """
        with preserved(), tempfile.TemporaryDirectory() as scratch:
            record = self._record()
            folders.write(Path(scratch), whole_files(record, find_trial(record, cell, trial)))
            return relvae.load(scratch, replica=replica, device=device, include=include)
