"""The evaluations that a config asks for, applied to its trained replicas."""

import statistics
from collections.abc import Collection, Sequence
from functools import partial

import torch

from relvae.data.datasets import Dataset
from relvae.evaluation import Coded, inductive, latents, transductive
from relvae.metrics import METRICS, REASONER_METRICS
from relvae.models.decoders import DynamicComparator
from relvae.models.joint import build_decoder
from relvae.models.reasoners import REASONERS
from relvae.trained import TrainedModel
from relvae.training import on_device, withheld_labels

Metrics = dict[str, float]


class Diverged(ArithmeticError):
    """Training reached a value that is not finite."""


class Scorer:
    """Encodes each split once. `scores` collects each replica's metrics."""

    def __init__(self, models: Sequence[TrainedModel], dataset: Dataset, splits: Sequence[str]) -> None:
        self.models, self.dataset, self.splits = models, dataset, splits
        self.config, self.device = models[0].config, models[0].device
        self.scores: list[Metrics] = [{} for _ in models]
        self.example: inductive.Example | None = None
        self._coded: dict[str, Coded] = {}

    @torch.no_grad()
    def coded(self, name: str) -> Coded:
        if name not in self._coded:
            split = self.dataset.splits[name]
            images = on_device(split.images, self.device)
            codes = torch.stack([model.means(images) for model in self.models])
            if not codes.square().isfinite().all():
                raise Diverged("the codes are not finite")
            self._coded[name] = Coded(codes, on_device(split.labels, self.device))
        return self._coded[name]

    def evaluate(self, evaluations: Collection[str], reasoners: Collection[str]) -> None:
        if "transductive" in evaluations:
            self._transductive()
        if "inductive" in evaluations:
            self._inductive(reasoners)
        if "latents" in evaluations:
            self._latents()

    def _transductive(self) -> None:
        config, dataset = self.config, self.dataset
        seen = sorted(set(range(len(dataset.classes))).difference(withheld_labels(config, dataset)))
        if config.fits_baseline:
            build = partial(build_decoder, config, 1, shared=False)
            steps, rate = config.baseline_steps, config.relation_learning_rate
            fitted = transductive.fit_equality(build, self.coded("train"), seen, config.seeds, steps, rate)
            for model, decoder in zip(self.models, fitted, strict=True):
                model.baseline = decoder
        for split in self.splits:
            strict = split == "val" and config.selection_held_out
            unseen = dataset.labels_of(config.selection_held_out if strict else config.held_out)
            codes, labels = self.coded(split)
            for model, own_codes, scores in zip(self.models, codes, self.scores, strict=True):
                score = partial(transductive.score_equality, partial(model.relation_logits, "Eq"), own_codes, labels)
                scores.update({f"{split}/zero_shot_{name}": value for name, value in score(unseen).items()})
                scores[f"{split}/seen_f1"] = score(seen)["f1"]

    def _inductive(self, reasoners: Collection[str]) -> None:
        coded = {name: self.coded(name) for name in ("train", *self.splits)}
        for name in reasoners:
            steps = self.config.rows_steps if name == "rows" else self.config.wren_steps
            results, example = inductive.score_puzzles(REASONERS[name], coded, self.config.seeds, steps)
            self.example = self.example or example
            for scores, result in zip(self.scores, results, strict=True):
                scores.update({f"{split}/{REASONER_METRICS[name]}": value for split, value in result.items()})

    def _latents(self) -> None:
        for replica, (model, scores) in enumerate(zip(self.models, self.scores, strict=True)):
            arrays = {
                name: (self.coded(name).codes[replica].cpu().numpy(), self.dataset.splits[name].labels)
                for name in ("train", *self.splits)
            }
            probe = latents.fit_probe(*arrays["train"])
            for split in self.splits:
                result = latents.score_latents(probe, *arrays[split])
                scores.update({f"{split}/{name}": value for name, value in result.items()})
            if isinstance(model.joint.relations, DynamicComparator):
                for relation, mask in zip(self.config.context, model.joint.relations.masks().tolist(), strict=True):
                    name = relation.replace(":", ".")
                    scores.update({f"val/mask/{name}/dim{index}": value for index, value in enumerate(mask)})


def summarise(scores: Sequence[Metrics]) -> Metrics:
    """One replica's metrics as they are. Of several, the mean, the spread, and each one's own values."""
    if len(scores) == 1:
        return dict(scores[0])
    summary = {}
    for name in scores[0]:
        # Dimension 3 of one replica has nothing to do with dimension 3 of another.
        if name.partition("/")[2] in METRICS:
            values = [score[name] for score in scores]
            summary[name], summary[f"{name}_std"] = statistics.fmean(values), statistics.stdev(values)
    for replica, score in enumerate(scores):
        summary.update({f"replica{replica}/{name}": value for name, value in score.items()})
    return summary
