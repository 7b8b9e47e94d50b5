"""A spec's cells: the product of its lists, with identical ones merged, each checked at its extremes."""

import functools
import itertools
import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from relvae.config import RunConfig
from relvae.config.data import PLACE_FIELDS
from relvae.config.files import locate
from relvae.config.run import GRAPH_FIELDS
from relvae.parsing.documents import Document, FieldError
from relvae.parsing.fields import Strict
from sweeps.spec.ranges import Range, shown
from sweeps.spec.spec import MAX_CELLS, MAX_TRIALS, Spec

SHARE_NOT_PRUNED = 0.6  # Of a search's steps, roughly.
MAX_CORNERS = 64

Kept = Callable[[Spec, dict[str, Any]], dict[str, Any]]  # From a cell's choices to run config fields.
Fitting = Callable[[RunConfig, set[str]], dict[str, Any]]  # From a config and its given fields to the others.


class Cell(Strict):
    """One combination of a spec's lists, with a search of its own.

    `slug` names its folder and its registry alias. In `config`, the searched fields are placeholders.
    """

    name: str
    slug: str
    choices: dict[str, Any]
    config: RunConfig
    search: dict[str, Range]

    def corners(self) -> list[RunConfig]:
        return _corners(self.config.plain(), self.search)

    def identity(self) -> dict[str, Any]:
        """All that decides this cell's results, but for its ranges, which may move. Equal ones mean the same cell."""
        idle = _idle(self.corners())
        fixed = {k: v for k, v in self.config.plain().items() if k not in idle and k != "compile"}
        if fixed.get("decoder") == "dc-shared" and not self.config.context and "context" not in self.search:
            fixed["decoder"] = "dc"  # The baseline fits one relation, which has no mask to share.
        return dict(sorted((fixed | dict.fromkeys(self.search, "searched")).items()))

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
        return max(1, self.budget(spec) * (SHARE_NOT_PRUNED if self.rungs(spec) else 1) / graphs)


def _corners(fixed: dict[str, Any], search: dict[str, Range]) -> list[RunConfig]:
    ends = [bounds.ends() for bounds in search.values()]
    points: list[Any] = [
        [values[min(k, len(values) - 1)] for values in ends] for k in range(max(map(len, ends), default=1))
    ]
    if math.prod(map(len, ends)) <= MAX_CORNERS:
        points = list(itertools.product(*ends))
    return [RunConfig.parse(fixed | dict(zip(search, point, strict=True))) for point in points]


def _idle(configs: list[RunConfig]) -> set[str]:
    return set.intersection(*(config.idle_fields() for config in configs))


def with_unique_name(cell: Cell, others: list[Cell]) -> Cell:
    taken = {other.slug.lower() for other in others} | {"champion", "latest"}
    slug = re.sub(r"[^\w]+", "-", cell.name.replace("/", "_"), flags=re.ASCII).strip("-")[-80:] or "cell"
    for suffix in itertools.chain([""], (f"-{number}" for number in itertools.count(2))):
        if (slug + suffix).lower() not in taken and not re.fullmatch(r"[vV]\d+", slug + suffix):
            break
    name = cell.name + suffix if any(other.name == cell.name for other in others) else cell.name
    return cell.model_copy(update={"name": name, "slug": slug + suffix})


@contextmanager
def in_spec(spec: Spec) -> Iterator[None]:
    """Place an error in a run config under the part of the spec that set the field."""
    try:
        yield
    except FieldError as error:
        field = error.keys[0] if error.keys else None
        section = "cells" if field in spec.cells else "search" if field in spec.search else "base"
        raise FieldError((section, *error.keys), error.problem) from error


def _check_threads(spec: Spec, corners: list[RunConfig]) -> None:
    if (threads := max(config.threads for config in corners)) > max(1, spec.resources.cpu):
        raise FieldError(("resources", "cpu"), f"must cover a trial's {threads} threads. Raise it.")


def _check_starts(spec: Spec, cell: Cell) -> None:
    for index, point in enumerate(spec.points):
        try:
            cell.config.replace({field: value for field, value in point.items() if field in cell.search})
        except FieldError as error:
            raise FieldError(("start_from", index, *error.keys), error.problem) from error


def expand(spec: Spec, kept: Kept | None = None, fitting: Fitting | None = None) -> list[Cell]:
    """The spec's cells, with the values that are `kept` from a stored sweep, and the defaults `fitting` the data."""
    if (count := math.prod(map(len, spec.cells.values()))) > MAX_CELLS:
        raise FieldError(("cells",), f"{count:,} cells are over the limit of {MAX_CELLS:,}. Split the sweep.")
    cells: list[Cell] = []
    identities = set()
    for values in itertools.product(*spec.cells.values()):
        choices = dict(zip(spec.cells, values, strict=True))
        if any(rule.items() <= choices.items() for rule in spec.exclude):
            continue
        with in_spec(spec):
            fields = spec.base | choices | (kept(spec, choices) if kept else {})
            corners = _corners(fields, spec.search)
            if fitting:
                corners = _corners(fields | fitting(corners[0], {*fields, *spec.search}), spec.search)
        _check_threads(spec, corners)
        idle = _idle(corners)
        search = {field: bounds for field, bounds in spec.search.items() if field not in idle}
        choices = {field: value for field, value in choices.items() if field not in idle}
        name = "/".join(shown(v) if k in ("context", "decoder") else f"{k}={shown(v)}" for k, v in choices.items())
        # Without relations λ is shown as 0, lest a plot put these runs among supervised ones.
        unused = RunConfig().plain() | spec.base | {"lambda": 0}
        config = corners[0].replace({field: unused[field] for field in spec.search.keys() & idle})
        cell = Cell(name=name or "all", slug="", choices=choices, config=config, search=search)
        _check_starts(spec, cell)
        if (identity := repr(cell.identity())) not in identities:
            identities.add(identity)
            cells.append(with_unique_name(cell, cells))
    if not cells:
        raise FieldError(("exclude",), "leaves no cell to run.")
    if (total := len(cells) * spec.trials) > MAX_TRIALS:
        raise FieldError(("trials",), f"{total:,} trials in all are over the limit of {MAX_TRIALS:,}.")
    return cells


def import_paths(spec: Spec, cells: list[Cell]) -> set[str]:
    """All the user's code that a sweep names."""
    confirming = RunConfig().model_copy(update=spec.confirm)  # Unchecked, since only its names are read.
    configs = [confirming, *(config for cell in cells for config in cell.corners())]
    return {path for config in configs for path in config.import_paths()}


def _located(value: Any, document: Document, keys: tuple[str, str]) -> Any:
    """What a spec gives a field that is a place, with each path in it made absolute."""
    if isinstance(value, list):
        return [_located(item, document, keys) for item in value]
    if isinstance(value, dict):
        return {key: _located(item, document, keys) for key, item in value.items()}
    return locate(keys[1], value, document, keys)


def parse_spec(document: Document, default_name: str) -> tuple[Spec, list[Cell]]:
    data = {"name": default_name} | document.data
    for section, field in itertools.product(("base", "cells", "search"), PLACE_FIELDS):
        if isinstance(fields := data.get(section), dict) and field in fields:
            fields[field] = _located(fields[field], document, (section, field))
    points = document.data.get("start_from")
    for point in points if isinstance(points, list) else ():
        for field in point.keys() & PLACE_FIELDS if isinstance(point, dict) else ():
            point[field] = _located(point[field], document, ("start_from", field))
    with document.blame():
        spec = Spec.parse(data)
        return spec, expand(spec)
