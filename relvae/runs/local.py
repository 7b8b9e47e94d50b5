"""One run on this machine, without Ray or MLflow: checking it, training it, and scoring it again."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from relvae import atomic, extensions, memory
from relvae.backbones.extraction import OnThisMachine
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
from relvae.migration import READ_DIFFERENTLY
from relvae.models.trained import TrainedModel
from relvae.parsing.documents import Document
from relvae.progress import SILENT, Progress
from relvae.reading.files import some
from relvae.reading.sources import npz
from relvae.runs import defaults, folders, footprint, precision, predictors
from relvae.runs.checks import check_pairs_are_used, check_run
from relvae.runs.diagnosis import signs_of_failure, still_rising
from relvae.runs.run import CURVE_GRID, Run, Unusable, curve_steps


@dataclass(frozen=True)
class Checked:
    """A config that can run.

    Attributes:
        code: The hashes of the user's modules.
        arrays: Those that were passed in, yet to be saved.
        mode: How the stored run that this one repeats was trained, if there is one.
    """

    config: RunConfig
    dataset: Dataset
    code: Mapping[str, str]
    arrays: npz.Arrays | None = None
    mode: str | None = None


def check(
    document: Document,
    included: Mapping[str, Path],
    device: torch.device,
    progress: Progress = SILENT,
    arrays: npz.Arrays | None = None,
) -> Checked:
    """Load the data, and refuse all that can be found wrong before training."""
    config, stored = parse_config(document), stored_run(document)
    earlier = mode = None
    if stored:
        extensions.check_trusted(config.import_paths(), stored)
        earlier, mode = split_of(stored, config), _mode_of(stored, config)
    code = extensions.refresh(extensions.own_modules(config.import_paths()) | dict(included))
    with document.blame():
        dataset = load_dataset(config, arrays, progress, earlier, OnThisMachine(device))
        progress.say(summary(dataset, config))
        config = config.replace(defaults.fitting(config, dataset, given=document.data))
        check_run(config, dataset)
        if not document.data.keys() >= set(RunConfig.names()):  # A stored config may be a sweep's control.
            check_pairs_are_used([config], dataset)
        if device.type == "cuda":
            free = torch.cuda.mem_get_info(device)[0] - footprint.stored_bytes(config, dataset)
            footprint.check_fits(config, dataset, max(0, free), "free on the GPU beside the training images")
        else:
            footprint.check_fits(config, dataset, memory.free(), "free")
        catalogue.measured(config, dataset)
    return Checked(config, dataset, code, arrays, mode)


def stored_run(document: Document) -> Path | None:
    """The folder of the stored run whose config this is, if any."""
    path = document.path
    if (
        path
        and path.name == folders.CONFIG
        and any(path.with_name(name).exists() for name in (folders.INFO, folders.SPLITS))
    ):
        return path.parent
    return None


def split_of(stored: Path, config: RunConfig) -> Path | None:
    """A stored run's list of splits, which stands unless the config now asks for another split."""
    fields, then = ("split", "split_rule", "group"), parse_config(read_document(stored / folders.CONFIG))
    is_asked_alike = config.values(fields) == then.values(fields)
    return stored / folders.SPLITS if is_asked_alike and (stored / folders.SPLITS).exists() else None


def _mode_of(stored: Path, config: RunConfig) -> str | None:
    """How a finished run was trained, which stands unless the config now asks for another way."""
    if (stored / folders.INFO).exists() and config.compile == folders.read_config(stored).compile:
        return folders.read_info(stored)["environment"].get("compile")
    return None


def check_out(out: Path) -> None:
    """Refuse a folder to write a run in, unless it is new, empty, or holds a checkpoint."""
    if out.is_file() or (out / folders.INFO).exists():
        raise InputError(f"{out} is already a file or a finished run. Choose another --out, or remove it.")
    if out.exists() and not (out / folders.CHECKPOINT).exists():
        _refuse_files(out, [path.name for path in out.iterdir() if not path.name.startswith(".")])


def _refuse_files(out: Path, names: Sequence[str]) -> None:
    if names:
        raise InputError(f"{out} holds other files ({some(sorted(names))}). Give a new or an empty folder as --out.")


def train(checked: Checked, out: Path | None, device: torch.device, progress: Progress = SILENT) -> TrainedModel:
    """Train to the end, and write the run folder `out`. An interrupted run goes on from its checkpoint there.

    Call `check_out` first.
    """
    if out:
        _check_writable(out)
    if device.type == "cpu":
        precision.remark_on_the_cpu([checked.config], progress)
    progress.say(f"Training {checked.config.steps:,} steps on {device}, then evaluating.")
    run = Run(checked.config, checked.dataset, device, checked.code, mode=checked.mode)
    if out and (out / folders.CHECKPOINT).exists():
        _resume(run, out)
    try:
        _train_to_the_end(run, out, checked.arrays, progress)
        with progress.counting("evaluating", 0):
            files = run.finish(test=True, draw=out is not None)
    except Diverged as error:
        if out:
            (out / folders.CHECKPOINT).unlink(missing_ok=True)
            if checked.arrays:
                (out / SAVED_ARRAYS).unlink(missing_ok=True)
        raise RunError(f"training diverged: {error}. Lower learning_rate or lambda.") from error
    for sign in [*signs_of_failure(metrics := run.history[run.step]), *still_rising(metrics)]:
        notice(sign)
    if out:
        files = {folders.SPLITS: splits_csv(checked.dataset)} | files
    with tempfile.TemporaryDirectory() as scratch:
        folder = out or Path(scratch)
        folders.write(folder, files)
        (folder / folders.CHECKPOINT).unlink(missing_ok=True)
        return folders.read_model(folder, 0, device)


def _resume(run: Run, out: Path) -> None:
    try:
        run.restore((out / folders.CHECKPOINT).read_bytes())
        if not run.has_its_losses():
            raise Unusable("its weights no longer give the loss that they had, so your code or the data has changed")
    except Unusable as error:
        raise InputError(f"{out} holds an unfinished run that cannot go on: {error}. Choose another --out.") from error
    if run.step < run.config.steps:  # These are written after the last step, so before it they are the user's.
        _refuse_files(out, [name for name in folders.RESULTS if (out / name).exists()])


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
        checkpoints = curve_steps(run.config.steps)
        while run.step < run.config.steps:
            run.train((run.step // CURVE_GRID + 1) * CURVE_GRID)
            if out and run.step in checkpoints:
                folders.write(out, {folders.CHECKPOINT: run.checkpoint()})
            done(run.step)


def evaluate(
    folder: Path, assignments: Sequence[str], included: Mapping[str, Path], device: torch.device
) -> tuple[Metrics, bool]:
    """Score a run folder again, and fit its predictor. Returns the metrics, and whether the two were stored."""
    info, stored = folders.read_info(folder), folders.read_config(folder).plain()
    checked = check(read_document(folder / folders.CONFIG).override(assignments), included, device)
    config, allowed = checked.config, [*PLACE_FIELDS, *EvaluationConfig.names()]
    changed = [field for field, value in config.plain().items() if value != stored[field]]
    if refused := [field for field in changed if field not in allowed]:
        raise InputError(f"{refused[0]} is fixed by training. evaluate can set {', '.join(allowed)}.")
    if checked.dataset.hash != info["environment"]["data_hash"]:
        raise InputError(f"{config.dataset} is not the data that this run was trained on. {READ_DIFFERENTLY}")
    if modules := extensions.changed(folders.code_hashes(info), checked.code):
        notice(f"the code of {modules} has changed since this run was trained.")
    joints = [folders.read_model(folder, replica, device).joint for replica in range(config.replicas)]
    try:
        with hardware.arithmetic(config.threads, config.precision, device):
            subject = EvaluationContext(config, checked.dataset, joints, ("val", "test"))
            scores, fits = scoring.score(subject).scores, subject.fitted
        metrics = scoring.summarise(scores, config.steps)
    except Diverged as error:
        raise RunError(f"the evaluation failed: {error}.") from error
    for warning in still_rising(metrics):
        notice(warning)
    # metrics.json always belongs to the config.yaml beside it.
    if belongs := set(changed) <= set(PLACE_FIELDS):
        files = {folders.METRICS: folders.json_bytes(folders.read_metrics(folder) | metrics)}
        if fits:
            files[folders.PREDICTOR] = predictors.pack([fitted.predictor for fitted in fits], info["weights_sha256"])
        folders.write(folder, files)
    return metrics, belongs
