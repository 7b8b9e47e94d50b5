"""The stock stack, as the libraries' tutorials teach it. It shares relvae's modules, triples and evaluations.

Run as a script, it is the stock sweep: the tuned step in a function trainable, and a Tuner per cell.
"""

import argparse
import json
import os
import struct
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

from relvae.config import RunConfig
from relvae.data.datasets import Dataset
from relvae.evaluation import scoring
from relvae.evaluation.base import EvaluationContext
from relvae.ingest.loading import load_dataset
from relvae.models.joint import Coefficients, JointModel
from relvae.sampling.batch import Batch, Triples
from relvae.sampling.triples import allowed_pairs, block_steps, draw_triples
from relvae.training import coefficients

CPU = torch.device("cpu")
Steps = Iterator[tuple[Tensor, Triples | None]]  # Each step's images and triples.


def write_torchvision_folder(dataset: Dataset, root: Path) -> Path:
    """The training split where torchvision.datasets.MNIST expects it."""
    raw = root / "MNIST" / "raw"
    raw.mkdir(parents=True)
    for prefix, split in (("train", dataset.splits["train"]), ("t10k", dataset.splits["test"])):
        count = len(split.labels)
        images = split.images.tobytes()
        labels = split.labels.astype("uint8").tobytes()
        (raw / f"{prefix}-images-idx3-ubyte").write_bytes(struct.pack(">4I", 2051, count, 28, 28) + images)
        (raw / f"{prefix}-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 2049, count) + labels)
    return root


def _triples(config: RunConfig, labels: Tensor) -> list[Triples | None]:
    """Those of each batch of `labels` (steps, batch), drawn at once."""
    if not config.context:
        return [None] * len(labels)
    allowed = allowed_pairs(config.relations, 10, config.held_out).to(labels.device)
    block = draw_triples(labels, allowed, config.triples_per_image * labels.shape[1], torch.default_generator)
    return [Triples(*parts) for parts in zip(*block, strict=True)]


def from_loader(config: RunConfig, root: Path) -> Steps:
    """The tutorial's way: a `DataLoader`, and triples drawn at each step."""
    data = datasets.MNIST(str(root), transform=transforms.ToTensor())
    loader = DataLoader(data, config.batch_size, shuffle=True, drop_last=True)
    while True:
        for images, labels in loader:
            yield images, _triples(config, labels[None])[0]


def from_memory(config: RunConfig, dataset: Dataset, device: torch.device = CPU) -> Steps:
    """The tuned way: the images on the device, and triples drawn for as many steps at once as relvae draws them."""
    train = dataset.splits["train"]
    size = config.batch_size
    images = torch.tensor(train.images, device=device) / 255
    labels = torch.tensor(train.labels, device=device)
    while True:
        order = torch.randperm(len(labels), device=device)
        epoch = order[: len(labels) // size * size].view(-1, size)
        for block in epoch.split(block_steps(size)):
            for indices, triples in zip(block, _triples(config, labels[block]), strict=True):
                yield images.index_select(0, indices), triples


def _loss(model: JointModel, images: Tensor, batch: Batch, weights: Coefficients) -> Tensor:
    return model.terms(images, batch, weights)["loss"]


class EagerTrainer:
    """A plain training loop. `tuned` adds what a user who cares about speed would: `torch.compile` and fused Adam."""

    def __init__(
        self, config: RunConfig, dataset: Dataset, steps: Steps, device: torch.device = CPU, tuned: bool = False
    ) -> None:
        torch.manual_seed(config.seed)
        self.config = config
        self.steps = steps
        self.device = device
        self.model = JointModel(config, dataset.shape)
        if self.model.centring is not None:
            self.model.centring.fit(dataset.splits["train"].inputs)
        self.model.to(device)
        groups = [{"params": self.model.vae.parameters(), "lr": config.learning_rate}]
        if config.context:
            groups.append({"params": self.model.relations.parameters(), "lr": config.relation_learning_rate})
        self.optimiser = torch.optim.Adam(groups, fused=tuned or None)
        self.loss = torch.compile(_loss, dynamic=False) if tuned else _loss
        self.schedule = torch.optim.lr_scheduler.CosineAnnealingLR(self.optimiser, config.steps)
        self.coefficients = coefficients(config, device)

    def step(self) -> Tensor:
        images, triples = next(self.steps)
        noise = torch.randn(len(images), self.config.latent_size, device=self.device)
        loss = self.loss(self.model, images, Batch(torch.empty(0), noise, triples), self.coefficients)
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        self.schedule.step()
        return loss

    def evaluate(self, dataset: Dataset, metrics: list[str] | None = None) -> dict[str, float]:
        context = EvaluationContext(self.config, dataset, [self.model], ["val"], metrics)
        return scoring.score(context).scores[0]


def stock_sweep(spec_file: Path, root: Path) -> dict[str, float]:
    """Each cell's best finished score."""
    from relvae.config.files import read_document
    from sweeps import tracking
    from sweeps.cluster import connection, slots
    from sweeps.spec.cells import parse_spec

    spec, cells = parse_spec(read_document(spec_file), "stock")
    dataset = load_dataset(cells[0].config)
    # Only for its settings that keep Ray on loopback. Tune's own defaults are put back.
    with tracking.settings(), connection.connected(None, [Path(__file__).parent], root / "ray.log"):
        from ray import tune
        from ray.air.integrations.mlflow import MLflowLoggerCallback
        from ray.tune.schedulers import ASHAScheduler
        from ray.tune.search.optuna import OptunaSearch

        for name in [name for name in connection.SETTINGS if name.startswith("TUNE_")]:
            del os.environ[name]

        def trainable(params: dict, base: dict, rungs: list[int], dataset: Dataset) -> None:
            from benchmarks.baseline import EagerTrainer, from_memory

            config = RunConfig.parse(base | params)
            trainer = EagerTrainer(config, dataset, from_memory(config, dataset), tuned=True)
            for step in range(1, config.steps + 1):
                loss = trainer.step()
                if step in rungs:
                    tune.report({"step": step, "loss": loss.item(), **trainer.evaluate(dataset, ["zero_shot_f1"])})
            metrics = {"step": step, "loss": loss.item(), **trainer.evaluate(dataset)}
            with tempfile.TemporaryDirectory() as scratch:
                torch.save(trainer.model.state_dict(), f"{scratch}/model.pt")
                tune.report(metrics, checkpoint=tune.Checkpoint.from_directory(scratch))

        best = {}
        for cell in cells:
            steps = cell.config.steps
            rungs = cell.rungs(spec)
            results = tune.Tuner(
                tune.with_parameters(trainable, base=cell.config.plain(), rungs=rungs, dataset=dataset),
                param_space={field: tune.loguniform(r.low, r.high) for field, r in cell.search.items()},
                tune_config=tune.TuneConfig(
                    metric=spec.objective.val,
                    mode="max",
                    num_samples=spec.trials,
                    max_concurrent_trials=slots.this_machine().cpu,
                    reuse_actors=True,  # So that a worker compiles once a cell.
                    search_alg=OptunaSearch(seed=0),
                    scheduler=ASHAScheduler(
                        time_attr="step",
                        max_t=steps,
                        grace_period=rungs[0],
                        reduction_factor=spec.asha.reduction_factor,
                    ),
                ),
                run_config=tune.RunConfig(
                    name=cell.slug,
                    storage_path=str(root),
                    verbose=0,
                    callbacks=[
                        MLflowLoggerCallback(f"sqlite:///{root}/mlflow.db", experiment_name="stock", save_artifact=True)
                    ],
                ),
            ).fit()
            finished = [result.metrics for result in results if result.metrics["step"] == steps]
            best[cell.name] = max(metrics[spec.objective.val] for metrics in finished)
            best["steps"] = best.get("steps", 0) + sum(result.metrics["step"] for result in results)
        return best


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spec", type=Path)
    parser.add_argument("root", type=Path)
    arguments = parser.parse_args()
    (arguments.root / "best.json").write_text(json.dumps(stock_sweep(arguments.spec, arguments.root)))
