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
from relvae.metrics import HIGH, LOW, Metrics, built_in, is_per_unit, on_split
from relvae.models.joint import JointModel
from relvae.parsing.documents import FieldError
from relvae.sampling.batches import Batches
from relvae.training import measure_losses

LOSS_BATCHES = 32
LOSS_BATCH_SIZE = 64


def score(subject: EvaluationContext) -> Findings:
    """Each replica's metrics. A cross-validated run's validation scores are those of its folds."""
    findings = _score_alone(subject, subject.config.evaluations)
    by_fold = []
    for fold in subject.folds:
        names = [
            name for name in fold.config.evaluations if catalogue.evaluation(name).supports(fold.config, fold.dataset)
        ]
        by_fold.append(_score_alone(fold, names))
    scores = [
        _mean_of_folds([fold.scores[replica] for fold in by_fold]) | own for replica, own in enumerate(findings.scores)
    ]
    return Findings(scores, by_fold[0].figures if by_fold else findings.figures)


def _score_alone(subject: EvaluationContext, evaluations: Sequence[str]) -> Findings:
    scores: list[Metrics] = [{} for _ in subject.joints]
    figures: dict[str, Callable[[], bytes]] = {}
    for split in subject.splits:
        for replica, losses in zip(scores, _losses(subject, split), strict=True):
            replica |= on_split(split, losses)
    for name in evaluations:
        if _is_needed(name, subject):
            with seeded(name, device=subject.device):
                findings = catalogue.evaluation(name).score(subject)
            figures |= findings.figures
            for replica, more in zip(scores, findings.scores, strict=True):
                replica |= more
    return Findings(scores, figures)


def _mean_of_folds(folds: Sequence[Metrics]) -> Metrics:
    """Each metric's mean over the folds that have it. The interval of a mean is narrower than each fold's."""
    values: dict[str, list[float]] = {}
    for metrics in folds:
        for name, value in metrics.items():
            if not is_per_unit(name):  # One fold's units have nothing to do with another's.
                values.setdefault(name, []).append(value)
    means = {name: statistics.fmean(of_name) for name, of_name in values.items()}
    for name, end in means.items():
        if name.startswith((f"val/{LOW}/", f"val/{HIGH}/")):
            centre = means["val/" + name.split("/", 2)[2]]
            means[name] = centre + (end - centre) / math.sqrt(len(values[name]))
    return means


def _losses(subject: EvaluationContext, split: str) -> list[Metrics]:
    """Each replica's losses. Reconstruction and KL are of one fixed set of images, whatever the config."""
    config = subject.config.replace({"batch_size": LOSS_BATCH_SIZE})
    batches = Batches(config, subject.dataset, split, subject.device)
    losses = measure_losses(subject.joints, batches, LOSS_BATCHES)
    if batches.reserves_places:  # For the labelled images, which would then weigh more than in another context.
        plain = Batches(config.replace({"context": []}), subject.dataset, split, subject.device)
        for terms, of_the_vae in zip(losses, measure_losses(subject.joints, plain, LOSS_BATCHES), strict=True):
            of_the_relations = terms["loss"] - terms["reconstruction"] - config.beta * terms["kl"]
            terms |= of_the_vae | {"loss": of_the_vae["loss"] + of_the_relations}
    return losses


def _is_needed(evaluation: str, subject: EvaluationContext) -> bool:
    has_images = subject.splits or not catalogue.evaluation(evaluation).needs_folds(subject.dataset)
    if not (has_images or evaluation == "latents"):  # That one also scores the folds' pooled predictions.
        return False
    if subject.wanted is None:
        return True
    metrics = [built_in(name) for name in subject.wanted]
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
    for replica in scores:
        for name, value in replica.items():
            if not math.isfinite(value):
                raise Diverged(f"{name} is {value} at step {step}")
        if uneven := replica.keys() ^ scores[0].keys():
            raise FieldError(("evaluations",), f"only some replicas got {min(uneven)}. Return the same keys each time.")
    if len(scores) == 1:
        return dict(scores[0])
    summary = {}
    for name in scores[0]:
        if not is_per_unit(name):
            values = [replica[name] for replica in scores]
            summary[name] = statistics.fmean(values)
            summary[f"{name}_std"] = statistics.stdev(values)
    for number, replica in enumerate(scores):
        summary |= on_split(f"replica{number}", replica)
    return summary
