"""One training step on one core: MNIST, batch 64, three relations."""

import statistics
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import relu
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.baseline import EagerTrainer, from_loader, from_memory, write_torchvision_folder
from benchmarks.timing import Row, milliseconds
from relvae.config import RunConfig
from relvae.data.datasets import Dataset
from relvae.engine.hardware import arithmetic, cpu_has_bf16
from relvae.engine.kernels import onednn_product
from relvae.engine.learner import Learner
from relvae.engine.modes import new_learner
from relvae.evaluation.base import Coded
from relvae.evaluation.inductive import BATCH_SIZE, PuzzleLoss, reasoner_task
from relvae.ingest.loading import load_dataset
from relvae.ingest.sources.npz import given_arrays
from relvae.models.reasoners import WReN
from relvae.runs.run import Run
from relvae.sampling.by_label import ImagesByLabel
from relvae.sampling.puzzles import draw_puzzles
from relvae.training import measure_losses
from sweeps.results.intervals import estimate

CONFIG = RunConfig.parse({"dataset": "mnist", "steps": 1_000_000, "beta": 4})
CPU = torch.device("cpu")


def one_step(learner: Learner) -> Callable[[], None]:
    return lambda: learner.train(learner.step + 1)


def _steps(config: RunConfig, dataset: Dataset) -> dict[str, Callable[[], object]]:
    return {
        "tuned": EagerTrainer(config, dataset, from_memory(config, dataset), tuned=True).step,
        "uncompiled": one_step(Run(config.replace({"compile": "never"}), dataset, CPU).learner),
        "relvae": one_step(Run(config.replace({"compile": "always"}), dataset, CPU).learner),
    }


def _against_tuned(what: str, target: str, ms: dict[str, float]) -> Row:
    detail = f"{ms['relvae']:.2f} ms against {ms['tuned']:.2f}; {ms['uncompiled']:.2f} uncompiled"
    return Row(f"{what}, one core, against tuned PyTorch", target, f"{ms['tuned'] / ms['relvae']:.2f}×", detail)


def mlp() -> Iterator[Row]:
    dataset = load_dataset(CONFIG)
    square = torch.randn(512, 512)
    with arithmetic(1), tempfile.TemporaryDirectory() as scratch:
        tutorial = EagerTrainer(CONFIG, dataset, from_loader(CONFIG, write_torchvision_folder(dataset, Path(scratch))))
        products = {"blas": lambda: square @ square, "onednn": lambda: onednn_product(square, square)}
        ms = milliseconds(_steps(CONFIG, dataset) | {"tutorial": tutorial.step} | products, 100)
        with FlopCounterMode(display=False) as counter:
            tutorial.step()
    yield _against_tuned("an `mlp` step", "", ms)
    ours = ms["relvae"]
    rate = 2 * len(square) ** 3 / min(ms[name] for name in products)
    yield Row("the same against the tutorial", "4×", f"{ms['tutorial'] / ours:.1f}×", f"{ms['tutorial']:.2f} ms")
    floor = counter.get_total_flops() / rate
    detail = f"{floor:.2f} ms at {rate / 1e6:.0f} GFLOP/s"
    yield Row("the same as a share of the matmul floor", "50%", f"{floor / ours:.0%}", detail)


def conv() -> Iterator[Row]:
    """MNIST in three channels at 64×64, since a step's time depends on the shapes alone."""
    config = CONFIG.replace({"architecture": "conv", "image_size": 64, "dataset": "digits"})
    some = load_dataset(CONFIG).splits["val"]
    dataset = load_dataset(config, given_arrays(some.images[:3000].repeat(3, axis=1), some.labels[:3000], None))
    assert dataset.shape == (3, 64, 64)
    with arithmetic(1):
        yield _against_tuned("a `conv` step on 64×64 colour images", "", milliseconds(_steps(config, dataset), 6))
        if cpu_has_bf16():
            lower = config.replace({"precision": "bf16"})
            yield _against_tuned("the same with both sides in bf16", "", milliseconds(_steps(lower, dataset), 6))


class PlainWReN(WReN):
    """The same function and weights, with all 81 pairs scored for each candidate."""

    def forward(self, panel: Tensor, candidates: Tensor) -> Tensor:
        tiles = self.tag(panel, candidates)
        grids = torch.cat([tiles[:, None, :8].expand(-1, 6, -1, -1), tiles[:, 8:, None]], dim=2)
        pairs = torch.cat(torch.broadcast_tensors(grids[:, :, :, None], grids[:, :, None]), dim=4)
        weight = torch.cat([self.first.weight, self.second.weight], dim=1)
        hidden = relu(self.pair(relu(torch.nn.functional.linear(pairs, weight, self.first.bias))))
        return self.score(hidden.sum(dim=(2, 3))).squeeze(2)


def wren() -> Iterator[Row]:
    codes = torch.randn(1, 50_000, 10)
    labels = torch.arange(50_000) % 10
    plain = PuzzleLoss(PlainWReN(10))
    optimiser = torch.optim.Adam(plain.parameters())
    puzzles = draw_puzzles(BATCH_SIZE, ImagesByLabel(labels), torch.Generator())

    def plain_step() -> None:
        optimiser.zero_grad()
        plain(codes[0], *puzzles).backward()
        optimiser.step()

    with arithmetic(1):
        ours = new_learner(reasoner_task(WReN, Coded(codes, labels), [0], 1_000_000), "never")
        ms = milliseconds({"plain": plain_step, "relvae": one_step(ours)}, 50)
    what = "`wren` step against the plain form that scores all 81 pairs for each candidate"
    yield Row(what, "2.5×", f"{ms['plain'] / ms['relvae']:.1f}×", f"{ms['relvae']:.2f} ms against {ms['plain']:.2f}")


def parity(seeds: int = 4, steps: int = 2000) -> Iterator[Row]:
    """Both sides learn the same. The loss is the mean over 100 training batches at the end."""
    dataset = load_dataset(CONFIG)
    scores: dict[str, dict[str, list[float]]] = {name: {"baseline": [], "relvae": []} for name in ("loss", "F1")}
    with arithmetic(1), tempfile.TemporaryDirectory() as scratch:
        folder = write_torchvision_folder(dataset, Path(scratch))
        for seed in range(seeds):
            config = CONFIG.replace({"steps": steps, "seed": seed, "compile": "always"})
            baseline = EagerTrainer(config, dataset, from_loader(config, folder))
            ours = Run(config, dataset, CPU)
            losses = [baseline.step().item() for _ in range(steps)]
            ours.train(steps)
            scores["loss"]["baseline"].append(statistics.fmean(losses[-100:]))
            scores["loss"]["relvae"].append(measure_losses(ours.joints, ours.batches, 100)[0]["loss"])
            scores["F1"]["baseline"].append(baseline.evaluate(dataset, ["zero_shot_f1"])["val/zero_shot_f1"])
            scores["F1"]["relvae"].append(ours.evaluate(["zero_shot_f1"])["val/zero_shot_f1"])
    for name, sides in scores.items():
        detail = f"baseline {estimate(sides['baseline'])}; {seeds} seeds, {steps:,} steps, 95% intervals"
        yield Row(f"{name}, against the tutorial baseline", "the same", str(estimate(sides["relvae"])), detail)
