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
    val = digits.splits["val"]
    draw = np.random.default_rng(0)
    values = draw.uniform(size=(len(val.labels), 2))
    val = replace(val, labels=np.full_like(val.labels, -1), factors={"angle": values[:, 0], "size": values[:, 1]})
    factors = tuple(Factor(name, FactorKind.CONTINUOUS, ()) for name in val.factors)
    codes = values @ np.array(mixing) + draw.normal(0, 0.01, (len(values), 3))
    assert words in finding(matrices.factors(replace(digits, splits={"val": val}, factors=factors), codes))


def test_the_confusion_matrix_and_the_mistakes_show_the_class_that_is_missed(digits):
    labels = digits.splits["val"].labels
    predicted = np.where(labels == 8, 3, labels)
    assert finding(matrices.confusion(digits, predicted)) == "The lowest recall is 0.00, for the class 8."
    panel = galleries._wrong_labels(digits, np.eye(10)[predicted], np.arange(len(labels)))
    shown = [cell for row in panel.rows for cell in row]
    assert {labels[index] for index, _ in shown} == {8}
    assert all(caption == f"{digits.splits['val'].names[index]}\ntrue: 8\nsaid: 3" for index, caption in shown)
