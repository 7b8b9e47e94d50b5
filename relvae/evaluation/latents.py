"""How much the codes say about the label and each factor, and in which units."""

import warnings

import numpy as np
from scipy.stats import entropy
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from relvae.config import RunConfig
from relvae.data.datasets import Dataset, Factor, Split
from relvae.evaluation import disentanglement
from relvae.evaluation.base import Evaluation, EvaluationContext, Findings
from relvae.evaluation.disentanglement import POINTS, Sample
from relvae.metrics import Metrics, metric_part, on_split
from relvae.models.decoders import DynamicComparator
from relvae.relations import FactorKind

ACTIVE_VARIANCE = 0.01


def fit_probe(train: Sample) -> Pipeline:
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")  # One label a class is a fair budget.
        probe = make_pipeline(StandardScaler(), Ridge() if train.continuous else LogisticRegression(max_iter=200))
        return probe.fit(*train.head()[:2])


def joint_information(train: Sample, sample: Sample) -> float:
    """A lower bound on what the active units together say of the class, in nats: its entropy less a probe's loss.

    A collapsed unit adds nothing to it, and nor does one that repeats another.
    """
    active = train.codes.var(axis=0) > ACTIVE_VARIANCE
    known = np.isin(sample.values, train.head().values)
    if not active.any() or not known.any():
        return 0.0
    probe, labels = fit_probe(Sample(train.codes[:, active], train.values)), sample.values[known]
    said = probe.predict_proba(sample.codes[known][:, active].astype(np.float64))
    loss = log_loss(labels, said, labels=probe.classes_)
    return max(0.0, float(entropy(np.bincount(labels.astype(int))) - loss))


def _targets(dataset: Dataset) -> list[Factor | None]:
    """The label, as None, and the factors, if they vary in each split."""

    def varies(values: np.ndarray) -> bool:
        return len(np.unique(values[~np.isnan(values)][:POINTS])) > 1

    splits = dataset.splits.values()
    return [target for target in (None, *dataset.factors) if all(varies(split.values(target)) for split in splits)]


def _probe_metric(target: Factor | None) -> str:
    if target is None:
        return "probe_accuracy"
    return f"{'probe_r2' if target.kind is FactorKind.CONTINUOUS else 'probe_accuracy'}/{metric_part(target.name)}"


def _sample(codes: np.ndarray, split: Split, target: Factor | None) -> Sample:
    known = ~np.isnan(values := split.values(target))
    return Sample(codes[known], values[known], target is not None and target.kind is FactorKind.CONTINUOUS)


class Latents(Evaluation):
    def gives(self, config: RunConfig, dataset: Dataset) -> list[str]:
        targets = _targets(dataset)
        given = {"mig": targets, "dci": len(targets) > 1, "sap": any(targets)}
        given |= dict.fromkeys(("mi_total", "mi_joint"), None in targets)
        return [*map(_probe_metric, targets), *(name for name, holds in given.items() if holds), "active_units"]

    def score(self, subject: EvaluationContext) -> Findings:
        scores: list[Metrics] = [{} for _ in subject.joints]
        for replica, (joint, own) in enumerate(zip(subject.joints, scores, strict=True)):
            codes = {name: subject.coded(name).codes[replica].cpu().numpy() for name in ("train", *subject.splits)}
            own |= self._score_codes(subject, codes)
            if isinstance(joint.relations, DynamicComparator):
                for relation, mask in zip(subject.config.context, joint.relations.masks().tolist(), strict=True):
                    own |= {f"val/mask/{metric_part(relation)}/dim{unit}": share for unit, share in enumerate(mask)}
        return Findings(scores)

    def _score_codes(self, subject: EvaluationContext, codes: dict[str, np.ndarray]) -> Metrics:
        targets, given = _targets(subject.dataset), self.gives(subject.config, subject.dataset)
        samples = {
            name: [_sample(own, subject.dataset.splits[name], t) for t in targets] for name, own in codes.items()
        }
        probes = list(map(fit_probe, samples["train"]))
        scores: Metrics = {}
        for split in subject.splits:
            found = {
                _probe_metric(target): float(probe.score(sample.codes.astype(np.float64), sample.values))
                for target, probe, sample in zip(targets, probes, samples[split], strict=True)
            }
            if "mig" in given:
                found["mig"] = disentanglement.mig(samples[split])
            if "dci" in given and subject.wants("dci"):
                found["dci"] = disentanglement.dci(samples[split])
            if "sap" in given and subject.wants("sap"):
                found["sap"] = disentanglement.sap(samples["train"], samples[split])
            found["active_units"] = float((codes[split].var(axis=0) > ACTIVE_VARIANCE).sum())
            if "mi_total" in given:
                nats = disentanglement.information(samples[split][0])
                found |= {"mi_total": float(nats.sum())} | {f"mi/dim{unit}": float(n) for unit, n in enumerate(nats)}
            if "mi_joint" in given and subject.wants("mi_joint"):
                found["mi_joint"] = joint_information(samples["train"][0], samples[split][0])
            scores |= on_split(split, found)
        return scores


EVALUATION = Latents()
