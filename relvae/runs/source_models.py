"""The trained models that runs start from: finding them, what a run inherits, and what cannot fit."""

import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from relvae import extensions
from relvae.config import RunConfig
from relvae.config.decoders import DECODERS
from relvae.config.transfer import ENCODER, RELATIONS, SOURCE_FIELDS
from relvae.data.datasets import Dataset
from relvae.data.inputs import Pixels, kind_of
from relvae.engine.randomness import CPU, seeded
from relvae.errors import InputError, notice
from relvae.evaluation.relations import can_be_scored
from relvae.models.joint import JointModel
from relvae.models.source import SourceModel, frozen_module, weights_of
from relvae.parsing.documents import FieldError
from relvae.progress import SILENT, Progress
from relvae.runs import folders
from relvae.runs.loaded import LoadedModel

ENCODER_FIELDS = ("architecture", "latent_size", "latent_levels", "centre", "standardise", "initial_log_variance")

Fetch = Callable[[str, Path], str | None]  # Writes the run that a REF names into a folder. Gives its id in MLflow.
SourceKey = tuple[str, str]  # A part, and the name of the model that it comes from.


def named_by(config: RunConfig, sources: Mapping[SourceKey, SourceModel]) -> list[SourceModel]:
    return [sources[key] for key in config.source_names.items()]


class SourceFinder:
    """Finds each source once: among the copies that a run or a sweep has kept, as a run folder, or as a REF.

    Args:
        included: The user's code that they have named. A source may need no other.
        beside: The folder of the config or the spec, where a relative path is sought first.
        kept: The folders of the run or the sweep that is gone on from.
    """

    def __init__(
        self,
        included: Mapping[str, Path],
        beside: Path | None = None,
        kept: Sequence[Path] = (),
        fetch: Fetch | None = None,
        progress: Progress = SILENT,
    ) -> None:
        self.included = included
        self.beside = beside
        self.kept = kept
        self.fetch = fetch
        self.progress = progress
        self.found: dict[SourceKey, SourceModel] = {}

    def of(self, config: RunConfig) -> list[SourceModel]:
        for part, name in config.source_names.items():
            if (part, name) not in self.found:
                try:
                    self.found[part, name] = self._find(part, name, config)
                except InputError as error:
                    raise FieldError((SOURCE_FIELDS[part],), str(error)) from error
        return named_by(config, self.found)

    def inherited(self, config: RunConfig, stated: Collection[str]) -> dict[str, Any]:
        """The values that a config takes from its sources, but for the fields that the user has `stated`."""
        values: dict[str, Any] = {}
        for source in self.of(config):
            values |= _binding(source, config)
        return {field: value for field, value in values.items() if field not in stated}

    def _find(self, part: str, name: str, config: RunConfig) -> SourceModel:
        copies = [folder / folders.source_file(part, name) for folder in self.kept]
        copy = next(filter(Path.is_file, copies), None)
        if copy:
            source = SourceModel.read(copy)
            self._check_code(source.inherited, config)
        else:
            source = self._from_its_run(part, name, config)
        which = "the stored copy of " if copy else ""
        self.progress.say(f"Taking the {part} from {which}{name}, whose weights' hash starts {source.sha256[:12]}.")
        return source

    def _from_its_run(self, part: str, name: str, config: RunConfig) -> SourceModel:
        path = Path(name).expanduser()
        for folder in (self.beside / path if self.beside else path, path):
            if (folder / folders.INFO).is_file():
                return self._from_folder(part, name, folder, None, config)
        if self.fetch is None:
            raise InputError(f"{name} is not a run folder. If it is a REF, `relvae get {name} --out DIR` makes one.")
        with tempfile.TemporaryDirectory() as scratch:
            try:
                run_id = self.fetch(name, Path(scratch))
            except InputError as error:
                raise InputError(f"{name} is not a run folder, and as a REF: {error}") from error
            return self._from_folder(part, name, Path(scratch), run_id, config)

    def _from_folder(self, part: str, name: str, folder: Path, run_id: str | None, config: RunConfig) -> SourceModel:
        self._check_code(folders.read_config(folder).plain(), config)
        model = folders.read_model(folder, 0, CPU)
        if part == RELATIONS and model.joint.relations is None:
            raise InputError(f"{name} has no relations to take: it was trained with an empty context.")
        backbone = model.intake.backbone_info
        return SourceModel(
            part=part,
            name=name,
            sha256=folders.read_info(folder)["weights_sha256"],
            run_id=run_id,
            inherited=_of_the_encoder(model) if part == ENCODER else _of_the_relations(model.config),
            shape=list(model.shape),
            backbone=backbone.weights if backbone else None,
            seen=sorted(model.seen_images() or ()) if part == ENCODER else [],
            weights=weights_of(model.joint, part),
        )

    def _check_code(self, fields: Mapping[str, Any], config: RunConfig) -> None:
        """Refuse a source whose code the user has not named. Another's model must not decide what is imported."""
        names = [fields.get(field) for field in ("architecture", "decoder", "backbone")]
        names += [*fields.get("context", ()), *fields.get("source_relations", ())]
        extensions.check_named([name for name in names if name and name not in config.import_paths()], self.included)


def files(sources: Collection[SourceModel]) -> dict[str, bytes]:
    return {folders.source_file(source.part, source.name): source.pack() for source in sources}


def delete_files(folder: Path, sources: Collection[SourceModel]) -> None:
    for source in sources:
        (folder / folders.source_file(source.part, source.name)).unlink(missing_ok=True)
        with suppress(OSError):  # It may hold another file.
            (folder / folders.SOURCES).rmdir()


def _of_the_encoder(model: LoadedModel) -> dict[str, Any]:
    values = model.config.plain()
    if kind_of(model.shape) is Pixels:
        values["image_size"] = model.config.replace({"image_size": list(model.shape[1:])}).plain()["image_size"]
    return {field: values[field] for field in (*ENCODER_FIELDS, "backbone", "image_size")}


def _of_the_relations(config: RunConfig) -> dict[str, Any]:
    options = DECODERS[config.decoder].names() if config.decoder in DECODERS else []
    shaping = [field for field in options if field != "mask_sparsity"]  # That one only weighs a term of the loss.
    values = config.plain()
    inherited = {field: values[field] for field in ("decoder", "latent_size", *shaping)}
    return inherited | {"source_relations": list(config.decoded_relations)}


def _binding(source: SourceModel, config: RunConfig) -> dict[str, Any]:
    """The source's fields that apply to a config. Features of the user's own take the place of its backbone."""
    skipped = ("backbone", "image_size") if config.features else ()
    return {field: value for field, value in source.inherited.items() if field not in skipped}


def check_freezing(configs: Collection[RunConfig]) -> None:
    """Refuse to freeze a part that none of these configs takes from a trained model."""
    taken = {part for config in configs for part in config.source_names}
    for config in configs:
        for part in config.freeze:
            if part not in taken:
                raise FieldError(
                    ("freeze",), f"without trained weights, the {part} would stay random. Set {SOURCE_FIELDS[part]}."
                )


def check_fields(config: RunConfig, sources: Sequence[SourceModel]) -> None:
    """Refuse a field whose value is not its source's."""
    if len({source.inherited["latent_size"] for source in sources}) > 1:
        sizes = " and ".join(f"{source.name} has {source.inherited['latent_size']}" for source in sources)
        raise FieldError(("relations_from",), f"the two sources need the same latent_size, and {sizes}.")
    values = config.plain()
    for source in sources:
        for field, value in _binding(source, config).items():
            has_moved = field == "backbone" and value and config.backbone  # Its weights' hash is compared.
            if values[field] != value and not has_moved:
                raise FieldError(
                    (field,),
                    f"is {values[field]}, but the {source.part} of {source.name} can only work with {value}. "
                    "Leave it out to inherit that.",
                )


def check_sources(config: RunConfig, dataset: Dataset, sources: Sequence[SourceModel]) -> None:
    """Refuse a run that cannot start from its sources, and name what its scores leave out or owe to them."""
    check_fields(config, sources)
    for source in sources:
        if source.part == ENCODER:
            _check_inputs(source, dataset)
            _warn_of_seen_images(source, dataset)
    if sources:
        _check_weights(config, dataset, sources)
    unscored = [name for name in config.untaught_relations if not can_be_scored(name, dataset)]
    if unscored:
        notice(f"this data does not say where {', '.join(unscored)} of the source hold, so they are not scored.")


def _check_inputs(source: SourceModel, dataset: Dataset) -> None:
    if list(dataset.shape) != source.shape:
        raise FieldError(
            (source.field,),
            f"{source.name} takes inputs of shape {tuple(source.shape)}, and this data's have {dataset.shape}. "
            "Give it the same kind of images or features.",
        )
    if dataset.backbone and dataset.backbone.weights != source.backbone:
        raise FieldError(("backbone",), f"is not the one that {source.name} was trained on. Leave it out.")


def _warn_of_seen_images(source: SourceModel, dataset: Dataset) -> None:
    seen = set(source.seen)
    scored = [dataset.splits[name] for name in dataset.scored_splits] + list(dataset.transfer.values())
    scored += [fold.splits[name] for fold in dataset.class_folds for name in fold.scored_splits]
    contents = {content for split in scored if split.contents is not None for content in split.contents}
    if contents & seen:
        notice(
            f"{source.name} has learned from {len(contents & seen):,} of the images that this run is scored on, so the "
            "scores are too good. Score it on other images: `relvae evaluate --on` leaves those out."
        )


def _check_weights(config: RunConfig, dataset: Dataset, sources: Sequence[SourceModel]) -> None:
    with seeded("check"):
        joint = JointModel(config, dataset.shape)
    for source in sources:
        try:
            source.load_into(joint)
        except RuntimeError as error:
            raise FieldError((source.field,), f"the weights of {source.name} do not fit its code: {error}") from error
    for part in config.frozen_parts:
        module = frozen_module(joint, part).requires_grad_(False)
        if list(module.buffers()):
            raise FieldError(("freeze",), f"training would change the buffers of your {part}, such as BatchNorm's.")
    learning = joint if config.context else joint.vae
    if not any(weight.requires_grad for weight in learning.parameters()):
        raise FieldError(("freeze",), "leaves nothing to train. To score a model as it is, use `relvae evaluate --on`.")
