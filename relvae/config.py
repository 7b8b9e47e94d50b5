"""The run config: flat, frozen and validated. Every field's one default is here."""

import re
import unicodedata
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from relvae.documents import Document, FieldError, Keys
from relvae.extensions import is_import_path
from relvae.fields import Number, Strict, Whole, as_list, one_of, set_of
from relvae.relations import LONG_NAMES, PREDICATES

DATASETS = ("digits", "mnist", "fashion-mnist", "kmnist")
EVALUATIONS = ("transductive", "inductive", "latents")
REASONERS = ("rows", "wren")
MAX_REPLICAS = 256
COMPILE_STEPS = 6000

ClassName = int | str


def class_name(value: Any) -> ClassName:
    """`2`, `"2"`, `"02"` and `2.0` are one class, and so are an accented name as typed and as macOS stores it."""
    text = unicodedata.normalize("NFC", str(value).strip())
    return int(text.split(".")[0]) if re.fullmatch(r"[-+]?\d{1,18}(\.0*)?", text) else text


def _class_order(value: Any) -> tuple[ClassName, ...]:
    names = tuple(class_name(item) for item in as_list(value))
    if len(set(names)) < len(names):
        raise ValueError(f"{list(names)} names a class twice. List each once")
    return names


def _class_set(value: Any) -> tuple[ClassName, ...]:
    return tuple(sorted(_class_order(value), key=lambda name: (isinstance(name, str), name)))


def _dataset(value: Any) -> str:
    if not isinstance(value, str | Path) or not str(value):
        raise ValueError(f"needs one of {', '.join(DATASETS)}, a path, or module:callable")
    known = {name.replace("-", ""): name for name in DATASETS}
    return known.get(re.sub(r"[-_ ]", "", str(value).lower()), str(value))


def _compile(value: Any) -> str:
    spellings = {"true": "always", "yes": "always", "false": "never", "no": "never"}
    return one_of(("auto", "always", "never"), spellings)(value)


ClassSet = Annotated[tuple[ClassName, ...], BeforeValidator(_class_set)]
Architecture = Annotated[str, BeforeValidator(one_of(("mlp", "conv", "conv-mlp"), importable=True))]
Decoder = Annotated[str, BeforeValidator(one_of(("dc", "ntn", "dc-shared"), {"ntn+": "ntn"}, True))]
Context = Annotated[tuple[str, ...], BeforeValidator(set_of(PREDICATES, LONG_NAMES, importable=True))]
Steps = Annotated[Whole, Field(ge=1, le=100_000_000)]


class RunConfig(Strict):
    dataset: Annotated[str, BeforeValidator(_dataset)] = "digits"
    classes: Annotated[tuple[ClassName, ...], BeforeValidator(_class_order)] = ()
    image_size: Annotated[Whole, Field(ge=1, le=1024)] | None = None

    architecture: Architecture = "mlp"
    latent_size: Whole = Field(default=10, ge=1, le=1024)
    latent_levels: Whole = Field(default=0, ge=0, le=256)
    context: Context = ("Eq", "Gr", "Su")
    decoder: Decoder = "dc"
    ntn_slices: Whole = Field(default=1, ge=1, le=64)

    beta: Number = Field(default=1.0, ge=0)
    lambda_: Number = Field(default=100.0, ge=0, alias="lambda")
    mask_sparsity: Number = Field(default=0.3, ge=0)

    steps: Steps = 12_000
    batch_size: Whole = Field(default=64, ge=2, le=4096)
    learning_rate: Number = Field(default=1e-3, gt=0)
    relation_learning_rate: Number = Field(default=1e-2, gt=0)
    shift: Whole = Field(default=0, ge=0, le=32)
    triples_per_image: Whole = Field(default=2, ge=2, le=64, multiple_of=2)

    held_out: ClassSet = (2, 5, 7)
    selection_held_out: ClassSet = ()
    evaluations: Annotated[tuple[str, ...], BeforeValidator(set_of(EVALUATIONS))] = EVALUATIONS
    baseline_steps: Steps = 1500
    reasoners: Annotated[tuple[str, ...], BeforeValidator(set_of(REASONERS))] = ("rows",)
    rows_steps: Steps = 3000
    wren_steps: Steps = 24_000

    seed: Whole = Field(default=0, ge=0, lt=2**48)
    replicas: Whole = Field(default=1, ge=1, le=MAX_REPLICAS)
    threads: Whole = Field(default=1, ge=1, le=256)
    compile: Annotated[str, BeforeValidator(_compile)] = "auto"
    precision: Annotated[str, BeforeValidator(one_of(("float32", "tf32", "bf16")))] = "float32"

    @model_validator(mode="after")
    def _consistent(self) -> "RunConfig":
        if "transductive" in self.evaluations:
            fix = "List two or more, or drop transductive from `evaluations`"
            if len(self.held_out) < 2:
                raise FieldError(("held_out",), f"zero-shot F1 needs unequal pairs of classes. {fix}")
            if len(self.selection_held_out) == 1:
                raise FieldError(("selection_held_out",), f"one class has no unequal pairs. {fix}")
        both = {str(name).lower() for name in self.held_out}.intersection(
            str(name).lower() for name in self.selection_held_out
        )
        if both:
            raise FieldError(("selection_held_out",), f"{min(both)} is in held_out too. Use other classes")
        if self.latent_levels == 1:
            raise FieldError(("latent_levels",), "one level gives every image the same code. Use more, or 0 for none")
        if self.latent_levels and is_import_path(self.architecture):
            raise FieldError(("latent_levels",), f"cannot change the encoder of {self.architecture}. Set it to 0")
        if "inductive" in self.evaluations and not self.reasoners:
            raise FieldError(("reasoners",), "the inductive evaluation needs rows, wren or both")
        return self

    def replace(self, changes: dict[str, Any]) -> "RunConfig":
        return RunConfig.parse(self.plain() | changes)

    @property
    def seeds(self) -> range:
        return range(self.seed, self.seed + self.replicas)

    @property
    def fits_baseline(self) -> bool:
        """Whether Eq is fitted afterwards, on the frozen encoder."""
        return "transductive" in self.evaluations and "Eq" not in self.context

    def wants_compiling(self, runs: float = 1) -> bool:
        """`auto` compiles when `runs` runs of this shape save more time than compiling takes."""
        pays = self.steps >= 1000 and self.steps * self.replicas * runs >= COMPILE_STEPS
        return self.compile == "always" or (self.compile == "auto" and pays)

    def import_paths(self) -> list[str]:
        return list(filter(is_import_path, (self.dataset, self.architecture, self.decoder, *self.context)))

    def idle_fields(self) -> set[str]:
        """The fields that have no effect on this run."""
        decodes = bool(self.context) or self.fits_baseline
        withholds = "Eq" in self.context or self.fits_baseline
        reasoners = self.reasoners if "inductive" in self.evaluations else ()
        matters = {
            "lambda": self.context,
            "mask_sparsity": self.context and self.decoder == "dc-shared",
            "decoder": decodes,
            "relation_learning_rate": decodes,
            "triples_per_image": self.context,
            "ntn_slices": decodes and self.decoder == "ntn",
            "held_out": withholds,
            "selection_held_out": withholds,
            "baseline_steps": self.fits_baseline,
            "reasoners": reasoners,
            "rows_steps": "rows" in reasoners,
            "wren_steps": "wren" in reasoners,
        }
        return {name for name, effect in matters.items() if not effect}


def locate_dataset(value: Any, document: Document, keys: Keys) -> Any:
    """A dataset's absolute path: a relative one is sought beside its file, then in the working folder."""
    if not isinstance(value, str) or not value or _dataset(value) in DATASETS or is_import_path(value):
        return value
    path = Path(value).expanduser()
    typed = document.origin(keys).startswith("--set")
    if document.folder and not typed and (document.folder / path).exists():
        path = document.folder / path
    return str(path.resolve())


def parse_config(document: Document) -> RunConfig:
    data = dict(document.data)
    if "dataset" in data:
        data["dataset"] = locate_dataset(data["dataset"], document, ("dataset",))
    with document.blame():
        for key in ("base", "cells", "search"):
            if key in data:
                raise FieldError((key,), "this is a sweep spec, not a run config. Use `relvae sweep`")
        return RunConfig.parse(data)
