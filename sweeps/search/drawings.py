"""Which figures are still to be drawn. A cell's winner gets them once it is known, and no other trial does."""

from collections import Counter
from collections.abc import Callable

from relvae.runs import folders
from sweeps.record.journal import Record
from sweeps.record.messages import DrawingJob, Message
from sweeps.record.storage import Storage, trial_folder
from sweeps.record.trial import Key, Trial
from sweeps.results.standings import standing

MAX_TRIES = 3


class Drawings:
    """The driver's side of each drawing, by Tune's id for it while it runs. One that fails costs only its figures.

    Attributes:
        drawn: The winners that are known to have their figures.
    """

    def __init__(self, record: Record, warn: Callable[[str], None]) -> None:
        self.record, self.warn, self.storage = record, warn, Storage.of(record)
        self.live: dict[str, Trial] = {}
        self.drawn: set[Key] = set()
        self._tries: Counter[Key] = Counter()

    def due(self) -> list[Trial]:
        results = [standing(self.record, cell) for cell in self.record.manifest.cells]
        winners = [result.winner for result in results if result.decided and result.winner]
        return [winner for winner in winners if winner not in self.live.values() and self._is_due(winner)]

    def _is_due(self, winner: Trial) -> bool:
        if winner.key in self.drawn or self._tries[winner.key] >= MAX_TRIES:
            return False
        try:
            names = self.storage.names(trial_folder(self.record, winner))
        except OSError:
            names = []
        if any(name.startswith(folders.FIGURES) and name != folders.PUZZLE for name in names):
            self.drawn.add(winner.key)
        elif folders.WEIGHTS not in names:
            self._tries[winner.key] += 1
        return winner.key not in self.drawn and folders.WEIGHTS in names

    def next_job(self, tune_id: str, gpu: bool) -> DrawingJob | None:
        if (winner := next(iter(self.due()), None)) is None:
            return None
        self.live[tune_id] = winner
        self._tries[winner.key] += 1
        return DrawingJob(winner.config, self.storage.uri, trial_folder(self.record, winner), gpu)

    def on_message(self, tune_id: str, message: Message) -> bool:
        """Whether the drawing goes on."""
        if message.update is None:
            return True
        if message.update.error:
            self.on_failure(tune_id, message.update.error)
        else:
            self.drawn.add(self.live.pop(tune_id).key)
        return False

    def on_failure(self, tune_id: str, reason: str) -> None:
        winner = self.live.pop(tune_id)
        if self._tries[winner.key] >= MAX_TRIES:
            self.warn(f"the figures of {winner.cell} #{winner.number} could not be drawn ({reason}).")
