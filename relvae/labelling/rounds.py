"""One round of labelling: random images, by which a model can be scored, and those that would teach it most."""

from typing import NamedTuple

import numpy as np

from relvae.data.datasets import Dataset, Split
from relvae.data.inputs import Features
from relvae.errors import InputError
from relvae.labelling import choice
from relvae.names import folded
from relvae.prediction import layers
from relvae.prediction.grades import are_grades
from relvae.prediction.guessing import guesses
from relvae.prediction.scaling import column_weights, scaling_of
from relvae.prediction.targets import Comparisons, comparisons
from relvae.relations import FactorKind

ENOUGH_TO_JUDGE = 30  # Labels or judged pairs, in each of val and test.
SHARE = 5  # Each of the two gets one in so many of a round, while it has too few.
ENOUGH_FOR_FOLDS = 50  # Labels or judged pairs that were drawn at random.
RANDOM_SHARE = 0.4  # Of a round, while the folds have too few. Those answers teach too.
LATER_SHARE = 0.2  # Of a long series of questions, so that the score's interval goes on narrowing.
MAX_CONSIDERED = 10_000  # Of the labelled training images, and of those to pair.
COMPARED = 2000  # The unlabelled images among which a choice is made.
MAX_COUNT = 2000
CHOSEN = "train"  # In the column `split`, it says that an answer only trains.


class Question(NamedTuple):
    """An image to label, or two to compare. `split` is set if the answer is to put them in that split."""

    names: tuple[str, ...]
    split: str = ""


class Round(NamedTuple):
    """The questions in a random order, and sentences on how they were chosen."""

    questions: list[Question]
    remarks: list[str]


class _Draft:
    """A round that is being put together."""

    def __init__(self, count: int, random: np.random.Generator) -> None:
        self.count = count
        self.random = random
        self.questions: list[Question] = []
        self.remarks: list[str] = []

    @property
    def room(self) -> int:
        return self.count - len(self.questions)

    def ask(self, split: Split, questions: np.ndarray, stated_split: str = "") -> None:
        """`questions` has a row for each, with one or two of the split's images."""
        assert split.names is not None
        self.questions += [Question(tuple(map(str, split.names[images])), stated_split) for images in questions]

    def share_to_hold_back(self, known: int) -> int:
        """How many of the round go to a validation or test split that has `known` answers."""
        return max(0, min(ENOUGH_TO_JUDGE - known, max(2, self.count // SHARE), self.room))

    def share_for_folds(self, known: int) -> int:
        """How many of the round are drawn at random, when `known` answers were."""
        return max(0, min(ENOUGH_FOR_FOLDS - known, round(RANDOM_SHARE * self.count), self.room))

    def note_too_few(self, name: str, known: int, what: str, drawn: int) -> None:
        remedy = f"so {drawn} more are drawn at random" if drawn else "and no more can be drawn"
        self.remarks.append(f"The {name} images have {known} {what}, which is too few to judge a model by, {remedy}.")

    def note_random(self, drawn: int) -> None:
        if drawn:
            self.remarks.append(f"{drawn} are drawn at random. Those teach the model, and the folds score it by them.")

    def finished(self) -> Round:
        if self.room > 0:
            self.remarks.append(f"Only {len(self.questions)} are left to ask about.")
        return Round([self.questions[place] for place in self.random.permutation(len(self.questions))], self.remarks)


def label_round(dataset: Dataset, count: int, seed: int) -> Round:
    """Images to label."""
    train = dataset.splits["train"]
    labelled = np.flatnonzero(_has_label(dataset, train))
    draft = _Draft(count, np.random.default_rng([seed, len(labelled)]))
    candidates = _open_images(dataset, train)
    for name in ("val", "test"):
        if name in dataset.whole_splits:
            candidates = _ask_held_back_labels(draft, dataset, name, candidates)
    if label_kind(dataset):  # No choice has been shown to gain for these.
        drawn = draft.random.permutation(candidates)[: draft.room]
        draft.ask(train, drawn[:, None])
        draft.remarks.append(f"{len(drawn)} training images are drawn at random.")
    elif dataset.is_cross_validated:
        scored = int((dataset.splits["val"].labels >= 0).sum())
        drawn = draft.random.permutation(candidates)[: draft.share_for_folds(scored)]
        draft.ask(train, drawn[:, None])
        draft.note_random(len(drawn))
        candidates = np.setdiff1d(candidates, drawn)

    if len(candidates) and draft.room and not label_kind(dataset):
        chosen = chosen_images(dataset, candidates, draft.room, draft.random)
        draft.ask(train, chosen[:, None], CHOSEN if dataset.is_cross_validated else "")
        among = "those whose class is most in doubt" if len(set(train.labels[labelled])) > 1 else "the whole set"
        draft.remarks.append(f"{len(chosen)} training images are chosen to be typical of {among}.")
    if not draft.questions:
        raise InputError(
            "every training image has a label already, or was skipped. Add images, or ask for --pairs. "
            "If the subfolders or the column `label` are no classes, set `label: false`."
        )
    return draft.finished()


def label_kind(dataset: Dataset) -> FactorKind | None:
    """TAG or MEASUREMENT, if the labels are those and no classes."""
    if dataset.measurement:
        return FactorKind.MEASUREMENT
    tags = dataset.prepared.facts.request.get("tags") if dataset.prepared else None
    return FactorKind.TAG if folded(str(tags)) == folded(dataset.label_column or "") else None


def _has_label(dataset: Dataset, split: Split) -> np.ndarray:
    kind = label_kind(dataset)
    has_label = split.labels >= 0
    if kind:
        for factor in dataset.factors_of(kind):
            has_label |= ~np.isnan(split.values(factor))
    return has_label


def is_random_due(drawn: int, answers: int) -> bool:
    """Whether the next of a series of questions is drawn at random, when so many of the `answers` were."""
    share = RANDOM_SHARE if drawn < ENOUGH_FOR_FOLDS else LATER_SHARE
    return drawn <= share * answers


def chosen_images(dataset: Dataset, candidates: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Those of these training images whose labels would teach the most, the best first."""
    train = dataset.splits["train"]
    labelled = np.flatnonzero(train.labels >= 0)[:MAX_CONSIDERED]
    candidates = random.permutation(candidates)[: max(COMPARED, 2 * count)]
    if not len(candidates):
        return candidates
    images = np.append(labelled, candidates)
    if isinstance(train.inputs, Features):
        weight = layers.chosen_weight(dataset)
        rows = scaling_of(dataset, weight).rows(train.inputs, images)
        guessing = guesses(dataset, weight).classifier
    else:
        rows = _rows(dataset, images)
        guessing = None
    labels = train.labels[images]
    doubts = choice.grade_doubts(rows, labels) if are_grades(dataset) else choice.class_doubts(rows, labels, guessing)
    known = len(labelled)
    return candidates[choice.choose_images(rows[:known], rows[known:], doubts[known:], count)]


def _rows(dataset: Dataset, images: np.ndarray) -> np.ndarray:
    """These training images as the choice compares them."""
    weights = column_weights(dataset, layers.chosen_weight(dataset))
    return choice.rows_of(dataset.splits["train"].inputs, images, weights)


def _ask_held_back_labels(draft: _Draft, dataset: Dataset, name: str, candidates: np.ndarray) -> np.ndarray:
    """Asks for labels that the validation or the test split lacks. Returns the training candidates that are left.

    Unless the user gave the split, one that has no image to draw takes training images that teach nothing yet.
    """
    split = dataset.splits[name]
    known = int(_has_label(dataset, split).sum())
    if known >= ENOUGH_TO_JUDGE:
        return candidates
    share = draft.share_to_hold_back(known)
    drawn = draft.random.permutation(_open_images(dataset, split))[:share]
    draft.ask(split, drawn[:, None])
    is_split_given = dataset.prepared is not None and dataset.prepared.facts.is_split_given
    if not (len(drawn) or is_split_given):
        train = dataset.splits["train"]
        room = sum(len(other.labels) for other in dataset.whole_splits.values()) // SHARE - len(split.labels)
        drawn, candidates = _draw_from_training(train, candidates, min(share, room), draft.random)
        draft.ask(train, drawn[:, None], name)
    draft.note_too_few(name, known, "labels", len(drawn))
    return candidates


def _open_images(dataset: Dataset, split: Split) -> np.ndarray:
    """The images to ask about: one of each set of copies, unless one of those has a label or was skipped."""
    is_done = _has_label(dataset, split)
    if dataset.prepared and split.names is not None:
        rows = dataset.prepared.rows
        skipped = set(rows.name[rows.is_skipped].tolist())
        is_done = is_done | [name in skipped for name in split.names.tolist()]
    if split.contents is None:
        return np.flatnonzero(~is_done)
    firsts = np.sort(np.unique(split.contents, return_index=True)[1])
    done = set(split.contents[is_done])
    return np.array([image for image in firsts if split.contents[image] not in done], dtype=int)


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
    is_free = ~np.isin(groups[candidates], groups[_teaching(train)])
    free = random.permutation(candidates[is_free])
    first_of_each_group = np.sort(np.unique(groups[free], return_index=True)[1])
    drawn = free[first_of_each_group][: max(0, count)]
    return drawn, candidates[~np.isin(groups[candidates], groups[drawn])]


def pair_round(dataset: Dataset, count: int, seed: int) -> Round:
    """Pairs to judge. Both images of each are of one split, so that none is wasted."""
    judged = comparisons(dataset, "train")
    draft = _Draft(count, np.random.default_rng([seed, len(judged.a)]))
    for name in ("val", "test"):
        if name in dataset.whole_splits:
            _ask_held_back_pairs(draft, dataset, name)

    train = dataset.splits["train"]
    grades = _grades(dataset, train)
    if dataset.is_cross_validated:
        scored = max(len(comparisons(dataset, "val").a), (_grades(dataset, dataset.splits["val"]) >= 0).sum())
        drawn, _ = _new_pairs(dataset, train, grades, judged, draft.share_for_folds(scored), draft.random)
        draft.ask(train, drawn)
        draft.note_random(len(drawn))
        # As ties they tell no order, and are not asked for twice.
        judged = Comparisons(*np.hstack([judged, [*drawn.T, np.zeros(len(drawn), int)]]))

    pairs, by_order = _new_pairs(dataset, train, grades, judged, draft.room, draft.random, use_order=True)
    draft.ask(train, pairs, CHOSEN if by_order and dataset.is_cross_validated else "")
    if len(pairs):
        how = "that are predicted to be close" if by_order else "drawn at random, since no order is known yet"
        draft.remarks.append(f"{len(pairs)} training pairs are of images {how}.")
    if not draft.questions:
        raise InputError("every pair of training images has been judged already. Add images.")
    return draft.finished()


def _grades(dataset: Dataset, split: Split) -> np.ndarray:
    return split.labels if dataset.ordered else np.full(len(split.labels), -1)


def _ask_held_back_pairs(draft: _Draft, dataset: Dataset, name: str) -> None:
    split = dataset.splits[name]
    grades = _grades(dataset, split)
    a, b, sign = comparisons(dataset, name)
    if max(len(a), (grades >= 0).sum()) >= ENOUGH_TO_JUDGE:
        return
    first = dataset.first_index(name)
    within = (a >= first) & (b >= first)
    known = Comparisons(a[within] - first, b[within] - first, sign[within])
    pairs, _ = _new_pairs(dataset, split, grades, known, draft.share_to_hold_back(len(a)), draft.random)
    draft.ask(split, pairs)
    draft.note_too_few(name, len(a), "judged pairs", len(pairs))


def _new_pairs(
    dataset: Dataset,
    split: Split,
    grades: np.ndarray,
    judged: Comparisons,
    count: int,
    random: np.random.Generator,
    use_order: bool = False,
) -> tuple[np.ndarray, bool]:
    """New pairs of a split's images as (pairs, 2), on random sides, and whether a predicted order chose them."""
    uses = np.bincount(np.append(judged.a, judged.b), minlength=len(grades)) + np.where(grades >= 0, 1, 0)
    distinct = np.arange(len(grades)) if split.contents is None else np.unique(split.contents, return_index=True)[1]
    fresh = random.permutation(distinct[uses[distinct] == 0])[:MAX_CONSIDERED]
    images = np.union1d(np.flatnonzero(uses), fresh)
    a = np.searchsorted(images, judged.a)
    b = np.searchsorted(images, judged.b)

    places = None
    if use_order:
        places = choice.places_on_order(_rows(dataset, images), grades[images], judged._replace(a=a, b=b))
    taken = {frozenset(pair) for pair in zip(a.tolist(), b.tolist(), strict=True)}
    pairs = np.array(choice.choose_pairs(uses[images], places, taken, count, random), int).reshape(-1, 2)
    return images[random.permuted(pairs, axis=1)], places is not None
