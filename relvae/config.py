"""The run config: flat, frozen and validated. Each field's default, meaning and reach are stated here alone."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from enum import Flag, auto
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from relvae.errors import suggest
from relvae.extensions import is_import_path
from relvae.metrics import metric_part
from relvae.parsing import documents
from relvae.parsing.documents import Document, FieldError, Keys
from relvae.parsing.fields import Number, Strict, Whole, as_list, one_of, set_of
from relvae.relations import LONG_NAMES, PREDICATES, FactorSpec, split_relation
from search_spaces import SPEC_KEYS

DATASETS = ("digits", "mnist", "fashion-mnist", "kmnist")
EVALUATIONS = (
    "transductive",
    "inductive",
    "latents",
    "relations",
)  # Each is the module of that name in relvae.evaluation.
REASONERS = ("rows", "wren")
MAX_REPLICAS = 256
SAVED_ARRAYS = "dataset.npz"  # The file in a run's or a sweep's folder for arrays that were passed in.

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


def relation_name(value: Any) -> str:
    """A built-in relation as it is spelled here, alone or on a factor. Any other name stays: the pairs may have it."""
    text = unicodedata.normalize("NFKC", str(value).strip())
    name, dot, factor = text.partition(".")
    spellings = {short.lower(): short for short in PREDICATES} | {k.lower(): v for k, v in LONG_NAMES.items()}
    if is_import_path(text):
        return text
    if name.lower() in spellings and (factor or not dot):
        return spellings[name.lower()] + dot + factor
    if not re.fullmatch(r"[^\W\d][\w -]{0,79}", text):
        raise ValueError(f"'{text:.80}' cannot name a relation. Write Gr, Gr.FACTOR, module:function or a plain word")
    return text


def _context(value: Any) -> tuple[str, ...]:
    given = {relation_name(item) for item in as_list(value)}
    return (*(name for name in PREDICATES if name in given), *sorted(given.difference(PREDICATES)))


def _factors(value: Any) -> tuple[str, ...]:
    specs = sorted({FactorSpec.parse(str(item)) for item in as_list(value)}, key=str)
    if len({metric_part(spec.column).casefold() for spec in specs}) < len(specs):
        raise ValueError("two of the factors have one name, punctuation aside. List each column once, or rename one")
    return tuple(map(str, specs))


def _text(value: Any) -> str:
    if not isinstance(value, str | int | Path) or not str(value):
        raise ValueError(f"needs one name, not {value!r:.80}")
    return str(value)


def _compile(value: Any) -> str:
    spellings = {"true": "always", "yes": "always", "false": "never", "no": "never"}
    return one_of(("auto", "always", "never", "eager"), spellings)(value)


ClassSet = Annotated[tuple[ClassName, ...], BeforeValidator(_class_set)]
Architecture = Annotated[str, BeforeValidator(one_of(("mlp", "conv", "conv-mlp"), importable=True))]
Decoder = Annotated[str, BeforeValidator(one_of(("dc", "ntn", "dc-shared"), {"ntn+": "ntn"}, True))]
Context = Annotated[tuple[str, ...], BeforeValidator(_context)]
Text = Annotated[str, BeforeValidator(_text)]
Evaluations = Annotated[tuple[str, ...], BeforeValidator(set_of(EVALUATIONS, importable=True))]
Steps = Annotated[Whole, Field(ge=1, le=100_000_000)]


class Affects(Flag):
    """What a field changes."""

    WEIGHTS = auto()  # What training learns, and nothing below.
    DATA = auto()  # The dataset that is loaded.
    GRAPH = auto()  # The shape of the gradient graph, which runs can otherwise share.
    SCORES = auto()  # An evaluation alone, so that it can be changed after training.
    ROUNDING = auto()  # The last bits alone.
    IMPORTS = auto()  # Which of the user's code is imported.
    PLACE = auto()  # Where the data is. It may move, since its hash stands for it.


@dataclass(frozen=True)
class _Reach:
    affects: Affects
    when: Callable[["RunConfig"], object]


def setting(
    default: Any,
    description: str,
    affects: Affects = Affects.WEIGHTS,
    when: Callable[["RunConfig"], object] = lambda config: True,
    **constraints: Any,
) -> Any:
    """A field of the run config. It has no effect in a config for which `when` is false."""
    field = Field(default=default, description=description, **constraints)
    field.metadata.append(_Reach(affects, when))
    return field


def _supervised(config: "RunConfig") -> bool:
    return bool(config.context)


def _decodes(config: "RunConfig") -> bool:
    return bool(config.context) or config.fits_baseline


def _withholds(config: "RunConfig") -> bool:
    return "Eq" in config.context or config.fits_baseline


def _has_views(config: "RunConfig") -> bool:
    return config.has_views


def _reasoners(config: "RunConfig") -> tuple[str, ...]:
    return config.reasoners if "inductive" in config.evaluations else ()


class RunConfig(Strict):
    """All that decides a run, beside its data. Each field is an attribute, and `lambda` is `lambda_`."""

    dataset: Annotated[str, BeforeValidator(_dataset)] = setting(
        "digits",
        "`digits` (scikit-learn's, 8×8), `mnist`, `fashion-mnist`, `kmnist`, a path or `module:function`",
        Affects.DATA | Affects.IMPORTS | Affects.PLACE,
    )
    image_column: Text | None = setting(
        None, "A table's column of file names. By default the one whose values name images.", Affects.DATA
    )
    image_folder: Text | None = setting(
        None, "Where a table's images are. By default the table's folder.", Affects.DATA | Affects.PLACE
    )
    label: Text | None = setting(
        None, "The column that plain relations and the two transfer tasks use. By default `label`.", Affects.DATA
    )
    unlabelled: Annotated[ClassName, BeforeValidator(lambda value: class_name(_text(value)))] | None = setting(
        None, "A label that means none, as an empty one or NaN does", Affects.DATA
    )
    label_budget: Annotated[Whole, Field(ge=0)] | None = setting(
        None, "Keep only this many training labels, evenly by class", Affects.DATA
    )
    factors: Annotated[tuple[str, ...], BeforeValidator(_factors)] = setting(
        (), "More columns: ordered, continuous or categories", Affects.DATA
    )
    pairs: Text | None = setting(None, "A table of judged pairs", Affects.DATA | Affects.PLACE)
    split: Text | None = setting(None, "A column of train, val and test. In a table, `split` by default.", Affects.DATA)
    group: Text | None = setting(None, "A column such as the subject. No group lies in two splits.", Affects.DATA)
    alpha: bool = setting(
        True, "Whether a second or fourth channel is transparency, and not a measured band", Affects.DATA
    )
    classes: Annotated[tuple[ClassName, ...], BeforeValidator(_class_order)] = setting(
        (), "The class order, lowest first. Numbers need none.", Affects.DATA
    )
    image_size: Annotated[Whole, Field(ge=1, le=1024)] | None = setting(
        None, "Scale images to this many pixels a side", Affects.DATA | Affects.GRAPH
    )

    architecture: Architecture = setting(
        "mlp", "`mlp`, `conv`, `conv-mlp` or `module:Class`", Affects.GRAPH | Affects.IMPORTS
    )
    latent_size: Whole = setting(10, "The number of latent units", Affects.GRAPH, ge=1, le=1024)
    latent_levels: Whole = setting(
        0,
        "Make each unit's mean a soft choice among this many levels. 0 is a linear layer.",
        Affects.GRAPH,
        ge=0,
        le=256,
    )
    standardise: bool = setting(
        False, "Give the encoder each image with mean 0 and deviation 1, as photographs need", Affects.GRAPH
    )
    initial_log_variance: Number = setting(
        0.0,
        "Added to the encoder's log-variance. At -6, noise does not drown the first codes.",
        Affects.GRAPH,
        ge=-12,
        le=12,
    )
    context: Context = setting(
        ("Eq", "Gr", "Su"),
        "The supervised relations: `Eq`, `Gr`, `Su`, `Ls` or `Pr`, also on a factor as in `Gr.angle`; a name in the "
        "pairs; or `module:function`. `[]` is unsupervised.",
        Affects.GRAPH | Affects.IMPORTS,
    )
    decoder: Decoder = setting(
        "dc",
        "The relation decoder: `dc`, `ntn`, `dc-shared` or `module:Class`",
        Affects.GRAPH | Affects.IMPORTS,
        _decodes,
    )
    ntn_slices: Whole = setting(
        1, "k of NTN+", Affects.GRAPH, lambda config: _decodes(config) and config.decoder == "ntn", ge=1, le=64
    )
    steepness: Number = setting(
        0.0,
        "Fix DC's η0, or the output weights of NTN+, at this. 0 learns them. At 1, DC's Eq keeps to one unit.",
        Affects.GRAPH,
        lambda config: _decodes(config) and not is_import_path(config.decoder),
        ge=0,
        le=100,
    )

    beta: Number = setting(1.0, "The weight of the KL term", ge=0)
    lambda_: Number = setting(100.0, "The weight of the relations' loss", when=_supervised, ge=0, alias="lambda")
    mask_sparsity: Number = setting(
        0.3,
        "The weight of the mask's entropy, for `dc-shared`",
        when=lambda config: config.context and config.decoder == "dc-shared",
        ge=0,
    )

    steps: Steps = setting(12_000, "The number of training steps")
    batch_size: Whole = setting(64, "Images a step", Affects.GRAPH, ge=2, le=4096)
    learning_rate: Number = setting(1e-3, "The VAE's peak learning rate", gt=0)
    relation_learning_rate: Number = setting(1e-2, "The relation decoders' peak learning rate", when=_decodes, gt=0)
    shift: Whole = setting(0, "Move each training image by up to this many pixels", Affects.GRAPH, ge=0, le=32)
    shift_fill: Annotated[str, BeforeValidator(one_of(("black", "edge")))] = setting(
        "black", "What a shift uncovers: `black`, or the image's `edge` repeated", when=lambda config: config.shift
    )
    triples_per_image: Whole = setting(
        2, "Triples a step for each image. An even number.", Affects.GRAPH, _supervised, ge=2, le=64, multiple_of=2
    )

    view_weight: Number = setting(
        0.0,
        "Also teach Eq on a warped view of each image, labelled or not, with this weight beside the triples'",
        Affects.GRAPH,
        lambda config: "Eq" in config.context,
        ge=0,
    )
    view_rotation: Number = setting(20.0, "A view is turned by up to this many degrees", when=_has_views, ge=0, le=180)
    view_stretch: Number = setting(
        0.2, "A view is stretched and sheared by up to this share", when=_has_views, ge=0, le=0.5
    )
    view_shift: Number = setting(0.1, "A view is moved by up to this share of its side", when=_has_views, ge=0, le=0.5)

    held_out: ClassSet = setting((2, 5, 7), "The classes that Eq never sees", when=_withholds)
    selection_held_out: ClassSet = setting(
        (), "More such classes, on which `val/zero_shot_*` is then scored", when=_withholds
    )
    evaluations: Evaluations = setting(
        ("transductive", "inductive", "latents"),
        "Any of `transductive`, `inductive`, `latents`, `relations` and `module:function`",
        Affects.SCORES | Affects.IMPORTS,
    )
    baseline_steps: Steps = setting(
        1500,
        "Steps to fit Eq on the frozen encoder, if the context lacks it",
        Affects.SCORES,
        lambda config: config.fits_baseline,
    )
    reasoners: Annotated[tuple[str, ...], BeforeValidator(set_of(REASONERS))] = setting(
        ("rows",), "Who solves the Raven matrices: any of `rows` and `wren`", Affects.SCORES, _reasoners
    )
    rows_steps: Steps = setting(3000, "Steps to train `rows`", Affects.SCORES, lambda c: "rows" in _reasoners(c))
    wren_steps: Steps = setting(24_000, "Steps to train `wren`", Affects.SCORES, lambda c: "wren" in _reasoners(c))

    seed: Whole = setting(0, "Decides every random draw but the data's split", ge=0, lt=2**48)
    replicas: Whole = setting(
        1, "Train this many seeds, from `seed` up, as one batched model", Affects.GRAPH, ge=1, le=MAX_REPLICAS
    )
    threads: Whole = setting(
        1, "CPU threads. The count changes rounding.", Affects.ROUNDING | Affects.GRAPH, ge=1, le=256
    )
    compile: Annotated[str, BeforeValidator(_compile)] = setting(
        "auto",
        "`always`, `never` (traced, not compiled) or `eager` (plain autograd). A stored config says which was used.",
        Affects.ROUNDING,
    )
    precision: Annotated[str, BeforeValidator(one_of(("float32", "tf32", "bf16")))] = setting(
        "float32", "Or `tf32` (CUDA only) or `bf16`", Affects.GRAPH
    )

    @model_validator(mode="after")
    def _consistent(self) -> "RunConfig":
        both = {str(name).lower() for name in self.held_out}.intersection(
            str(name).lower() for name in self.selection_held_out
        )
        if both:
            raise FieldError(("selection_held_out",), f"{min(both)} is in held_out too. Use other classes")
        for relation in self.context:
            if not (self.pairs or split_relation(relation)[0] in PREDICATES or is_import_path(relation)):
                own = "(or module:name for your own, or a name in `pairs`)"
                raise FieldError(("context",), f"'{relation}' is unknown {own}: {suggest(relation, PREDICATES)}")
        if self.latent_levels == 1:
            raise FieldError(("latent_levels",), "one level gives every image the same code. Use more, or 0 for none")
        if self.latent_levels and is_import_path(self.architecture):
            raise FieldError(("latent_levels",), f"cannot change the encoder of {self.architecture}. Set it to 0")
        return self

    def replace(self, changes: dict[str, Any]) -> "RunConfig":
        return RunConfig.parse(self.plain() | changes)

    @property
    def seeds(self) -> range:
        return range(self.seed, self.seed + self.replicas)

    @property
    def factor_specs(self) -> list[FactorSpec]:
        return [FactorSpec.parse(text) for text in self.factors]

    @property
    def factor_columns(self) -> list[str]:
        return [spec.column for spec in self.factor_specs]

    @property
    def fits_baseline(self) -> bool:
        """Whether Eq is fitted afterwards, on the frozen encoder."""
        return "transductive" in self.evaluations and "Eq" not in self.context

    @property
    def has_views(self) -> bool:
        return self.view_weight > 0 and "Eq" in self.context

    def values(self, affects: Affects) -> tuple[Any, ...]:
        """The values of the fields that affect this, as a key."""
        return tuple(getattr(self, name) for name, reach in _REACH.items() if reach.affects & affects)

    def import_paths(self) -> list[str]:
        values = [value if isinstance(value, tuple | list) else (value,) for value in self.values(Affects.IMPORTS)]
        return [item for items in values for item in items if is_import_path(item)]

    def idle_fields(self) -> set[str]:
        """The fields that have no effect on this run."""
        return {_KEYS[name] for name, reach in _REACH.items() if not reach.when(self)}


_KEYS = dict(zip(RunConfig.model_fields, RunConfig.names(), strict=True))
_REACH = {
    name: reach
    for name, field in RunConfig.model_fields.items()
    for reach in field.metadata
    if isinstance(reach, _Reach)
}
LIST_FIELDS = [name for name, field in RunConfig.model_fields.items() if isinstance(field.default, tuple)]


def fields_that(affects: Affects) -> list[str]:
    return [_KEYS[name] for name, reach in _REACH.items() if reach.affects & affects]


def read_document(path: Path) -> Document:
    """A file of run config fields, or a spec that holds some."""
    return documents.read(path, LIST_FIELDS)


def locate(field: str, value: Any, document: Document, keys: Keys) -> Any:
    """The value of a field that is a place, as an absolute path.

    A relative one is sought beside its file, then in the working folder. If `image_folder` or `pairs` is at
    neither, it stays relative, to the dataset's folder.
    """
    if not isinstance(value, str) or not value:
        return value
    if field == "dataset" and (_dataset(value) in DATASETS or is_import_path(value)):
        return value
    path = Path(value).expanduser()
    if document.folder and document.origin(keys) not in document.assigned:
        if (document.folder / path).exists():
            path = document.folder / path
        elif path.name == SAVED_ARRAYS and (document.folder / SAVED_ARRAYS).exists():
            path = document.folder / SAVED_ARRAYS  # The run folder has moved, and its arrays with it.
    if field != "dataset" and not path.exists():
        return str(path)
    # A table's images are beside it, and not beside the file that it may be a link to.
    return str(path.parent.resolve() / path.name if path.is_file() else path.resolve())


def parse_config(document: Document) -> RunConfig:
    data = dict(document.data)
    for field in data.keys() & fields_that(Affects.PLACE):
        data[field] = locate(field, data[field], document, (field,))
    with document.blame():
        for key in SPEC_KEYS:
            if key in data:
                raise FieldError((key,), "this is a sweep spec, not a run config. Use `relvae sweep`")
        return RunConfig.parse(data)
