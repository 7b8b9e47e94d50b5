"""Whether a winner beats its reference: on the validation images, which chose it, and on the test images."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

from relvae.metrics import LEAD_MARGIN, REFERENCE, is_about_distances
from sweeps.record.trial import Trial
from sweeps.results.intervals import NEGLIGIBLE, Estimate, over_images
from sweeps.spec.objective import Objective

# Compared where the plain probe has no score in the objective. Kappa would take numbered classes for grades.
STAND_IN = "probe_accuracy"
CODES = "codes"
RAW_FEATURES = "raw features"
WHERE = {
    "val": "On the validation images, which chose it",
    "test": "On the test images, which had no part in the choice",
}


def rival_in(metric: str) -> str:
    """What a metric's reference is called."""
    return "the raw features' distance" if is_about_distances(metric) else "the plain probe"


class ProbeComparison(NamedTuple):
    """Our score against the reference's, on one split.

    `lead` is positive where ours is better. Its margin is over the images, if the run measured one.
    """

    metric: str
    split: str
    ours: float
    reference: float
    lead: Estimate

    @property
    def rival(self) -> str:
        return rival_in(self.metric)

    @property
    def sign(self) -> int:
        """1 if ours is clearly better, -1 if the reference's is, and else 0."""
        margin = self.lead.margin if self.lead.has_interval else NEGLIGIBLE
        return Estimate(self.lead.mean, margin).sign

    def __str__(self) -> str:
        if self.sign < 0:
            outcome = f"{self.rival} beat relvae: {self.metric} {self.reference:.3f} against {self.ours:.3f}"
        else:
            outcome = f"relvae {self._verb} {self.rival}: {self.metric} {self.ours:.3f} against {self.reference:.3f}"
        sentence = f"{WHERE[self.split]}, {outcome}."
        if not self.lead.has_interval:
            return sentence
        size = "more than" if self.sign else "within"
        return f"{sentence} The difference is {size} the noise (± {self.lead.margin:.3f})."

    @property
    def _verb(self) -> str:
        if self.sign > 0:
            return "beat"
        return "did not clearly beat" if self.lead.mean > 0 else "did not beat"


class Runs(NamedTuple):
    """A model's runs: the trial, which has validation scores, and its confirmations, which have test scores."""

    trial: Trial
    confirmations: list[Trial]


def comparisons(objective: Objective, ours: Runs, of_other_cells: Sequence[Runs] = ()) -> list[ProbeComparison]:
    """The comparisons on the validation images and on the test images. The last one there is decides.

    Another cell's reference counts if it is better on the validation images, as a probe on a backbone's features is
    beside a model of pixels.
    """
    for metric in (*objective.parts, STAND_IN):
        rival = _strongest(objective, metric, ours, of_other_cells)
        on_val = _compare(objective, metric, "val", [ours.trial], [rival.trial])
        on_test = _compare(objective, metric, "test", ours.confirmations, rival.confirmations or ours.confirmations)
        if on_val or on_test:
            return [comparison for comparison in (on_val, on_test) if comparison]
    return []


def _merit(objective: Objective, metric: str, score: float) -> float:
    return objective.merit(score) if metric in objective.parts else score


def _strongest(objective: Objective, metric: str, ours: Runs, others: Sequence[Runs]) -> Runs:
    name = f"val/{REFERENCE}/{metric}"
    candidates = [runs for runs in (ours, *others) if name in runs.trial.metrics]
    return max(candidates, key=lambda runs: _merit(objective, metric, runs.trial.metrics[name]), default=ours)


def _mean(runs: list[Trial], name: str) -> float | None:
    values = [run.metrics[name] for run in runs if name in run.metrics]
    return statistics.fmean(values) if values else None


def _compare(
    objective: Objective, metric: str, split: str, runs: list[Trial], rivals: list[Trial]
) -> ProbeComparison | None:
    """The score of `runs` against the reference that `rivals` measured."""
    ours = _mean(runs, f"{split}/{metric}")
    theirs = _mean(rivals, f"{split}/{REFERENCE}/{metric}")
    if ours is None or theirs is None:
        return None
    margin = _mean(runs, f"{split}/{LEAD_MARGIN}/{metric}")
    if rivals != runs:  # No run has measured this lead, so it takes the margin of our own score.
        interval = over_images(runs[0].metrics, f"{split}/{metric}")
        margin = interval.margin if interval else None
    return ProbeComparison(metric, split, ours, theirs, Estimate(_merit(objective, metric, ours - theirs), margin))


def what_to_take(found: list[ProbeComparison]) -> str | None:
    """`codes` or `raw features`, if they were compared by their distances. Codes must be clearly ahead."""
    if not (found and is_about_distances(found[-1].metric)):
        return None
    is_ahead = found[-1].sign > 0 and all(comparison.sign >= 0 for comparison in found)
    return CODES if is_ahead else RAW_FEATURES


def _codes_or_features(found: list[ProbeComparison]) -> str:
    if what_to_take(found) == CODES:
        return "Take the codes: on images that it was not taught, they beat the raw features."
    if found[-1].sign < 0:
        return "Take the raw features: on images that it was not taught, they beat its codes."
    return "Take the raw features: on images that it was not taught, its codes are not clearly better."


def headline(found: list[ProbeComparison]) -> str:
    """What the comparisons come to, in one sentence on the model."""
    deciding = found[-1]
    if is_about_distances(deciding.metric):
        return _codes_or_features(found)
    if deciding.sign < 0:
        return "The plain probe beats it."
    if deciding.sign > 0 and found[0].sign < 0:
        return "It beats the plain probe on the test images, but loses to it on the validation images."
    if deciding.sign > 0 and not deciding.lead.has_interval:
        return "It scores better than the plain probe, but no interval says whether that is noise."
    if deciding.sign > 0:
        return "It beats the plain probe."
    if deciding.lead.mean > 0:
        return "It does not clearly beat the plain probe."
    return "It does not beat the plain probe."
