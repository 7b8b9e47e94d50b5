"""The stable split: each image is placed by its own content, so that adding or labelling others does not move it.

Images that must stay together, such as a group or copies, form a unit. A unit's lot, a number in 0 to 1 that is taken
from a digest, decides its split. Only judged pairs, and classes that would be short of images in a split, overrule it.
"""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from relvae.data.shuffled import ENOUGH, SHARE
from relvae.reading.split_names import SPLITS, TEST, TRAIN, UNUSED, VAL

LEAST_TRAINING_SHARE = 1 / 3  # Of a class.
WHOLE_SHARE = 0.1  # Images that judgements connect stay together, unless they have more than this share of them.
CUT_SHARE = 1 / 6  # Of such a web, for each split. Even where all pairs were judged, most then train or score.
COPIED_GROUPS = 3  # An image that more groups have, such as a blank one, does not tie them together.


class Pool(NamedTuple):
    """The images to split. Each field but `pairs` has a value for each.

    Attributes:
        keys: The digest of its content, or of its group's name.
        copies, groups: A number that it shares with its copies, or with its group.
        scored: Whether an evaluation could use it. The others are of use in training alone.
        earlier: The split that it must keep, or UNUSED.
        pairs: The two images of each judgement, as (2, judgements).
    """

    keys: np.ndarray
    copies: np.ndarray
    groups: np.ndarray
    labels: np.ndarray
    scored: np.ndarray
    earlier: np.ndarray
    pairs: np.ndarray


def words(digests: Sequence[bytes]) -> np.ndarray:
    """SHA-256 digests as four independent random numbers each."""
    return np.frombuffer(b"".join(digests), ">u8").reshape(-1, 4).astype(np.uint64)


def place(pool: Pool, wanted: Sequence[int]) -> np.ndarray:
    """Each image's split: training, or one of those that are `wanted`."""
    units = _bound_together(pool)
    if (pool.earlier == UNUSED).all():
        units = _joined(units, pool)
    count = units.max() + 1
    by_key = np.argsort(pool.keys[:, 0], kind="stable")
    lots = pool.keys[by_key[np.unique(units[by_key], return_index=True)[1]], 1] / 2.0**64
    scored = np.bincount(units, pool.scored) > 0
    parts = np.full(count, TRAIN)
    for split, start in ((TEST, 0), (VAL, SHARE)):
        if split in wanted:
            parts[scored & (start <= lots) & (lots < start + SHARE)] = split
    for split in (TEST, VAL, TRAIN):  # A unit that lay in several splits puts its new images in the earliest.
        parts[units[pool.earlier == split]] = split
    kept = np.bincount(units, pool.earlier != UNUSED) > 0
    _cut_webs(parts, units[pool.pairs], lots, kept, wanted)
    _top_up(parts, _needs(pool, units), np.where(kept, np.nan, lots), wanted)
    return np.where(pool.earlier == UNUSED, parts[units], pool.earlier)


def _components(count: int, links: np.ndarray) -> np.ndarray:
    graph = sparse.coo_array((np.ones(links.shape[1], bool), tuple(links)), shape=(count, count))
    return np.asarray(connected_components(graph, directed=False)[1])


def _bound_together(pool: Pool) -> np.ndarray:
    """Each image's unit: its group, with any that shares a copy with it."""
    count = pool.groups.max() + 1
    copy, group = np.unique([pool.copies, pool.groups], axis=1)
    is_grouped = count < len(pool.groups)
    ties = np.bincount(copy)[copy] <= (COPIED_GROUPS if is_grouped else count)
    return _components(count, np.stack([group, group[np.searchsorted(copy, copy)]])[:, ties])[pool.groups]


def _joined(units: np.ndarray, pool: Pool) -> np.ndarray:
    """Each image's unit, once the units of each small web of judgements are one."""
    links = units[pool.pairs]
    webs = _components(units.max() + 1, links)
    judgements = np.bincount(webs[links[0]], minlength=webs.max() + 1)
    is_small = (judgements <= WHOLE_SHARE * links.shape[1]) | (np.bincount(webs) < ENOUGH)
    return _components(len(webs), links[:, is_small[webs[links[0]]]])[units]


def _cut_webs(parts: np.ndarray, links: np.ndarray, lots: np.ndarray, kept: np.ndarray, wanted: Sequence[int]) -> None:
    """Splits each large web so that few judgements join a training image to another, since those are of no use.

    Each wanted split grows by the unit that has the largest share of its judgements with those held out already.
    If some units are `kept`, no web is cut again: a new unit goes where most of its placed partners are.
    """
    links = links[:, links[0] != links[1]]
    both_ways = np.concatenate([links, links[::-1]], axis=1)
    graph = sparse.csr_array((np.ones(both_ways.shape[1]), tuple(both_ways)), shape=(len(parts), len(parts)))
    degrees, webs = graph.sum(axis=1), _components(len(parts), links)
    if kept.any():
        placed = kept.copy()
        for unit in np.flatnonzero(~kept & (degrees > 0)):
            partners = graph.indices[graph.indptr[unit] : graph.indptr[unit + 1]]
            if placed[partners].any():
                parts[unit] = np.bincount(parts[partners[placed[partners]]]).argmax()
            placed[unit] = True
        return
    held_links = np.zeros(len(parts))
    for web in np.unique(webs[links[0]]):
        members = np.flatnonzero(webs == web)
        parts[members] = TRAIN
        queue = sorted((0.0, lots[unit], unit) for unit in members)
        for split in wanted:
            missing, taken = CUT_SHARE * degrees[members].sum(), 0
            while queue and (missing > 0 or taken < 2):
                if parts[unit := heapq.heappop(queue)[2]] == TRAIN:
                    parts[unit], missing, taken = split, missing - degrees[unit], taken + 1
                    row = slice(graph.indptr[unit], graph.indptr[unit + 1])
                    held_links[graph.indices[row]] += graph.data[row]
                    for partner in graph.indices[row]:
                        heapq.heappush(queue, (-held_links[partner] / degrees[partner], lots[partner], partner))


def _needs(pool: Pool, units: np.ndarray) -> sparse.csr_array:
    """Which units have what each split needs some of: a row for each class, for judgements, and for any score."""
    classes, links = pool.labels.max() + 1, units[pool.pairs]
    kinds = [(pool.labels[pool.labels >= 0], units[pool.labels >= 0])]
    for row, having in enumerate((links[0, links[0] == links[1]], units[pool.scored]), classes):
        kinds.append((np.full(len(having), row), having))
    rows, columns = np.concatenate(kinds, axis=1)
    return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape=(classes + 2, units.max() + 1))


def _top_up(parts: np.ndarray, needs: sparse.csr_array, lots: np.ndarray, wanted: Sequence[int]) -> None:
    """Moves the fewest units that give each split its least of each need. A unit whose lot is NaN cannot move."""
    counts = needs.astype(int) @ np.eye(len(SPLITS), dtype=int)[parts]
    totals, least = counts.sum(axis=1), np.zeros_like(counts)
    least[:, list(wanted)] = np.minimum(2, totals // 3)[:, None]
    least[:, TRAIN] = np.minimum(np.ceil(LEAST_TRAINING_SHARE * totals), totals - least.sum(axis=1))
    by_unit = needs.tocsc()
    for split in (TRAIN, *wanted):
        for need in np.argsort(totals, kind="stable"):
            if counts[need, split] >= least[need, split]:
                continue
            members = needs.indices[needs.indptr[need] : needs.indptr[need + 1]]
            for unit in sorted(members[~np.isnan(lots[members])], key=lambda unit: lots[unit]):
                served, donor = by_unit.indices[by_unit.indptr[unit] : by_unit.indptr[unit + 1]], parts[unit]
                if counts[need, split] < least[need, split] and (counts[served, donor] > least[served, donor]).all():
                    counts[served, donor] -= 1
                    counts[served, split] += 1
                    parts[unit] = split
