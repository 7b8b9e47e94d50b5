"""From a request to the labelling page, served until the user ends it."""

import gc
import getpass
import json
import os
import shlex
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import joblib

import search_spaces
from relvae import extensions
from relvae.backbones.extraction import OnThisMachine
from relvae.config import RunConfig
from relvae.config.files import parse_config
from relvae.engine.hardware import choose_device
from relvae.errors import InputError
from relvae.ingest.answer_table import AnswerTable, checked_class_name
from relvae.ingest.gradual import GradualData, declarations
from relvae.labelling import server
from relvae.labelling.background import Background
from relvae.labelling.kinds import AnswerKind, ClassAnswers, MeasurementAnswers, PairAnswers, TagAnswers
from relvae.labelling.task import LabellingTask
from relvae.progress import SILENT, Progress
from relvae.relations import FactorKind
from relvae.runs.earlier import EarlierRun
from relvae.runs.request import PHOTOS, read_request

SWITCH_SECONDS = 0.0005  # How long a thread may keep the interpreter from the one that answers a key.


@dataclass(frozen=True)
class LabellingRequest:
    """What `relvae label` was asked. `changes` are as after `--set`."""

    source: str
    out: Path
    changes: Sequence[str] = ()
    classes: Sequence[str] = ()
    ordered: bool = False
    tags: Sequence[str] = ()
    measurement: bool = False
    pairs: bool = False
    question: str = ""
    judge: str = ""
    seed: int = 0
    include: Sequence[str] = ()

    def check(self) -> None:
        if self.pairs and not self.question.strip():
            raise InputError('--pairs needs a --question that says which image wins, such as "Which leaf is sicker?"')
        if sum(map(bool, [self.classes, self.tags, self.measurement, self.pairs])) > 1:
            raise InputError("give only one of --classes, --tags, --measurement and --pairs.")
        if self.ordered and len(self.classes) < 2:
            raise InputError("--ordered needs the grades, lowest first, as in --classes healthy,mild,severe.")
        if self.out.suffix.lower() != ".csv":
            raise InputError(f"--out {self.out}: end the name in .csv.")
        folder = self.out.resolve().parent
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise InputError(f"cannot write {self.out}, since {folder} is not a writable folder. Choose another --out.")
        if self.out.exists() and not (self.out.is_file() and os.access(self.out, os.W_OK)):
            raise InputError(f"{self.out} is not a file that can be written. Choose another --out.")

    @property
    def factor_kind(self) -> FactorKind | None:
        if self.tags:
            return FactorKind.TAG
        return FactorKind.MEASUREMENT if self.measurement else None

    @property
    def assignments(self) -> list[str]:
        """The changes, with the order of the grades."""
        order = [f"classes={json.dumps(list(self.classes), ensure_ascii=False)}"] if self.ordered else []
        return [*self.changes, *order]


def open_task(request: LabellingRequest, progress: Progress = SILENT) -> server.Views:
    """Reads the data's names and the answers so far, and refuses all that is wrong with them. It computes nothing."""
    request.check()
    for name in (*request.classes, *request.tags):
        checked_class_name(name)
    document = read_request(request.source, request.assignments, is_config=True)
    extensions.include(request.include)
    if request.factor_kind:
        declared = declarations(parse_config(document), request.factor_kind)
        request = replace(request, changes=[*request.changes, *declared])
        document = document.override(declared)
    config = parse_config(document)
    earlier = EarlierRun.of(document)
    if earlier:
        extensions.check_trusted(config.import_paths(), earlier.folder)

    kind_class: type[AnswerKind] = PairAnswers if request.pairs else ClassAnswers
    with document.blame():
        data = GradualData(config, kind_class.table_field, request.out, request.seed, progress)
        table = AnswerTable(request.out, kind_class.layout, data.source, request.judge or _user_name())
        with table.current():
            data.annotations(with_table=table.has_answers)

    kind = PairAnswers() if request.pairs else _kind_of_labels(request, data)
    is_data = document.path == search_spaces.presets()[PHOTOS]
    commands = _commands(request, config, kind, is_data)
    return server.Views(LabellingTask(data, table, kind), request.question or kind.usual_question, commands)


def _kind_of_labels(request: LabellingRequest, data: GradualData) -> AnswerKind:
    """The kind that the data's column of answers holds, which the request must not contradict."""
    if (request.classes or request.factor_kind) and request.factor_kind != data.factor_kind:
        raise InputError(
            "the data's labels are of another kind than --classes, --tags or --measurement asks for. Leave that "
            "option out. To add tags beside classes, set `label: false`, and `tags` to one column of lists."
        )
    if data.factor_kind is FactorKind.TAG:
        return TagAnswers([*request.tags, *data.own_classes])
    if data.factor_kind is FactorKind.MEASUREMENT:
        return MeasurementAnswers()
    kind = ClassAnswers(data.stated_order or [*request.classes, *data.own_classes], bool(data.stated_order))
    for name in request.classes:
        kind.checked(name, given=[])
    return kind


def label(request: LabellingRequest, port: int = 0, device: str = "auto", progress: Progress = SILENT) -> None:
    """Serves the page until Ctrl-C."""
    computer = OnThisMachine(choose_device(device), cores=max(1, joblib.cpu_count() - 1))  # One is for the page.
    with server.listen(port) as listener:
        views = open_task(request, progress)
        task = views.task
        page, link = server.server_for(views, listener)
        progress.say(f"{len(task.data.order):,} images, and {task.answer_count():,} answers in {request.out} so far.")
        progress.say(f"Open {link}\nEach answer is saved at once. Press Ctrl-C when you are done.")
        sys.setswitchinterval(SWITCH_SECONDS)
        gc.freeze()  # Or a key would now and then wait while all that was imported is searched for garbage.
        with Background(task, computer).running(), suppress(KeyboardInterrupt):
            page.run([listener])
    if task.table.has_answers:
        progress.say(f"\n{task.answer_count():,} answers are in {request.out}. To train on them:")
        progress.say("\n".join(f"  {command}" for command in views.commands))


def _user_name() -> str:
    with suppress(OSError, KeyError):
        return getpass.getuser()
    return "unnamed"


def _commands(request: LabellingRequest, config: RunConfig, kind: AnswerKind, can_sweep: bool) -> list[str]:
    """The commands that learn from the answers."""
    field = kind.table_field
    others = [assignment for assignment in request.assignments if not assignment.startswith(f"{field}=")]
    assignments = [*others, config.assignment_adding(field, request.out.resolve())]
    included = [word for path in request.include for word in ("--include", path)]

    def command(name: str, prefix: str) -> str:
        settings = [word for assignment in assignments for word in ("--set", prefix + assignment)]
        return shlex.join(["relvae", name, request.source, *settings, *included])

    train = f"{command('train', '')} --out model"
    return [train, command("sweep", "base.")] if can_sweep else [train]
