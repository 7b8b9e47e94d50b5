"""The losses and the evaluations that a config asks for, applied to its replicas."""

import math
import statistics
from collections.abc import Callable, Sequence

import torch

from relvae.data.inputs import Inputs
from relvae.engine.randomness import seeded
from relvae.errors import Diverged
from relvae.evaluation import catalogue
from relvae.evaluation.base import EvaluationContext, Findings
from relvae.metrics import Metrics, built_in, is_per_unit, on_split
from relvae.models.joint import JointModel
from relvae.parsing.documents import FieldError
from relvae.sampling.batches import Batches
from relvae.training import measure_losses

LOSS_BATCHES = 32


def score(exam: EvaluationContext) -> Findings:
    scores: list[Metrics] = [{} for _ in exam.joints]
    figures: dict[str, Callable[[], bytes]] = {}
    for split in exam.splits:
        batches = Batches(exam.config, exam.dataset, split, exam.device)
        for own, losses in zip(scores, measure_losses(exam.joints, batches, LOSS_BATCHES), strict=True):
            own |= on_split(split, losses)
    for name in exam.config.evaluations:
        if _is_needed(name, exam):
            with seeded(name, device=exam.device):
                findings = catalogue.evaluation(name).score(exam)
            figures |= findings.figures
            for own, found in zip(scores, findings.scores, strict=True):
                own |= found
    return Findings(scores, figures)


def _is_needed(evaluation: str, exam: EvaluationContext) -> bool:
    if exam.wanted is None:
        return True
    metrics = [built_in(name) for name in exam.wanted]
    if evaluation in catalogue.BUILT_IN:
        return any(metric and metric.evaluation == evaluation for metric in metrics)
    return None in metrics


def information(joint: JointModel, inputs: Inputs) -> float:
    """The most nats that a model's codes can carry about these images, given their spread and the posterior's noise."""
    with torch.no_grad():
        mean, log_variance = joint.posterior(next(inputs.chunks(next(joint.parameters()).device)))
    return 0.5 * (mean.var(dim=0) / log_variance.exp().mean(dim=0)).log1p().sum().item()


def summarise(scores: Sequence[Metrics], step: int) -> Metrics:
    """One replica's metrics as they are. Of several, the mean, the spread, and each one's own values.

    Raises `Diverged` if any is not finite.
    """
    for own in scores:
        for name, value in own.items():
            if not math.isfinite(value):
                raise Diverged(f"{name} is {value} at step {step}")
        if uneven := own.keys() ^ scores[0].keys():
            raise FieldError(("evaluations",), f"only some replicas got {min(uneven)}. Return the same keys each time.")
    if len(scores) == 1:
        return dict(scores[0])
    summary = {}
    for name in scores[0]:
        if not is_per_unit(name):
            values = [own[name] for own in scores]
            summary[name], summary[f"{name}_std"] = statistics.fmean(values), statistics.stdev(values)
    for replica, own in enumerate(scores):
        summary |= on_split(f"replica{replica}", own)
    return summary
