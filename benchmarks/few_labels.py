"""What labels buy on MNIST: `best-few-labels`, the same model without relations, and its encoder as a classifier."""

from collections.abc import Iterator

import joblib
import torch
from torch import nn

import search_spaces
from benchmarks.timing import Row
from relvae.config import RunConfig
from relvae.config.files import parse_config, read_document
from relvae.engine.hardware import arithmetic
from relvae.engine.randomness import seeded, stream
from relvae.evaluation import scoring
from relvae.evaluation.base import EvaluationContext
from relvae.ingest.loading import load_dataset
from relvae.models.joint import JointModel
from relvae.models.trained import posterior_means
from relvae.runs.run import Run
from relvae.sampling.warps import draw_warps, warp
from sweeps.results.intervals import estimate

BUDGETS = (100, 600, 3000, None)
SEEDS = (2001, 2002, 2003)
CPU = torch.device("cpu")


def _best(seed: int, budget: int | None) -> RunConfig:
    config = parse_config(read_document(search_spaces.presets()["best-few-labels"]))
    return config.replace({"seed": seed, "label_budget": budget})


def _probed(run: Run, config: RunConfig) -> float:
    with arithmetic(1):
        context = EvaluationContext(config, load_dataset(config), run.joints, ["test"])
        return scoring.score(context).scores[0]["test/probe_accuracy"]


def _trained(config: RunConfig) -> Run:
    run = Run(config, load_dataset(config), CPU)
    run.train(config.steps)
    return run


def ours(seed: int, budget: int | None) -> float:
    config = _best(seed, budget)
    return _probed(_trained(config), config)


def unsupervised(seed: int) -> list[float]:
    """The accuracy without relations, for each budget. Only the probe sees labels, so one model serves them all."""
    run = _trained(_best(seed, None).replace({"context": [], "compile": "never"}))
    return [_probed(run, run.config.replace({"label_budget": budget})) for budget in BUDGETS]


def classifier(seed: int, budget: int | None) -> float:
    """The accuracy of the encoder as a classifier. It has the same warps, steps and rates, but no unlabelled image."""
    config = _best(seed, budget)
    splits = load_dataset(config).splits
    train = splits["train"]
    test = splits["test"]
    is_labelled = train.labels >= 0
    images = torch.tensor(train.images[is_labelled])
    labels = torch.tensor(train.labels[is_labelled])
    with seeded(seed, "classifier"):
        model = JointModel(config, images.shape[1:])
        head = nn.Linear(config.latent_size, int(labels.max()) + 1)
    if model.centring is not None:
        model.centring.fit(train.inputs)
    optimiser = torch.optim.Adam([*model.vae.encoder.parameters(), *head.parameters()], config.learning_rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, config.steps)
    random = stream(seed, "classifier")
    with arithmetic(1):
        for _ in range(config.steps):
            batch = torch.randint(len(labels), (config.batch_size,), generator=random)
            views = warp(images[batch] / 255, draw_warps(config, 1, len(batch), 1, random)[0])
            optimiser.zero_grad()
            codes, _ = model.posterior(views)
            nn.functional.cross_entropy(head(codes), labels[batch]).backward()
            optimiser.step()
            schedule.step()
        predicted = head(posterior_means(model, test.inputs)).argmax(dim=1)
    return float((predicted.numpy() == test.labels).mean())


def curve() -> Iterator[Row]:
    with joblib.Parallel(-1) as parallel:
        empty = zip(*parallel(joblib.delayed(unsupervised)(seed) for seed in SEEDS), strict=True)
        for budget, without in zip(BUDGETS, empty, strict=True):
            scores = parallel(joblib.delayed(kind)(seed, budget) for kind in (ours, classifier) for seed in SEEDS)
            best = estimate(scores[: len(SEEDS)])
            plain = estimate(scores[len(SEEDS) :])
            detail = f"as a classifier {plain}; without relations {estimate(without)}"
            yield Row(f"test accuracy with {budget or 'all'} labels", "", str(best), detail)
