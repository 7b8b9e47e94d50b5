"""What a run's figures say."""

import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from relvae.data.datasets import Factor
from relvae.evaluation import galleries, matrices
from relvae.relations import FactorKind


def finding(png):
    return Image.open(io.BytesIO(png)).info["Description"]


@pytest.mark.parametrize(
    ("mixing", "words"),
    [
        ([[0, 1, 0], [0, 0, 1]], "are separated: unit 1 carries angle, unit 2 carries size"),
        ([[1, 1, 0], [0, 0, 1]], "not separated: angle is spread over several units."),
        ([[0, 0, 0], [0, 0, 1]], "not separated: no single unit carries angle."),
    ],
)
def test_the_table_of_factors_says_whether_each_has_its_own_unit(digits, mixing, words):
    val, draw = digits.splits["val"], np.random.default_rng(0)
    values = draw.uniform(size=(len(val.labels), 2))
    val = replace(val, labels=np.full_like(val.labels, -1), factors={"angle": values[:, 0], "size": values[:, 1]})
    factors = tuple(Factor(name, FactorKind.CONTINUOUS, ()) for name in val.factors)
    codes = values @ np.array(mixing) + draw.normal(0, 0.01, (len(values), 3))
    assert words in finding(matrices.factors(replace(digits, splits={"val": val}, factors=factors), codes))


def test_the_confusion_matrix_and_the_mistakes_show_the_class_that_is_missed(digits):
    labels = digits.splits["val"].labels
    said = np.where(labels == 8, 3, labels)
    assert finding(matrices.confusion(digits, said)) == "The lowest recall is 0.00, for the class 8."
    panel = galleries._wrong_labels(digits, np.eye(10)[said], np.arange(len(labels)))
    assert {(labels[index], caption) for row in panel.rows for index, caption in row} == {(8, "true: 8\nsaid: 3")}
