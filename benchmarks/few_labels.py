"""What labels buy on MNIST: `best-few-labels`, the same model without relations, and its encoder as a classifier."""

from collections.abc import Iterator

import joblib
import torch
from torch import nn

import search_spaces
from benchmarks.timing import Row
from relvae.config import RunConfig
from relvae.config.files import parse_config, read_document
from relvae.data.loading import load_dataset
from relvae.engine.hardware import arithmetic
from relvae.engine.randomness import seeded, stream
from relvae.evaluation import scoring
from relvae.evaluation.base import EvaluationContext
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
        return scoring.score(EvaluationContext(config, load_dataset(config), run.joints, ["test"])).scores[0][
            "test/probe_accuracy"
        ]


def _trained(config: RunConfig) -> Run:
    run = Run(config, load_dataset(config), CPU)
    run.train(config.steps)
    return run


def ours(seed: int, budget: int | None) -> float:
    return _probed(_trained(config := _best(seed, budget)), config)


def unsupervised(seed: int) -> list[float]:
    """For each budget. Only the probe sees labels, so one model serves them all."""
    run = _trained(_best(seed, None).replace({"context": [], "compile": "never"}))
    return [_probed(run, run.config.replace({"label_budget": budget})) for budget in BUDGETS]


def classifier(seed: int, budget: int | None) -> float:
    """On the labelled images alone, with the same warps, steps and rates, so that it lacks only the unlabelled ones."""
    config = _best(seed, budget)
    train, test = (load_dataset(config).splits[name] for name in ("train", "test"))
    images, labels = (torch.tensor(values[train.labels >= 0]) for values in (train.images, train.labels))
    with seeded(seed, "classifier"):
        model, head = JointModel(config, images.shape[1:]), nn.Linear(config.latent_size, int(labels.max()) + 1)
    if model.centring is not None:
        model.centring.fit(train.inputs)
    optimiser = torch.optim.Adam([*model.vae.encoder.parameters(), *head.parameters()], config.learning_rate)
    schedule, random = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, config.steps), stream(seed, "classifier")
    with arithmetic(1):
        for _ in range(config.steps):
            batch = torch.randint(len(labels), (config.batch_size,), generator=random)
            views = warp(images[batch] / 255, draw_warps(config, 1, len(batch), 1, random)[0])
            optimiser.zero_grad()
            nn.functional.cross_entropy(head(model.posterior(views)[0]), labels[batch]).backward()
            optimiser.step()
            schedule.step()
        said = head(posterior_means(model, test.inputs)).argmax(dim=1)
    return float((said.numpy() == test.labels).mean())


def curve() -> Iterator[Row]:
    with joblib.Parallel(-1) as parallel:
        empty = zip(*parallel(joblib.delayed(unsupervised)(seed) for seed in SEEDS), strict=True)
        for budget, without in zip(BUDGETS, empty, strict=True):
            scores = parallel(joblib.delayed(kind)(seed, budget) for kind in (ours, classifier) for seed in SEEDS)
            best, plain = estimate(scores[: len(SEEDS)]), estimate(scores[len(SEEDS) :])
            detail = f"as a classifier {plain}; without relations {estimate(without)}"
            yield Row(f"test accuracy with {budget or 'all'} labels", "", str(best), detail)
