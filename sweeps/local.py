"""The commands that work on one run, without Ray or MLflow: train, evaluate and encode."""

import csv
import io
from pathlib import Path

import numpy as np
import torch
from rich.progress import Progress

from relvae import atomic, documents, folders, run
from relvae.checks import check_run
from relvae.config import RunConfig, parse_config
from relvae.data import pixels
from relvae.data.datasets import Dataset, load_dataset, read_npz
from relvae.documents import Document
from relvae.errors import InputError, RunError
from relvae.metrics import METRICS
from relvae.scoring import Diverged, Metrics
from relvae.trained import TrainedModel
from sweeps import display

EVALUATION_FIELDS = ("dataset", "evaluations", "reasoners", "rows_steps", "wren_steps", "baseline_steps")


def prepare(document: Document) -> tuple[RunConfig, Dataset]:
    config = parse_config(document)
    with document.blame():
        dataset = load_dataset(config)
        check_run(config, dataset)
    return config, dataset


def check_out(out: Path) -> None:
    if out.is_file() or (out / folders.INFO).exists():
        raise InputError(f"{out} is already a file or a finished run. Choose another --out, or remove it.")
    if (out / folders.CONFIG).exists() and not (out / folders.CHECKPOINT).exists():
        raise InputError(f"the run would overwrite {out / folders.CONFIG}. Choose another --out.")


def train(config: RunConfig, dataset: Dataset, out: Path, device: torch.device) -> Metrics:
    check_out(out)
    try:
        atomic.write(out / ".writable", b"")
        (out / ".writable").unlink()
    except OSError as error:
        raise InputError(f"cannot write in {out}: {error.strerror}. Choose another --out.") from error
    console = display.console()
    console.print(f"Training {config.steps:,} steps on {device}, then evaluating.")
    try:
        with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
            task = progress.add_task("training", total=config.steps)
            metrics = run.train(config, dataset, out, device, lambda step: progress.update(task, completed=step))
    except Diverged as error:
        (out / folders.CHECKPOINT).unlink(missing_ok=True)
        raise RunError(f"training diverged: {error}. Lower learning_rate or lambda.") from error
    show(metrics)
    console.print(f"\nSaved in {out}", soft_wrap=True)
    return metrics


def show(metrics: Metrics) -> None:
    def cell(name: str) -> str:
        spread = f" (sd {metrics[f'{name}_std']:.3f})" if f"{name}_std" in metrics else ""
        return display.number(metrics.get(name)) + spread

    view = display.table("metric", "value", "metric", "value")
    for name in METRICS:
        if f"val/{name}" in metrics:
            view.add_row(f"val/{name}", cell(f"val/{name}"), f"test/{name}", cell(f"test/{name}"))
    display.console().print(view)


def evaluate(folder: Path, assignments: list[str], device: torch.device) -> None:
    info, stored = folders.read_info(folder), folders.read_config(folder).plain()
    config, dataset = prepare(documents.read(folder / folders.CONFIG).override(assignments))
    changed = [field for field, value in config.plain().items() if value != stored[field]]
    if refused := [field for field in changed if field not in EVALUATION_FIELDS]:
        raise InputError(f"{refused[0]} is fixed by training. evaluate can set {', '.join(EVALUATION_FIELDS)}.")
    if dataset.hash != info["environment"]["data_hash"]:
        raise InputError(f"{config.dataset} is not the data this run was trained on, so its splits would differ.")
    metrics = run.evaluate(folder, config, dataset, device)
    show(metrics)
    # metrics.json always belongs to the config.yaml beside it.
    if set(changed) <= {"dataset"}:
        earlier = folders.read_json(folder / folders.METRICS) if (folder / folders.METRICS).exists() else {}
        folders.write(folder, {folders.METRICS: folders.json_bytes(earlier | metrics)})
        print(f"\nUpdated {folder / folders.METRICS}")


def _read_images(source: Path, model: TrainedModel) -> tuple[np.ndarray, list[str]]:
    channels, size = model.shape[0], model.shape[1:]
    if not source.exists():
        raise InputError(f"{source} does not exist. Give a folder of images, an image, an .npy or an .npz.")
    if source.suffix.lower() not in (".npy", ".npz") or source.is_dir():
        paths = pixels.image_files(source) if source.is_dir() else [source]
        if not paths:
            raise InputError(f"{source} has no PNG or JPEG files.")
        names = [str(path.relative_to(source)) if source.is_dir() else path.name for path in paths]
        return pixels.from_files(paths, size, channels), names
    if source.suffix.lower() == ".npz":
        arrays = [array for array in read_npz(source).values() if array.ndim >= 3]
        if len(arrays) != 1:
            raise InputError(f"{source} has {len(arrays)} arrays that could be images. Save one in it.")
        array = arrays[0]
    else:
        try:
            array = np.load(source, allow_pickle=False)
        except (OSError, ValueError, EOFError) as error:
            raise InputError(f"cannot read {source} as a plain array: {error}") from error
    images = [pixels.with_channels(pixels.resize(image, size), channels) for image in pixels.from_array(array)]
    return np.stack(images), [str(index) for index in range(len(images))]


def encode(model: TrainedModel, source: Path, out: Path) -> None:
    suffix = out.suffix.lower()
    if suffix not in (".npy", ".npz", ".csv"):
        raise InputError(f"--out {out}: end the name in .npy, .npz or .csv.")
    if out.resolve() == source.resolve():
        raise InputError(f"--out {out} would overwrite the images. Choose another name.")
    images, names = _read_images(source, model)
    codes, buffer = model.encode(images).numpy(), io.BytesIO()
    if suffix == ".npy":
        np.save(buffer, codes)
    elif suffix == ".npz":
        np.savez(buffer, embeddings=codes, names=np.array(names))
    else:
        text = io.StringIO()
        header = ["name", *(f"z{index}" for index in range(codes.shape[1]))]
        csv.writer(text).writerows([header, *([display.as_text(n), *row] for n, row in zip(names, codes, strict=True))])
        buffer.write(text.getvalue().encode())
    atomic.write(out, buffer.getvalue())
    print(f"Wrote {len(codes):,} embeddings of size {codes.shape[1]} to {out}")
