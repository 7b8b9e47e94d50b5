"""The table of `relvae check-gpu`, and then replicas against one eager model. It needs neither Ray nor MLflow."""

from collections.abc import Iterator

import torch

from benchmarks.baseline import EagerTrainer, from_memory
from benchmarks.timing import Row, milliseconds
from relvae.config import RunConfig
from relvae.engine.hardware import arithmetic
from relvae.ingest.loading import load_dataset
from relvae.runs.gpu_check import check_gpu
from relvae.runs.run import Run

REPLICAS = 32
CUDA = torch.device("cuda")


def replicas() -> Iterator[Row]:
    what = f"on a GPU: model-steps a second with {REPLICAS} replicas, against one eager model"
    if not torch.cuda.is_available():
        yield Row(what, "30×", "not measured", "no GPU")
        return
    # The embedded digits at MNIST's size: a step's time depends on the shapes alone, and nothing is downloaded.
    config = RunConfig.parse({"image_size": 28, "steps": 1_000_000, "replicas": REPLICAS})
    dataset = load_dataset(config)
    with arithmetic(1):
        eager = EagerTrainer(config, dataset, from_memory(config, dataset, CUDA), CUDA)
        learner = Run(config, dataset, CUDA).learner

        def deterministic_steps() -> None:
            with arithmetic(1, config.precision, CUDA):
                learner.train(learner.step + 10)

        def eager_steps() -> None:
            for _ in range(10):
                eager.step()

        steps = {"eager": eager_steps, "relvae": deterministic_steps}
        ms = milliseconds(steps, 20, on_gpu=True)
    detail = f"ten steps take {ms['relvae']:.1f} ms for all, against {ms['eager']:.1f} for one"
    yield Row(what, "30×", f"{REPLICAS * ms['eager'] / ms['relvae']:.0f}×", detail)


if __name__ == "__main__":
    if torch.cuda.is_available():
        check_gpu(CUDA)
    print(*replicas(), sep="\n")
