"""What is true of each winner. It is decided here alone, and the terminal, the report and MLflow all show it."""

import statistics
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from relvae.errors import last_line
from relvae.metrics import MAJORITY, Floor, Metrics, floor, is_about_distances
from relvae.runs.diagnosis import AT_CHANCE, Breakdown, breakdown, unfitness
from sweeps.record.journal import Record
from sweeps.record.messages import State
from sweeps.record.trial import Trial
from sweeps.results import probe
from sweeps.results.correction import Corrected, corrected
from sweeps.results.intervals import NEGLIGIBLE, over_images
from sweeps.results.probe import ProbeComparison
from sweeps.results.standings import Standing, Standings
from sweeps.results.wording import better, seeds
from sweeps.spec.objective import Objective


class Flaw(StrEnum):
    """Why a model may not be worth taking, the gravest first."""

    UNFIT = "unfit"
    TRIVIAL = "no better than trivial"
    BEHIND_PROBE = "behind the plain probe"
    BEHIND_FEATURES = "behind the raw features"
    AT_CHANCE = "relations at chance"


class Placing(StrEnum):
    """How a cell compares with the best."""

    CHAMPION = "champion"
    BEST_SO_FAR = "best so far"
    BEST_OF_GROUP = "best of its group"
    TIED_WITH_CHAMPION = "tied with champion"
    TIED_IN_GROUP = "tied with best of its group"
    BEHIND = "behind"


class Finding(NamedTuple):
    """A flaw, and a sentence that states it without naming the model."""

    flaw: Flaw
    sentence: str


@dataclass(frozen=True)
class Verdict:
    """A cell's winner, judged.

    Attributes:
        score: The objective of the very weights that a user gets.
        scores: Sentences on that score, and on what its values give over fresh seeds.
        probe: How it compares with the plain probe, on each split that has both scores.
        is_decided: Whether its cell's search has ended. Until then it is only the best trial so far.
        is_final: Whether the whole sweep has ended. Until then its placing may change.
    """

    placing: Placing
    score: float
    scores: list[str]
    probe: list[ProbeComparison]
    finding: Finding | None
    is_decided: bool
    is_final: bool

    @property
    def flaw(self) -> Flaw | None:
        return self.finding.flaw if self.finding else None

    @property
    def is_useless(self) -> bool:
        return self.flaw in (Flaw.UNFIT, Flaw.TRIVIAL)

    @property
    def standing(self) -> str:
        """Its flaw and its placing, in a few words."""
        if self.flaw and not self.is_decided:
            return f"{self.flaw} so far"
        placing = str(self.placing)
        if not self.is_final and self.placing is not Placing.BEST_SO_FAR:
            placing += " so far"
        return f"{self.flaw} ({placing})" if self.flaw else placing

    @property
    def against_the_probe(self) -> list[str]:
        """Whether it beats the plain probe, and then a sentence for each split."""
        return [probe.headline(self.probe), *map(str, self.probe)] if self.probe else []


def trivial_score(metric: str, row: Metrics, split: str = "val") -> Floor | None:
    """What ignoring the image scores: a fixed figure, or else what the commonest class got in `row`."""
    majority = row.get(f"{split}/{MAJORITY}/{metric}")
    return floor(metric) or (None if majority is None else Floor(majority, "the commonest class"))


def trivial_objective(objective: Objective, row: Metrics) -> Floor | None:
    """The trivial score of the objective, if each of its parts has one."""
    floors = list(filter(None, (trivial_score(part, row) for part in objective.parts)))
    if len(floors) < len(objective.parts):
        return None
    if len(floors) == 1:
        return floors[0]
    return Floor(statistics.fmean(level.score for level in floors), "guessing")


def _no_better_than_trivial(
    objective: Objective, row: Metrics, confirmations: list[Trial], expected: Corrected | None
) -> Finding | None:
    trivial = trivial_objective(objective, row)
    if trivial is None:
        return None

    def found(figures: str) -> Finding:
        sentence = (
            f"It is no better than trivial: {objective} is {figures}, and {trivial.name} gets {trivial.score:.3f}."
        )
        return Finding(Flaw.TRIVIAL, sentence)

    score = row[objective.val]
    if objective.merit(score - trivial.score) <= NEGLIGIBLE:
        return found(f"{score:.3f}")
    if expected and expected.trials > 1 and expected.low <= trivial.score <= expected.high:
        return found(f"{expected}, after allowing for the choice among trials")
    interval = over_images(row, objective.val)
    if interval and interval.low <= trivial.score <= interval.high:
        return found(f"{score:.3f}, with a 95% interval of {interval}")
    if confirmations:
        mean = statistics.fmean(run.metrics[objective.val] for run in confirmations)
        if objective.merit(mean - trivial.score) <= NEGLIGIBLE:
            return found(f"{mean:.3f} over fresh seeds")
    return None


def _finding(
    objective: Objective, trial: Trial, confirmations: list[Trial], expected: Corrected | None
) -> Finding | None:
    reason = unfitness(trial.metrics)
    if reason:
        return Finding(Flaw.UNFIT, f"It is unfit for use: {reason}")
    trivial = _no_better_than_trivial(objective, trial.metrics, confirmations, expected)
    if trivial:
        return trivial
    compared = probe.comparisons(objective, probe.Runs(trial, confirmations))
    if compared and compared[-1].sign < 0 and compared[-1].metric in objective.parts:
        flaw = Flaw.BEHIND_FEATURES if is_about_distances(compared[-1].metric) else Flaw.BEHIND_PROBE
        return Finding(flaw, str(compared[-1]))
    loss = trial.metrics.get("train/relation_loss", 0)
    if loss > AT_CHANCE:
        return Finding(Flaw.AT_CHANCE, f"Its relations stayed at chance: train/relation_loss is {loss:.3f}.")
    return None


def _confirmations(result: Standing) -> list[Trial]:
    """The confirmation runs that speak for a winner: none until all have ended."""
    return result.confirmations if result.complete else []


def _runs(result: Standing) -> probe.Runs:
    return probe.Runs(result.ranked[0], _confirmations(result))


def finding(record: Record, result: Standing, trial: Trial) -> Finding | None:
    """What is wrong with the model of any run of the cell. A winner's is that of its verdict."""
    if trial.state is State.UNFIT:
        return Finding(Flaw.UNFIT, f"It is unfit for use: {trial.error}")
    if not trial.finished:
        return None
    objective = record.manifest.spec.objective
    if result.winner is None or result.winner.key != trial.key:
        return _finding(objective, trial, [], None)
    return _finding(objective, trial, _confirmations(result), corrected(record, result))


def mostly_collapsed(objective: Objective, trials: list[Trial]) -> bool:
    """Whether more of these trials collapsed than blew up, by the metrics of the last step that scored each."""
    collapsed = 0
    blown_up = 0
    for trial in trials:
        scored = [row for row in trial.history.values() if objective.val in row]
        cause = breakdown(scored[-1]) if scored else None
        if trial.state is State.DIVERGED or cause in (Breakdown.LOSS_BLEW_UP, Breakdown.KL_BLEW_UP):
            blown_up += 1
        elif cause is Breakdown.COLLAPSED:
            collapsed += 1
    return collapsed > blown_up


def standing_without_winner(record: Record, result: Standing) -> str:
    """Why a cell has no winner, in a few words."""
    if not result.searched:
        return "no finished trial so far"
    if not result.dead:
        return "no fit model: failed"
    has_collapsed = mostly_collapsed(record.manifest.spec.objective, result.dead)
    return "no fit model: collapsed" if has_collapsed else "no fit model: blew up"


def last_trouble(result: Standing) -> str:
    """A sentence on the cell's last trial that broke down or, if none did, on the last that failed. It may be empty."""
    troubled = result.dead or [trial for trial in result.trials if trial.state.troubled]
    if not troubled:
        return ""
    last = troubled[-1]
    outcome = "is unfit" if last.state is State.UNFIT else last.state.value
    return f"Trial {last.number} {outcome}: {last_line(last.error or '')}"


def placing(ranking: Standings, result: Standing) -> Placing:
    """How a cell that has a winner compares with the best."""
    if result is ranking.champion:
        return Placing.CHAMPION if ranking.complete else Placing.BEST_SO_FAR
    if any(result is leader for leader in ranking.leaders):
        return Placing.BEST_OF_GROUP
    if not any(result is tied for tied in ranking.tied):
        return Placing.BEHIND
    if ranking.champion and ranking.group_of(result) == ranking.group_of(ranking.champion):
        return Placing.TIED_WITH_CHAMPION
    return Placing.TIED_IN_GROUP


def _is_kept(record: Record, ranking: Standings, result: Standing) -> bool:
    """Whether the winner is its cell's first trial, and stays although another trial has a better score."""
    objective = record.manifest.spec.objective
    winner = result.ranked[0]
    if not (record.manifest.spec.keep_first and winner is result.trials[0]):
        return False
    cells = ranking.groups[ranking.group_of(result)] if result is ranking.champion else [result]
    best = max(objective.merit(trial.metrics[objective.val]) for cell in cells for trial in cell.ranked)
    return best > objective.merit(winner.metrics[objective.val])


def _scores(objective: Objective, result: Standing, expected: Corrected | None, is_kept: bool) -> list[str]:
    metrics = result.ranked[0].metrics
    sentences = [f"Its own {objective} is {metrics[objective.val]:.3f} ({better(objective.maximise)})."]
    interval = over_images(metrics, objective.val)
    if interval:
        sentences.append(f"The 95% interval over the images is {interval}.")
    scored = sum(trial.state in (State.FINISHED, State.PRUNED) for trial in result.trials)
    if is_kept:
        sentences.append("It is the first trial. Others scored better, but none by more than the noise, so it stays.")
    elif expected and expected.trials > 1:
        sentences.append(f"It was the best of {expected.trials:,} trials, which flatters it. Expect {expected}.")
    elif scored > 1:
        sentences.append(f"It was chosen from {scored:,} trials for that figure, which therefore tends to flatter it.")
    if _confirmations(result):
        names = [name for name in (objective.val, objective.test) if result.values(name)]
        means = " and ".join(f"{name} {result.confirmed(name)}" for name in names)
        sentences.append(f"Trained again on {seeds(result)}, its values give {means}.")
    return sentences


def verdict(record: Record, ranking: Standings, result: Standing) -> Verdict:
    """The verdict on a cell that has a winner."""
    objective = record.manifest.spec.objective
    winner = result.ranked[0]
    others = ranking.groups[ranking.group_of(result)] if result is ranking.champion else []
    return Verdict(
        placing=placing(ranking, result),
        score=winner.metrics[objective.val],
        scores=_scores(objective, result, corrected(record, result), _is_kept(record, ranking, result)),
        probe=probe.comparisons(objective, _runs(result), [_runs(other) for other in others if other.winner]),
        finding=finding(record, result, winner),
        is_decided=result.decided,
        is_final=ranking.complete,
    )


def verdicts(record: Record, ranking: Standings) -> dict[str, Verdict]:
    """Each winner's verdict, by its cell's name."""
    return {result.cell.name: verdict(record, ranking, result) for result in ranking.results if result.winner}
