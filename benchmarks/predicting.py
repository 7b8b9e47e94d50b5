"""From new photographs to predictions: the time against a plain timm loop, and how time and memory grow."""

import io
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas
from PIL import Image

import relvae
from benchmarks.label_budgets import BACKBONE
from benchmarks.photo_sets import LEAVES, photographs, saved
from benchmarks.timing import Cost, Row, cost_of
from relvae.engine.hardware import cpu_has_bf16

TRAINING_LEAVES = 60
NEW_LEAVES = 400
ROUNDS = 2
LARGE_PHOTOGRAPHS = 200
LARGE_SIZE = (4000, 3000)
SCENES = 10
GRAIN = 4  # A sensor's noise, in levels. It makes a file as large as a phone's, about 3 MB.
CLASSES = 500
ROWS = 20_000
PLAIN_LOOP = """
import os, sys, pandas, timm, torch
from PIL import Image
table = pandas.read_csv(sys.argv[1])
model = timm.create_model(sys.argv[2], pretrained=True, num_classes=5, img_size=224).eval()
settings = timm.data.resolve_model_data_config(model) | {"input_size": (3, 224, 224), "crop_mode": "squash"}
transform = timm.data.create_transform(**settings)
def load(files):
    return torch.stack([transform(Image.open(file).convert("RGB")) for file in files])
cores = len(os.sched_getaffinity(0))
loader = torch.utils.data.DataLoader(list(table.file), batch_size=16, num_workers=cores, collate_fn=load)
with torch.inference_mode():
    answers = torch.cat([model(images).softmax(dim=1) for images in loader])
pandas.DataFrame(answers.numpy()).to_csv(sys.argv[1] + ".answers")
"""


def large_photographs(originals: Sequence[str], folder: Path) -> list[Path]:
    """JPEGs of 12 megapixels. A few scenes repeat, but no two files are equal, so each is decoded."""
    grain = np.random.default_rng(0).normal(0, GRAIN, (*LARGE_SIZE[::-1], 1)).astype(np.float32)
    scenes = []
    for original in originals[:SCENES]:
        enlarged = np.asarray(Image.open(original).convert("RGB").resize(LARGE_SIZE))
        file = io.BytesIO()
        Image.fromarray((enlarged + grain).clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=92)
        scenes.append(file.getvalue())
    paths = [folder / f"{number}.jpg" for number in range(LARGE_PHOTOGRAPHS)]
    for number, path in enumerate(paths):
        path.write_bytes(scenes[number % SCENES] + str(number).encode())
    return paths


def _table(files: Sequence[object], scratch: Path) -> Path:
    path = scratch / f"{len(files)}.csv"
    pandas.DataFrame({"file": list(files)}).to_csv(path, index=False)
    return path


def _predict(model: Path, images: Path) -> Cost:
    with tempfile.TemporaryDirectory() as scratch:
        return cost_of("-m", "sweeps", "predict", model, images, "--out", f"{scratch}/out.csv", cache=Path(scratch))


def _against_the_plain_loop(model: Path, table: Path) -> tuple[Cost, Cost]:
    """Ours and the loop's. They take turns, and each one's quickest round counts, since a machine's speed varies."""
    ours = []
    plain = []
    for _ in range(ROUNDS):
        plain.append(cost_of("-c", PLAIN_LOOP, table, BACKBONE, cache=table.parent))
        ours.append(_predict(model, table))
    return min(ours), min(plain)


def _ratio(measure: str, target: str, ours: Cost, theirs: Cost) -> Row:
    detail = f"{ours.seconds:.0f} s against {theirs.seconds:.0f}"
    return Row(measure, target, f"{ours.seconds / theirs.seconds:.2f}×", detail)


def _memory_ratio(measure: str, many: Cost, few: Cost) -> Row:
    detail = f"{many.peak_bytes / 1e6:.0f} MB against {few.peak_bytes / 1e6:.0f}"
    return Row(measure, "flat", f"{many.peak_bytes / few.peak_bytes:.2f}×", detail)


def from_a_cold_cache() -> Iterator[Row]:
    """Each side is a new process, with its imports."""
    if "RELVAE_PHOTOS" not in os.environ:
        yield Row("`predict` on photographs", "", "not measured", f"set RELVAE_PHOTOS to a folder with {LEAVES}")
        return
    _, leaves = photographs(LEAVES)
    with saved(leaves.sample(TRAINING_LEAVES, random_state=0)) as training:
        scratch = training.parent
        model = scratch / "model"
        relvae.train(training, out=model, progress=False)

        large = _table(large_photographs(list(leaves.file), scratch), scratch)
        what = f"`predict` on {LARGE_PHOTOGRAPHS} JPEGs of 12 megapixels, over a plain timm loop"
        yield _ratio(what, "at most 0.4×", *_against_the_plain_loop(model, large))

        small = _table(leaves.file[:NEW_LEAVES], scratch)
        ours, plain = _against_the_plain_loop(model, small)
        yield _ratio(f"the same on {NEW_LEAVES} small leaves", "at most 0.7×", ours, plain)
        if cpu_has_bf16():
            in_bf16 = scratch / "bf16"
            relvae.train(training, out=in_bf16, set={"backbone_precision": "bf16"}, progress=False)
            yield _ratio("the same with `backbone_precision: bf16`", "at most 0.5×", _predict(in_bf16, small), plain)

        tenth = _predict(model, _table(leaves.file[: NEW_LEAVES // 10], scratch))
    yield _ratio("`predict` on ten times the leaves: time", "at most 11×", ours, tenth)
    yield _memory_ratio("`predict` on ten times the leaves: memory", ours, tenth)


def many_rows() -> Iterator[Row]:
    """A model of many classes, on features. It is the table that grows."""
    random = np.random.default_rng(0)
    labels = np.arange(ROWS) % CLASSES
    features = (random.normal(size=(CLASSES, 64))[labels] + random.normal(size=(ROWS, 64))).astype(np.float32)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        training = slice(3 * CLASSES)
        fields = {"steps": 100, "folds": 2, "evaluations": []}
        relvae.train(
            fields, features=features[training], labels=labels[training], out=scratch / "model", progress=False
        )
        costs = []
        for count in (ROWS, ROWS // 10):
            np.save(scratch / "new.npy", features[:count])
            costs.append(_predict(scratch / "model", scratch / "new.npy"))
    yield _ratio(f"`predict` on ten times the rows, with {CLASSES} classes: time", "at most 11×", *costs)
    yield _memory_ratio(f"`predict` on ten times the rows, with {CLASSES} classes: memory", *costs)
