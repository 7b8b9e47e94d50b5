"""What a reader must know beside a sweep's scores. The terminal, the report and MLflow say it in the same words."""

import time
from collections import Counter

from relvae.config.evaluation import REASONERS
from relvae.errors import last_line
from relvae.metrics import built_in, rise_of
from relvae.runs.diagnosis import still_rising
from sweeps.record.journal import Record
from sweeps.record.messages import State
from sweeps.results.advice import unmended_failures
from sweeps.results.intervals import difference, share_margin
from sweeps.results.standings import Standing, Standings
from sweeps.results.verdicts import Flaw, verdicts
from sweeps.results.wording import cell_title, counted, progress, resume_command, seeds


def alarms(record: Record, table: Standings) -> list[str]:
    """What comes before any score, the gravest first. An alarm's second line, if it has one, is a command."""
    texts = [_unfinished(record, table), _failures(record, table), *_without_winner(table)]
    return [text for text in (*texts, *_flawed_winners(record, table), disagreement(record, table)) if text]


def _unfinished(record: Record, table: Standings) -> str | None:
    if table.complete:
        return None
    times = [trial.updated if trial.settled else trial.started for trial in list(record.trials.values())]
    when = time.strftime(" as of %Y-%m-%d %H:%M UTC", time.gmtime(max(times))) if times else ""
    rest = ", and the best had yet to be trained again" if all(result.searched for result in table.results) else ""
    return (
        f"This sweep is unfinished: {progress(record, table.results)} had ended{when}{rest}. The winners may change. "
        f"Unless it is running, resume it with:\n  {resume_command(record)}"
    )


def _failures(record: Record, table: Standings) -> str | None:
    if not (failed := unmended_failures(table)):
        return None
    message, count = Counter(last_line(trial.error or "") for trial in failed).most_common(1)[0]
    which = "" if count == len(failed) else f", {count} of them"
    return (
        f"{len(failed)} of {counted(len(record.trials), 'run')} failed{which} with “{message}”. "
        f"Mend that, and try them again with:\n  {resume_command(record, retry=True)}"
    )


def _without_winner(table: Standings) -> list[str]:
    lines = []
    for result in table.results:
        dead = [trial for trial in result.trials if trial.state in (State.UNFIT, State.DIVERGED)]
        if result.searched and not result.winner and dead:
            lines.append(
                f"There is no fit model in {cell_title(result.cell)}, and so no winner. "
                f"Trial {dead[-1].number} is {dead[-1].state}: {last_line(dead[-1].error or '')}"
            )
    if table.complete and table.champion is None:
        lines.insert(0, "No trial gave a fit model, so this sweep has no champion.")
    return lines


def _flawed_winners(record: Record, table: Standings) -> list[str]:
    """Any flaw of a best cell's winner. Of the others', only faults of training: a control is meant to score low."""
    judged, lines = verdicts(record, table), []
    for result in table.results:
        finding = judged[result.cell.name].finding if result.winner else None
        is_best = any(result is leader for leader in table.leaders)
        if finding and (is_best or finding.flaw in (Flaw.UNFIT, Flaw.AT_CHANCE)):
            subject = "the best model, the winner" if result is table.champion else "the winner"
            lines.append(f"Beware of {subject} of {cell_title(result.cell)}. {finding.sentence}")
    return lines


def disagreement(record: Record, table: Standings) -> str | None:
    """A warning, if another cell beats the champion on the test images by more than the seeds' noise."""
    objective, best = record.manifest.spec.objective, table.champion
    if not (table.confirmed and best and best.values(objective.test)):
        return None
    for rival in table.groups[table.group_of(best)][1:]:
        if rival.lost_seeds or not rival.values(objective.test):
            continue
        if objective.merit(difference(rival.values(objective.test), best.values(objective.test)).sign) > 0:
            return (
                f"Validation and test disagree: {cell_title(best.cell)} is best on the validation images, but "
                f"{cell_title(rival.cell)} on the test images, with {rival.confirmed(objective.test)} against "
                f"{best.confirmed(objective.test)}. So these images cannot rank the two, and either may be the better. "
                "The champion stays, since a choice on test images would flatter its test score."
            )
    return None


def notes(record: Record, table: Standings) -> list[str]:
    """What comes after the scores."""
    manifest, spec, lines = record.manifest, record.manifest.spec, []
    if len(spec.objective.parts) > 1:
        lines.append(f"{spec.objective} is {spec.objective.description}.")
    if manifest.trials_in_time:
        lines.append(
            f"time_limit ended the search at {manifest.trials_in_time} of {spec.trials} trials a cell. "
            "Another launch goes on with it."
        )
    lines += [
        f"The code of {', '.join(edit.modules)} was edited after {counted(edit.runs_before, 'run')}, and the edit "
        "was accepted as harmless. Runs from before and after it are ranked together."
        for edit in manifest.edits
    ]
    lines += [
        f"{cell_title(result.cell)} was confirmed on {seeds(result)}. The others gave no fit model, and its mean "
        "leaves them out, so it ranks after the cells that lost none."
        for result in table.results
        if result.lost_seeds
    ]
    lines += _rising_reasoners(table)
    return lines + [text for text in (how_chosen(table), sample(record, table)) if text]


def _rising_reasoners(table: Standings) -> list[str]:
    """A warning for each reasoner that had not levelled off, with the cell in whose confirmation it rose most."""
    lines = []
    for name in map(rise_of, REASONERS):
        rises = {cell_title(result.cell): rise.mean for result in table.results if (rise := result.confirmed(name))}
        if rises:
            cell = max(rises, key=rises.__getitem__)
            lines += [f"In {cell}, {warning}" for warning in still_rising({name: rises[cell]})]
    return lines


def how_chosen(table: Standings) -> str | None:
    if len(table.groups) < 2 or table.champion is None:
        return None
    return (
        f"The cells fall into {len(table.groups)} groups that are scored on different data, and are ranked within "
        f"each. The champion is the best of the first group, with {table.group_of(table.champion)}."
    )


def sample_margin(record: Record, result: Standing) -> float | None:
    """How far other test images might move the confirmed score, taken as a share of so many images or groups."""
    objective, size = record.manifest.spec.objective, record.manifest.test_samples.get(result.cell.name)
    score = result.confirmed(objective.test)
    are_shares = all((metric := built_in(part)) and metric.is_share for part in objective.parts)
    if not (score and size and size.images and are_shares):
        return None
    return share_margin(score.mean, size.groups or size.images)


def sample(record: Record, table: Standings) -> str | None:
    best = table.champion
    if not (best and best.confirmations and (size := record.manifest.test_samples.get(best.cell.name))):
        return None
    images = f"{size.images:,} images" + (f" from {size.groups:,} groups" if size.groups else "")
    text = f"An interval over seeds leaves out the choice of images. The champion's test score rests on {images}"
    if (margin := sample_margin(record, best)) is None:
        return f"{text}."
    return f"{text}, and another sample of that size could move it by about ± {margin:.3f}."
