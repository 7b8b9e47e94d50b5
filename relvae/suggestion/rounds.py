"""One round of labelling: what the validation and test images still need, and the rest for training."""

from typing import NamedTuple

import numpy as np

from relvae.data.datasets import Dataset, Split
from relvae.errors import InputError
from relvae.prediction.targets import Comparisons, comparisons
from relvae.suggestion import choice

ENOUGH_TO_JUDGE = 30  # Labels or judged pairs, in each of val and test.
SHARE = 5  # Each of the two gets one in so many of a round, while it has too few.
MAX_CONSIDERED = 10_000  # Of the unlabelled training images, and of the labelled ones.
MAX_COUNT = 2000


class Question(NamedTuple):
    """An image to label, or two to compare. `split` is set if the answer is to move the image there."""

    names: tuple[str, ...]
    split: str = ""


class Round(NamedTuple):
    """The questions in a random order, and sentences on how they were chosen."""

    questions: list[Question]
    remarks: list[str]


def _names(split: Split, images: np.ndarray | tuple[int, ...]) -> tuple[str, ...]:
    assert split.names is not None
    return tuple(str(split.names[image]) for image in images)


def _share(known: int, count: int, asked: int) -> int:
    """How many of a round go to a split that has `known` answers, when `asked` have gone to another."""
    return max(0, min(ENOUGH_TO_JUDGE - known, max(2, count // SHARE), count - asked))


def _too_few(name: str, known: int, what: str, drawn: int) -> str:
    remedy = f"so {drawn} more are drawn at random" if drawn else "and no more can be drawn"
    return f"The {name} images have {known} {what}, which is too few to judge a model by, {remedy}."


def _finished(questions: list[Question], remarks: list[str], count: int, random: np.random.Generator) -> Round:
    if len(questions) < count:
        remarks.append(f"Only {len(questions)} are left to ask about.")
    return Round([questions[place] for place in random.permutation(len(questions))], remarks)


def _open_images(split: Split) -> np.ndarray:
    """The images without a label: one of each set of copies, and none that has a labelled copy."""
    if split.contents is None:
        return np.flatnonzero(split.labels < 0)
    firsts = np.sort(np.unique(split.contents, return_index=True)[1])
    labelled = set(split.contents[split.labels >= 0])
    return np.array([image for image in firsts if split.contents[image] not in labelled], dtype=int)


def _teaching(train: Split) -> np.ndarray:
    """Which training images have a label, a factor or a judged pair."""
    teaching = train.labels >= 0
    for values in train.factors.values():
        teaching |= ~np.isnan(values)
    for pairs in train.pairs.values():
        teaching[pairs.a] = teaching[pairs.b] = True
    return teaching


def _draw_from_training(
    train: Split, candidates: np.ndarray, count: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Random candidates that teach nothing yet, and the candidates that stay once those leave with their groups."""
    groups = np.arange(len(train.labels)) if train.groups is None else np.unique(train.groups, return_inverse=True)[1]
    free = random.permutation(candidates[~np.isin(groups[candidates], groups[_teaching(train)])])
    drawn = free[np.sort(np.unique(groups[free], return_index=True)[1])][: max(0, count)]
    return drawn, candidates[~np.isin(groups[candidates], groups[drawn])]


def label_round(dataset: Dataset, count: int, seed: int, may_move: bool) -> Round:
    """Images to label. With `may_move`, a split that has none to draw takes training images that teach nothing yet."""
    train = dataset.splits["train"]
    random = np.random.default_rng([seed, int((train.labels >= 0).sum())])
    candidates, remarks = _open_images(train), []
    questions: list[Question] = []
    for name in ("val", "test"):
        split = dataset.splits[name]
        if (known := int((split.labels >= 0).sum())) >= ENOUGH_TO_JUDGE:
            continue
        share = _share(known, count, len(questions))
        drawn = [Question((image,)) for image in _names(split, random.permutation(_open_images(split))[:share])]
        if may_move and not drawn:
            room = sum(len(other.labels) for other in dataset.splits.values()) // SHARE - len(split.labels)
            moved, candidates = _draw_from_training(train, candidates, min(share, room), random)
            drawn = [Question((image,), name) for image in _names(train, moved)]
        questions += drawn
        remarks.append(_too_few(name, known, "labels", len(drawn)))
    labelled = np.flatnonzero(train.labels >= 0)[:MAX_CONSIDERED]
    if len(candidates) and len(questions) < count:
        images = np.append(labelled, random.permutation(candidates)[:MAX_CONSIDERED])
        rows = choice.rows_of(train.inputs, images)
        chosen = images[choice.choose_images(rows, train.labels[images], count - len(questions), random)]
        questions += [Question((image,)) for image in _names(train, chosen)]
        how = "of those whose class is most in doubt" if len(set(train.labels[labelled])) > 1 else "of the whole set"
        remarks.append(f"{len(chosen)} training images are chosen to be typical {how}.")
    if not questions:
        raise InputError("every training image has a label already. Add images, or ask for --pairs.")
    return _finished(questions, remarks, count, random)


def pair_round(dataset: Dataset, count: int, seed: int) -> Round:
    """Pairs to judge. Both images of each are of one split, so that none is wasted."""
    judged = {name: comparisons(dataset, name) for name in dataset.splits}
    random = np.random.default_rng([seed, len(judged["train"].a)])
    questions: list[Question] = []
    remarks = []
    for name in ("val", "test", "train"):
        split, first = dataset.splits[name], dataset.first_index(name)
        a, b, sign = judged[name]
        grades = split.labels if dataset.ordered else np.full(len(split.labels), -1)
        if name != "train" and max(len(a), (grades >= 0).sum()) >= ENOUGH_TO_JUDGE:
            continue
        within = (a >= first) & (b >= first)
        known = Comparisons(a[within] - first, b[within] - first, sign[within])
        wanted = count - len(questions) if name == "train" else _share(len(a), count, len(questions))
        pairs, by_order = _pairs_in(split, grades, known, wanted, random, use_order=name == "train")
        questions += [Question(_names(split, pair if random.random() < 0.5 else pair[::-1])) for pair in pairs]
        if name != "train":
            remarks.append(_too_few(name, len(a), "judged pairs", len(pairs)))
        elif pairs:
            how = "that are predicted to be close" if by_order else "drawn at random, since no order is known yet"
            remarks.append(f"{len(pairs)} training pairs are of images {how}.")
    if not questions:
        raise InputError("every pair of training images has been judged already. Add images.")
    return _finished(questions, remarks, count, random)


def _pairs_in(
    split: Split, grades: np.ndarray, judged: Comparisons, count: int, random: np.random.Generator, use_order: bool
) -> tuple[list[tuple[int, int]], bool]:
    """New pairs of a split's images, and whether a predicted order chose them."""
    uses = np.bincount(np.append(judged.a, judged.b), minlength=len(grades)) + np.where(grades >= 0, 1, 0)
    distinct = np.arange(len(grades)) if split.contents is None else np.unique(split.contents, return_index=True)[1]
    fresh = random.permutation(distinct[uses[distinct] == 0])[:MAX_CONSIDERED]
    images = np.union1d(np.flatnonzero(uses), fresh)
    a, b = np.searchsorted(images, judged.a), np.searchsorted(images, judged.b)
    places = None
    if use_order:
        places = choice.places_on_order(choice.rows_of(split.inputs, images), grades[images], judged._replace(a=a, b=b))
    taken = {frozenset(pair) for pair in zip(a.tolist(), b.tolist(), strict=True)}
    pairs = choice.choose_pairs(uses[images], places, taken, count, random)
    return [(images[first], images[second]) for first, second in pairs], places is not None
