"""A label that is a measurement, such as a length. It becomes a factor, which plain `Gr` is on."""

import numpy as np

from relvae.config.data import DataConfig
from relvae.data.datasets import Factor
from relvae.ingest.columns import Columns
from relvae.ingest.labels import MAX_ORDERED_LEVELS, ask_if_no_label, stated_classes, without_label
from relvae.names import folded
from relvae.relations import FactorKind

FEWEST_DIFFERING = 8  # So many fractions that nearly all differ are no classes.
STAND_INS = (-1, -99, -999)  # What people write for a missing value, among values that are never negative.


def is_measurement(columns: Columns, name: str, config: DataConfig) -> bool:
    """Whether `factors` calls this label continuous, or else its values are many fractions."""
    if any(folded(spec.column) == folded(name) and spec.kind is FactorKind.CONTINUOUS for spec in config.factor_specs):
        return True
    is_typed_or_float = columns.by_hand or columns.values[name].dtype.kind == "f"
    if stated_classes(columns, name, config) or name in columns.text_columns or not is_typed_or_float:
        return False
    texts, positions = columns.distinct(name)
    nearly_all_differ = len(texts) >= max(FEWEST_DIFFERING, 0.9 * (positions >= 0).sum())
    if not (nearly_all_differ or len(texts) > MAX_ORDERED_LEVELS) or not columns.is_numeric(name):
        return False
    return bool((_numbers(columns, name, config) % 1 > 0).any())


def read_measurement(columns: Columns, name: str, config: DataConfig) -> dict[Factor, np.ndarray]:
    """The factor, with each image's value or NaN."""
    values = _numbers(columns, name, config)
    negative = np.unique(values[values < 0])
    if config.unlabelled is None and len(negative) == 1 and negative[0] in STAND_INS:
        raise ask_if_no_label(int(negative[0]))
    return {Factor(name, FactorKind.MEASUREMENT, ()): values}


def _numbers(columns: Columns, name: str, config: DataConfig) -> np.ndarray:
    missing = without_label(columns.spellings(name)[0], columns.by_hand, (), config)
    values = columns.numbers(name, "name it in `unlabelled` if it means no label", skip=set(map(folded, missing)))
    return np.where([text in missing for text in columns.texts(name)], np.nan, values)
