"""Whether to search more: a yes or a no, its reasons, and one command. The gravest cause decides."""

import statistics
from typing import Any, NamedTuple

from sweeps.record.journal import Record
from sweeps.record.manifest import sweep_names
from sweeps.record.messages import State
from sweeps.record.trial import Trial
from sweeps.results import edges
from sweeps.results.standings import Standing, Standings
from sweeps.results.verdicts import Flaw, Verdict, verdicts
from sweeps.results.wording import cell_title, counted, get_command, resume_command
from sweeps.spec.ranges import shown

USUAL_RATE, TOO_HIGH_RATE = 0.001, 0.03
NOTICEABLE_GAIN = 0.02  # Of the spread between a cell's best and worst scores.
FEW_TRIALS = 10


class Answer(NamedTuple):
    """A sentence, those that back it, and what to run next."""

    verdict: str
    evidence: list[str]
    command: str | None = None


def unmended_failures(table: Standings) -> list[Trial]:
    """The runs that still count, raised an error, and have not been tried again."""
    last_tries: list[Trial] = []
    for result in table.results:
        retried = {trial.retrains for trial in result.trials}
        last_tries += [trial for trial in result.trials if trial.number not in retried]
        for runs in (result.retrainings, *(finalist.runs for finalist in result.finalists)):
            last_tries += {run.config["seed"]: run for run in runs}.values()
    return [trial for trial in last_tries if trial.state is State.FAILED]


def searching_more(record: Record, table: Standings) -> Answer:
    if not table.complete:
        return Answer("Yes: the sweep has not ended. Unless it is running, resume it.", [], resume_command(record))
    if failed := unmended_failures(table):
        verdict = f"Yes, once the error is mended: {counted(len(failed), 'run')} failed."
        return Answer(verdict, [], resume_command(record, retry=True))
    judged = verdicts(record, table)
    return (
        _mostly_dead(record, table, judged)
        or _nothing_learned(record, table, judged)
        or _room_to_improve(record, table, judged)
    )


def _more_trials(record: Record) -> dict[str, Any]:
    """The change that adds half as many trials again, unless `time_limit` left some of the budget unspent."""
    trials = record.manifest.spec.trials
    return {} if record.manifest.trials_in_time else {"trials": trials + max(2, trials // 2)}


def _new_sweep(record: Record, field: str, value: float) -> str:
    """The command for a sweep like this one, with `field` fixed at `value`."""
    spec, taken = record.manifest.spec, sweep_names(record.folder.parent)
    names = (f"{record.folder.name[:70]}-{number}" for number in range(2, len(taken) + 3))
    changes: dict[str, Any] = {"name": next(name for name in names if name not in taken), f"base.{field}": value}
    if field in spec.cells:
        changes[f"cells.{field}"] = None
    if field in spec.search:
        changes |= {f"search.{field}": None, "start_from": []}
    return resume_command(record, changes)


def _mostly_dead(record: Record, table: Standings, judged: dict[str, Verdict]) -> Answer | None:
    """The answer if a cell has no fit winner, or half of its trials collapsed or blew up."""
    dead: list[Trial] = []
    evidence = []
    for result in table.results:
        lost = [trial for trial in result.trials if trial.state in (State.UNFIT, State.DIVERGED)]
        if result.winner and judged[result.cell.name].flaw is Flaw.UNFIT:
            lost = result.trials
        if lost and (not result.winner or 2 * len(lost) >= len(result.trials)):
            dead += lost
            share = f"{len(lost)} of {counted(len(result.trials), 'trial')}"
            evidence.append(f"{cell_title(result.cell)}: {share} collapsed or blew up.")
    if not dead:
        return None
    collapsed = sum("collapsed" in (trial.error or "collapsed") for trial in dead)
    is_too_fast = statistics.median(trial.config["learning_rate"] for trial in dead) > TOO_HIGH_RATE
    field = "beta" if not is_too_fast and 2 * collapsed > len(dead) else "learning_rate"
    least = min(trial.config[field] for trial in dead)
    lower = float(f"{USUAL_RATE if is_too_fast else least / 10:.2g}")
    evidence.append(f"They had a {field} of {shown(least)} or more.")
    if field not in record.manifest.spec.search or not least:
        verdict = f"No, not with these settings. Start a new sweep with a lower {field}."
        return Answer(verdict, evidence, _new_sweep(record, field, lower))
    lost_keys = {trial.key for trial in dead}
    sound = [t.config[field] for result in table.results for t in result.ranked if t.key not in lost_keys]
    high = float(f"{max(least / 2, *sound, 0):.2g}")
    bounds = {"low": min(lower, high / 10), "high": high, "log": True}
    changes = {f"search.{field}": bounds, "start_from": []} | _more_trials(record)
    return Answer(f"Yes, with a lower {field}.", evidence, resume_command(record, changes))


def _nothing_learned(record: Record, table: Standings, judged: dict[str, Verdict]) -> Answer | None:
    """The answer if the champion is fit but trivial, or a winner's relations stayed at chance."""
    for result in table.results:
        finding = judged[result.cell.name].finding if result.winner else None
        if finding and (finding.flaw is Flaw.AT_CHANCE or (finding.flaw is Flaw.TRIVIAL and result is table.champion)):
            config, lambdas = result.ranked[0].config, result.cell.search.get("lambda")
            if config["learning_rate"] > TOO_HIGH_RATE:
                change, field, value = "a lower learning_rate", "learning_rate", USUAL_RATE
            elif finding.flaw is Flaw.AT_CHANCE and not lambdas:
                change, field, value = "a higher lambda", "lambda", 10 * config["lambda"] or 10
            else:
                change, field, value = "more steps", "steps", 4 * config["steps"]
            evidence = [f"See the winner of {cell_title(result.cell)}. {finding.sentence}"]
            verdict = f"No, not with these settings. Start a new sweep with {change}."
            return Answer(verdict, evidence, _new_sweep(record, field, value))
    return None


def _room_to_improve(record: Record, table: Standings, judged: dict[str, Verdict]) -> Answer:
    """The answer for a sound sweep. Only the best cells and their ties are worth a wider range."""
    if table.champion is None:
        return Answer("Yes: no trial finished.", [], resume_command(record, _more_trials(record)))
    searched = [r for r in table.results if r.winner and r.cell.search and not judged[r.cell.name].is_useless]
    contenders = [result for result in searched if not table.confirmed or judged[result.cell.name].place != "behind"]
    at_edges = [edge for result in contenders for edge in edges.edges(result)]
    reasons = {
        "too few trials finished": [
            f"{cell_title(result.cell)}: only one of {counted(len(result.trials), 'trial')} finished."
            for result in searched
            if result.cell.config.context or result in contenders
            if len(result.ranked) == 1 and len(result.trials) < min(FEW_TRIALS, result.cell.size)
        ],
        "the best score was still improving": [line for result in contenders if (line := _rising(record, result))],
        "a winner lies at the edge of a range": list(map(str, at_edges)),
    }
    if causes := [cause for cause, lines in reasons.items() if lines]:
        command = resume_command(record, edges.widening(at_edges) | _more_trials(record))
        evidence = [line for lines in reasons.values() for line in lines]
        return Answer(f"Yes: {', and '.join(causes)}.", evidence, command)
    why = "the best score had levelled off, well inside the ranges" if searched else "this sweep has no range to search"
    return Answer(f"No: {why}. Fetch the champion.", [], get_command(record, table.champion.ranked[0]))


def _rising(record: Record, result: Standing) -> str | None:
    """A sentence, if the best score improved in the last third of the cell's trials."""
    objective, cut = record.manifest.spec.objective, len(result.trials) - len(result.trials) // 3
    merits = {trial.number: objective.merit(trial.metrics[objective.val]) for trial in result.ranked}
    before, best = max((merit for number, merit in merits.items() if number < cut), default=None), max(merits.values())
    if before is None or best - before <= NOTICEABLE_GAIN * (best - min(merits.values())):
        return None
    return (
        f"{cell_title(result.cell)}: the best {objective} went from {objective.merit(before):.3f} to "
        f"{objective.merit(best):.3f} after {cut} of its {len(result.trials)} trials."
    )
