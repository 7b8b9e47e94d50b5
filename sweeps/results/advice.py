"""Whether to search more: an answer, its reasons with their figures, and one command. The gravest cause decides."""

import statistics
from typing import Any, NamedTuple

from relvae.metrics import REFERENCE
from sweeps.record.journal import Record
from sweeps.record.manifest import sweep_names
from sweeps.record.messages import State
from sweeps.record.trial import Trial
from sweeps.results import edges
from sweeps.results.clear_leads import is_unbeaten
from sweeps.results.intervals import over_images
from sweeps.results.standings import Standing, Standings
from sweeps.results.verdicts import Flaw, Placing, Verdict, mostly_collapsed, trivial_objective, verdicts
from sweeps.results.wording import cell_title, counted, get_command, resume_command
from sweeps.spec.objective import Objective
from sweeps.spec.ranges import shown
from sweeps.spec.stopping import EarlyEnd

USUAL_RATE = 0.001
TOO_HIGH_RATE = 0.03
TOO_HIGH_BETA = 10  # It is lowered even where the learning rate alone could explain a collapse.
NOTICEABLE_GAIN = 0.02  # Of the spread between a cell's best and worst scores.
FEW_TRIALS = 10
# With fewer scored trials than these, a flat last third says nothing.
LEAST_TRIALS = 6
LEAST_TRIALS_PER_FIELD = 3


class Answer(NamedTuple):
    """A sentence, those that back it, and what to run next."""

    verdict: str
    evidence: list[str]
    command: str | None = None


def unmended_failures(ranking: Standings) -> list[Trial]:
    """The runs that still count, raised an error, and have not been tried again."""
    last_tries: list[Trial] = []
    for result in ranking.results:
        retried = {trial.retrains for trial in result.trials}
        last_tries += [trial for trial in result.trials if trial.number not in retried]
        for runs in (result.retrainings, *(finalist.runs for finalist in result.finalists)):
            last_by_seed = {run.config["seed"]: run for run in runs}
            last_tries += last_by_seed.values()
    return [trial for trial in last_tries if trial.state is State.FAILED]


def searching_more(record: Record, ranking: Standings) -> Answer:
    """The answer to "Should I search more?"."""
    if not ranking.complete:
        return Answer("Yes: the sweep has not ended. Unless it is running, resume it.", [], resume_command(record))
    failed = unmended_failures(ranking)
    if failed:
        verdict = f"Yes, once the error is mended: {counted(len(failed), 'run')} failed."
        return Answer(verdict, [], resume_command(record, retry=True))
    judged = verdicts(record, ranking)
    return (
        _mostly_dead(record, ranking, judged)
        or _nothing_learned(record, ranking, judged)
        or _room_to_improve(record, ranking, judged)
    )


def _more_trials(record: Record, at_least: int = 2) -> dict[str, Any]:
    """The changes that add half as many trials again, and lift what has ended a search early.

    If `time_limit` left some of the budget unspent, that is spent first.
    """
    early_ends = filter(None, map(record.early_end, record.manifest.cells))
    changes: dict[str, Any] = dict.fromkeys(cause.value for cause in early_ends)
    if not record.manifest.trials_in_time:
        trials = record.manifest.spec.trials
        changes["trials"] = trials + max(at_least, trials // 2)
    return changes


def _new_sweep(record: Record, values: dict[str, float]) -> str:
    """The command for a sweep like this one, with these fields fixed."""
    spec = record.manifest.spec
    taken = sweep_names(record.folder.parent)
    names = (f"{record.folder.name[:70]}-{number}" for number in range(2, len(taken) + 3))
    changes: dict[str, Any] = {"name": next(name for name in names if name not in taken)}
    for field, value in values.items():
        changes[f"base.{field}"] = value
        axis = spec.axis_of(field)
        if axis == field:
            changes[f"cells.{field}"] = None
        elif axis:
            changes |= {f"cells.{axis}.{name}.{field}": value for name in spec.axes[axis]}
        if field in spec.search:
            changes |= {f"search.{field}": None, "start_from": []}
    return resume_command(record, changes)


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")


def _mostly_dead(record: Record, ranking: Standings, judged: dict[str, Verdict]) -> Answer | None:
    """The answer if a cell has no fit winner, or half of its trials collapsed or blew up."""
    dead: list[Trial] = []
    evidence = []
    for result in ranking.results:
        has_unfit_winner = result.winner and judged[result.cell.name].flaw is Flaw.UNFIT
        lost = result.trials if has_unfit_winner else result.dead
        if lost and (not result.winner or 2 * len(lost) >= len(result.trials)):
            dead += lost
            share = f"{len(lost)} of {counted(len(result.trials), 'trial')}"
            evidence.append(f"{cell_title(result.cell)}: {share} collapsed or blew up.")
    if not dead:
        return None
    spec = record.manifest.spec
    lower = _lower_values(spec.objective, dead)
    fields = " and ".join(lower)
    evidence += [f"They had a {field} of {shown(_least(dead, field))} or more." for field in lower]
    if not lower.keys() <= spec.search.keys():
        verdict = f"No, not with these settings. Start a new sweep with a lower {fields}."
        return Answer(verdict, evidence, _new_sweep(record, lower))
    changes = {f"search.{field}": _lower_range(record, ranking, dead, field, value) for field, value in lower.items()}
    command = resume_command(record, changes | {"start_from": []} | _more_trials(record))
    return Answer(f"Yes, with a lower {fields}.", evidence, command)


def _least(trials: list[Trial], field: str) -> float:
    return float(min(trial.config[field] for trial in trials))


def _lower_values(objective: Objective, dead: list[Trial]) -> dict[str, float]:
    """The fields that are likely to have killed these trials, each with a safer value."""
    values = {}
    is_too_fast = statistics.median(trial.config["learning_rate"] for trial in dead) > TOO_HIGH_RATE
    least_beta = _least(dead, "beta")
    if is_too_fast:
        values["learning_rate"] = USUAL_RATE
    harmless_beta = TOO_HIGH_BETA if is_too_fast else 0
    if mostly_collapsed(objective, dead) and least_beta > harmless_beta:
        values["beta"] = _rounded(least_beta / 10)
    return values or {"learning_rate": _rounded(_least(dead, "learning_rate") / 10)}


def _lower_range(record: Record, ranking: Standings, dead: list[Trial], field: str, safer: float) -> dict[str, Any]:
    """A range that keeps the values that gave fit models. If none did, it lies wholly under the present one."""
    dead_keys = {trial.key for trial in dead}
    finished = [trial for result in ranking.results for trial in result.ranked]
    sound = [trial.config[field] for trial in finished if trial.key not in dead_keys]
    least = _least(dead, field)
    if sound:
        high = _rounded(max(least / 2, *sound))
        return {"low": min(safer, high / 10), "high": high, "log": True}
    lowest_allowed = min(record.manifest.spec.search[field].ends())
    high = _rounded(min(least, lowest_allowed or least) / 2)
    return {"low": min(safer, _rounded(high / 100)), "high": high, "log": True}


def _nothing_learned(record: Record, ranking: Standings, judged: dict[str, Verdict]) -> Answer | None:
    """The answer if the champion is fit but trivial, or a winner's relations stayed at chance."""
    for result in ranking.results:
        finding = judged[result.cell.name].finding if result.winner else None
        if finding is None:
            continue
        is_trivial_champion = finding.flaw is Flaw.TRIVIAL and result is ranking.champion
        if not (is_trivial_champion or finding.flaw is Flaw.AT_CHANCE):
            continue
        evidence = [f"See the winner of {cell_title(result.cell)}. {finding.sentence}"]
        if is_trivial_champion and _probe_is_trivial_too(record.manifest.spec.objective, result.ranked[0]):
            evidence.append("The plain probe is no better, so other settings are unlikely to help.")
            return Answer("No. Check that each label belongs to its image, or label more images.", evidence)
        config = result.ranked[0].config
        if config["learning_rate"] > TOO_HIGH_RATE:
            change = "a lower learning_rate"
            values = {"learning_rate": USUAL_RATE}
        elif finding.flaw is Flaw.AT_CHANCE and "lambda" not in result.cell.search:
            change = "a higher lambda"
            values = {"lambda": 10 * config["lambda"] or 10}
        else:
            change = "more steps"
            values = {"steps": 4 * config["steps"]}
        verdict = f"No, not with these settings. Start a new sweep with {change}."
        return Answer(verdict, evidence, _new_sweep(record, values))
    return None


def _probe_is_trivial_too(objective: Objective, winner: Trial) -> bool:
    """Whether the plain probe's score is as near to the trivial one as the winner's noise reaches."""
    reference = winner.metrics.get(f"val/{REFERENCE}/{objective.metric}")
    trivial = trivial_objective(objective, winner.metrics)
    interval = over_images(winner.metrics, objective.val)
    if reference is None or trivial is None or interval is None:
        return False
    return objective.merit(reference - trivial.score) <= interval.margin


class _Trend(NamedTuple):
    """A cell's best score after two thirds of its trials, which are `early_trials`, and after all."""

    early_trials: int
    early_best: float
    best: float
    is_rising: bool


def _trend(objective: Objective, result: Standing) -> _Trend | None:
    """None if the cell has no last third, or no trial finished before it."""
    early_trials = len(result.trials) - len(result.trials) // 3
    merits = {trial.number: objective.merit(trial.metrics[objective.val]) for trial in result.ranked}
    early = [merit for number, merit in merits.items() if number < early_trials]
    if not early or early_trials == len(result.trials):
        return None
    best = max(merits.values())
    spread = best - min(merits.values())
    is_rising = best - max(early) > NOTICEABLE_GAIN * spread
    return _Trend(early_trials, objective.merit(max(early)), objective.merit(best), is_rising)


def _trend_sentence(objective: Objective, result: Standing, trend: _Trend) -> str:
    return (
        f"{cell_title(result.cell)}: the best {objective} was {trend.early_best:.3f} after "
        f"{counted(trend.early_trials, 'trial')}, and {trend.best:.3f} after all {len(result.trials)}."
    )


def _scored(result: Standing) -> list[Trial]:
    return [trial for trial in result.trials if trial.state in (State.FINISHED, State.PRUNED)]


def _is_exhausted(result: Standing) -> bool:
    """Whether the cell has tried every point of its ranges."""
    return len({repr(result.cell.point(trial.config)) for trial in result.trials}) >= result.cell.size


def _is_flat(objective: Objective, result: Standing) -> bool:
    """Whether several trials have finished, and none is clearly better than the first of them."""
    first = min(result.ranked, key=lambda trial: trial.number)
    return len(result.ranked) > 1 and is_unbeaten(objective, first, result.ranked)


def _trials_lacking(result: Standing) -> int:
    """How many more scored trials it takes before the cell's search can be said to have levelled off."""
    enough = max(LEAST_TRIALS, LEAST_TRIALS_PER_FIELD * len(result.cell.search))
    return max(0, enough - len(_scored(result)))


def _room_to_improve(record: Record, ranking: Standings, judged: dict[str, Verdict]) -> Answer:
    """The answer for a sound sweep. Only the best cells and their ties, the contenders, are worth a wider range."""
    if ranking.champion is None:
        return Answer("Yes: no trial finished.", [], resume_command(record, _more_trials(record)))
    judged_champion = judged[ranking.champion.cell.name]
    if record.early_end(ranking.champion.cell) is EarlyEnd.TARGET:
        why = f"a trial reached the target of {record.manifest.spec.target:g}"
        return _no(record, ranking.champion, judged_champion, why, [])
    with_ranges = [result for result in ranking.results if result.winner and result.cell.search]
    searched = [result for result in with_ranges if not judged[result.cell.name].is_useless]
    contenders = searched
    if ranking.confirmed:
        contenders = [result for result in searched if judged[result.cell.name].placing is not Placing.BEHIND]
    return (
        _worth_more_trials(record, searched, contenders)
        or _too_early(record, contenders)
        or _enough(record, ranking.champion, contenders, judged_champion)
    )


def _worth_more_trials(record: Record, searched: list[Standing], contenders: list[Standing]) -> Answer | None:
    objective = record.manifest.spec.objective
    too_few = []
    for result in searched:
        matters = result.cell.config.context or result in contenders
        if matters and len(result.ranked) == 1 and len(result.trials) < min(FEW_TRIALS, result.cell.size):
            too_few.append(f"{cell_title(result.cell)}: only one of {counted(len(result.trials), 'trial')} finished.")
    # Where the trials differ by noise alone, so do a late gain and a winner at an edge.
    telling = [result for result in contenders if not _is_flat(objective, result)]
    rising = []
    for result in telling:
        trend = _trend(objective, result)
        if trend and trend.is_rising and not _is_exhausted(result):
            rising.append(_trend_sentence(objective, result, trend))
    at_edges = [edge for result in telling for edge in edges.edges(result)]
    reasons = {
        "too few trials finished": too_few,
        "the best score was still improving": rising,
        "a winner lies at the edge of a range": list(map(str, at_edges)),
    }
    causes = [cause for cause, lines in reasons.items() if lines]
    if not causes:
        return None
    evidence = [line for lines in reasons.values() for line in lines]
    command = resume_command(record, edges.widening(at_edges) | _more_trials(record))
    return Answer(f"Yes: {', and '.join(causes)}.", evidence, command)


def _too_early(record: Record, contenders: list[Standing]) -> Answer | None:
    objective = record.manifest.spec.objective
    unsure = [
        result
        for result in contenders
        if not _is_exhausted(result) and not record.early_end(result.cell)
        if _trials_lacking(result) or not _trend(objective, result)
    ]
    if not unsure:
        return None
    evidence = []
    for result in unsure:
        scores = [trial.metrics[objective.val] for trial in result.ranked]
        evidence.append(
            f"{cell_title(result.cell)}: {len(scores)} of {counted(len(result.trials), 'trial')} finished, with a "
            f"{objective} from {min(scores):.3f} to {max(scores):.3f}."
        )
    more = _more_trials(record, at_least=max(2, *map(_trials_lacking, unsure)))
    verdict = "It is too early to tell: so few trials cannot show whether the best score has levelled off."
    return Answer(verdict, evidence, resume_command(record, more))


def _enough(record: Record, champion: Standing, contenders: list[Standing], judged: Verdict) -> Answer:
    objective = record.manifest.spec.objective
    evidence = []
    for result in contenders:
        trend = _trend(objective, result)
        if _is_exhausted(result):
            evidence.append(f"{cell_title(result.cell)}: all {result.cell.size:g} points of its ranges were tried.")
        elif trend:
            evidence.append(f"{_trend_sentence(objective, result, trend)} {edges.positions(result)}".strip())
    if not contenders:
        why = "the best cell has no range to search"
    elif all(map(_is_exhausted, contenders)):
        why = "there is no value left to try"
    elif all(_is_flat(objective, result) for result in contenders):
        why = "no trial beat the first by more than the noise"
    elif any(record.early_end(result.cell) for result in contenders):
        why = "the last trials gained next to nothing"
    else:
        why = "the last third of the trials gained next to nothing"
    return _no(record, champion, judged, why, evidence)


def _no(record: Record, champion: Standing, judged: Verdict, why: str, evidence: list[str]) -> Answer:
    """The answer that the search is over. It recommends the champion unless the plain probe does as well."""
    if judged.probe and judged.probe[-1].sign <= 0:
        step = f"The champion has not shown itself better than {judged.probe[-1].rival}. To fetch it all the same:"
        return Answer(f"No: {why}.", [*evidence, step], get_command(record, champion.ranked[0]))
    return Answer(f"No: {why}. Fetch the champion.", evidence, get_command(record, champion.ranked[0]))
