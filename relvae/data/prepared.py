"""The prepared dataset: a table of rows, a table of judged pairs, and their facts. Runs and sweeps store it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from relvae.config.classes import ClassName
from relvae.images.pixels import Scale
from relvae.relations import FactorKind

if TYPE_CHECKING:
    from relvae.backbones.backbone import BackboneInfo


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

    def renumbered(self, new_numbers: np.ndarray) -> "Pairs":
        return self._replace(a=new_numbers[self.a], b=new_numbers[self.b])


@dataclass(frozen=True)
class Rows:
    """What is known of each image. The training images come first, then those of val, then those of test.

    Attributes:
        name: Its path within the dataset, or its row number in the arrays.
        place: The whole path of its file. None if the images are not files of their own.
        digest: The SHA-256 of its content, by which it is fetched. None for a built-in dataset.
        feature_row: Its row in the user's own features. None without those.
        group: Its group's name. None without groups.
        split: TRAIN, VAL or TEST.
        is_copy: Whether an earlier split has a copy of it, so that it is not scored.
        fold: For cross-validation, the fold that holds it out, or -1. None without cross-validation.
        is_random: Whether it was drawn at random to be labelled. One that `suggest` chose only trains.
        is_skipped: Whether a round of labelling asked for it, and got no answer.
        label: Its position among the classes, or -1.
        factors: By name, its number or its level, or NaN.
        table: Its row of the user's table, as a DataFrame for their own evaluations. None without a table.
    """

    name: np.ndarray
    place: np.ndarray | None
    digest: np.ndarray | None
    feature_row: np.ndarray | None
    group: np.ndarray | None
    split: np.ndarray
    is_copy: np.ndarray
    fold: np.ndarray | None
    is_random: np.ndarray
    is_skipped: np.ndarray
    label: np.ndarray
    factors: Mapping[str, np.ndarray]
    table: Any

    def __len__(self) -> int:
        return len(self.name)


@dataclass(frozen=True)
class Facts:
    """What is known of a dataset as a whole.

    Attributes:
        folds: How many folds were asked for or chosen, or 0 for none. None if there was nothing to score yet.
        request: The values of the data's fields, from which it was prepared.
        classes: Lowest first, if `ordered`. There are none if no image has a label.
        is_order_stated: Whether the user gave the classes' order.
        is_built_in: Whether it is one of the published datasets that relvae knows by name.
        is_split_given: Whether the user gave a split.
        label_column: The column of the rows' table that the labels came from.
        judgements: How many rows of judged pairs were read.
        left_out: How many files were left out, by the reason.
        remarks: In words for the user, how it was split and what was left out.
        scale: How an image's values become bytes.
        usual_size: The images' commonest height and width, if they were measured.
        features_digest: The SHA-256 of the user's own features, if there are any.
        backbone, backbone_info: The name of the backbone that gave its features, if any, and what that was like.
    """

    folds: int | None
    request: dict[str, Any]
    classes: tuple[ClassName, ...]
    ordered: bool
    is_order_stated: bool
    is_built_in: bool
    is_split_given: bool
    factors: tuple[Factor, ...]
    label_column: str | None
    judgements: int
    left_out: dict[str, int]
    remarks: tuple[str, ...]
    scale: Scale = field(default_factory=Scale)
    usual_size: tuple[int, int] | None = None
    features_digest: str | None = None
    backbone: str | None = None
    backbone_info: "BackboneInfo | None" = None


@dataclass(frozen=True)
class Prepared:
    """All that was read from the user's files, but for the images themselves.

    Attributes:
        pairs: By relation. An image that was left out of every split has the number -1.
    """

    rows: Rows
    pairs: Mapping[str, Pairs]
    facts: Facts

    def is_annotated(self) -> np.ndarray:
        """Which rows have a label, a factor or a judged pair."""
        annotated = np.append(self.rows.label >= 0, False)  # The last one is for the pairs' -1.
        for values in self.rows.factors.values():
            annotated[:-1] |= ~np.isnan(values)
        for pairs in self.pairs.values():
            annotated[pairs.a] = annotated[pairs.b] = True
        return annotated[:-1]


def content_id(digest: bytes) -> str:
    """An image's digest as splits.csv writes it."""
    return f"sha256:{digest[:8].hex()}"
