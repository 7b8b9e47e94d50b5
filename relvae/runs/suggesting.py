"""From a request to the next round of labelling, written as a table and a page."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from relvae import extensions, owned
from relvae.backbones.extraction import OnThisMachine
from relvae.config.files import parse_config
from relvae.config.places import SAVED_ARRAYS
from relvae.data.summary import summary
from relvae.engine.hardware import choose_device
from relvae.errors import InputError
from relvae.ingest.loading import load_dataset
from relvae.ingest.pictures import read_pictures
from relvae.ingest.sources.npz import Arrays
from relvae.labelling import forms, rounds
from relvae.progress import SILENT, Progress
from relvae.runs.earlier import EarlierRun
from relvae.runs.request import Changes, Requested, fields_for, read_request
from relvae.spreadsheets import csv_bytes

if TYPE_CHECKING:
    from pandas import DataFrame


def _check(count: int, seed: int, out: Path | None) -> None:
    if not isinstance(count, int) or not 1 <= count <= rounds.MAX_COUNT:
        raise InputError(f"the count is {count!r}. Ask for 1 to {rounds.MAX_COUNT:,} at a time.")
    if not isinstance(seed, int) or seed < 0:
        raise InputError(f"the seed is {seed!r}. Give a whole number, 0 or more.")
    if out:
        owned.check_out(out, [".csv"])
        owned.check_out(out.with_suffix(".html"), [".html"])


def suggest(
    source: Requested,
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
    document = read_request(source, changes, is_config=True)
    arrays = arrays or {}
    included = extensions.include(include)
    for name, value in fields_for(arrays, Path(SAVED_ARRAYS), "dataset" in document.data).items():
        document.assign(name, value, "the arrays")
    config = parse_config(document)
    earlier = EarlierRun.of(document)
    stored_data = None
    if earlier:
        extensions.check_trusted(config.import_paths(), earlier.folder)
        stored_data = earlier.data(config, use_rows=False)  # A label that has come since need not be asked for.
    extensions.refresh(extensions.own_modules(config.import_paths()) | dict(included))
    config = config.replace({"label_budget": None})  # A hidden label need not be asked for again.
    computer = OnThisMachine(choose_device(device))
    with document.blame():
        dataset = load_dataset(config, arrays, progress, stored_data, computer, labelling=True)
    progress.say(summary(dataset))
    chosen = rounds.pair_round(dataset, count, seed) if pairs else rounds.label_round(dataset, count, seed)
    for remark in chosen.remarks:
        progress.say(remark)
    table = forms.table(chosen.questions)
    header, *rows = table
    if out:
        written = str(out)
        names = list(dict.fromkeys(name for question in chosen.questions for name in question.names))
        images = read_pictures(config, arrays, names, dataset.scale)
        pictures = {name: forms.data_address(image) for name, image in images}
        if pictures:
            assert dataset.prepared
            classes = dataset.prepared.facts.request["classes"] or dataset.classes
            page = forms.page(chosen.questions, pictures, classes, out.name, rounds.label_kind(dataset))
            owned.write(out.with_suffix(".html"), page.encode(errors="backslashreplace"))
            written += f", and {out.with_suffix('.html')}, which shows the images"
        owned.write(out, csv_bytes(table))
        assignment = shlex.quote(config.assignment_adding("pairs" if pairs else "more_labels", out))
        progress.say(f"Wrote {written}.\nFill in the column {header[-1]}, then train with: --set {assignment}")
    return DataFrame(rows, columns=header)
