"""Two of the report's answers: how sure the best cell is, and whether supervision helps."""

from enum import StrEnum

from sweeps.record.journal import Record
from sweeps.results.advice import Answer
from sweeps.results.caveats import disagreement
from sweeps.results.intervals import NEGLIGIBLE, Estimate
from sweeps.results.standings import Standing, Standings
from sweeps.results.verdicts import Flaw, verdict
from sweeps.results.wording import better, cell_title, resume_command
from sweeps.spec.ranges import shown

MOST_NAMED = 4
NOT_OF_A_SETTING = {"context", "decoder", "evaluations"}  # The last two follow from the first.

Setting = frozenset[tuple[str, str]]  # A cell's values of the other fields that vary.
Context = tuple[str, ...]


class Effect(StrEnum):
    """What relations did in one comparison."""

    HELPS = "a gain"
    HARMS = "a loss"
    NOISE = "within the noise"
    DISPUTED = "in doubt, since validation and test disagree"
    MOOT = "of no account, since neither model is of use"


VERDICTS = {
    Effect.HELPS: "Yes.",
    Effect.HARMS: "No, it does harm.",
    Effect.NOISE: "These runs cannot tell: the difference is within the noise.",
    Effect.DISPUTED: "These runs cannot tell: validation and test disagree.",
    Effect.MOOT: "These runs cannot tell: no model is of use, with relations or without.",
}


def _some(names: list[str]) -> str:
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more


def certainty(record: Record, ranking: Standings) -> str:
    """How the champion's cell stands to the others of its group."""
    assert ranking.champion
    objective = record.manifest.spec.objective.val
    best, *rivals = ranking.groups[ranking.group_of(ranking.champion)]
    if not ranking.complete:
        return ""
    if not ranking.confirmed:
        return "" if record.manifest.spec.confirm_seeds else "It rests on one seed. confirm_seeds would add others."
    tied = [cell_title(result.cell) for result in rivals if result in ranking.tied]
    if tied:
        return f"On the validation images, its cell is tied with {_some(tied)}."
    sound = [result for result in rivals if result.confirmations and not result.lost_seeds]
    if not (best.confirmations and sound) or disagreement(record, ranking):
        return ""
    gap = best.less(sound[0], objective)
    ahead = "clearly ahead" if gap.has_interval else "ahead"
    others = "the others of its group" if len(ranking.groups) > 1 else "the others"
    runner_up = cell_title(sound[0].cell)
    return f"Its cell is {ahead} of {others}: it leads the next, {runner_up}, by {abs(gap)} in {objective}."


def supervision(record: Record, ranking: Standings) -> Answer:
    """Each context's best decoder on validation images, against the empty context with the same other choices."""
    settings: dict[Setting, dict[Context, Standing]] = {}
    for result in ranking.results:
        if result.winner and "context" not in result.cell.search:
            config = result.cell.config
            fields = record.manifest.spec.cells.keys() - NOT_OF_A_SETTING - config.idle_fields()
            setting = frozenset((field, shown(config.plain()[field])) for field in fields)
            settings.setdefault(setting, {}).setdefault(result.cell.config.context, result)
    comparisons = []
    for setting, contexts in settings.items():
        baseline = _baseline(settings, setting)
        if baseline:
            supervised = [result for context, result in contexts.items() if context]
            comparisons += [_against(record, ranking, result, baseline) for result in supervised]
    if not comparisons:
        return _no_comparison(record, ranking)
    outcomes = [outcome for outcome, _ in comparisons]
    sentences = [sentence for _, sentence in comparisons]
    if not ranking.confirmed:
        return Answer("It cannot be told until the winners are trained again on fresh seeds.", sentences)
    is_behind = ranking.champion and verdict(record, ranking, ranking.champion).flaw is Flaw.BEHIND_PROBE
    opening = "The plain probe beats the best model. Among these models: " if is_behind else ""
    if len(set(outcomes)) == 1:
        return Answer(opening + VERDICTS[outcomes[0]], sentences)
    helps = outcomes.count(Effect.HELPS)
    harms = outcomes.count(Effect.HARMS)
    counts = f"it helps in {helps}, harms in {harms}, and cannot be told in {len(outcomes) - helps - harms}"
    return Answer(f"{opening}It depends. Of {len(outcomes)} comparisons, {counts}.", sentences)


def _baseline(settings: dict[Setting, dict[Context, Standing]], setting: Setting) -> Standing | None:
    """The cell without relations to compare with. It lacks a choice that has no effect there, such as lambda."""
    fitting = [other for other, contexts in settings.items() if () in contexts and other <= setting]
    return settings[max(fitting, key=len)][()] if fitting else None


def _sign(gap: Estimate) -> int:
    """The side of 0 on which a difference clearly lies. Seeds that all score alike do not make a tiny one clear."""
    if gap.margin is None or gap.has_interval:
        return gap.sign
    return Estimate(gap.mean, NEGLIGIBLE).sign


def _against(record: Record, ranking: Standings, result: Standing, baseline: Standing) -> tuple[Effect, str]:
    """The outcome of one comparison, and its sentence. Test images judge it where there are any."""
    objective = record.manifest.spec.objective
    names = f"{cell_title(result.cell)} against {cell_title(baseline.cell)}"
    ours = verdict(record, ranking, result)
    theirs = verdict(record, ranking, baseline)
    if not (ranking.confirmed and result.confirmations and baseline.confirmations):
        return Effect.NOISE, f"{names}: {ours.score:.3f} against {theirs.score:.3f} in the best trials' {objective}."
    gaps = {
        name: result.less(baseline, name)
        for name in (objective.val, objective.test)
        if result.values(name) and baseline.values(name)
    }
    on_val = gaps[objective.val]
    judging = gaps.get(objective.test, on_val)
    if ours.is_useless and theirs.is_useless:
        outcome = Effect.MOOT
    elif on_val.mean * judging.mean <= 0 and (_sign(on_val) or _sign(judging)):
        outcome = Effect.DISPUTED
    elif _sign(judging) == 0:
        outcome = Effect.NOISE
    else:
        outcome = Effect.HELPS if objective.merit(judging.mean) > 0 else Effect.HARMS
    figures = " and ".join(f"{'+' if gap.mean >= 0 else ''}{gap} in {name}" for name, gap in gaps.items())
    lost = " Seeds that gave no fit model are left out." if result.lost_seeds or baseline.lost_seeds else ""
    return outcome, f"{names}: {figures}. {better(objective.maximise).capitalize()}, and this is {outcome}.{lost}"


def _no_comparison(record: Record, ranking: Standings) -> Answer:
    """The answer without such a pair of cells. Its command keeps the sweep's settings, so those must be sound."""
    spec = record.manifest.spec
    contexts = [cell.config.context for cell in record.manifest.cells]
    needs_relations = any(part.startswith("relation_") for part in spec.objective.parts)
    is_sound = ranking.complete and ranking.champion and not verdict(record, ranking, ranking.champion).is_useless
    sentence = "This sweep cannot tell: that takes winners with and without relations."
    can_be_listed = "context" not in spec.search and spec.axis_of("context") in (None, "context")
    if () in contexts or needs_relations or not (can_be_listed and is_sound):
        return Answer(sentence, [])
    changes = {"cells.context": list(dict.fromkeys([*contexts, ()]))}
    return Answer(f"{sentence} To add a cell without them:", [], resume_command(record, changes))
