"""The driver's decisions: it hands out jobs, judges each update, and knows when to stop."""

import uuid
from dataclasses import replace

from relvae.errors import RunError, last_line
from relvae.metrics import Metrics
from relvae.runs.diagnosis import unfitness
from sweeps.record.journal import Record
from sweeps.record.messages import AttemptLost, Job, Message, NodeFault, Raised, State, Update
from sweeps.record.storage import Storage, trial_folder
from sweeps.record.trial import Role, Trial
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
        self.record, self.planner, self.progress, self.fleet, self.gpu = record, planner, progress, fleet, gpu
        self.spec = record.manifest.spec
        self.live: dict[str, Trial] = {}
        self.error: RunError | None = None
        self.done = False
        self._blame = Blame(fleet)
        self._nodes: dict[str, str] = {}
        self._lost: set[str] = set()  # Those of `live` that wait for a verdict.
        self._ended: list[Trial] = []
        self._healthy = False
        self._cells = {cell.name: cell for cell in record.manifest.cells}
        self._rungs = {name: self._replayed_rungs(cell) for name, cell in self._cells.items()}

    def _replayed_rungs(self, cell: Cell) -> Rungs | None:
        """A cell's rungs with the scores so far. A trial that has died sets no bar, whatever it scored before."""
        if not (self.spec.asha and (steps := cell.rungs(self.spec))):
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
        objective, verdicts = self.spec.objective, []
        for step in self._rung_steps(trial):
            if (score := rows.get(step, {}).get(objective.val)) is not None:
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
            if scored and (reason := unfitness(scored[-1])):
                return replace(update, outcome=State.UNFIT, error=reason, weights=None)
        return update

    def _is_last_candidate(self, trial: Trial) -> bool:
        others = (other for other in self.record.of(self._cells[trial.cell]) if other.key != trial.key)
        return not any(other.finished or not other.settled for other in others)

    def next_job(self, tune_id: str) -> Job | None:
        self._judge_the_lost()
        if self.error or len(self.live) >= self.fleet.capacity():
            return None
        if (trial := self.planner.next()) is None:
            self.done = not self.live
            return None
        self.live[tune_id] = trial
        return Job(
            config=trial.config,
            attempt=uuid.uuid4().hex[:8],
            storage=Storage.of(self.record).uri,
            folder=trial_folder(self.record, trial),
            reported_step=trial.step,
            rungs=self._rung_steps(trial),
            metrics=list(self.spec.objective.parts),
            test=trial.role is Role.CONFIRMATION,
            gpu=self.gpu,
            checkpoint_seconds=self.spec.checkpoint_seconds,
            sharers=self._cells[trial.cell].sharers(self.spec),
            code=self.record.manifest.code_hashes,
        )

    def on_message(self, tune_id: str, message: Message) -> bool:
        """Whether the trial goes on."""
        trial, update = self.live[tune_id], message.update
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
        if (trial := self.live.get(tune_id)) is None:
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
                if error := self._blame.verdict(trial.key):
                    self._record(tune_id, Update(trial.step, outcome=State.FAILED, error=error))
                else:
                    self._release(tune_id)

    def _release(self, tune_id: str) -> None:
        self._nodes.pop(tune_id, None)
        self.planner.release(self.live.pop(tune_id))

    def _record(self, tune_id: str, update: Update) -> None:
        trial = self.live[tune_id] = self.record.update(self.live[tune_id], update)
        if trial.settled:
            self._release(tune_id)
            if trial.state.troubled and self._may_have_set_a_bar(trial):
                self._rungs[trial.cell] = self._replayed_rungs(self._cells[trial.cell])
            self.progress.settled(trial)
            self._healthy |= trial.state is not State.FAILED
            if not self._healthy:
                self._ended.append(trial)
                self._stop_if_hopeless()

    def _may_have_set_a_bar(self, trial: Trial) -> bool:
        return any(step in trial.history and not unfitness(trial.history[step]) for step in self._rung_steps(trial))

    def _stop_if_hopeless(self) -> None:
        """End a launch whose trials all fail alike. The failures must span the cells, as one alone may be broken."""
        cells = min(SAME_FAILURE_CELLS, len(self.record.manifest.cells))
        kinds = {failure_kind(trial) for trial in self._ended}
        if len(kinds) == 1 and len(self._ended) >= SAME_FAILURES and len({t.cell for t in self._ended}) >= cells:
            self.error = RunError(
                f"all {len(self._ended)} trials so far failed the same way, so the sweep stops early:\n\n"
                f"{self._ended[-1].error}"
            )

    def interrupt_all(self) -> None:
        while self.live:
            self.record.interrupt(self.live.popitem()[1])


def failure_kind(trial: Trial) -> str:
    """The error's last line without its numbers, which differ from trial to trial."""
    return "".join(c for c in last_line(trial.error or "") if not c.isdigit())
