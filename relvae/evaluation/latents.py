"""How much the codes say about the label, and in which dimensions."""

import warnings

import numpy as np
from scipy.stats import entropy
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import mutual_info_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from relvae.evaluation.base import Evaluation, Exam, Findings
from relvae.metrics import Metric, Metrics, on_split
from relvae.models.decoders import DynamicComparator

POINTS = 10_000
BINS = 20
ACTIVE_VARIANCE = 0.01


def fit_probe(codes: np.ndarray, labels: np.ndarray) -> Pipeline:
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=200))
        return probe.fit(codes[:POINTS].astype(np.float64), labels[:POINTS])


def information(codes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each dimension's mutual information with the label, in nats, over equal-width bins."""
    columns, labels = codes[:POINTS].astype(np.float64).T, labels[:POINTS]
    binned = (((column - column.min()) * (BINS / (np.ptp(column) or 1))).astype(int) for column in columns)
    return np.array([mutual_info_score(labels, bins.clip(max=BINS - 1)) for bins in binned])


def score_latents(probe: Pipeline, codes: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    nats = information(codes, labels)
    first, second = [*sorted(nats, reverse=True), 0.0][:2]
    return {
        "probe_accuracy": float(probe.score(codes.astype(np.float64), labels)),
        "mig": float((first - second) / entropy(np.bincount(labels[:POINTS]))),
        "mi_total": float(nats.sum()),
        "active_units": float((codes.var(axis=0) > ACTIVE_VARIANCE).sum()),
        **{f"mi/dim{dimension}": float(value) for dimension, value in enumerate(nats)},
    }


class Latents(Evaluation):
    metrics = {"probe_accuracy": Metric(), "mig": Metric(), "mi_total": Metric(), "active_units": Metric()}

    def score(self, exam: Exam) -> Findings:
        scores: list[Metrics] = [{} for _ in exam.joints]
        for replica, (joint, own) in enumerate(zip(exam.joints, scores, strict=True)):
            arrays = {
                name: (exam.coded(name).codes[replica].cpu().numpy(), exam.dataset.splits[name].labels)
                for name in ("train", *exam.splits)
            }
            probe = fit_probe(*arrays["train"])
            for split in exam.splits:
                own |= on_split(split, score_latents(probe, *arrays[split]))
            if isinstance(joint.relations, DynamicComparator):
                for relation, mask in zip(exam.config.context, joint.relations.masks().tolist(), strict=True):
                    name = relation.replace(":", ".")
                    own |= {f"val/mask/{name}/dim{index}": value for index, value in enumerate(mask)}
        return Findings(scores)


EVALUATION = Latents()
