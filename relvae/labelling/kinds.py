"""The kinds of answer that the page asks for. All that differs between them is here."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np

from relvae.config.classes import class_key, find_class
from relvae.errors import InputError
from relvae.ingest.answer_table import JUDGE, Layout, Subject, checked_class_name
from relvae.ingest.gradual import Snapshot, TableField
from relvae.ingest.tags import listed_tags
from relvae.labelling import choice, quick_probe, rounds
from relvae.labelling.doubts import doubtful_labels
from relvae.labelling.quick_probe import Score
from relvae.prediction.kinds import OutputKind
from relvae.prediction.targets import comparisons
from relvae.relations import NO_TAG

CLASS_KEYS = "1234567890abcefijkmopqrtvwxy"  # The other letters are the page's commands.
CHOSEN_AT_ONCE = 25
PAIRED_AT_ONCE = 50


class Option(NamedTuple):
    """An answer that one key gives. `key` is as a browser names it, and empty once the keys have run out."""

    answer: str
    key: str


@dataclass(frozen=True)
class Advice:
    """What the quick probe makes of the answers so far.

    Attributes:
        chosen: What to ask next. It is empty until the probe can tell.
        alike: For each class, the surer half of the images that are predicted to have it, the surest first.
        doubtful: The images whose labels are most in doubt.
    """

    chosen: Sequence[Subject] = ()
    alike: Mapping[str, Sequence[int]] = field(default_factory=dict)
    doubtful: Sequence[int] = ()


class AnswerKind(ABC):
    """One kind of answer.

    Attributes:
        name: By which the page knows how to ask for it.
        table_field: The field of a config that reads its table.
        is_chosen: Whether the model chooses questions. If not, all are drawn at random, and all answers score.
    """

    name: ClassVar[str]
    table_field: ClassVar[TableField]
    layout: ClassVar[Layout]
    usual_question: ClassVar[str]
    is_chosen: ClassVar[bool] = True

    @abstractmethod
    def options(self, given: Sequence[str]) -> list[Option]:
        """The answers on offer, if these have been `given` so far."""

    @abstractmethod
    def checked(self, answer: str, given: Sequence[str]) -> str:
        """An answer as the table is to have it. Raises `InputError` if it cannot be one."""

    @abstractmethod
    def at_random(self, images: np.ndarray, asked: Sequence[Subject], random: np.random.Generator) -> Iterator[Subject]:
        """Questions about these images, which are in a random order, if some were `asked` already."""

    @abstractmethod
    def advise(self, snapshot: Snapshot, is_open: np.ndarray, random: np.random.Generator) -> Advice:
        """`is_open` says which of the snapshot's images may be chosen, or shown with a guess."""

    @abstractmethod
    def score(self, snapshot: Snapshot) -> Score | None: ...


class _ImageAnswers(AnswerKind):
    """An answer for each image, as `more_labels` reads it."""

    table_field = "more_labels"
    layout = Layout(("file",), "label", ("split", JUDGE, "seconds"))

    def at_random(self, images: np.ndarray, asked: Sequence[Subject], random: np.random.Generator) -> Iterator[Subject]:
        return ((int(image),) for image in images)

    def advise(self, snapshot: Snapshot, is_open: np.ndarray, random: np.random.Generator) -> Advice:
        return Advice()


class ClassAnswers(_ImageAnswers):
    """One class or grade for each image. With `is_ordered`, the `classes` are all that there are."""

    name = "classes"
    usual_question = "Which class is it?"

    def __init__(self, classes: Sequence[str], is_ordered: bool) -> None:
        self.is_ordered = is_ordered
        self.classes = _distinct(classes)

    def options(self, given: Sequence[str]) -> list[Option]:
        return _with_keys([*self.classes, *given])

    def checked(self, answer: str, given: Sequence[str]) -> str:
        classes = [option.answer for option in self.options(given)]
        place = find_class(answer, classes)
        if place is not None:
            return classes[place]
        if self.is_ordered:
            raise InputError(f"'{answer}' has no place among the grades. List it in --classes, and start again.")
        return checked_class_name(answer)

    def advise(self, snapshot: Snapshot, is_open: np.ndarray, random: np.random.Generator) -> Advice:
        dataset, images = snapshot
        candidates = np.flatnonzero(is_open & (dataset.splits["train"].labels < 0))
        chosen = rounds.chosen_images(dataset, candidates, CHOSEN_AT_ONCE, random)
        return Advice(
            chosen=[(int(image),) for image in images[chosen]],
            alike=_predicted_alike(snapshot, candidates),
            doubtful=[int(images[doubtful.image]) for doubtful in doubtful_labels(dataset)],
        )

    def score(self, snapshot: Snapshot) -> Score | None:
        return quick_probe.label_score(snapshot.dataset)


class TagAnswers(_ImageAnswers):
    """Any number of tags for each image, as a list such as `miner;rust`."""

    name = "tags"
    usual_question = "Which tags does it have?"
    is_chosen = False

    def __init__(self, tags: Sequence[str]) -> None:
        self.tags = tags

    def options(self, given: Sequence[str]) -> list[Option]:
        used = [tag for answer in dict.fromkeys(given) for tag in listed_tags(answer) if class_key(tag) != NO_TAG]
        return _with_keys([*self.tags, *used])

    def checked(self, answer: str, given: Sequence[str]) -> str:
        tags = [tag for tag in listed_tags(answer) if class_key(tag) != NO_TAG]
        spelled = _distinct([*(option.answer for option in self.options(given)), *map(checked_class_name, tags)])
        keys = set(map(class_key, tags))
        return ";".join(sorted(tag for tag in spelled if class_key(tag) in keys)) or NO_TAG

    def score(self, snapshot: Snapshot) -> Score | None:
        return quick_probe.score_of(snapshot.dataset, "average_precision")


class MeasurementAnswers(_ImageAnswers):
    """A number for each image."""

    name = "measurement"
    usual_question = "What is its value?"
    is_chosen = False

    def options(self, given: Sequence[str]) -> list[Option]:
        return []

    def checked(self, answer: str, given: Sequence[str]) -> str:
        with suppress(ValueError):
            if math.isfinite(float(answer)):
                return f"{float(answer):.15g}"
        raise InputError(f"'{answer}' is not a number such as 12.5.")

    def score(self, snapshot: Snapshot) -> Score | None:
        return quick_probe.score_of(snapshot.dataset, "spearman")


class PairAnswers(AnswerKind):
    """Which of two images is the greater."""

    name = "pairs"
    table_field = "pairs"
    layout = Layout(("left", "right"), "winner", ("split", JUDGE, "seconds"), is_by_judge=True)
    usual_question = ""  # Only the user knows what "greater" means.

    def options(self, given: Sequence[str]) -> list[Option]:
        return [Option("left", "ArrowLeft"), Option("tie", "ArrowDown"), Option("right", "ArrowRight")]

    def checked(self, answer: str, given: Sequence[str]) -> str:
        if answer not in [option.answer for option in self.options(given)]:
            raise InputError(f"'{answer}' is not left, right or tie.")
        return answer

    def at_random(self, images: np.ndarray, asked: Sequence[Subject], random: np.random.Generator) -> Iterator[Subject]:
        images = images[: rounds.MAX_CONSIDERED]
        place_of = {image: place for place, image in enumerate(images.tolist())}
        among_them = [[place_of[image] for image in pair] for pair in asked if set(pair) <= place_of.keys()]
        uses = np.bincount(np.array(among_them, int).ravel(), minlength=len(images))
        taken = set(map(frozenset, among_them))
        return iter(_on_random_sides(images, choice.choose_pairs(uses, None, taken, 1, random), random))

    def advise(self, snapshot: Snapshot, is_open: np.ndarray, random: np.random.Generator) -> Advice:
        dataset, images = snapshot
        places = quick_probe.of_kind(quick_probe.predicted(dataset, "train"), OutputKind.SCORE)
        if places is None:
            return Advice()
        a, b, _ = comparisons(dataset, "train")
        uses = np.bincount(np.append(a, b), minlength=len(images))
        pairs = choice.choose_pairs(uses[is_open], places[is_open, 0], set(), PAIRED_AT_ONCE, random)
        shuffled = [pairs[place] for place in random.permutation(len(pairs))]
        return Advice(chosen=_on_random_sides(images[is_open], shuffled, random))

    def score(self, snapshot: Snapshot) -> Score | None:
        return quick_probe.pair_score(snapshot.dataset)


def _with_keys(names: Sequence[str]) -> list[Option]:
    return [Option(name, CLASS_KEYS[place : place + 1]) for place, name in enumerate(_distinct(names))]


def _distinct(names: Sequence[str]) -> list[str]:
    """The first spelling of each class."""
    spellings: dict[str, str] = {}
    for name in dict.fromkeys(names):
        spellings.setdefault(class_key(name), name)
    return list(spellings.values())


def _predicted_alike(snapshot: Snapshot, candidates: np.ndarray) -> dict[str, list[int]]:
    dataset, images = snapshot
    logits = quick_probe.of_kind(quick_probe.predicted(dataset, "train"), OutputKind.LABEL)
    if logits is None:
        return {}
    surest_first = candidates[np.argsort(-choice.margins(logits[candidates]), kind="stable")]
    guessed = logits[surest_first].argmax(axis=1)
    alike = {}
    for label, name in enumerate(dataset.classes):
        surer_half, _ = np.array_split(surest_first[guessed == label], 2)
        alike[str(name)] = images[surer_half].tolist()
    return alike


def _on_random_sides(
    images: np.ndarray, pairs: Sequence[tuple[int, int]], random: np.random.Generator
) -> list[Subject]:
    """`pairs` are places among the `images`."""
    return [tuple(images[random.permutation(pair)].tolist()) for pair in pairs]
