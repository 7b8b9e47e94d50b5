"""A dataset as training and the evaluations see it: three splits of inputs, and what is known of each image."""

import hashlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from relvae.config import RunConfig
from relvae.config.classes import ClassName, find_class
from relvae.data.inputs import Inputs, Shape
from relvae.data.prepared import Factor, Pairs, Prepared
from relvae.errors import InputError, suggest
from relvae.images.pixels import Scale
from relvae.names import folded
from relvae.relations import FactorKind

if TYPE_CHECKING:
    from relvae.backbones.backbone import BackboneInfo

MAX_REMEMBERED = 32

DataKey = tuple[Any, ...]
Value = TypeVar("Value")


class Classes(NamedTuple):
    """The classes' names. `ordered` is false if the names are not all numbers and the config gives no order."""

    names: tuple[ClassName, ...]
    ordered: bool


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
        return self.inputs.stored()

    def values(self, factor: Factor | None) -> np.ndarray:
        """A factor's values, or else the labels in the same form."""
        return self.factors[factor.name] if factor else np.where(self.labels >= 0, self.labels, np.nan)

    def class_sizes(self, classes: int) -> np.ndarray:
        return np.bincount(self.labels[self.labels >= 0], minlength=classes)

    def take(self, images: np.ndarray) -> "Split":
        """These images. The pairs are left as they are."""
        columns = {name: getattr(self, name) for name in ("labels", "names", "groups", "contents", "keys")}
        return replace(
            self,
            inputs=self.inputs.select(images),
            table=None if self.table is None else self.table.iloc[images].reset_index(drop=True),
            factors={name: values[images] for name, values in self.factors.items()},
            **{name: values[images] for name, values in columns.items() if values is not None},
        )

    def read_only(self) -> "Split":
        """A view for the user's code, which must not change what later steps and trials train on."""
        images = self.images.view()
        images.flags.writeable = False
        table = None if self.table is None else self.table.copy()
        return Split(type(self.inputs)(images), self.labels.copy(), table)


@dataclass(frozen=True)
class Dataset:
    """All that a run learns from and is scored on.

    Attributes:
        splits: `train`, `val` and, if there is one, `test`. With folds, `val` has the training images that those
            score, fold after fold. A model that has trained on all of `train` is then not scored on it.
        classes: Lowest first, if `ordered`. There are none if no image has a label.
        label_column: The column of the splits' tables that the labels came from.
        is_order_stated: Whether the user gave the classes' order.
        is_built_in: Whether it is one of the published datasets that relvae knows by name.
        backbone: What a run must store to give new images the same features.
        placed: The validation and test splits with the copies and pairs that are not scored.
        prepared: What it was assembled from, which a run stores.
        pooled_width: How many features are a backbone's pooled output, if those of its early layers follow them.
        folds: If it is cross-validated, a dataset for each fold. There may be too few labels for any.
        fold_numbers: If it is cross-validated, each training image's fold, or -1.
        transfer: The `val` and the `test` half of `transfer_data`. Their labels number that data's own classes.
        class_folds: Datasets whose validation and test images are of classes that their training images lack.
        remarks: Those two, in words for the user.
    """

    splits: dict[str, Split]
    classes: tuple[ClassName, ...]
    ordered: bool = True
    factors: tuple[Factor, ...] = ()
    scale: Scale = field(default_factory=Scale)
    label_column: str | None = None
    is_order_stated: bool = False
    is_built_in: bool = False
    backbone: "BackboneInfo | None" = None
    placed: Mapping[str, Split] = field(default_factory=dict)
    prepared: Prepared | None = None
    pooled_width: int | None = None
    folds: tuple["Dataset", ...] = ()
    fold_numbers: np.ndarray | None = None
    transfer: Mapping[str, Split] = field(default_factory=dict)
    class_folds: tuple["Dataset", ...] = ()
    remarks: tuple[str, ...] = ()
    _memory: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def shape(self) -> Shape:
        return self.splits["train"].inputs.shape

    @property
    def whole_splits(self) -> dict[str, Split]:
        """The splits with all that was placed in them, scored or not."""
        splits = {**self.splits, **self.placed}
        if self.is_cross_validated:
            del splits["val"]
        return splits

    @property
    def is_cross_validated(self) -> bool:
        return self.fold_numbers is not None

    @property
    def all_folds(self) -> tuple["Dataset", ...]:
        """The datasets on which a run trains side models, which only give it scores."""
        return self.folds + self.class_folds

    @property
    def has_transfer_sets(self) -> bool:
        return bool(self.transfer or self.class_folds)

    @property
    def scored_splits(self) -> list[str]:
        return [name for name in self.splits if name != "train"]

    def remembered(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """A value that depends on this data and the key alone, so that a worker's trials share it."""
        if key not in self._memory:
            if len(self._memory) >= MAX_REMEMBERED:
                del self._memory[next(iter(self._memory))]
            self._memory[key] = compute()
        return self._memory[key]

    @property
    def has_unlabelled(self) -> bool:
        """Whether some training images have a label, and others have none."""
        is_labelled = self.splits["train"].labels >= 0
        return bool(is_labelled.any() and not is_labelled.all())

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
        if self.fold_numbers is not None:
            digest.update(self.fold_numbers.astype(np.int64).tobytes())
            digest.update(self.splits["val"].labels.data)
        for half in self.transfer.values():
            digest.update(repr((np.asarray(half.contents).tolist(), half.labels.tolist())).encode())
        return digest.hexdigest()[:16]

    def first_index(self, split: str) -> int:
        """The number that pairs give to a split's first image."""
        names = list(self.splits)
        return sum(len(self.splits[name].labels) for name in names[: names.index(split)])

    def factor(self, name: str) -> Factor | None:
        return next((factor for factor in self.factors if folded(factor.name) == folded(name)), None)

    def factors_of(self, kind: FactorKind) -> list[Factor]:
        return [factor for factor in self.factors if factor.kind is kind]

    @property
    def measurement(self) -> Factor | None:
        """The label, if it is a measurement. Plain relations such as `Gr` are then on it."""
        return next(iter(self.factors_of(FactorKind.MEASUREMENT)), None)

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
        labels = train.labels.copy()
        table = train.table
        labels[np.argsort(turns, kind="stable")[budget:]] = -1
        if table is not None and self.label_column:
            table = table.assign(**{self.label_column: table[self.label_column].where(labels >= 0)})
        splits = self.splits | {"train": replace(train, labels=labels, table=table)}
        folds = tuple(fold.with_label_budget(budget) for fold in self.folds)
        class_folds = tuple(fold.with_label_budget(budget) for fold in self.class_folds)
        return replace(self, splits=splits, folds=folds, class_folds=class_folds)


def position(name: ClassName, classes: Sequence[ClassName]) -> int:
    found = find_class(name, classes)
    if found is None:
        fix = suggest(name, classes) if classes else "it has no labels"
        raise InputError(f"the dataset has no class '{name}': {fix}")
    return found
