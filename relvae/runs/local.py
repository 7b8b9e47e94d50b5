"""One run on this machine, without Ray or MLflow: checking it, training it, and scoring it again."""

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import torch

from relvae import atomic, extensions, memory
from relvae.config import EvaluationConfig, RunConfig
from relvae.config.data import PLACE_FIELDS, SAVED_ARRAYS
from relvae.config.files import parse_config, read_document
from relvae.data.datasets import Dataset
from relvae.data.loading import load_dataset
from relvae.data.summary import splits_csv, summary
from relvae.engine import hardware
from relvae.errors import Diverged, InputError, RunError, notice
from relvae.evaluation import catalogue, scoring
from relvae.evaluation.base import EvaluationContext
from relvae.metrics import Metrics
from relvae.models.trained import TrainedModel
from relvae.parsing.documents import Document
from relvae.progress import SILENT, Progress
from relvae.reading.sources import npz
from relvae.runs import defaults, folders, footprint
from relvae.runs.checks import check_run
from relvae.runs.diagnosis import diagnose, still_rising
from relvae.runs.run import Run, Unfit, curve_steps, read_checkpoint


@dataclass(frozen=True)
class Checked:
    """A config that can run. `code` has the hashes of the user's modules, and `arrays` are yet to be saved."""

    config: RunConfig
    dataset: Dataset
    code: Mapping[str, str]
    arrays: npz.Arrays | None = None


def check(
    document: Document,
    included: Mapping[str, Path],
    device: torch.device,
    progress: Progress = SILENT,
    arrays: npz.Arrays | None = None,
) -> Checked:
    config = parse_config(document)
    code = extensions.refresh(extensions.own_modules(config.import_paths()) | dict(included))
    with document.blame():
        dataset = load_dataset(config, arrays, progress)
        progress.say(summary(dataset, config))
        config = config.replace(defaults.fitting(config, dataset, given=document.data))
        check_run(config, dataset)
        if device.type == "cuda":
            footprint.check_fits(config, dataset, torch.cuda.mem_get_info(device)[0], "free on the GPU")
        else:
            footprint.check_fits(config, dataset, memory.free(), "free")
        catalogue.measured(config, dataset)
    return Checked(config, dataset, code, arrays)


def check_out(out: Path, saves_arrays: bool = False) -> None:
    if out.is_file() or (out / folders.INFO).exists():
        raise InputError(f"{out} is already a file or a finished run. Choose another --out, or remove it.")
    for name in [folders.CONFIG, SAVED_ARRAYS] if saves_arrays else [folders.CONFIG]:
        if (out / name).exists() and not (out / folders.CHECKPOINT).exists():
            raise InputError(f"the run would overwrite {out / name}. Choose another --out.")


def train(checked: Checked, out: Path | None, device: torch.device, progress: Progress = SILENT) -> TrainedModel:
    """Train to the end, and write the run folder `out`. An interrupted run goes on from its checkpoint there.

    Call `check_out` first.
    """
    if out:
        _check_writable(out)
    progress.say(f"Training {checked.config.steps:,} steps on {device}, then evaluating.")
    run = Run(_as_begun(checked.config, out), checked.dataset, device, checked.code)
    if out and (out / folders.CHECKPOINT).exists():
        _resume(run, out)
    try:
        _train_to_the_end(run, out, checked.arrays, progress)
        files = run.finish(test=True)
    except Diverged as error:
        if out:
            (out / folders.CHECKPOINT).unlink(missing_ok=True)
            if checked.arrays:
                (out / SAVED_ARRAYS).unlink(missing_ok=True)
        raise RunError(f"training diverged: {error}. Lower learning_rate or lambda.") from error
    for sign in [*diagnose(run.config, metrics := run.history[run.step]), *still_rising(metrics)]:
        notice(sign)
    if out:
        files = {folders.SPLITS: splits_csv(checked.dataset)} | files
    with tempfile.TemporaryDirectory() as scratch:
        folder = out or Path(scratch)
        folders.write(folder, files)
        (folder / folders.CHECKPOINT).unlink(missing_ok=True)
        return folders.read_model(folder, 0, device)


def _as_begun(config: RunConfig, out: Path | None) -> RunConfig:
    """An interrupted run goes on in the mode that `compile: auto` chose then, whatever it would choose now."""
    if config.compile == "auto" and out and (out / folders.CHECKPOINT).exists():
        with suppress(Unfit):
            begun = read_checkpoint((out / folders.CHECKPOINT).read_bytes())["config"]
            return config.replace({"compile": begun["compile"]})
    return config


def _resume(run: Run, out: Path) -> None:
    try:
        run.restore((out / folders.CHECKPOINT).read_bytes())
    except Unfit as error:
        raise InputError(f"{out} holds an unfinished run that cannot go on: {error}. Choose another --out.") from error
    if not run.has_its_losses():  # A checkpoint of format 1 has no hash of its data.
        notice(
            "training goes on from a checkpoint whose loss has changed, as it does on another kind of device, with "
            "other code, or if the data has changed or is now read differently. To start over, choose another --out."
        )


def _check_writable(out: Path) -> None:
    try:
        atomic.write(out / ".writable", b"")
        (out / ".writable").unlink()
    except OSError as error:
        raise InputError(f"cannot write in {out}: {error.strerror}. Choose another --out.") from error


def _train_to_the_end(run: Run, out: Path | None, arrays: npz.Arrays | None, progress: Progress) -> None:
    if out and arrays:
        folders.write(out, {folders.CHECKPOINT: run.checkpoint()})
        npz.save(out / SAVED_ARRAYS, arrays)
    with progress.counting("training", run.config.steps) as done:
        for step in curve_steps(run.config.steps):
            if step > run.step:
                run.train(step)
                if out:
                    folders.write(out, {folders.CHECKPOINT: run.checkpoint()})
            done(step)


def evaluate(
    folder: Path, assignments: Sequence[str], included: Mapping[str, Path], device: torch.device
) -> tuple[Metrics, bool]:
    """Score a run folder's weights again. Returns the metrics, and whether they were stored."""
    info, stored = folders.read_info(folder), folders.read_config(folder).plain()
    with folders.explaining_old_data(info["format"] == 1):
        checked = check(read_document(folder / folders.CONFIG).override(assignments), included, device)
    config, allowed = checked.config, [*PLACE_FIELDS, *EvaluationConfig.names()]
    changed = [field for field, value in config.plain().items() if value != stored[field]]
    if refused := [field for field in changed if field not in allowed]:
        raise InputError(f"{refused[0]} is fixed by training. evaluate can set {', '.join(allowed)}.")
    if checked.dataset.hash != info["environment"]["data_hash"]:
        why = f" {folders.READ_DIFFERENTLY}" if info["format"] == 1 else ""
        raise InputError(f"{config.dataset} is not the data this run was trained on, so its splits would differ.{why}")
    if modules := extensions.changed(folders.code_hashes(info), checked.code):
        notice(f"the code of {modules} has changed since this run was trained.")
    joints = [folders.read_model(folder, replica, device).joint for replica in range(config.replicas)]
    try:
        with hardware.arithmetic(config.threads, config.precision):
            scores = scoring.score(EvaluationContext(config, checked.dataset, joints, ("val", "test"))).scores
        metrics = scoring.summarise(scores, config.steps)
    except Diverged as error:
        raise RunError(f"the evaluation failed: {error}.") from error
    for warning in still_rising(metrics):
        notice(warning)
    # metrics.json always belongs to the config.yaml beside it.
    if belongs := set(changed) <= set(PLACE_FIELDS):
        folders.write(folder, {folders.METRICS: folders.json_bytes(folders.read_metrics(folder) | metrics)})
    return metrics, belongs
