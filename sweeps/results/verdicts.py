"""What is true of each winner. It is decided here alone, and the terminal, the report and MLflow all show it."""

import statistics
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from relvae.metrics import LEAD_MARGIN, MAJORITY, REFERENCE, Floor, Metrics, floor
from relvae.runs.diagnosis import AT_CHANCE, unfitness
from sweeps.record.journal import Record
from sweeps.record.messages import State
from sweeps.record.trial import Trial
from sweeps.results.intervals import Estimate
from sweeps.results.standings import Standing, Standings
from sweeps.results.wording import better, seeds
from sweeps.spec.objective import Objective

NEGLIGIBLE = 0.01
# Compared where the plain probe has no score in the objective. Kappa would take numbered classes for grades.
STAND_IN = "probe_accuracy"


class Flaw(StrEnum):
    """Why a model may not be worth taking, the gravest first."""

    UNFIT = "unfit"
    TRIVIAL = "no better than trivial"
    BEHIND_PROBE = "behind the plain probe"
    AT_CHANCE = "relations at chance"


class Finding(NamedTuple):
    """A flaw, and a sentence that states it without naming the model."""

    flaw: Flaw
    sentence: str


class Lead(NamedTuple):
    """Our probe against the same probe on the model's inputs. `gap` is positive where ours is better."""

    metric: str
    split: str
    ours: float
    reference: float
    gap: Estimate

    def __str__(self) -> str:
        ours = "the retrained models" if self.split == "test" else "this model"
        outcome = {
            1: f"The plain probe is behind {ours} by {abs(self.gap)}",
            -1: f"The plain probe is ahead of {ours} by {abs(self.gap)}",
            0: f"The plain probe is level with {ours}, whose lead is {self.gap}",
        }[self.sign]
        basis = " (an interval over the test images)" if self.split == "test" else ""
        return (
            f"{outcome}{basis}: it has a {self.split}/{self.metric} of {self.reference:.3f}, against {self.ours:.3f}."
        )

    @property
    def sign(self) -> int:
        margin = NEGLIGIBLE if self.gap.margin is None else self.gap.margin
        return Estimate(self.gap.mean, margin).sign


@dataclass(frozen=True)
class Verdict:
    """A cell's winner, judged.

    Attributes:
        place: How its cell compares with the best, such as `tied with champion`.
        score: The objective of the very weights that a user gets.
        scores: Sentences on that score, on what its values give over fresh seeds, and on the plain probe.
    """

    place: str
    score: float
    scores: list[str]
    finding: Finding | None

    @property
    def flaw(self) -> Flaw | None:
        return self.finding.flaw if self.finding else None

    @property
    def is_useless(self) -> bool:
        return self.flaw in (Flaw.UNFIT, Flaw.TRIVIAL)

    @property
    def standing(self) -> str:
        return f"{self.flaw} ({self.place})" if self.flaw else self.place


def trivial_score(metric: str, row: Metrics, split: str = "val") -> Floor | None:
    """What ignoring the image scores: a fixed figure, or else what the commonest class got in `row`."""
    majority = row.get(f"{split}/{MAJORITY}/{metric}")
    return floor(metric) or (None if majority is None else Floor(majority, "the commonest class"))


def trivial_objective(objective: Objective, row: Metrics) -> Floor | None:
    floors = [level for part in objective.parts if (level := trivial_score(part, row))]
    if len(floors) < len(objective.parts):
        return None
    return floors[0] if len(floors) == 1 else Floor(statistics.fmean(level.score for level in floors), "guessing")


def _no_better_than_trivial(objective: Objective, row: Metrics, score: float, where: str = "") -> Finding | None:
    level = trivial_objective(objective, row)
    if level is None or objective.merit(score - level.score) > NEGLIGIBLE:
        return None
    figures = f"{objective} is {score:.3f}{where}, and {level.name} gets {level.score:.3f}"
    return Finding(Flaw.TRIVIAL, f"It is no better than trivial: {figures}.")


def _lead(objective: Objective, trial: Trial, confirmations: list[Trial]) -> Lead | None:
    """Its lead over the plain probe: its confirmations' on the test images, or else its own."""
    for metric in (objective.metric, STAND_IN):
        merit = objective.merit if metric == objective.metric else float
        if rows := [run.metrics for run in confirmations if f"test/{LEAD_MARGIN}/{metric}" in run.metrics]:
            ours, reference, margin = (
                statistics.fmean(row[f"test/{kind}{metric}"] for row in rows)
                for kind in ("", f"{REFERENCE}/", f"{LEAD_MARGIN}/")
            )
            return Lead(metric, "test", ours, reference, Estimate(merit(ours - reference), margin))
        if f"val/{REFERENCE}/{metric}" in trial.metrics:
            ours, reference = (trial.metrics[f"val/{kind}{metric}"] for kind in ("", f"{REFERENCE}/"))
            return Lead(metric, "val", ours, reference, Estimate(merit(ours - reference), None))
    return None


def _finding(objective: Objective, trial: Trial, confirmations: list[Trial]) -> Finding | None:
    row = trial.metrics
    if reason := unfitness(row):
        return Finding(Flaw.UNFIT, f"It is unfit for use: {reason}")
    if trivial := _no_better_than_trivial(objective, row, row[objective.val]):
        return trivial
    if confirmations:
        mean = statistics.fmean(run.metrics[objective.val] for run in confirmations)
        if trivial := _no_better_than_trivial(objective, row, mean, " over fresh seeds"):
            return trivial
    lead = _lead(objective, trial, confirmations)
    if lead and lead.sign < 0 and lead.metric in objective.parts:
        return Finding(Flaw.BEHIND_PROBE, str(lead))
    if (loss := row.get("train/relation_loss", 0)) > AT_CHANCE:
        return Finding(Flaw.AT_CHANCE, f"Its relations stayed at chance: train/relation_loss is {loss:.3f}.")
    return None


def _confirmations(result: Standing) -> list[Trial]:
    """The confirmation runs that speak for a winner: none until all have ended."""
    return result.confirmations if result.complete else []


def finding(record: Record, result: Standing, trial: Trial) -> Finding | None:
    """What is wrong with the model of any run of the cell. A winner's is that of its verdict."""
    if trial.state is State.UNFIT:
        return Finding(Flaw.UNFIT, f"It is unfit for use: {trial.error}")
    if not trial.finished:
        return None
    is_winner = result.winner is not None and result.winner.key == trial.key
    return _finding(record.manifest.spec.objective, trial, _confirmations(result) if is_winner else [])


def _place(table: Standings, result: Standing) -> str:
    if result is table.champion:
        return "champion" if table.complete else "best so far"
    if any(result is leader for leader in table.leaders):
        return "best of its group"
    if not any(result is tied for tied in table.tied):
        return "behind"
    with_champion = table.champion and table.group_of(result) == table.group_of(table.champion)
    return "tied with champion" if with_champion else "tied with best of its group"


def verdict(record: Record, table: Standings, result: Standing) -> Verdict:
    """The verdict on a cell that has a winner."""
    objective, winner, confirmations = record.manifest.spec.objective, result.ranked[0], _confirmations(result)
    score, wrong = winner.metrics[objective.val], finding(record, result, winner)
    sentences = [f"Its own {objective} is {score:.3f} ({better(objective.maximise)})."]
    if len(result.trials) > 1:
        sentences.append("The search chose it for scoring well, so that figure tends to flatter it.")
    if confirmations:
        means = [f"{name} {mean}" for name in (objective.val, objective.test) if (mean := result.confirmed(name))]
        sentences.append(f"Trained again on {seeds(result)}, its values give {' and '.join(means)}.")
    if (lead := _lead(objective, winner, confirmations)) and not (wrong and wrong.flaw is Flaw.BEHIND_PROBE):
        sentences.append(str(lead))
    return Verdict(_place(table, result), score, sentences, wrong)


def verdicts(record: Record, table: Standings) -> dict[str, Verdict]:
    """Each winner's verdict, by its cell's name."""
    return {result.cell.name: verdict(record, table, result) for result in table.results if result.winner}
