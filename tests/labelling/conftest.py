import pytest

from tests.backbones import tiny

COLOURS = list(tiny.COLOURS)
EACH = 100


def colour_number(name):
    return int(name[:3]) // EACH


def colour_of(name):
    return COLOURS[colour_number(name)]


def winner_of(left, right):
    """The later colour is the greater."""
    gap = colour_number(left) - colour_number(right)
    if gap == 0:
        return "tie"
    return "left" if gap > 0 else "right"


@pytest.fixture(scope="session")
def leaves(tmp_path_factory):
    """A folder of photographs without labels, whose names' numbers tell their colours."""
    root = tmp_path_factory.mktemp("labelling")
    (root / "leaves").mkdir()
    for number, path in enumerate(tiny.save_photographs(root / "sorted", each=EACH)):
        path.rename(root / f"leaves/{number:03}.png")
    return root / "leaves"
