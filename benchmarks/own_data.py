"""Data as researchers have it, made from MNIST: what is learned from pairs and from few labels, and loading's cost."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas
from PIL import Image

import relvae
from benchmarks.timing import Row
from relvae.config import RunConfig
from relvae.data.datasets import Split
from relvae.ingest.loading import load_dataset

SEEDS = (0, 1, 2)
CONFIG = {
    "architecture": "conv-mlp",
    "initial_log_variance": -6,
    "shift": 2,
    "lambda": 1000,
    "learning_rate": 2e-3,
    "steps": 4000,
    "evaluations": ["relations"],
}
LOAD = """
import sys, time
import psutil
from relvae.config import RunConfig
from relvae.ingest.loading import load_dataset
before, began = psutil.Process().memory_info().rss, time.monotonic()
dataset = load_dataset(RunConfig(dataset=sys.argv[1]))
dataset.hash
peak = next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM")) * 1024
print(time.monotonic() - began, peak - before)
"""


def mnist(split: str = "train") -> Split:
    return load_dataset(RunConfig(dataset="mnist")).splits[split]


def write_judged(folder: Path) -> dict[str, object]:
    """4,000 images without labels, and 12,000 random pairs of them. Equal digits are a tie."""
    source = mnist()
    random = np.random.default_rng(0)
    left = random.integers(4000, size=12_000)
    right = (left + random.integers(1, 4000, size=12_000)) % 4000
    a = source.labels[left]
    b = source.labels[right]
    winner = np.where(a == b, "tie", np.where(a > b, left, right).astype(str))
    pandas.DataFrame({"left": left, "right": right, "winner": winner}).to_csv(folder / "pairs.csv", index=False)
    np.savez(folder / "judged.npz", images=source.images[:4000])
    return CONFIG | {"dataset": folder / "judged.npz", "pairs": "pairs.csv"}


def judged() -> Iterator[Row]:
    new = mnist("test")
    judged_scores = []
    new_scores = []
    a, b = np.random.default_rng(0).integers(len(new.labels), size=(2, 20_000))
    differ = new.labels[a] != new.labels[b]
    a = a[differ]
    b = b[differ]
    is_greater = new.labels[a] > new.labels[b]
    with tempfile.TemporaryDirectory() as scratch:
        config = write_judged(Path(scratch))
        for seed in SEEDS:
            model = relvae.train(config | {"seed": seed}, progress=False)
            forward = model.relate("Gr", new.images[a], new.images[b])
            backward = model.relate("Gr", new.images[b], new.images[a])
            judged_scores.append(model.metrics["test/relation_accuracy/Gr"])
            new_scores.append(((forward > backward).numpy() == is_greater).mean())
    yield Row("`Gr` from 12,000 judged pairs of 4,000 images", "0.90", listed(judged_scores), "the test split's pairs")
    yield Row("the same on pairs of two new images", "0.90", listed(new_scores), "MNIST's test images")


def write_rotated(folder: Path) -> dict[str, object]:
    """3,000 subjects, each a digit seen at four angles within ±45°. A tenth of the rows have their label."""
    source = mnist()
    random = np.random.default_rng(0)
    rows = []
    for subject in range(3000):
        for view in range(4):
            angle = round(random.uniform(-45, 45), 1)
            name = f"{subject}-{view}.png"
            Image.fromarray(source.images[subject, 0]).rotate(angle, Image.Resampling.BILINEAR).save(folder / name)
            label = source.labels[subject] if random.random() < 0.1 else ""
            rows.append((name, label, angle, subject))
    pandas.DataFrame(rows, columns=["file", "label", "angle", "subject"]).to_csv(folder / "table.csv", index=False)
    fields = {"factors": ["angle"], "group": "subject", "context": ["Eq", "Gr", "Gr.angle"]}
    return CONFIG | {"dataset": folder / "table.csv", "held_out": [], "triples_per_image": 8} | fields


def rotated() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        config = write_rotated(Path(scratch))
        runs = [relvae.train(config | {"seed": seed}, progress=False).metrics for seed in SEEDS]
    for relation, target in (("Gr", "0.80"), ("Gr.angle", "0.85")):
        scores = [metrics[f"test/relation_accuracy/{relation}"] for metrics in runs]
        yield Row(f"`{relation}` on rotated digits, a tenth labelled", target, listed(scores), "unseen subjects")


def listed(scores: list[float]) -> str:
    return ", ".join(f"{score:.3f}" for score in scores)


def loading() -> Iterator[Row]:
    """The cost of loading each kind of source in a new process. The memory is its peak, less the libraries'."""
    source = mnist()
    for count in (60_000, 600_000):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            rows = np.arange(count) % len(source.labels)
            images = source.images[rows, 0]
            labels = source.labels[rows]
            images[:, 0, 0] = np.arange(count) // len(source.labels)  # No image is a copy of another.
            np.savez(folder / "floats.npz", images=images / np.float32(255), labels=labels)
            names = [f"{label}/{index}.png" for index, label in enumerate(labels)]
            for name, image in zip(names, images, strict=True):
                (folder / "png" / name).parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(image).save(folder / "png" / name, compress_level=1)
            pandas.DataFrame({"file": names, "label": labels}).to_csv(folder / "png/table.csv", index=False)
            for kind, path in (("float32 `.npz`", "floats.npz"), ("PNG folder", "png"), ("table", "png/table.csv")):
                command = [sys.executable, "-W", "ignore", "-c", LOAD, folder / path]
                seconds, peak = map(float, subprocess.check_output(command).split())
                detail = f"{peak / 1e6:.0f} MB at the peak, {peak / images.size:.1f} bytes a value"
                what = f"loading {count:,} images of 28×28 from a {kind}"
                yield Row(what, "2 bytes a value", f"{seconds:.1f} s", detail)
