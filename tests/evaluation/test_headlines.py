"""What `make headlines` admits."""

import pytest
import torch

from benchmarks import headlines, photo_sets
from relvae.evaluation.transductive import ask_equality

LABELS = torch.arange(60) % 3


@pytest.mark.parametrize("share_called_equal", [1, 0.99, 0.9])
def test_no_row_admits_a_model_that_ignores_the_images(share_called_equal):
    random = torch.Generator().manual_seed(0)

    def equal(a, b):
        return share_called_equal - torch.rand(len(a), generator=random)

    f1 = ask_equality(equal, torch.zeros(len(LABELS), 2), LABELS, [0, 1, 2]).scores()["f1"]
    assert f1 > 0.63
    rows = [row for row in headlines.documented() if row.metric == "zero_shot_f1"]
    assert len(rows) == 6
    for row in rows:
        assert not row.admits(f1)
        assert row.admits(row.mean)


def test_every_figure_of_the_readmes_photographs_is_guarded():
    guarded = {(name, labels) for name, labels, _ in headlines.documented_photographs()}
    assert guarded == {(name, labels) for name in photo_sets.METRICS for labels in (50, 100, 300)}
