"""The stock stack, as the libraries' tutorials teach it. It shares relvae's modules, triples and evaluations.

Run as a script, it is the stock sweep: a function trainable, and a Tuner per cell.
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
from relvae.data.loading import load_dataset
from relvae.evaluation import scoring
from relvae.evaluation.base import EvaluationContext
from relvae.models.joint import JointModel
from relvae.sampling.triples import allowed_pairs, draw_triples


def write_torchvision_folder(dataset: Dataset, root: Path) -> Path:
    """The training split where torchvision.datasets.MNIST expects it."""
    (raw := root / "MNIST" / "raw").mkdir(parents=True)
    for prefix, split in (("train", dataset.splits["train"]), ("t10k", dataset.splits["test"])):
        count = len(split.labels)
        images, labels = split.images.tobytes(), split.labels.astype("uint8").tobytes()
        (raw / f"{prefix}-images-idx3-ubyte").write_bytes(struct.pack(">4I", 2051, count, 28, 28) + images)
        (raw / f"{prefix}-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 2049, count) + labels)
    return root


def from_loader(root: Path, batch_size: int) -> Iterator[tuple[Tensor, Tensor]]:
    data = datasets.MNIST(str(root), transform=transforms.ToTensor())
    loader = DataLoader(data, batch_size, shuffle=True, drop_last=True)
    while True:
        yield from loader


def from_memory(dataset: Dataset, batch_size: int, device: str = "cpu") -> Iterator[tuple[Tensor, Tensor]]:
    train = dataset.splits["train"]
    images, labels = torch.tensor(train.images, device=device) / 255, torch.tensor(train.labels, device=device)
    while True:
        for indices in torch.randperm(len(labels), device=device).split(batch_size)[:-1]:
            yield images[indices], labels[indices]


class EagerTrainer:
    """`tuned` is what a user who cares about speed would add: `torch.compile` and fused Adam."""

    def __init__(
        self,
        config: RunConfig,
        dataset: Dataset,
        batches: Iterator[tuple[Tensor, Tensor]],
        device: str = "cpu",
        tuned: bool = False,
    ) -> None:
        torch.manual_seed(config.seed)
        self.config, self.batches, self.device = config, batches, device
        self.model = JointModel(config, dataset.shape).to(device)
        groups = [{"params": self.model.vae.parameters(), "lr": config.learning_rate}]
        if config.context:
            groups.append({"params": self.model.relations.parameters(), "lr": config.relation_learning_rate})
            self.allowed = allowed_pairs(config.context, 10, config.held_out).to(device)
        self.optimiser = torch.optim.Adam(groups, fused=tuned or None)
        self.loss = torch.compile(self.model, dynamic=False) if tuned else self.model
        self.schedule = torch.optim.lr_scheduler.CosineAnnealingLR(self.optimiser, config.steps)
        self.coefficients = torch.tensor([config.beta, config.lambda_, config.mask_sparsity], device=device)
        self.random = torch.Generator().manual_seed(config.seed)

    def step(self) -> Tensor:
        images, labels = next(self.batches)
        triples = []
        if self.config.context:
            triples = [part[0] for part in draw_triples(labels[None], self.allowed, 2 * len(labels), self.random)]
        noise = torch.randn(len(images), self.config.latent_size, device=self.device)
        loss = self.loss(*self.coefficients, images, noise, *triples)
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        self.schedule.step()
        return loss

    def evaluate(self, dataset: Dataset, metrics: list[str] | None = None) -> dict[str, float]:
        return scoring.score(EvaluationContext(self.config, dataset, [self.model], ["val"], metrics)).scores[0]


def stock_sweep(spec_file: Path, root: Path) -> dict[str, float]:
    """Each cell's best finished score."""
    from relvae.config.files import read_document
    from sweeps import tracking
    from sweeps.cluster import connection, slots
    from sweeps.spec.cells import parse_spec

    spec, cells = parse_spec(read_document(spec_file), "stock")
    dataset = load_dataset(cells[0].config)
    folder = write_torchvision_folder(dataset, root)
    # Only for its settings that keep Ray on loopback. Tune's own defaults are put back.
    with tracking.settings(), connection.connected(None, [Path(__file__).parent], root / "ray.log"):
        from ray import tune
        from ray.air.integrations.mlflow import MLflowLoggerCallback
        from ray.tune.schedulers import ASHAScheduler
        from ray.tune.search.optuna import OptunaSearch

        for name in [name for name in connection.SETTINGS if name.startswith("TUNE_")]:
            del os.environ[name]

        def trainable(params: dict, base: dict, rungs: list[int], dataset: Dataset) -> None:
            from benchmarks.baseline import EagerTrainer, from_loader

            config = RunConfig.parse(base | params)
            trainer = EagerTrainer(config, dataset, from_loader(folder, config.batch_size))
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
            steps, rungs = cell.config.steps, cell.rungs(spec)
            results = tune.Tuner(
                tune.with_parameters(trainable, base=cell.config.plain(), rungs=rungs, dataset=dataset),
                param_space={field: tune.loguniform(r.low, r.high) for field, r in cell.search.items()},
                tune_config=tune.TuneConfig(
                    metric=spec.objective.val,
                    mode="max",
                    num_samples=spec.trials,
                    max_concurrent_trials=slots.this_machine().cpu,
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
            best[cell.name] = max(r.metrics[spec.objective.val] for r in results if r.metrics["step"] == steps)
            best["steps"] = best.get("steps", 0) + sum(result.metrics["step"] for result in results)
        return best


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spec", type=Path)
    parser.add_argument("root", type=Path)
    arguments = parser.parse_args()
    (arguments.root / "best.json").write_text(json.dumps(stock_sweep(arguments.spec, arguments.root)))
