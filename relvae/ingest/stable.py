"""The stable split: each image is placed by its own content, so that adding or labelling others does not move it.

Images that must stay together, such as a group or copies, form a *unit*. A unit's *draw*, a number in 0 to 1 that is
taken from a digest, decides its split. Only judged pairs, and classes that would be short of images, overrule it.
"""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from relvae.data.split_names import SPLITS, TEST, TRAIN, UNUSED, VAL
from relvae.ingest.shuffled import ENOUGH, SHARE

LEAST_TRAINING_SHARE = 1 / 3  # Of a class.
WHOLE_SHARE = 0.1  # Images that judgements connect stay together, unless they have more than this share of them.
CUT_SHARE = 1 / 6  # Of such a large component, for each split. Even where all pairs were judged, most are then used.
COPIED_GROUPS = 3  # An image that more groups have, such as a blank one, does not tie them together.


class Pool(NamedTuple):
    """The images to split. Each field but `pairs` has a value for each.

    Attributes:
        keys: The `random_numbers` of its content, or of its group's name.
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


def random_numbers(digests: Sequence[bytes]) -> np.ndarray:
    """SHA-256 digests as four independent 64-bit numbers each."""
    return np.frombuffer(b"".join(digests), ">u8").reshape(-1, 4).astype(np.uint64)


def place(pool: Pool, wanted: Sequence[int]) -> np.ndarray:
    """Each image's split: training, or one of those that are `wanted`."""
    units = bound_together(pool)
    if (pool.earlier == UNUSED).all():
        units = with_small_components_joined(units, pool)
    draws = draws_of(units, pool)

    is_scored = np.bincount(units, pool.scored) > 0
    splits = np.full(len(draws), TRAIN)
    for split, start in ((TEST, 0), (VAL, SHARE)):
        if split in wanted:
            splits[is_scored & (start <= draws) & (draws < start + SHARE)] = split
    for split in (TEST, VAL, TRAIN):  # A unit that lay in several splits puts its new images in the earliest.
        splits[units[pool.earlier == split]] = split

    is_kept = np.bincount(units, pool.earlier != UNUSED) > 0
    graph = _graph(len(splits), units[pool.pairs])
    if is_kept.any():
        _follow_partners(splits, graph, is_kept)
    else:
        _cut_large_components(splits, graph, draws, wanted)
    _top_up(splits, _needs(pool, units), np.where(is_kept, np.nan, draws), wanted)
    return np.where(pool.earlier == UNUSED, splits[units], pool.earlier)


def components(count: int, links: np.ndarray) -> np.ndarray:
    """For each of `count` nodes, the number of its connected component. `links` is (2, edges)."""
    graph = sparse.coo_array((np.ones(links.shape[1], bool), tuple(links)), shape=(count, count))
    return np.asarray(connected_components(graph, directed=False)[1])


def bound_together(pool: Pool) -> np.ndarray:
    """Each image's unit: its group, with any that shares a copy with it."""
    count = pool.groups.max() + 1
    is_grouped = count < len(pool.groups)
    copy, group = np.unique([pool.copies, pool.groups], axis=1)
    first_group = group[np.searchsorted(copy, copy)]
    groups_with_copy = np.bincount(copy)[copy]
    is_link = groups_with_copy <= (COPIED_GROUPS if is_grouped else count)
    return components(count, np.stack([group, first_group])[:, is_link])[pool.groups]


def with_small_components_joined(units: np.ndarray, pool: Pool) -> np.ndarray:
    """Each image's unit, once the units of each small component of the judged pairs are one."""
    links = units[pool.pairs]
    component = components(units.max() + 1, links)
    component_of_link = component[links[0]]
    judgements = np.bincount(component_of_link, minlength=component.max() + 1)
    is_small = (judgements <= WHOLE_SHARE * links.shape[1]) | (np.bincount(component) < ENOUGH)
    return components(len(component), links[:, is_small[component_of_link]])[units]


def draws_of(units: np.ndarray, pool: Pool) -> np.ndarray:
    """Each unit's draw, which is that of its image with the lowest key."""
    by_key = np.argsort(pool.keys[:, 0], kind="stable")
    first_of_unit = np.unique(units[by_key], return_index=True)[1]
    return pool.keys[by_key[first_of_unit], 1] / 2.0**64


def _graph(count: int, links: np.ndarray) -> sparse.csr_array:
    """How many judgements join each two units."""
    links = links[:, links[0] != links[1]]
    both_ways = np.concatenate([links, links[::-1]], axis=1)
    return sparse.csr_array((np.ones(both_ways.shape[1]), tuple(both_ways)), shape=(count, count))


def _entries(matrix: sparse.csr_array | sparse.csc_array, line: int | np.integer) -> slice:
    """Where a row's or a column's entries are, among a sparse matrix's indices and data."""
    return slice(matrix.indptr[line], matrix.indptr[line + 1])


def _follow_partners(splits: np.ndarray, graph: sparse.csr_array, is_kept: np.ndarray) -> None:
    """Puts each new unit where most of the placed units are that it was judged against."""
    is_placed = is_kept.copy()
    for unit in np.flatnonzero(~is_kept & (graph.sum(axis=1) > 0)):
        partners = graph.indices[_entries(graph, unit)]
        partners = partners[is_placed[partners]]
        if len(partners):
            splits[unit] = np.bincount(splits[partners]).argmax()
        is_placed[unit] = True


def _cut_large_components(
    splits: np.ndarray, graph: sparse.csr_array, draws: np.ndarray, wanted: Sequence[int]
) -> None:
    """Splits each component so that few judgements join a training image to another, since those are of no use.

    Each wanted split grows by the unit that has the largest share of its judgements with those held out already.
    """
    degrees = graph.sum(axis=1)
    component = connected_components(graph, directed=False)[1]
    held_out_links = np.zeros(len(splits))
    for number in np.unique(component[degrees > 0]):
        members = np.flatnonzero(component == number)
        splits[members] = TRAIN
        queue = sorted((0.0, draws[unit], unit) for unit in members)
        for split in wanted:
            missing_links = CUT_SHARE * degrees[members].sum()
            taken = 0
            while queue and (missing_links > 0 or taken < 2):
                _, _, unit = heapq.heappop(queue)
                if splits[unit] != TRAIN:
                    continue
                splits[unit] = split
                missing_links -= degrees[unit]
                taken += 1
                partners = graph.indices[_entries(graph, unit)]
                held_out_links[partners] += graph.data[_entries(graph, unit)]
                for partner in partners:
                    share = held_out_links[partner] / degrees[partner]
                    heapq.heappush(queue, (-share, draws[partner], partner))


def _needs(pool: Pool, units: np.ndarray) -> sparse.csr_array:
    """Which units have what each split needs some of: a row for each class, for judgements, and for any score."""
    classes = pool.labels.max() + 1
    is_labelled = pool.labels >= 0
    first, second = units[pool.pairs]
    judged_within = first[first == second]
    scored = units[pool.scored]
    rows = [pool.labels[is_labelled], np.full(len(judged_within), classes), np.full(len(scored), classes + 1)]
    columns = np.concatenate([units[is_labelled], judged_within, scored])
    entries = np.ones(len(columns), bool)
    return sparse.csr_array((entries, (np.concatenate(rows), columns)), shape=(classes + 2, units.max() + 1))


def _top_up(splits: np.ndarray, needs: sparse.csr_array, draws: np.ndarray, wanted: Sequence[int]) -> None:
    """Moves the fewest units that give each split its least of each need. A unit whose draw is NaN cannot move."""
    counts = needs.astype(int) @ np.eye(len(SPLITS), dtype=int)[splits]
    totals = counts.sum(axis=1)
    least = np.zeros_like(counts)
    least[:, list(wanted)] = np.minimum(2, totals // 3)[:, None]
    least[:, TRAIN] = np.minimum(np.ceil(LEAST_TRAINING_SHARE * totals), totals - least.sum(axis=1))

    by_unit = needs.tocsc()
    for split in (TRAIN, *wanted):
        for need in np.argsort(totals, kind="stable"):
            members = needs.indices[_entries(needs, need)]
            movable = members[~np.isnan(draws[members])]
            for unit in movable[np.argsort(draws[movable], kind="stable")]:
                if counts[need, split] >= least[need, split]:
                    break
                served = by_unit.indices[_entries(by_unit, unit)]
                donor = splits[unit]
                donor_can_spare_it = (counts[served, donor] > least[served, donor]).all()
                if donor_can_spare_it:
                    counts[served, donor] -= 1
                    counts[served, split] += 1
                    splits[unit] = split
