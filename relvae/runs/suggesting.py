"""From a request to the next round of labelling, written as a table and a page."""

import json
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from relvae import extensions, owned
from relvae.backbones.extraction import OnThisMachine
from relvae.config.data import SAVED_ARRAYS
from relvae.config.files import parse_config
from relvae.data.loading import load_dataset
from relvae.data.summary import summary
from relvae.engine.hardware import choose_device
from relvae.errors import InputError
from relvae.progress import SILENT, Progress
from relvae.reading.features import find_features
from relvae.reading.sources.choice import open_source
from relvae.reading.sources.npz import Arrays
from relvae.runs import local
from relvae.runs.request import Changes, Source, fields_for, read_request
from relvae.spreadsheets import csv_bytes
from relvae.suggestion import forms, rounds

if TYPE_CHECKING:
    from pandas import DataFrame


def _check(count: int, seed: int, out: Path | None) -> None:
    if not isinstance(count, int) or not 1 <= count <= rounds.MAX_COUNT:
        raise InputError(f"the count is {count!r}. Ask for 1 to {rounds.MAX_COUNT:,} at a time.")
    if not isinstance(seed, int) or seed < 0:
        raise InputError(f"the seed is {seed!r}. Give a whole number, 0 or more.")
    if out:
        if out.suffix.lower() != ".csv":
            raise InputError(f"--out {out}: end the name in .csv.")
        for path in (out, out.with_suffix(".html")):
            owned.check_replaceable(path)


def suggest(
    source: Source,
    changes: Changes = (),
    *,
    count: int,
    pairs: bool = False,
    seed: int = 0,
    out: Path | None = None,
    arrays: Arrays | None = None,
    device: str = "auto",
    include: Sequence[str | Path] = (),
    progress: Progress = SILENT,
) -> "DataFrame":
    """The table to fill in. A stored run gives its data, its inputs and its split, and its weights have no say."""
    from pandas import DataFrame

    _check(count, seed, out)
    document, arrays, included = (
        read_request(source, changes, is_config=True),
        arrays or {},
        extensions.include(include),
    )
    for name, value in fields_for(arrays, Path(SAVED_ARRAYS), "dataset" in document.data).items():
        document.assign(name, value, "the arrays")
    config, earlier = parse_config(document), None
    if stored := local.stored_run(document):
        extensions.check_trusted(config.import_paths(), stored)
        earlier = local.split_of(stored, config)
    extensions.refresh(extensions.own_modules(config.import_paths()) | dict(included))
    config = config.replace({"label_budget": None})  # A hidden label need not be asked for again.
    with document.blame():
        dataset = load_dataset(config, arrays, progress, earlier, OnThisMachine(choose_device(device)), labelling=True)
        opened = open_source(config, arrays, progress, find_features(config, arrays))
    progress.say(summary(dataset, config))
    if pairs:
        chosen = rounds.pair_round(dataset, count, seed)
    else:
        chosen = rounds.label_round(dataset, count, seed, may_move=not (config.split or opened.split))
    for remark in chosen.remarks:
        progress.say(remark)
    header, *rows = table = forms.table(chosen.questions)
    if out:
        written = str(out)
        if opened.has_pictures:
            page = forms.page(chosen.questions, opened, dataset.scale, config.classes or dataset.classes, out.name)
            owned.write(out.with_suffix(".html"), page.encode(errors="backslashreplace"))
            written += f", and {out.with_suffix('.html')}, which shows the images"
        owned.write(out, csv_bytes(table))
        field = "pairs" if pairs else "more_labels"
        listed = [*map(str, config.tables("pairs" if pairs else "more_labels")), str(out)]
        assignment = shlex.quote(f"{field}={json.dumps(list(dict.fromkeys(listed)), ensure_ascii=False)}")
        progress.say(f"Wrote {written}.\nFill in the column {header[-1]}, then train with: --set {assignment}")
    return DataFrame(rows, columns=header)
