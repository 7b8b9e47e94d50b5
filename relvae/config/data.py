"""The fields that say what the data is, and how to read it."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StrictBool, TypeAdapter, ValidationError, model_validator

from relvae.config.classes import ClassName, ClassOrder, class_name
from relvae.config.places import DATASETS, dataset_name
from relvae.metrics import metric_part
from relvae.parsing.documents import FieldError
from relvae.parsing.fields import Strict, Whole, as_list, field_error, one_of
from relvae.relations import FactorSpec

INPUT_FIELDS = (
    "image_size",
    "backbone",
    "jpeg_draft",
    "backbone_precision",
    "label_budget",
    "transfer_data",
    "class_folds",
)
SIDE: TypeAdapter[int] = TypeAdapter(Annotated[Whole, Field(ge=1, le=1024)])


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
    if value is None:
        return ()
    texts = tuple(map(_text, value if isinstance(value, list | tuple) else [value]))
    if len(set(texts)) < len(texts):
        raise ValueError("names a table twice. List each once")
    return texts


def _one_or_more(value: Any) -> str | tuple[str, ...] | None:
    texts = _texts(value)
    return texts[0] if len(texts) == 1 else texts or None


def _tag_columns(value: Any) -> str | tuple[str, ...] | Literal[False] | None:
    if str(value).lower() == "false":
        return False
    if isinstance(value, list | tuple):
        return tuple(dict.fromkeys(map(_text, value))) or None
    return None if value is None else _text(value)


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
    label: Annotated[str | Literal[False], BeforeValidator(_text_or_false)] | None = Field(
        default=None,
        description="The column of the classes, or of a measurement. By default `label`, or the subfolders' names "
        "(`folder`). `false` means that there are no labels.",
    )
    unlabelled: Annotated[StrictBool | ClassName, BeforeValidator(_class_or_false)] | None = Field(
        default=None,
        description="A word that marks an image as unlabelled, such as `-1`. With `false`, every word is a class.",
    )
    more_labels: Annotated[tuple[str, ...], BeforeValidator(_texts)] = Field(
        default=(), description="Tables with the columns `file` and `label`, whose labels are added to the dataset's"
    )
    tags: Annotated[str | tuple[str, ...] | Literal[False] | None, BeforeValidator(_tag_columns)] = Field(
        default=None,
        description="A column of lists such as `rust;miner`, or a list of columns of 0 and 1. "
        "With `false`, a label such as `rust;miner` is one class.",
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
    split: Text | None = Field(
        default=None, description="A column of train, val and test. In a table, `split` by default."
    )
    folds: Annotated[Whole, Field(ge=0, le=20)] | None = Field(
        default=None,
        description="Cross-validate in this many folds, and then train on all labels. 0 holds images back. "
        "By default 5 for few labels on features, unless a validation set is given.",
    )
    group: Annotated[str | Literal[False], BeforeValidator(_text_or_false)] | None = Field(
        default=None,
        description="A column such as the patient, or `folder` for the subfolders. No group lies in two splits. "
        "By default `group` or a column such as `patient_id`, and with `false` none.",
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
    jpeg_draft: bool = Field(
        default=True,
        description="Decode a large JPEG at a fraction of its size, which is several times quicker",
    )
    backbone_precision: Annotated[str, BeforeValidator(one_of(("float32", "bf16")))] = Field(
        default="float32", description="Or `bf16`, which is quicker on a CPU or a GPU that has it, and less exact"
    )
    features: Text | None = Field(
        default=None, description="In place of a backbone, an .npy of your own features, with a row an image"
    )
    transfer_data: Text | None = Field(
        default=None, description="Other labelled images, on whose two halves the transfer metrics are measured"
    )
    class_folds: Annotated[Whole, Field(ge=0, le=20)] = Field(
        default=0,
        description="Measure the transfer metrics by this many side models, each trained without some classes",
    )

    @model_validator(mode="after")
    def _one_kind_of_transfer(self) -> Self:
        if self.transfer_data and self.class_folds:
            raise FieldError(("transfer_data",), "takes the place of class folds. Set `class_folds: 0`, or remove it")
        return self

    @model_validator(mode="after")
    def _one_kind_of_features(self) -> Self:
        if self.backbone and self.features:
            raise FieldError(("features",), "takes the place of a backbone. Set `backbone: null`, or remove it")
        return self

    @model_validator(mode="after")
    def _folds_are_usable(self) -> Self:
        if self.folds == 1:
            raise FieldError(("folds",), "one fold would leave nothing to train on. Use more, or 0 to hold images back")
        return self

    def request(self) -> dict[str, Any]:
        """The values that decide the prepared dataset. The other fields here only say which inputs it is given."""
        fields = self.plain()
        return {name: fields[name] for name in DataConfig.names() if name not in INPUT_FIELDS}

    def left_open(self, request: Mapping[str, Any]) -> dict[str, Any]:
        """What a prepared dataset's `request` has settled, where this config leaves it to the data."""
        return {"folds": request["folds"]} if self.folds is None else {}

    def assignment_adding(self, field: Literal["pairs", "more_labels"], table: Path) -> str:
        """What, after `--set`, adds a table to those of this field."""
        listed = dict.fromkeys(map(str, [*self.tables(field), table]))
        return f"{field}={json.dumps(list(listed), ensure_ascii=False)}"

    def names_same_data(self, other: "DataConfig") -> bool:
        return self.dataset == other.dataset

    @property
    def dataset_assignment(self) -> str:
        """What names this config's dataset after `--set`."""
        return f"dataset={self.dataset}"

    def splits_like(self, other: "DataConfig") -> bool:
        """Whether it asks for the same split as another config."""
        folds_agree = None in (self.folds, other.folds) or bool(self.folds) == bool(other.folds)
        return folds_agree and (self.split, self.group) == (other.split, other.group)

    @property
    def has_built_in_data(self) -> bool:
        return self.dataset in DATASETS

    @property
    def data_key(self) -> tuple[Any, ...]:
        """A key that configs share if they have the same dataset."""
        return tuple(getattr(self, name) for name in DataConfig.names())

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
        """Those of the factors and of the tags."""
        return [*(spec.column for spec in self.factor_specs), *_texts(self.tags or None)]
