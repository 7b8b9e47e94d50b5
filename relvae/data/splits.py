"""Which images train, which validate and which test. No run's seed has a say, so none trains on another's test."""

import numpy as np

from relvae.errors import InputError
from relvae.reading.split_names import SPLITS, TEST, TRAIN, UNUSED, VAL

SHARE = 0.2  # Of the images, for each split that is carved out.
ENOUGH = 6  # Images of a class, for two in each split.


def shuffled(count: int) -> np.ndarray:
    # RandomState's stream is frozen across NumPy releases, and Generator's is not.
    return np.random.RandomState(0).permutation(count)


def carve(parts: np.ndarray, labels: np.ndarray, scored: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """`parts`, with each split that it lacks carved out of training, class by class.

    A group moves whole, and counts as of its commonest class. scikit-learn's stratified group split cannot serve,
    since its result has changed between its releases. What has no `scored` image is of use in training alone.
    """
    wanted = [split for split in (VAL, TEST) if not (parts == split).any()]
    pool = np.flatnonzero(parts == TRAIN)
    if groups is None:
        units, strata = np.arange(len(pool)), labels[pool]
    else:
        units = np.unique(groups[pool], return_inverse=True)[1]
        strata = _commonest(units, labels[pool])
    order = shuffled(len(strata))
    order = order[np.isin(order, units[scored[pool]])]
    by_unit, rare = np.full(len(strata), TRAIN), []
    for stratum in np.unique(strata):
        members = order[strata[order] == stratum]
        if len(members) < ENOUGH:
            rare += members.tolist()
            continue
        share = max(2, round(SHARE * len(members)))
        for place, split in enumerate(wanted):
            by_unit[members[place * share : (place + 1) * share]] = split
    by_unit[rare] = np.resize([TRAIN, *wanted, TRAIN, TRAIN, TRAIN, TRAIN][: round(1 / SHARE)], len(rare))
    parts = parts.copy()
    parts[pool] = by_unit[units]
    for split, name in enumerate(SPLITS):
        if (count := (parts == split).sum()) < 2:
            among = "" if groups is None else f", in {len(strata)} groups"
            raise InputError(f"the {name} split would have {count} of the {len(parts)} images{among}. It needs two.")
    return parts


def _commonest(units: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each unit's commonest label, or -1 if it has none."""
    known = labels >= 0
    (unit, label), counts = np.unique([units[known], labels[known]], axis=1, return_counts=True)
    by_count, strata = np.argsort(counts, kind="stable"), np.full(units.max(initial=-1) + 1, -1)
    strata[unit[by_count]] = label[by_count]  # The last one stays.
    return strata


def broken_groups(parts: np.ndarray, groups: np.ndarray) -> int:
    """How many groups lie in more than one split."""
    used = parts != UNUSED
    return int((np.bincount(np.unique([groups[used], parts[used]], axis=1)[0]) > 1).sum())


def copies(train: np.ndarray, val: np.ndarray, test: np.ndarray) -> int:
    """How many validation and test images are identical to one of an earlier split."""
    seen: set[int] = set()
    count = 0
    for images in (train, val, test):
        own = [hash(image.tobytes()) for image in images]
        count += sum(key in seen for key in own)
        seen.update(own)
    return count
