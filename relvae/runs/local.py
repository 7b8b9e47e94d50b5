"""One run on this machine, without Ray or MLflow: checking it, training it, and scoring it again."""

import tempfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from relvae import atomic, extensions, memory
from relvae.backbones.extraction import OnThisMachine
from relvae.config import EvaluationConfig, RunConfig
from relvae.config.files import parse_config, read_document, why_training_differs
from relvae.config.places import PLACE_FIELDS, SAVED_ARRAYS
from relvae.config.transfer import SOURCE_FIELDS
from relvae.data import summary
from relvae.data.datasets import Dataset
from relvae.engine import hardware
from relvae.errors import Diverged, InputError, RunError, notice
from relvae.evaluation import catalogue, scoring
from relvae.evaluation.base import EvaluationContext
from relvae.ingest.loading import check_same_features, load_dataset
from relvae.ingest.sources import npz
from relvae.metrics import Metrics
from relvae.migration import why_data_may_differ
from relvae.models.intake import Intake
from relvae.models.source import SourceModel
from relvae.names import some
from relvae.parsing.documents import Document
from relvae.progress import SILENT, Progress
from relvae.runs import defaults, folders, footprint, precision, predictors, source_models
from relvae.runs.checks import check_pairs_are_used, check_run
from relvae.runs.diagnosis import signs_of_failure, still_rising
from relvae.runs.earlier import EarlierRun
from relvae.runs.folds import trained_folds
from relvae.runs.loaded import LoadedModel
from relvae.runs.run import CURVE_GRID, Run, Unusable, curve_steps
from relvae.runs.source_models import Fetch, SourceFinder


@dataclass(frozen=True)
class Checked:
    """A config that can run.

    Attributes:
        code: The hashes of the user's modules.
        arrays: Those that were passed in, yet to be saved.
        mode: How the stored run that this one repeats was trained, if there is one.
        fitted: The fields whose values followed the data.
        sources: The trained models that it starts from.
    """

    config: RunConfig
    dataset: Dataset
    code: Mapping[str, str]
    arrays: npz.Arrays | None = None
    mode: str | None = None
    fitted: Collection[str] = ()
    sources: Sequence[SourceModel] = ()


def check(
    document: Document,
    included: Mapping[str, Path],
    device: torch.device,
    progress: Progress = SILENT,
    arrays: npz.Arrays | None = None,
    fetch: Fetch | None = None,
    out: Path | None = None,
) -> Checked:
    """Load the data and the sources, and refuse all that can be found wrong before training.

    `out` is the folder that it will be trained in, where an interrupted run has kept its sources.
    """
    config = parse_config(document)
    earlier = EarlierRun.of(document)
    if earlier:
        extensions.check_trusted(config.import_paths(), earlier.folder)
    is_stored = document.data.keys() >= set(RunConfig.names())  # It may then be a sweep's control.
    has_new_source = earlier is not None and not earlier.assigned.isdisjoint(SOURCE_FIELDS.values())
    finder = SourceFinder(included, document.folder, [] if has_new_source else _keeping(document, out), fetch, progress)
    with document.blame():
        if not is_stored or (earlier and "freeze" in earlier.assigned):
            source_models.check_freezing([config])
        # What a stored run inherited from its former source was not the user's choice.
        stated = earlier.assigned if earlier and has_new_source else document.data.keys()
        config = config.replace(finder.inherited(config, stated))
        sources = finder.of(config)
        source_models.check_fields(config, sources)
        inherited = finder.inherited(config, stated=()).keys()
    code = extensions.refresh(extensions.own_modules(config.import_paths()) | dict(included))
    with document.blame():
        stored_data = earlier.data(config) if earlier else None
        dataset = load_dataset(config, arrays, progress, stored_data, OnThisMachine(device))
        progress.say(summary.summary(dataset))

        followed = earlier.fitted_fields(config) - inherited if earlier else set()
        follow_again = followed if earlier and earlier.data_hash != dataset.hash else set()
        given = {*document.data, *inherited} - follow_again
        config, fitted = _with_defaults(config, dataset, given, follow_again, progress)

        check_run(config, dataset)
        source_models.check_sources(config, dataset, sources)
        if not is_stored:
            check_pairs_are_used([config], dataset)
        _check_memory(config, dataset, device)
        catalogue.measured(config, dataset)
    mode = earlier.mode(config) if earlier else None
    return Checked(config, dataset, code, arrays, mode, fitted | followed, sources)


def _keeping(document: Document, out: Path | None) -> list[Path]:
    """The folders that may keep copies of a run's sources."""
    keeping = [out] if out else []
    if document.path and document.path.name == folders.CONFIG:
        folder = document.path.parent.resolve()
        keeping += [folder, *folder.parents[2:3]]  # A sweep's trial lies in trials/CELL/N, and shares the sweep's.
    return keeping


def _with_defaults(
    config: RunConfig, dataset: Dataset, given: Collection[str], follow_again: Collection[str], progress: Progress
) -> tuple[RunConfig, set[str]]:
    """The config with the defaults that fit the data, and their fields. It says which stored values change."""
    before = config.plain()
    usual = RunConfig().plain()
    config = config.replace({field: usual[field] for field in follow_again})
    fitted = defaults.fitting(config, dataset, given)
    config = config.replace(fitted)

    after = config.plain()
    changed = [f"{field}: {after[field]}" for field in after if field in follow_again and after[field] != before[field]]
    if changed:
        progress.say(f"The data has changed, and so do these defaults. {'; '.join(changed)}")
    return config, set(fitted)


def _check_memory(config: RunConfig, dataset: Dataset, device: torch.device) -> None:
    if device.type == "cuda":
        free = torch.cuda.mem_get_info(device)[0] - footprint.stored_bytes(config, dataset)
        footprint.check_fits(config, dataset, max(0, free), "free on the GPU beside the training images")
    else:
        footprint.check_fits(config, dataset, memory.free(), "free")
    memory.check_addresses()


def warn_if_training_differs(document: Document, checked: Checked) -> None:
    """Say so if the document is a stored config whose training this release cannot repeat."""
    if document.path and (reason := why_training_differs(document.path, checked.dataset.has_unlabelled)):
        notice(f"this will not repeat the stored run exactly: {reason}")


def check_out(out: Path) -> None:
    """Refuse a folder to write a run in, unless it is new, empty, or holds a checkpoint."""
    if out.is_file() or (out / folders.INFO).exists():
        raise InputError(f"{out} is already a file or a finished run. Choose another --out, or remove it.")
    if out.exists() and not (out / folders.CHECKPOINT).exists():
        _refuse_files(out, [path.name for path in out.iterdir() if not path.name.startswith(".")])


def _refuse_files(out: Path, names: Sequence[str]) -> None:
    if names:
        raise InputError(f"{out} holds other files ({some(sorted(names))}). Give a new or an empty folder as --out.")


def train(checked: Checked, out: Path | None, device: torch.device, progress: Progress = SILENT) -> LoadedModel:
    """Train to the end, and write the run folder `out`. An interrupted run goes on from its checkpoint there.

    Call `check_out` first.
    """
    if out:
        _check_writable(out)
    if device.type == "cpu":
        precision.remark_on_the_cpu([checked.config], progress)
    folds = len(checked.dataset.all_folds)
    which = f", for each of {folds} folds and for all labels" if folds else ""
    progress.say(f"Training {checked.config.steps:,} steps on {device}{which}, then evaluating.")
    run = Run(
        checked.config,
        checked.dataset,
        device,
        checked.code,
        mode=checked.mode,
        fitted=checked.fitted,
        sources=checked.sources,
    )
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
            source_models.delete_files(out, checked.sources)
        raise RunError(f"training diverged: {error}. Lower learning_rate or lambda.") from error
    metrics = run.history[run.step]
    for sign in [*signs_of_failure(metrics), *still_rising(metrics)]:
        notice(sign)
    of_the_data = summary.files(checked.dataset) if out else {folders.SPLITS: summary.splits_csv(checked.dataset)}
    files = of_the_data | source_models.files(checked.sources) | files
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
    if out and (arrays or run.sources):
        folders.write(out, {folders.CHECKPOINT: run.checkpoint()} | source_models.files(run.sources))
    if out and arrays:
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
    info = folders.read_info(folder)
    stored = folders.read_config(folder).plain()
    checked = check(read_document(folder / folders.CONFIG).override(assignments), included, device)
    if checked.dataset.hash != info["environment"]["data_hash"]:
        why = why_data_may_differ(info["stored_format"])
        other = "To score the model on other data, name that after --on."
        raise InputError(f"this is not the data that the run was trained on. {other}{why}")
    config = checked.config
    check_same_features(Intake.parse(config, info).backbone_info, checked.dataset)
    allowed = [*PLACE_FIELDS, *EvaluationConfig.names()]
    changed = [field for field, value in config.plain().items() if value != stored[field]]
    if refused := [field for field in changed if field not in allowed]:
        raise InputError(f"{refused[0]} is fixed by training. evaluate can set {', '.join(allowed)}.")
    if modules := extensions.changed(folders.code_hashes(info), checked.code):
        notice(f"the code of {modules} has changed since this run was trained.")
    joints = [folders.read_model(folder, replica, device).joint for replica in range(config.replicas)]
    try:
        with hardware.arithmetic(config.threads, config.precision, device):
            # The folds' weights are not stored, so they are trained again.
            mode = checked.mode or config.compile
            fold_joints = trained_folds(config, checked.dataset, device, mode, checked.sources)
            subject = EvaluationContext(config, checked.dataset, joints, ("val", "test"), fold_joints=fold_joints)
            scores = scoring.score(subject).scores
            fits = subject.fitted
        metrics = scoring.summarise(scores, config.steps)
    except Diverged as error:
        raise RunError(f"the evaluation failed: {error}.") from error
    for warning in still_rising(metrics):
        notice(warning)
    # metrics.json always belongs to the config.yaml beside it.
    belongs = set(changed) <= set(PLACE_FIELDS)
    if belongs:
        files = {folders.METRICS: folders.json_bytes(folders.read_metrics(folder) | metrics)}
        if fits:
            files[folders.PREDICTOR] = predictors.pack([fitted.predictor for fitted in fits], info["weights_sha256"])
        folders.write(folder, files)
    return metrics, belongs
