"""Replicas on a GPU. It needs neither Ray nor MLflow."""

from collections.abc import Iterator

import torch

from benchmarks.baseline import EagerTrainer, from_memory
from benchmarks.timing import Row, milliseconds
from relvae.config import RunConfig
from relvae.data.loading import load_dataset
from relvae.engine.hardware import arithmetic
from relvae.runs.run import Run

REPLICAS = 32


def replicas() -> Iterator[Row]:
    what = f"on a GPU: model-steps a second with {REPLICAS} replicas, against one eager model"
    if not torch.cuda.is_available():
        yield Row(what, "30×", "not measured", "no GPU")
        return
    # The embedded digits at MNIST's size: a step's time depends on the shapes alone, and nothing is downloaded.
    config = RunConfig.parse({"image_size": 28, "steps": 1_000_000, "replicas": REPLICAS})
    dataset = load_dataset(config)
    with arithmetic(1):
        eager = EagerTrainer(config, dataset, from_memory(dataset, 64, "cuda"), "cuda")
        learner = Run(config, dataset, torch.device("cuda")).learner
        steps = {"eager": eager.step, "relvae": lambda: learner.train(learner.step + 1)}
        ms = milliseconds(steps, 200, wait=torch.cuda.synchronize)
    detail = f"{ms['relvae']:.2f} ms for all against {ms['eager']:.2f} for one, on {torch.cuda.get_device_name()}"
    yield Row(what, "30×", f"{REPLICAS * ms['eager'] / ms['relvae']:.0f}×", detail)


if __name__ == "__main__":
    print(*replicas(), sep="\n")
