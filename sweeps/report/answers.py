"""The report's three answers: how sure the best model is, whether supervision helps, and whether to search more."""

import json
from typing import NamedTuple

from sweeps.record.journal import Record
from sweeps.results import edges
from sweeps.results.intervals import difference
from sweeps.results.standings import Standing, Standings
from sweeps.results.wording import command, counted

MOST_NAMED = 4
NOTICEABLE_GAIN = 0.02  # Of the spread between a cell's best and worst scores.


class Answer(NamedTuple):
    """A sentence, those that back it, and what to run next."""

    verdict: str
    evidence: list[str]
    command: str | None = None


def _some(names: list[str]) -> str:
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more


def certainty(record: Record, table: Standings) -> str:
    assert table.champion
    objective, (best, *rivals) = record.manifest.spec.objective.val, table.groups[table.group_of(table.champion)]
    if not table.confirmed:
        fix = "" if record.manifest.spec.confirm_seeds else " Set confirm_seeds and run the sweep again to test it."
        return f"This rests on one search score per cell, which flatters it and has no interval.{fix}"
    seeds = f"Over {counted(len(best.confirmations), 'fresh seed')}"
    if tied := [result.cell.name for result in rivals if result in table.tied]:
        return f"{seeds} it is tied with {_some(tied)}: the difference in {objective} is inside the noise."
    if best.confirmations and (others := [r for r in rivals if r.confirmations and not r.lost_seeds]):
        gap = difference(best.values(objective), others[0].values(objective))
        return (
            f"{seeds} it is clearly ahead of every other cell{' of its exam' if len(table.groups) > 1 else ''}. "
            f"Its {objective} differs from that of the next, {others[0].cell.name}, by {gap}."
        )
    return f"{seeds}, with no other sound cell to compare."


def supervision(record: Record, table: Standings) -> Answer:
    """Each context goes by its best decoder on validation images, against the empty one with the same other choices."""
    settings: dict[str, dict[tuple[str, ...], Standing]] = {}
    for result in table.results:
        if result.winner and "context" not in result.cell.search:
            others = {k: v for k, v in result.cell.choices.items() if k not in ("context", "decoder")}
            settings.setdefault(json.dumps(others), {}).setdefault(result.cell.config.context, result)
    comparisons = [
        _against(record, table, result, baseline)
        for setting, contexts in settings.items()
        if (baseline := _baseline(settings, setting))
        for context, result in contexts.items()
        if context
    ]
    if not comparisons:
        return _no_comparison(record)
    signs, sentences = [sign for sign, _ in comparisons], [sentence for _, sentence in comparisons]
    if not table.confirmed:
        return Answer("It cannot be told without confirmed winners. The search scores have no interval.", sentences)
    if len(set(signs)) == 1:
        verdicts = {
            1: "Yes.",
            -1: "No, it does harm.",
            0: "These runs cannot tell: the difference is within the noise.",
        }
        return Answer(verdicts[signs[0]], sentences)
    counts = f"it helps in {signs.count(1)}, harms in {signs.count(-1)}, and is within the noise in {signs.count(0)}"
    return Answer(f"It depends. Of {len(signs)} comparisons, {counts}.", sentences)


def _baseline(settings: dict[str, dict[tuple[str, ...], Standing]], setting: str) -> Standing | None:
    """A choice such as lambda has no effect without relations, and the empty context's cell then lacks it."""
    choices = json.loads(setting).items()
    fitting = [other for other, contexts in settings.items() if () in contexts and json.loads(other).items() <= choices]
    return settings[max(fitting, key=len)][()] if fitting else None


def _against(record: Record, table: Standings, result: Standing, baseline: Standing) -> tuple[int, str]:
    objective = record.manifest.spec.objective
    metric = objective.test if result.values(objective.test) else objective.val
    names = f"{result.cell.name} against {baseline.cell.name}"
    if not (table.confirmed and result.values(metric) and baseline.values(metric)):
        own, other = (each.ranked[0].metrics[objective.val] for each in (result, baseline))
        return 0, f"{names}: {own - other:+.3f} in the search's {objective}."
    gap = difference(result.values(metric), baseline.values(metric))
    sign = 0 if gap.margin is None or abs(gap.mean) <= gap.margin else 1 if objective.merit(gap.mean) > 0 else -1
    word = {1: "better", -1: "worse", 0: "within the noise"}[sign]
    lost = " Seeds that diverged are left out." if result.lost_seeds or baseline.lost_seeds else ""
    return sign, f"{names}: {'+' if gap.mean >= 0 else ''}{gap} in {metric}, which is {word}.{lost}"


def _no_comparison(record: Record) -> Answer:
    spec, contexts = record.manifest.spec, [cell.config.context for cell in record.manifest.cells]
    needs_relations = any(part.startswith("relation_") for part in spec.objective.parts)
    verdict = "This sweep cannot tell: that takes finished cells with and without relations."
    if () in contexts or needs_relations or "context" in spec.search:
        return Answer(verdict, [])
    added = ", ".join(json.dumps(list(context)) for context in dict.fromkeys([*contexts, ()]))
    change = f"cells.context=[{added}]"
    return Answer(
        f"{verdict} To add the empty context:",
        [],
        command(record, "resume", record.folder.name, "--set", change, anywhere=True),
    )


def searching_more(record: Record, table: Standings) -> Answer:
    results = [result for result in table.results if result.winner and result.cell.search]
    if not table.complete:
        resume = command(record, "resume", record.folder.name, anywhere=True)
        return Answer("The sweep has not ended. If it is not running, go on with:", [], resume)
    if not results:
        return Answer("Nothing was searched. Give a field a range under `search` in a new sweep.", [])
    at_edges = edges.edges(table)
    rising = [sentence for result in results if (sentence := _still_rising(record, result))]
    go_on = edges.widening(record, at_edges, anywhere=True)
    if not (rising or at_edges):
        verdict = "Probably not: no best score improved in the last third of its trials, and no winner lies at an edge."
        if (trials := min(len(result.trials) for result in results)) < 6:
            verdict = f"{counted(trials, 'trial')} a cell can show little, though no winner lies at an edge."
        return Answer(f"{verdict} To go on all the same:", [], go_on)
    reasons = [f"the best score was still improving in {counted(len(rising), 'cell')}"] * bool(rising)
    reasons += [f"a winner lies at the edge of a range in {counted(len({e.cell for e in at_edges}), 'cell')}"] * bool(
        at_edges
    )
    return Answer(f"Yes: {', and '.join(reasons)}.", [*rising, *map(str, at_edges)], go_on)


def _still_rising(record: Record, result: Standing) -> str | None:
    objective, cut = record.manifest.spec.objective, len(result.trials) - len(result.trials) // 3
    merits = {trial.number: objective.merit(trial.metrics[objective.val]) for trial in result.ranked}
    before, best = max((merit for number, merit in merits.items() if number < cut), default=None), max(merits.values())
    if before is None or best - before <= NOTICEABLE_GAIN * (best - min(merits.values())):
        return None
    return (
        f"{result.cell.name}: the best {objective} went from {objective.merit(before):.3f} to "
        f"{objective.merit(best):.3f} after {cut} of its {len(result.trials)} trials."
    )
