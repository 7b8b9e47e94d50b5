"""Whether a winner beats its reference: on the validation images, which chose it, and on the test images."""

import statistics
from typing import NamedTuple

from relvae.metrics import LEAD_MARGIN, REFERENCE, is_about_distances
from sweeps.record.trial import Trial
from sweeps.results.intervals import NEGLIGIBLE, Estimate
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


def comparisons(objective: Objective, trial: Trial, confirmations: list[Trial]) -> list[ProbeComparison]:
    """The trial's own on validation images, and its confirmations' on test images. The last one there is decides."""
    for metric in (*objective.parts, STAND_IN):
        on_val = _compare(objective, metric, "val", [trial])
        on_test = _compare(objective, metric, "test", confirmations)
        if on_val or on_test:
            return [comparison for comparison in (on_val, on_test) if comparison]
    return []


def _compare(objective: Objective, metric: str, split: str, runs: list[Trial]) -> ProbeComparison | None:
    our_name = f"{split}/{metric}"
    their_name = f"{split}/{REFERENCE}/{metric}"
    margin_name = f"{split}/{LEAD_MARGIN}/{metric}"
    rows = [run.metrics for run in runs if our_name in run.metrics and their_name in run.metrics]
    if not rows:
        return None
    ours = statistics.fmean(row[our_name] for row in rows)
    theirs = statistics.fmean(row[their_name] for row in rows)
    margins = [row[margin_name] for row in rows if margin_name in row]
    lead = objective.merit(ours - theirs) if metric in objective.parts else ours - theirs
    margin = statistics.fmean(margins) if margins else None
    return ProbeComparison(metric, split, ours, theirs, Estimate(lead, margin))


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
