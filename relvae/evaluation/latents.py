"""How much the codes say about the label and each factor, and in which units."""

import warnings

import numpy as np
from threadpoolctl import threadpool_limits

from relvae.config import RunConfig
from relvae.data.datasets import Dataset, Factor, Split
from relvae.evaluation import disentanglement, probing
from relvae.evaluation.base import Evaluation, EvaluationContext, Findings
from relvae.evaluation.disentanglement import POINTS, FactorCodes, entropy
from relvae.metrics import Metrics, metric_part, on_split
from relvae.models.decoders import DynamicComparator
from relvae.models.joint import JointModel
from relvae.prediction.scores import probe_metrics, score

ACTIVE_VARIANCE = 0.01


def joint_information(train: FactorCodes, sample: FactorCodes) -> float:
    """A lower bound on what the active units together say of the class, in nats: its entropy less a probe's loss.

    A collapsed unit adds nothing to it, and nor does one that repeats another.
    """
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler

    active = train.codes.var(axis=0) > ACTIVE_VARIANCE
    train = train.head()
    known = np.isin(sample.values, train.values)
    if not active.any() or not known.any():
        return 0.0
    scaler = StandardScaler()
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):  # It may not converge.
        probe = LogisticRegression(max_iter=200).fit(scaler.fit_transform(train.codes[:, active]), train.values)
    probabilities = probe.predict_proba(scaler.transform(sample.codes[known][:, active].astype(np.float64)))
    labels = np.searchsorted(probe.classes_, sample.values[known])
    loss = -np.log(probabilities[np.arange(len(labels)), labels].clip(min=np.finfo(float).eps)).mean()
    return max(0.0, float(entropy(np.bincount(labels)) - loss))


def _targets(dataset: Dataset) -> list[Factor | None]:
    """The label, as None, and the factors, if they vary in each split."""

    def varies(values: np.ndarray) -> bool:
        return len(np.unique(values[~np.isnan(values)][:POINTS])) > 1

    splits = dataset.splits.values()
    return [target for target in (None, *dataset.factors) if all(varies(split.values(target)) for split in splits)]


def _sample(codes: np.ndarray, split: Split, target: Factor | None) -> FactorCodes:
    values = split.values(target)
    known = ~np.isnan(values)
    return FactorCodes(codes[known], values[known], target is not None and target.kind.is_continuous)


class Latents(Evaluation):
    def gives(self, config: RunConfig, dataset: Dataset) -> list[str]:
        targets = _targets(dataset)
        given = {"mig": targets, "dci": len(targets) > 1, "sap": any(targets)}
        given |= dict.fromkeys(("mi_total", "mi_joint"), None in targets)
        return [*probe_metrics(dataset), *(name for name, holds in given.items() if holds), "active_units"]

    def score(self, subject: EvaluationContext) -> Findings:
        scores: list[Metrics] = [{} for _ in subject.joints]
        for replica, (joint, metrics) in enumerate(zip(subject.joints, scores, strict=True)):
            for split in subject.predicted_splits:
                metrics |= on_split(split, _probe_scores(subject, replica, split))
            for split in subject.splits:
                metrics |= on_split(split, self._unit_scores(subject, replica, split))
            if subject.predicted_splits and subject.wanted is None:
                metrics |= on_split("val", _masks(joint))
        return Findings(scores)

    def _unit_scores(self, subject: EvaluationContext, replica: int, split: str) -> Metrics:
        dataset = subject.dataset
        codes = {name: subject.coded(name).codes[replica].cpu().numpy() for name in ("train", split)}
        trains = [_sample(codes["train"], dataset.splits["train"], target) for target in _targets(dataset)]
        samples = [_sample(codes[split], dataset.splits[split], target) for target in _targets(dataset)]
        wanted = set(filter(subject.wants, self.gives(subject.config, dataset)))
        metrics = {"active_units": float((codes[split].var(axis=0) > ACTIVE_VARIANCE).sum())}
        if "mig" in wanted:
            metrics["mig"] = disentanglement.mig(samples)
        if "dci" in wanted:
            metrics["dci"] = disentanglement.dci(samples)
        if "sap" in wanted:
            metrics["sap"] = disentanglement.sap(trains, samples)
        if "mi_total" in wanted:
            nats = disentanglement.information(samples[0])
            metrics |= {"mi_total": float(nats.sum())} | {f"mi/dim{unit}": float(n) for unit, n in enumerate(nats)}
        if "mi_joint" in wanted:
            metrics["mi_joint"] = joint_information(trains[0], samples[0])
        return metrics


def _masks(joint: JointModel) -> Metrics:
    """Each unit's share in each relation, if the decoder has masks."""
    if not isinstance(joint.relations, DynamicComparator):
        return {}
    metrics = {}
    for relation, mask in zip(joint.decoded_relations, joint.relations.masks().tolist(), strict=True):
        for unit, share in enumerate(mask):
            metrics[f"mask/{metric_part(relation)}/dim{unit}"] = share
    return metrics


def _probe_scores(subject: EvaluationContext, replica: int, split: str) -> Metrics:
    """The predictor's scores and, unless only some metrics are wanted, those of its references."""
    if not any(map(subject.wants, probe_metrics(subject.dataset))):
        return {}
    predictions = subject.predictions(replica, split)
    metrics = score(predictions, subject.dataset, split)
    if metrics and subject.wanted is None:
        metrics |= probing.beside_references(subject.config, subject.dataset, split, predictions)
    return metrics


EVALUATION = Latents()
