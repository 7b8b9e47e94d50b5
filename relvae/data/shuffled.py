"""The shuffled split, which takes an exact fifth of each class by position."""

import numpy as np

from relvae.reading.split_names import TEST, TRAIN, VAL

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
    return parts


def _commonest(units: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each unit's commonest label, or -1 if it has none."""
    known = labels >= 0
    (unit, label), counts = np.unique([units[known], labels[known]], axis=1, return_counts=True)
    by_count, strata = np.argsort(counts, kind="stable"), np.full(units.max(initial=-1) + 1, -1)
    strata[unit[by_count]] = label[by_count]  # The last one stays.
    return strata
