"""The split by position, which takes an exact fifth of each class. Built-in datasets have it."""

import numpy as np

from relvae.data.split_names import TEST, TRAIN, VAL

SHARE = 0.2  # Of the images, for each split that is carved out.
ENOUGH = 6  # Images of a class, for two in each split.


def shuffled(count: int) -> np.ndarray:
    # RandomState's stream is frozen across NumPy releases, and Generator's is not.
    return np.random.RandomState(0).permutation(count)


def carve(splits: np.ndarray, labels: np.ndarray, scored: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """`splits`, with each one that it lacks carved out of training, class by class.

    A group moves whole, and counts as of its commonest class. scikit-learn's stratified group split cannot serve,
    since its result has changed between its releases. What has no `scored` image is of use in training alone.
    """
    wanted = [split for split in (VAL, TEST) if not (splits == split).any()]
    pool = np.flatnonzero(splits == TRAIN)
    if groups is None:
        units = np.arange(len(pool))
        strata = labels[pool]
    else:
        units = np.unique(groups[pool], return_inverse=True)[1]
        strata = commonest_labels(units, labels[pool])
    order = shuffled(len(strata))
    order = order[np.isin(order, units[scored[pool]])]

    by_unit = np.full(len(strata), TRAIN)
    rare = []
    for stratum in np.unique(strata):
        members = order[strata[order] == stratum]
        if len(members) < ENOUGH:
            rare += members.tolist()
            continue
        share = max(2, round(SHARE * len(members)))
        for place, split in enumerate(wanted):
            by_unit[members[place * share : (place + 1) * share]] = split
    turns = [TRAIN, *wanted, TRAIN, TRAIN, TRAIN, TRAIN][: round(1 / SHARE)]
    by_unit[rare] = np.resize(turns, len(rare))

    splits = splits.copy()
    splits[pool] = by_unit[units]
    return splits


def commonest_labels(units: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each unit's commonest label, or -1 if it has none."""
    known = labels >= 0
    (unit, label), counts = np.unique([units[known], labels[known]], axis=1, return_counts=True)
    by_count = np.argsort(counts, kind="stable")
    commonest = np.full(units.max(initial=-1) + 1, -1)
    commonest[unit[by_count]] = label[by_count]  # The last one stays.
    return commonest
