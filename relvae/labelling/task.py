"""One labelling task: which question comes next, and what an answer changes in the table."""

import itertools
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from relvae.config.classes import class_key
from relvae.errors import InputError
from relvae.ingest.answer_table import JUDGE, REPLACES, AnswerTable, Cells, Subject
from relvae.ingest.gradual import GradualData
from relvae.labelling import rounds
from relvae.labelling.kinds import Advice, AnswerKind, Option
from relvae.labelling.quick_probe import Score

MAX_RESERVED = 300
IN_HAND = 3  # A tab holds its question and the next ones, whose images it loads ahead.
MAX_TABS = 8
GRID_SIZE = 32


class Edit(NamedTuple):
    """A new answer, and the one that the page took the subject to have. None is no answer, and "" a skip."""

    subject: Subject
    answer: str | None
    expected: str | None


class AnsweredMeanwhile(InputError):
    """An edit would replace an answer that the page has not seen."""


class LabellingTask:
    """What the page shows and changes. Its methods may be called from several threads.

    The first images of the random order are *reserved*. They are only ever drawn at random, and never shown with a
    guess, so their answers can score the model. All other answers only train.

    Attributes:
        may_be_chosen: For each image, whether the model may choose it, or show it in the grid.
        scores: The quick probe's, by the number of answers that it had.
        problems: Messages about the work in the background, by the step that failed.
    """

    def __init__(self, data: GradualData, table: AnswerTable, kind: AnswerKind) -> None:
        self.data = data
        self.table = table
        self.kind = kind
        self.advice = Advice()
        self.scores: dict[int, Score] = {}
        self.problems: dict[str, str] = {}
        self._lock = threading.RLock()
        self._hands: dict[str, list[Subject]] = {}
        self._random = np.random.default_rng()

        self._asks_for_labels = kind.table_field == "more_labels"
        has_label = (data.own_labels != "") & self._asks_for_labels
        is_done = has_label | (data.is_skipped & self._asks_for_labels)
        self._own_count = int(has_label[data.order].sum())
        open_images = data.order[~is_done[data.order]]
        reserved = min(MAX_RESERVED, len(open_images) // 2) if kind.is_chosen else len(open_images)
        self._reserved, self._others = np.split(open_images, [reserved])
        self._is_reserved = np.isin(np.arange(len(is_done)), self._reserved)
        self.may_be_chosen = np.isin(np.arange(len(is_done)), self._others)

    @contextmanager
    def current(self) -> Iterator[None]:
        """A block in which the table is as its file has it. Those below that change or deal anything need one."""
        with self._lock, self.table.current():
            yield

    def answer_to(self, subject: Subject) -> str | None:
        """The table's answer, or else the label that the image has from elsewhere."""
        answer = self.table.answers.get(subject)
        return answer or self._own_label(subject) or answer

    def _own_label(self, subject: Subject) -> str:
        return str(self.data.own_labels[subject[0]]) if self._asks_for_labels else ""

    def answer_count(self) -> int:
        return sum(map(bool, self.table.answers.values()))

    def answered_images(self) -> np.ndarray:
        answered = [subject for subject, answer in self.table.answers.items() if answer]
        return np.unique(np.array(answered, int))

    def options(self) -> list[Option]:
        return self.kind.options(self._given())

    def _given(self) -> list[str]:
        return list(filter(None, self.table.answers.values()))

    def note_score(self, answers: int, score: Score | None) -> None:
        earlier = {count: known for count, known in self.scores.items() if count < answers}
        self.scores = earlier | {answers: score} if score else earlier

    def hand(self, tab: str) -> list[Subject]:
        """A tab's next questions. No other tab gets them, as long as there are others to ask."""
        hand = [subject for subject in self._hands.pop(tab, []) if subject not in self.table.answers]
        while len(self._hands) >= MAX_TABS:
            del self._hands[next(iter(self._hands))]
        elsewhere = list(itertools.chain.from_iterable(self._hands.values()))
        while len(hand) < IN_HAND:
            subject = self._next(hand, elsewhere) or self._next(hand, [])
            if subject is None:
                break
            hand.append(subject)
        self._hands[tab] = hand
        return hand

    def _next(self, hand: list[Subject], elsewhere: list[Subject]) -> Subject | None:
        asked = [*self.table.answers, *hand, *elsewhere]
        taken = set(map(self._contents, asked))
        counted = [subject for subject, answer in self.table.answers.items() if answer] + hand
        drawn = sum(map(self._scores_the_model, counted))
        random_is_due = rounds.is_random_due(self._own_count + drawn, self._own_count + len(counted))

        def at_random(images: np.ndarray) -> Iterator[Subject]:
            yield from self.kind.at_random(images, asked, self._random)

        sources = [iter(self.advice.chosen), at_random(self._reserved), at_random(self._others)]
        if random_is_due:
            sources.insert(0, at_random(self._reserved))
        sources.append(at_random(np.append(self._reserved, self._others)))  # For the pairs that join the two.
        return next((subject for subject in itertools.chain(*sources) if self._contents(subject) not in taken), None)

    def _contents(self, subject: Subject) -> frozenset[bytes | int]:
        """What is the same for an image's copies, and for a pair on either side."""
        if len(subject) > 1:
            return frozenset(subject)
        return frozenset([self.data.digest(subject[0]) or subject[0]])

    def _scores_the_model(self, subject: Subject) -> bool:
        return all(self._is_reserved[image] for image in subject)

    def grid(self) -> dict[str, list[int]]:
        """By class, the surest of the unanswered images that are predicted to have it.

        The classes come in their predicted shares. A model takes the labels' shares for those of all images, so a grid
        of one class would make it worse.
        """
        unanswered = {}
        for name, images in self.advice.alike.items():
            unanswered[name] = [image for image in images if (image,) not in self.table.answers]
        ends = np.cumsum([0, *map(len, unanswered.values())])
        share = min(1, GRID_SIZE / max(1, ends[-1]))
        sizes = np.diff(np.floor(share * ends + self._random.random())).astype(int)
        return {name: images[:size] for (name, images), size in zip(unanswered.items(), sizes, strict=True)}

    def edit(self, edits: Sequence[Edit], seconds: float) -> None:
        """Writes all the edits to the table, or none. `seconds` is how long they took together."""
        changes = {}
        for subject, answer, expected in edits:
            self._check_subject(subject)
            if answer and answer != self._own_label(subject):
                answer = self.kind.checked(answer, self._given())
            now = self.answer_to(subject)
            if now and now not in (answer, expected):
                names = " and ".join(map(self.table.name_of, subject))
                raise AnsweredMeanwhile(f"{names} got the answer '{now}' meanwhile, which stays. See the history.")
            changes[subject] = self._cells(subject, answer, seconds / len(edits))
        self.table.write(changes)

    def _check_subject(self, subject: Subject) -> None:
        are_images = all(0 <= image < len(self._is_reserved) for image in subject)
        if not (are_images and len(subject) == len(set(subject)) == len(self.kind.layout.image_columns)):
            raise InputError("this question was not asked. Load the page again.")

    def _cells(self, subject: Subject, answer: str | None, seconds: float) -> Cells | None:
        """What the subject's row is to say. It needs none to keep a label from elsewhere."""
        own = self._own_label(subject)
        if answer is None or (own and class_key(answer) in ("", class_key(own))):
            return None
        cells = {self.kind.layout.answer_column: answer, JUDGE: self.table.judge, "seconds": f"{seconds:.1f}"}
        if own:
            return cells | {REPLACES: own}
        is_new = not self.table.answers.get(subject)
        if is_new and not self._scores_the_model(subject):
            return cells | {"split": rounds.CHOSEN}
        return cells
