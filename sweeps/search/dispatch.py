"""The driver's decisions: it hands out jobs, judges each update, and knows when to stop."""

import uuid
from dataclasses import replace

from relvae.config.run import FOLLOW_THE_DATA
from relvae.errors import RunError, last_line
from relvae.metrics import Metrics
from relvae.runs.diagnosis import unfitness
from sweeps.record.journal import Record
from sweeps.record.messages import AttemptLost, Job, Message, NodeFault, Raised, State, Update
from sweeps.record.storage import Storage, trial_folder
from sweeps.record.trial import Role, Trial
from sweeps.results.retention import bar_for_keeping
from sweeps.search.blame import Blame, Fleet
from sweeps.search.planner import Planner
from sweeps.search.progress import SweepProgress
from sweeps.search.pruning import Rungs
from sweeps.spec.cells import Cell

SAME_FAILURES = 3
SAME_FAILURE_CELLS = 8


class Dispatcher:
    """The driver's side of each trial, by Tune's id for it while it runs. `error`, once set, ends the launch."""

    def __init__(self, record: Record, planner: Planner, progress: SweepProgress, fleet: Fleet, gpu: bool) -> None:
        self.record = record
        self.planner = planner
        self.progress = progress
        self.fleet = fleet
        self.gpu = gpu
        self.spec = record.manifest.spec
        self.live: dict[str, Trial] = {}
        self.error: RunError | None = None
        self.done = False
        self._blame = Blame(fleet)
        self._nodes: dict[str, str] = {}
        self._lost: set[str] = set()  # Those of `live` that wait for a verdict.
        self._failed: list[Trial] = []
        self._any_has_not_failed = False
        self._cells = {cell.name: cell for cell in record.manifest.cells}
        self._rungs = {name: self._replayed_rungs(cell) for name, cell in self._cells.items()}

    def _replayed_rungs(self, cell: Cell) -> Rungs | None:
        """A cell's rungs with the scores so far. A trial that has died sets no bar, whatever it scored before."""
        steps = cell.rungs(self.spec)
        if not (self.spec.asha and steps):
            return None
        rungs = Rungs(steps, self.spec.asha.reduction_factor, self.spec.objective.maximise)
        for trial in self.record.of(cell):
            if not trial.state.troubled:
                self._prunes(rungs, trial, trial.history)
        return rungs

    def _rung_steps(self, trial: Trial) -> list[int]:
        steps = self._cells[trial.cell].rungs(self.spec) if trial.role is Role.SEARCH else []
        return [step for step in steps if step < trial.config["steps"]]

    def _prunes(self, rungs: Rungs, trial: Trial, rows: dict[int, Metrics]) -> bool:
        """Whether one of these rows ends a trial at its rung. One that is unfit or trivial does, and sets no bar."""
        objective = self.spec.objective
        verdicts = []
        for step in self._rung_steps(trial):
            score = rows.get(step, {}).get(objective.val)
            if score is not None:
                is_dead = unfitness(rows[step]) is not None or objective.is_trivial(score)
                verdicts.append(is_dead or rungs.prunes(trial.number, step, score))
        return any(verdicts)

    def _judged(self, trial: Trial, update: Update) -> Update:
        """The update, with the outcome that its scores earn."""
        rungs = self._rungs[trial.cell]
        is_behind = rungs is not None and self._prunes(rungs, trial, update.rows)
        if is_behind and update.outcome is None and not self._is_last_candidate(trial):
            update = replace(update, outcome=State.PRUNED)
        if update.outcome in (State.PRUNED, State.FINISHED):
            scored = [row for row in (trial.history | update.rows).values() if self.spec.objective.val in row]
            reason = unfitness(scored[-1]) if scored else None
            if reason:
                return replace(update, outcome=State.UNFIT, error=reason, weights=None)
        return update

    def _is_last_candidate(self, trial: Trial) -> bool:
        """Whether no other trial of its cell has finished, or still can."""
        others = (other for other in self.record.of(self._cells[trial.cell]) if other.key != trial.key)
        return not any(other.finished or not other.settled for other in others)

    def next_job(self, tune_id: str) -> Job | None:
        self._judge_the_lost()
        if self.error or len(self.live) >= self.fleet.capacity():
            return None
        trial = self.planner.next()
        if trial is None:
            self.done = not self.live
            return None
        self.live[tune_id] = trial
        cell = self._cells[trial.cell]
        given = set(self.spec.fields_at(cell.choices)) | set(cell.search)
        if trial.role is Role.CONFIRMATION:
            given.update(self.spec.confirm)
        return Job(
            config=cell.relocated(trial.config),
            attempt=uuid.uuid4().hex[:8],
            storage=Storage.of(self.record).uri,
            folder=trial_folder(self.record, trial),
            reported_step=trial.step,
            rungs=self._rung_steps(trial),
            metrics=list(self.spec.objective.parts),
            test=trial.role is Role.CONFIRMATION,
            gpu=self.gpu,
            checkpoint_seconds=self.spec.checkpoint_seconds,
            sharers=cell.sharers(self.spec),
            code=self.record.manifest.code_hashes,
            fitted=[field for field in FOLLOW_THE_DATA if field not in given],
            bar=bar_for_keeping(self.record, cell, trial),
            maximise=self.spec.objective.maximise,
        )

    def on_message(self, tune_id: str, message: Message) -> bool:
        """Whether the trial goes on."""
        trial = self.live[tune_id]
        update = message.update
        self._nodes[tune_id] = message.node
        self._blame.heard_from_a_worker()
        for note in message.notes:
            self.progress.warn(note)
        if update is None:
            return True
        rows = {step: self.spec.objective.added_to(row) for step, row in update.rows.items()}
        update = self._judged(trial, replace(update, rows=rows))
        if update.step > trial.step:
            self._blame.progressed(trial.key, message.node)
        self._record(tune_id, update)
        return tune_id in self.live

    def on_loss(self, tune_id: str, loss: AttemptLost) -> None:
        trial = self.live.get(tune_id)
        if trial is None:
            return
        self._lost.add(tune_id)
        self._blame.lost(trial.key, self._nodes.get(tune_id), loss)
        if self._blame.verdict(trial.key) is None:
            what = "lost its worker"
            if isinstance(loss, Raised):
                what = f"raised an error ({last_line(str(loss))})"
            elif isinstance(loss, NodeFault):
                what = f"was on a node that {loss}"
            self.progress.warn(f"{trial.cell} #{trial.number} {what}, and restarts from its checkpoint.")
        self._judge_the_lost()

    def _judge_the_lost(self) -> None:
        for tune_id in sorted(self._lost):
            trial = self.live[tune_id]
            if self._blame.is_decided(trial.key):
                self._lost.remove(tune_id)
                error = self._blame.verdict(trial.key)
                if error:
                    self._record(tune_id, Update(trial.step, outcome=State.FAILED, error=error))
                else:
                    self._release(tune_id)

    def _release(self, tune_id: str) -> None:
        self._nodes.pop(tune_id, None)
        self.planner.release(self.live.pop(tune_id))

    def _record(self, tune_id: str, update: Update) -> None:
        trial = self.record.update(self.live[tune_id], update)
        self.live[tune_id] = trial
        if trial.settled:
            self._release(tune_id)
            if trial.state.troubled and self._may_have_set_a_bar(trial):
                self._rungs[trial.cell] = self._replayed_rungs(self._cells[trial.cell])
            self.progress.settled(trial)
            self._any_has_not_failed |= trial.state is not State.FAILED
            if not self._any_has_not_failed:
                self._failed.append(trial)
                self._stop_if_hopeless()

    def _may_have_set_a_bar(self, trial: Trial) -> bool:
        at_rungs = [trial.history[step] for step in self._rung_steps(trial) if step in trial.history]
        return any(not unfitness(row) for row in at_rungs)

    def _stop_if_hopeless(self) -> None:
        """End a launch whose trials all fail alike. The failures must span the cells, as one alone may be broken."""
        cells_needed = min(SAME_FAILURE_CELLS, len(self.record.manifest.cells))
        spans_the_cells = len({trial.cell for trial in self._failed}) >= cells_needed
        all_alike = len({failure_kind(trial) for trial in self._failed}) == 1
        if all_alike and spans_the_cells and len(self._failed) >= SAME_FAILURES:
            self.error = RunError(
                f"all {len(self._failed)} trials so far failed the same way, so the sweep stops early:\n\n"
                f"{self._failed[-1].error}"
            )

    def interrupt_all(self) -> None:
        while self.live:
            self.record.interrupt(self.live.popitem()[1])


def failure_kind(trial: Trial) -> str:
    """The error's last line without its numbers, which differ from trial to trial."""
    return "".join(c for c in last_line(trial.error or "") if not c.isdigit())
