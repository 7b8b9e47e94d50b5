"""A dataset as training and the evaluations see it: three splits of inputs, and what is known of each image."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from relvae.config import DataConfig, RunConfig
from relvae.config.classes import ClassName
from relvae.data.inputs import Inputs, Shape
from relvae.errors import InputError, suggest
from relvae.reading.names import folded
from relvae.reading.pixels import Scale
from relvae.relations import FactorKind

if TYPE_CHECKING:
    from relvae.backbones.backbone import BackboneInfo

DataKey = tuple[Any, ...]


class Classes(NamedTuple):
    """The classes' names. `ordered` is false if the names are not all numbers and the config gives no order."""

    names: tuple[ClassName, ...]
    ordered: bool


class Factor(NamedTuple):
    """A further column that is known of the images. A continuous one has no levels."""

    name: str
    kind: FactorKind
    levels: tuple[Any, ...]


class Pairs(NamedTuple):
    """Judgements of one relation: whether "a RELATION b" is true, and whether the judge called it a tie.

    `a` and `b` count through the training, then the validation, then the test images.
    """

    a: np.ndarray
    b: np.ndarray
    true: np.ndarray
    tie: np.ndarray

    def where(self, chosen: np.ndarray) -> "Pairs":
        return Pairs(*(column[chosen] for column in self))


@dataclass(frozen=True)
class Split:
    """Some of a dataset's images.

    Attributes:
        inputs: What the VAE sees of them.
        labels: Positions among the classes, and -1 where unknown.
        table: Their rows of the user's table as a DataFrame, or None.
        factors: Each factor's numbers or levels, and NaN where unknown.
        pairs: By relation, those that this split uses. Only training pairs have a training image.
        names: Paths, or row numbers in the arrays.
        groups: The groups' names.
        contents: The images' digests, as splits.csv writes them.
        keys: What stands for the inputs in the dataset's hash, if those differ between machines.
    """

    inputs: Inputs
    labels: np.ndarray
    table: Any = None
    factors: Mapping[str, np.ndarray] = field(default_factory=dict)
    pairs: Mapping[str, Pairs] = field(default_factory=dict)
    names: np.ndarray | None = None
    groups: np.ndarray | None = None
    contents: np.ndarray | None = None
    keys: np.ndarray | None = None

    @property
    def images(self) -> np.ndarray:
        """The inputs as an array, which is how the user's evaluation reads them."""
        return self.inputs.values

    def values(self, factor: Factor | None) -> np.ndarray:
        """A factor's values, or else the labels in the same form."""
        return self.factors[factor.name] if factor else np.where(self.labels >= 0, self.labels, np.nan)

    def class_sizes(self, classes: int) -> np.ndarray:
        return np.bincount(self.labels[self.labels >= 0], minlength=classes)

    def where(self, chosen: np.ndarray) -> "Split":
        """The images for which `chosen` is true. The pairs are left as they are."""
        if chosen.all():
            return self
        columns = {name: getattr(self, name) for name in ("labels", "names", "groups", "contents", "keys")}
        return replace(
            self,
            inputs=type(self.inputs)(self.inputs.values[chosen]),
            table=None if self.table is None else self.table[chosen].reset_index(drop=True),
            factors={name: values[chosen] for name, values in self.factors.items()},
            **{name: values[chosen] for name, values in columns.items() if values is not None},
        )

    def read_only(self) -> "Split":
        """A view for the user's code, which must not change what later steps and trials train on."""
        images = self.images.view()
        images.flags.writeable = False
        return Split(
            replace(self.inputs, values=images), self.labels.copy(), None if self.table is None else self.table.copy()
        )


@dataclass(frozen=True)
class Dataset:
    """All that a run learns from and is scored on.

    Attributes:
        classes: Lowest first, if `ordered`. There are none if no image has a label.
        label_column: The column of the splits' tables that the labels came from.
        remarks: How it was split and what was left out, for its summary.
        backbone: What a run must store to give new images the same features.
        placed: The validation and test splits with the copies and pairs that are not scored.
    """

    splits: dict[str, Split]
    classes: tuple[ClassName, ...]
    ordered: bool = True
    factors: tuple[Factor, ...] = ()
    scale: Scale = field(default_factory=Scale)
    label_column: str | None = None
    remarks: tuple[str, ...] = ()
    backbone: "BackboneInfo | None" = None
    placed: Mapping[str, Split] = field(default_factory=dict)

    @property
    def shape(self) -> Shape:
        return self.splits["train"].inputs.shape

    @property
    def whole_splits(self) -> dict[str, Split]:
        """The splits with all that was placed in them, scored or not."""
        return {**self.splits, **self.placed}

    @cached_property
    def hash(self) -> str:
        """A hash of the inputs and their split, and of the labels, factors, pairs and groups that there are."""
        count = sum(len(split.labels) for split in self.whole_splits.values())
        digest = hashlib.sha256(repr(((count, *self.shape), self.classes)).encode())
        for split in self.whole_splits.values():
            digest.update(np.ascontiguousarray(split.images if split.keys is None else split.keys).data)
            digest.update(split.labels.data)
            for factor in self.factors:
                digest.update(f"{factor.name} {factor.kind} {split.factors[factor.name].tolist()}".encode())
            for relation, pairs in split.pairs.items():
                digest.update(relation.encode() + np.stack(pairs).astype(np.int64).tobytes())
            if split.groups is not None:
                digest.update(np.unique(split.groups.astype(str), return_inverse=True)[1].astype(np.int64).tobytes())
        return digest.hexdigest()[:16]

    def first_index(self, split: str) -> int:
        """The number that pairs give to a split's first image."""
        names = list(self.splits)
        return sum(len(self.splits[name].labels) for name in names[: names.index(split)])

    def factor(self, name: str) -> Factor | None:
        return next((factor for factor in self.factors if folded(factor.name) == folded(name)), None)

    def judged(self, relation: str) -> str | None:
        """The relation as the pairs spell it, if they name it."""
        return next((name for name in self.splits["train"].pairs if folded(name) == folded(relation)), None)

    def labels_of(self, names: Sequence[ClassName]) -> list[int]:
        return [position(name, self.classes) for name in names]

    def withheld(self, config: RunConfig) -> list[int]:
        """The labels that Eq never sees."""
        if "held_out" in config.idle_fields():
            return []
        return self.labels_of(config.held_out + config.selection_held_out)

    def with_label_budget(self, budget: int | None) -> "Dataset":
        """This data with so many training labels. Classes keep theirs in turn, so budgets are nested."""
        train = self.splits["train"]
        if budget is None:
            return self
        turns = np.full(len(train.labels), np.inf)
        for label in range(len(self.classes)):
            members = np.flatnonzero(train.labels == label)
            turns[members] = np.arange(len(members))
        labels, table = train.labels.copy(), train.table
        labels[np.argsort(turns, kind="stable")[budget:]] = -1
        if table is not None and self.label_column:
            table = table.assign(**{self.label_column: table[self.label_column].where(labels >= 0)})
        return replace(self, splits=self.splits | {"train": replace(train, labels=labels, table=table)})


def position(name: ClassName, classes: Sequence[ClassName]) -> int:
    if name in classes:
        return classes.index(name)
    lowered = [str(known).lower() for known in classes]
    if str(name).lower() not in lowered:
        fix = suggest(name, classes) if classes else "it has no labels"
        raise InputError(f"the dataset has no class '{name}': {fix}")
    return lowered.index(str(name).lower())


def data_key(config: RunConfig) -> DataKey:
    """A key that configs share if they have the same dataset."""
    return config.values(DataConfig.names())
