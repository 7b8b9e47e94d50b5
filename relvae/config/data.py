"""The fields that say what the data is, and how to read it."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StrictBool, TypeAdapter, ValidationError, model_validator

from relvae.config.classes import ClassName, ClassOrder, class_name
from relvae.metrics import metric_part
from relvae.parsing.documents import FieldError
from relvae.parsing.fields import Strict, Whole, as_list, field_error, one_of
from relvae.relations import FactorSpec

DATASETS = ("digits", "mnist", "fashion-mnist", "kmnist")
SAVED_ARRAYS = "dataset.npz"  # The file in a run's or a sweep's folder for arrays that were passed in.
# Where the data is. It may move, since its hash stands for it.
PLACE_FIELDS = ("dataset", "image_folder", "pairs", "features", "backbone", "more_labels")
SIDE: TypeAdapter[int] = TypeAdapter(Annotated[Whole, Field(ge=1, le=1024)])


def dataset_name(value: Any) -> str:
    if not isinstance(value, str | Path) or not str(value):
        raise ValueError(f"needs one of {', '.join(DATASETS)}, a path, or module:callable")
    known = {name.replace("-", ""): name for name in DATASETS}
    return known.get(re.sub(r"[-_ ]", "", str(value).lower()), str(value))


def _factors(value: Any) -> tuple[str, ...]:
    specs = sorted({FactorSpec.parse(str(item)) for item in as_list(value)}, key=str)
    if len({metric_part(spec.column).casefold() for spec in specs}) < len(specs):
        raise ValueError("two of the factors have one name, punctuation aside. List each column once, or rename one")
    return tuple(map(str, specs))


def _text(value: Any) -> str:
    if not isinstance(value, str | int | Path) or not str(value):
        raise ValueError(f"needs one name, not {value!r:.80}")
    return str(value)


def _texts(value: Any) -> tuple[str, ...]:
    values = value if isinstance(value, list | tuple) else [] if value is None else [value]
    if len(set(texts := tuple(map(_text, values)))) < len(texts):
        raise ValueError("names a table twice. List each once")
    return texts


def _one_or_more(value: Any) -> str | tuple[str, ...] | None:
    texts = _texts(value)
    return texts[0] if len(texts) == 1 else texts or None


def _text_or_false(value: Any) -> str | Literal[False]:
    return False if str(value).lower() == "false" else _text(value)


def _class_or_false(value: Any) -> ClassName | Literal[False]:
    return False if str(value).lower() == "false" else class_name(_text(value))


def _image_size(value: Any) -> Any:
    """One number for a square, and else height and width."""
    sides = re.split(r"\s*[x×]\s*", value.strip()) if isinstance(value, str) else value
    if not isinstance(sides, list | tuple):
        sides = [sides]
    if len(sides) not in (1, 2):
        raise ValueError(f"needs one number, or height and width as [112, 224], not {value!r:.80}")
    try:
        height, width = map(SIDE.validate_python, (sides[0], sides[-1]))
    except ValidationError as error:
        raise field_error(error) from None
    return height if height == width else (height, width)


Text = Annotated[str, BeforeValidator(_text)]


class DataConfig(Strict):
    """The fields that decide the dataset: configs that agree in them have the same one."""

    dataset: Annotated[str, BeforeValidator(dataset_name)] = Field(
        default="digits",
        description="`digits` (scikit-learn's, 8×8), `mnist`, `fashion-mnist`, `kmnist`, a path or `module:function`",
    )
    image_column: Text | None = Field(
        default=None, description="A table's column of file names. By default the one whose values name images."
    )
    image_folder: Text | None = Field(
        default=None, description="Where a table's images are. By default the table's folder."
    )
    label: Text | None = Field(
        default=None, description="The column that plain relations and the two transfer tasks use. By default `label`."
    )
    unlabelled: Annotated[StrictBool | ClassName, BeforeValidator(_class_or_false)] | None = Field(
        default=None,
        description="A label that means none, as an empty one does. By default `no_label` and `unlabelled` do, "
        "and images beside the class folders have none. With `false`, every label is a class.",
    )
    more_labels: Annotated[tuple[str, ...], BeforeValidator(_texts)] = Field(
        default=(), description="Tables with the columns `file` and `label`, whose labels are added to the dataset's"
    )
    label_budget: Annotated[Whole, Field(ge=0)] | None = Field(
        default=None, description="Keep only this many training labels, evenly by class"
    )
    factors: Annotated[tuple[str, ...], BeforeValidator(_factors)] = Field(
        default=(), description="More columns: ordered, continuous or categories"
    )
    pairs: Annotated[str | tuple[str, ...] | None, BeforeValidator(_one_or_more)] = Field(
        default=None, description="A table of judged pairs, or a list of them"
    )
    empty_answers: Annotated[str, BeforeValidator(one_of(["skip", "keep"]))] = Field(
        default="skip",
        description="`skip` leaves out a pair without an answer. `keep` reads an empty `winner` as a tie, and an "
        "empty `true` as yes.",
    )
    split: Text | None = Field(
        default=None, description="A column of train, val and test. In a table, `split` by default."
    )
    split_rule: Annotated[str, BeforeValidator(one_of(["stable", "shuffled"]))] = Field(
        default="stable",
        description="`stable` places each image by its content, so that others stay when images are added. "
        "`shuffled` takes an exact fifth of each class, by position. Built-in datasets are always shuffled.",
    )
    group: Annotated[str | Literal[False], BeforeValidator(_text_or_false)] | None = Field(
        default=None,
        description="A column such as the subject. No group lies in two splits. By default `group`, and with "
        "`false` none.",
    )
    alpha: bool | None = Field(
        default=None,
        description="Whether a second or fourth channel is transparency, and not a measured band. By default a "
        "file's own tags say, and in arrays it is a band.",
    )
    classes: ClassOrder = Field(default=(), description="The class order, lowest first. Numbers need none.")
    image_size: Annotated[int | tuple[int, int], BeforeValidator(_image_size)] | None = Field(
        default=None, description="Scale images to this many pixels a side, or to `[height, width]`"
    )
    backbone: Text | None = Field(
        default=None,
        description="A frozen network whose features the VAE sees in place of pixels: a name that "
        "`timm.create_model` takes, or `module:function`",
    )
    features: Text | None = Field(
        default=None, description="In place of a backbone, an .npy of your own features, with a row an image"
    )

    @model_validator(mode="after")
    def _one_kind_of_features(self) -> Self:
        if self.backbone and self.features:
            raise FieldError(("features",), "takes the place of a backbone. Set `backbone: null`, or remove it")
        return self

    def tables(self, field: Literal["pairs", "more_labels"]) -> list[Path]:
        """The paths in a field of tables. A relative one is beside the dataset."""
        return [Path(self.dataset).parent / name for name in _texts(getattr(self, field))]

    @property
    def size(self) -> tuple[int, int] | None:
        """`image_size` as height and width."""
        return (self.image_size, self.image_size) if isinstance(self.image_size, int) else self.image_size

    @property
    def factor_specs(self) -> list[FactorSpec]:
        return [FactorSpec.parse(text) for text in self.factors]

    @property
    def factor_columns(self) -> list[str]:
        return [spec.column for spec in self.factor_specs]
