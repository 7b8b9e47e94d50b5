"""A spec's cells: the product of its axes, with identical ones merged, each checked at its extremes."""

import functools
import itertools
import math
import re
import statistics
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from relvae.config import RunConfig
from relvae.config.files import locate
from relvae.config.places import PLACE_FIELDS
from relvae.config.run import GRAPH_FIELDS
from relvae.parsing.documents import Document, FieldError
from relvae.parsing.fields import Strict
from sweeps.spec.axes import fields_of
from sweeps.spec.ranges import Range, shown
from sweeps.spec.spec import MAX_CELLS, MAX_TRIALS, Spec

SHARE_NOT_PRUNED = 0.6  # Of a search's steps, roughly.
MAX_CORNERS = 64

Kept = Callable[[Spec, dict[str, Any]], dict[str, Any]]  # From a cell's choices to run config fields.
Fitting = Callable[[RunConfig, set[str]], dict[str, Any]]  # From a config and its given fields to the others.


class Cell(Strict):
    """One combination of a spec's axes, with a search of its own.

    Attributes:
        slug: The name of its folder and of its registry alias.
        choices: Its value on each axis that has an effect on it: a field's value, or the name of a set.
        config: Its run config, in which the searched fields are placeholders.
    """

    name: str
    slug: str
    choices: dict[str, Any]
    config: RunConfig
    search: dict[str, Range]

    def corners(self) -> list[RunConfig]:
        """Its configs at the ends of its ranges."""
        return _corners(self.config.plain(), self.search)

    def typical(self) -> RunConfig:
        """A config that stands for its trials when their cost is estimated."""
        return self._typical

    @functools.cached_property
    def _typical(self) -> RunConfig:
        corners = self.corners()
        steps = statistics.fmean(config.steps for config in corners)
        return corners[-1].replace({"steps": round(steps)})

    def identity(self) -> dict[str, Any]:
        """All that decides this cell's results, but for its ranges, which may move. Equal ones mean the same cell."""
        ignored = _idle(self.corners()) | {"compile"}
        fixed = {field: value for field, value in self.config.plain().items() if field not in ignored}
        if fixed.get("decoder") == "dc-shared" and not self.config.context and "context" not in self.search:
            fixed["decoder"] = "dc"  # The baseline fits one relation, which has no mask to share.
        return dict(sorted((fixed | dict.fromkeys(self.search, "searched")).items()))

    def relocated(self, config: dict[str, Any]) -> dict[str, Any]:
        """An earlier trial's config, with its data where that is today."""
        today = self.config.plain()
        return config | {field: today[field] for field in PLACE_FIELDS if field not in self.search}

    def point(self, config: Mapping[str, Any]) -> dict[str, Any]:
        """A trial's values of the searched fields, but for those that have no effect beside the others."""
        values = {field: config[field] for field in self.search}
        if not self._has_conditional_fields:
            return values
        idle = RunConfig.parse(dict(config)).idle_fields()
        return {field: value for field, value in values.items() if field not in idle}

    @functools.cached_property
    def _has_conditional_fields(self) -> bool:
        return any(config.idle_fields() & self.search.keys() for config in self.corners())

    @property
    def size(self) -> float:
        """How many points its ranges span, which may be infinity."""
        return math.prod(bounds.size for bounds in self.search.values())

    def budget(self, spec: Spec) -> int:
        """How many search trials it gets. With nothing to search, a second would only repeat the first."""
        return spec.trials if self.search else 1

    @property
    def most_steps(self) -> int:
        return max(self.search["steps"].ends()) if "steps" in self.search else self.config.steps

    def rungs(self, spec: Spec) -> list[int]:
        return spec.asha.rungs(self.most_steps) if spec.asha and self.budget(spec) > 1 else []

    def sharers(self, spec: Spec) -> float:
        """How many whole runs of this cell are expected to use one gradient graph."""
        graphs = math.prod(bounds.size for field, bounds in self.search.items() if field in GRAPH_FIELDS)
        share = SHARE_NOT_PRUNED if self.rungs(spec) else 1
        return max(1, self.budget(spec) * share / graphs)


def _corners(fixed: dict[str, Any], search: dict[str, Range]) -> list[RunConfig]:
    ends = [bounds.ends() for bounds in search.values()]
    points: list[Any] = []
    if math.prod(map(len, ends)) <= MAX_CORNERS:
        points += itertools.product(*ends)
    else:  # Each end of each range is still in some point.
        for index in range(max(map(len, ends))):
            points.append([values[min(index, len(values) - 1)] for values in ends])
    return [RunConfig.parse(fixed | dict(zip(search, point, strict=True))) for point in points]


def _idle(configs: list[RunConfig]) -> set[str]:
    """The fields that have no effect on any of the configs."""
    return set.intersection(*(config.idle_fields() for config in configs))


def with_unique_name(cell: Cell, others: list[Cell]) -> Cell:
    """The cell with a name and a slug that no other has. MLflow keeps `latest` and `v1`, `v2` and so on for itself."""
    taken = {other.slug.lower() for other in others} | {"champion", "latest"}
    words = re.sub(r"[^\w]+", "-", cell.name.replace("/", "_"), flags=re.ASCII)
    slug = words.strip("-")[-80:] or "cell"
    suffix = ""
    numbers = itertools.count(2)
    while (slug + suffix).lower() in taken or re.fullmatch(r"[vV]\d+", slug + suffix):
        suffix = f"-{next(numbers)}"
    name = cell.name + suffix if any(other.name == cell.name for other in others) else cell.name
    return cell.model_copy(update={"name": name, "slug": slug + suffix})


@contextmanager
def in_spec(spec: Spec) -> Iterator[None]:
    """Place an error in a run config under the part of the spec that set the field."""
    try:
        yield
    except FieldError as error:
        field = str(error.keys[0]) if error.keys else ""
        raise FieldError((*_section_of(spec, field), *error.keys), error.problem) from error


def _section_of(spec: Spec, field: str) -> tuple[str, ...]:
    if field in spec.search:
        return ("search",)
    axis = spec.axis_of(field)
    if axis is None:
        return ("base",)
    return ("cells",) if axis == field else ("cells", axis)


def _check_threads(spec: Spec, corners: list[RunConfig]) -> None:
    threads = max(config.threads for config in corners)
    if threads > max(1, spec.resources.cpu):
        raise FieldError(("resources", "cpu"), f"must cover a trial's {threads} threads. Raise it.")


def _check_starts(spec: Spec, cell: Cell) -> None:
    for index, point in enumerate(spec.points):
        try:
            cell.config.replace({field: value for field, value in point.items() if field in cell.search})
        except FieldError as error:
            raise FieldError(("start_from", index, *error.keys), error.problem) from error


def expand(spec: Spec, kept: Kept | None = None, fitting: Fitting | None = None) -> list[Cell]:
    """The spec's cells, with the values that are `kept` from a stored sweep, and the defaults `fitting` the data."""
    count = math.prod(map(len, spec.axes.values()))
    if count > MAX_CELLS:
        raise FieldError(("cells",), f"{count:,} cells are over the limit of {MAX_CELLS:,}. Split the sweep.")
    cells: list[Cell] = []
    identities = set()
    for values in itertools.product(*spec.axes.values()):
        choices = dict(zip(spec.axes, values, strict=True))
        if any(rule.items() <= choices.items() for rule in spec.exclude):
            continue
        cell = _cell(spec, choices, kept, fitting)
        _check_starts(spec, cell)
        identity = repr(cell.identity())
        if identity not in identities:
            identities.add(identity)
            cells.append(with_unique_name(cell, cells))
    if not cells:
        raise FieldError(("exclude",), "leaves no cell to run.")
    total = len(cells) * spec.trials
    if total > MAX_TRIALS:
        raise FieldError(("trials",), f"{total:,} trials in all are over the limit of {MAX_TRIALS:,}.")
    return cells


def _cell(spec: Spec, choices: dict[str, Any], kept: Kept | None, fitting: Fitting | None) -> Cell:
    with in_spec(spec):
        fields = spec.fields_at(choices)
        if kept:
            fields |= kept(spec, choices)
        corners = _corners(fields, spec.search)
        if fitting:
            fields |= fitting(corners[0], {*fields, *spec.search})
            corners = _corners(fields, spec.search)
    _check_threads(spec, corners)
    idle = _idle(corners)
    search = {field: bounds for field, bounds in spec.search.items() if field not in idle}
    idle_axes = [name for name, axis in spec.axes.items() if idle.issuperset(fields_of(name, axis))]
    choices = {name: choice for name, choice in choices.items() if name not in idle_axes}
    # Without relations λ is shown as 0, lest a plot put these runs among supervised ones.
    unused = RunConfig().plain() | spec.base | {"lambda": 0}
    config = corners[0].replace({field: unused[field] for field in spec.search.keys() & idle})
    return Cell(name=_name(spec, choices), slug="", choices=choices, config=config, search=search)


def _name(spec: Spec, choices: dict[str, Any]) -> str:
    """A cell's name, such as `small/Eq+Gr/beta=4`."""
    parts = []
    for axis, choice in choices.items():
        speaks_for_itself = axis in ("context", "decoder") or isinstance(spec.axes[axis], dict)
        parts.append(shown(choice) if speaks_for_itself else f"{axis}={shown(choice)}")
    return "/".join(parts) or "all"


def import_paths(spec: Spec, cells: list[Cell]) -> set[str]:
    """All the user's code that a sweep names."""
    confirming = RunConfig().model_copy(update=spec.confirm)  # Unchecked, since only its names are read.
    configs = [confirming, *(config for cell in cells for config in cell.corners())]
    return {path for config in configs for path in config.import_paths()}


def _located(value: Any, document: Document, keys: tuple[str, ...]) -> Any:
    """What a spec gives a field that is a place, with each path in it made absolute. The last key is the field."""
    if isinstance(value, list):
        return [_located(item, document, keys) for item in value]
    if isinstance(value, dict):
        return {key: _located(item, document, keys) for key, item in value.items()}
    return locate(keys[-1], value, document, keys)


def _mappings_of_fields(data: dict[str, Any]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each part of an unchecked spec that should map run config fields to values, with its keys."""
    for section in ("base", "cells", "search"):
        yield (section,), data.get(section)
    if isinstance(data.get("start_from"), list):
        for point in data["start_from"]:
            yield ("start_from",), point
    if isinstance(data.get("cells"), dict):
        for axis, sets in data["cells"].items():
            if isinstance(sets, dict):
                for name, fields in sets.items():
                    yield ("cells", axis, str(name)), fields


def parse_spec(document: Document, default_name: str) -> tuple[Spec, list[Cell]]:
    data = {"name": default_name} | document.data
    for keys, fields in _mappings_of_fields(data):
        for field in PLACE_FIELDS:
            if isinstance(fields, dict) and field in fields:
                fields[field] = _located(fields[field], document, (*keys, field))
    with document.blame():
        spec = Spec.parse(data)
        return spec, expand(spec)
