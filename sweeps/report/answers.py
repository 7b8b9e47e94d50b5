"""Two of the report's answers: how sure the best cell is, and whether supervision helps."""

import json

from sweeps.record.journal import Record
from sweeps.results.advice import Answer
from sweeps.results.caveats import disagreement
from sweeps.results.intervals import difference
from sweeps.results.standings import Standing, Standings
from sweeps.results.verdicts import Flaw, verdict
from sweeps.results.wording import better, cell_title, resume_command

MOST_NAMED = 4
HELPS, HARMS, NOISE = "a gain", "a loss", "within the noise"
DISPUTED, MOOT = "in doubt, since validation and test disagree", "of no account, since neither model is of use"
VERDICTS = {
    HELPS: "Yes.",
    HARMS: "No, it does harm.",
    NOISE: "These runs cannot tell: the difference is within the noise.",
    DISPUTED: "These runs cannot tell: validation and test disagree.",
    MOOT: "These runs cannot tell: no model is of use, with relations or without.",
}


def _some(names: list[str]) -> str:
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more


def certainty(record: Record, table: Standings) -> str:
    """How the champion's cell stands to the others of its group."""
    assert table.champion
    objective, (best, *rivals) = record.manifest.spec.objective.val, table.groups[table.group_of(table.champion)]
    if not table.confirmed:
        fix = "" if record.manifest.spec.confirm_seeds else " With confirm_seeds, a sweep trains it again to test it."
        return f"That is one score, with no interval.{fix}"
    if tied := [cell_title(result.cell) for result in rivals if result in table.tied]:
        return f"On the validation images, its cell is tied with {_some(tied)}."
    sound = [result for result in rivals if result.confirmations and not result.lost_seeds]
    if not (best.confirmations and sound) or disagreement(record, table):
        return ""
    gap = difference(best.values(objective), sound[0].values(objective))
    return (
        f"Its cell is clearly ahead of the others{' of its group' if len(table.groups) > 1 else ''}: "
        f"it leads the next, {cell_title(sound[0].cell)}, by {abs(gap)} in {objective}."
    )


def supervision(record: Record, table: Standings) -> Answer:
    """Each context's best decoder on validation images, against the empty context with the same other choices."""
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
    outcomes, sentences = [outcome for outcome, _ in comparisons], [sentence for _, sentence in comparisons]
    if not table.confirmed:
        return Answer("It cannot be told until the winners are trained again on fresh seeds.", sentences)
    is_behind = table.champion and verdict(record, table, table.champion).flaw is Flaw.BEHIND_PROBE
    opening = "The plain probe beats the best model. Among these models: " if is_behind else ""
    if len(set(outcomes)) == 1:
        return Answer(opening + VERDICTS[outcomes[0]], sentences)
    helps, harms = outcomes.count(HELPS), outcomes.count(HARMS)
    counts = f"it helps in {helps}, harms in {harms}, and cannot be told in {len(outcomes) - helps - harms}"
    return Answer(f"{opening}It depends. Of {len(outcomes)} comparisons, {counts}.", sentences)


def _baseline(settings: dict[str, dict[tuple[str, ...], Standing]], setting: str) -> Standing | None:
    """The cell without relations to compare with. It lacks a choice that has no effect there, such as lambda."""
    choices = json.loads(setting).items()
    fitting = [other for other, contexts in settings.items() if () in contexts and json.loads(other).items() <= choices]
    return settings[max(fitting, key=len)][()] if fitting else None


def _against(record: Record, table: Standings, result: Standing, baseline: Standing) -> tuple[str, str]:
    """The outcome of one comparison, and its sentence."""
    objective, names = record.manifest.spec.objective, f"{cell_title(result.cell)} against {cell_title(baseline.cell)}"
    ours, theirs = verdict(record, table, result), verdict(record, table, baseline)
    if not (table.confirmed and result.confirmations and baseline.confirmations):
        return NOISE, f"{names}: {ours.score:.3f} against {theirs.score:.3f} in the winners' own {objective}."
    gaps = {
        name: difference(result.values(name), baseline.values(name))
        for name in (objective.val, objective.test)
        if result.values(name) and baseline.values(name)
    }
    on_val, on_test = gaps[objective.val], gaps.get(objective.test, gaps[objective.val])
    if ours.is_useless and theirs.is_useless:
        outcome = MOOT
    elif on_val.mean * on_test.mean <= 0 and (on_val.sign or on_test.sign):
        outcome = DISPUTED
    else:
        outcome = {1: HELPS, -1: HARMS, 0: NOISE}[round(objective.merit(on_test.sign))]
    figures = " and ".join(f"{'+' if gap.mean >= 0 else ''}{gap} in {name}" for name, gap in gaps.items())
    lost = " Seeds that gave no fit model are left out." if result.lost_seeds or baseline.lost_seeds else ""
    return outcome, f"{names}: {figures}. {better(objective.maximise).capitalize()}, and this is {outcome}.{lost}"


def _no_comparison(record: Record) -> Answer:
    spec, contexts = record.manifest.spec, [cell.config.context for cell in record.manifest.cells]
    needs_relations = any(part.startswith("relation_") for part in spec.objective.parts)
    sentence = "This sweep cannot tell: that takes winners with and without relations."
    if () in contexts or needs_relations or "context" in spec.search:
        return Answer(sentence, [])
    changes = {"cells.context": list(dict.fromkeys([*contexts, ()]))}
    return Answer(f"{sentence} To add a cell without them:", [], resume_command(record, changes))
