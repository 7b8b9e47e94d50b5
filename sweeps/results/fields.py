"""What each field of `cells` did, where the cells vary several. It reads validation scores alone."""

import statistics
from typing import NamedTuple

from relvae.metrics import REFERENCE
from sweeps.record.journal import Record
from sweeps.results.standings import Standing, Standings
from sweeps.spec.objective import Objective
from sweeps.spec.ranges import shown

Choices = frozenset[tuple[str, str]]  # A cell's fields, each with its value as it is shown.


class ValueScores(NamedTuple):
    """The scores of the cells that have one value of a field.

    Attributes:
        mean: Over the settings of the other fields in which every value has a score, so that like is compared with
            like. None if there is no such setting.
        probe: The best score of the plain probe in those cells, if it has one.
    """

    value: str
    cells: int
    best: float
    mean: float | None
    probe: float | None


class FieldEffect(NamedTuple):
    """A field's values, best first. Their means are over so many `settings` of the other fields."""

    field: str
    values: list[ValueScores]
    settings: int

    def __str__(self) -> str:
        scores = [f"{each.best if each.mean is None else each.mean:.3f} with {each.value}" for each in self.values]
        basis = "mean" if self.settings else "best"
        return f"{self.field}, {basis} score: {', '.join(scores)}."


def effects(record: Record, ranking: Standings) -> list[FieldEffect]:
    """The effect of each field that varies in the champion's group. There are none unless two fields do."""
    if ranking.champion is None:
        return []
    objective = record.manifest.spec.objective
    group = ranking.groups[ranking.group_of(ranking.champion)]
    scores: dict[Choices, float] = {}
    probes: dict[Choices, float] = {}
    for result in group:
        score = _score(objective, ranking, result)
        if score is None:
            continue
        choices = frozenset((field, shown(value)) for field, value in result.cell.choices.items())
        scores[choices] = score
        reference = result.ranked[0].metrics.get(f"val/{REFERENCE}/{objective.metric}")
        if reference is not None:
            probes[choices] = reference
    found = [_effect(objective, field, scores, probes) for field in record.manifest.spec.axes]
    varied = [effect for effect in found if len(effect.values) > 1]
    return varied if len(varied) > 1 else []


def _score(objective: Objective, ranking: Standings, result: Standing) -> float | None:
    """The score by which the cell is ranked."""
    if not ranking.confirmed:
        return result.winner.metrics[objective.val] if result.winner else None
    confirmed = result.confirmed(objective.val)
    return confirmed.mean if confirmed else None


def _effect(
    objective: Objective, field: str, scores: dict[Choices, float], probes: dict[Choices, float]
) -> FieldEffect:
    cells_of: dict[str, list[Choices]] = {}
    for choices in scores:
        value = dict(choices).get(field)
        if value is not None:
            cells_of.setdefault(value, []).append(choices)
    alike = _alike_cells(field, cells_of)
    values = []
    for value, cells in cells_of.items():
        best = max((scores[cell] for cell in cells), key=objective.merit)
        mean = statistics.fmean(scores[by_value[value]] for by_value in alike) if alike else None
        probe = max((probes[cell] for cell in cells if cell in probes), key=objective.merit, default=None)
        values.append(ValueScores(value, len(cells), best, mean, probe))
    values.sort(key=lambda each: objective.merit(each.best if each.mean is None else each.mean), reverse=True)
    return FieldEffect(field, values, len(alike))


def _alike_cells(field: str, cells_of: dict[str, list[Choices]]) -> list[dict[str, Choices]]:
    """For each setting of the other fields that all values have, each value's cell.

    A cell lacks a choice that has no effect in it, such as lambda without relations. It then fits any value of that.
    """
    settings = {cell - {(field, value)} for value, cells in cells_of.items() for cell in cells}
    alike = []
    for setting in settings:
        by_value = {}
        for value, cells in cells_of.items():
            fitting = [cell for cell in cells if cell <= setting | {(field, value)}]
            if fitting:
                by_value[value] = max(fitting, key=len)
        if len(by_value) == len(cells_of):
            alike.append(by_value)
    return alike
