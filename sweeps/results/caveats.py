"""What a reader must know beside a sweep's scores. The terminal, the report and MLflow say it in the same words."""

import statistics
import time
from collections import Counter

from relvae.config.evaluation import REASONERS
from relvae.errors import last_line
from relvae.metrics import REFERENCE, ScoredOn, built_in, rise_of
from relvae.runs.diagnosis import still_rising
from sweeps.record.journal import Record
from sweeps.results.advice import unmended_failures
from sweeps.results.intervals import NEGLIGIBLE, over_images, share_margin
from sweeps.results.probe import rival_in
from sweeps.results.standings import Standing, Standings
from sweeps.results.verdicts import Flaw, last_trouble, verdicts
from sweeps.results.wording import cell_title, counted, progress, resume_command, seeds
from sweeps.spec.stopping import EarlyEnd


def alarms(record: Record, ranking: Standings) -> list[str]:
    """What comes before any score, the gravest first. An alarm's second line, if it has one, is a command."""
    texts = [_unfinished(record, ranking), _failures(record, ranking), *_without_winner(ranking)]
    return [text for text in (*texts, *_flawed_winners(record, ranking), disagreement(record, ranking)) if text]


def launch_warnings(record: Record) -> list[str]:
    """What the terminal warned of when the last launch read the data."""
    return [f"At its launch: {warning}" for warning in record.manifest.warnings]


def _unfinished(record: Record, ranking: Standings) -> str | None:
    if ranking.complete:
        return None
    times = [trial.updated if trial.settled else trial.started for trial in list(record.trials.values())]
    when = time.strftime(" as of %Y-%m-%d %H:%M UTC", time.gmtime(max(times))) if times else ""
    rest = ", and the best had yet to be trained again" if all(result.searched for result in ranking.results) else ""
    return (
        f"This sweep is unfinished: {progress(record, ranking.results)} had ended{when}{rest}. The winners may change. "
        f"Unless it is running, resume it with:\n  {resume_command(record)}"
    )


def _failures(record: Record, ranking: Standings) -> str | None:
    failed = unmended_failures(ranking)
    if not failed:
        return None
    message, count = Counter(last_line(trial.error or "") for trial in failed).most_common(1)[0]
    which = "" if count == len(failed) else f", {count} of them"
    return (
        f"{len(failed)} of {counted(len(record.trials), 'run')} failed{which} with “{message}”. "
        f"Mend that, and try them again with:\n  {resume_command(record, retry=True)}"
    )


def _without_winner(ranking: Standings) -> list[str]:
    lines = []
    for result in ranking.results:
        if result.searched and not result.winner and result.dead:
            lines.append(
                f"There is no fit model in {cell_title(result.cell)}, and so no winner. {last_trouble(result)}"
            )
    if ranking.complete and ranking.champion is None:
        lines.insert(0, "No trial gave a fit model, so this sweep has no champion.")
    return lines


def _flawed_winners(record: Record, ranking: Standings) -> list[str]:
    """Any flaw of a best cell's winner. Of the others', only faults of training: a control is meant to score low."""
    judged = verdicts(record, ranking)
    lines = []
    for result in ranking.results:
        finding = judged[result.cell.name].finding if result.winner else None
        is_best = any(result is leader for leader in ranking.leaders)
        if not (finding and (is_best or finding.flaw in (Flaw.UNFIT, Flaw.AT_CHANCE))):
            continue
        cell = cell_title(result.cell)
        if not result.decided:
            opening = f"So far, the best trial of {cell} has a flaw, after {progress(record, [result])}."
        elif result is ranking.champion:
            opening = f"Beware of the best model{'' if ranking.complete else ' so far'}, the winner of {cell}."
        else:
            opening = f"Beware of the winner of {cell}."
        lines.append(f"{opening} {finding.sentence}")
    return lines


def disagreement(record: Record, ranking: Standings) -> str | None:
    """A warning, if another cell beats the champion on the test images by more than the noise."""
    objective = record.manifest.spec.objective
    best = ranking.champion
    if not (ranking.confirmed and best and best.values(objective.test)):
        return None
    for rival in ranking.groups[ranking.group_of(best)][1:]:
        if rival.lost_seeds or not rival.values(objective.test):
            continue
        if objective.merit(rival.less(best, objective.test).sign) > 0:
            return (
                f"Validation and test disagree: {cell_title(best.cell)} is best on the validation images, but "
                f"{cell_title(rival.cell)} on the test images, with {rival.confirmed(objective.test)} against "
                f"{best.confirmed(objective.test)}. So these images cannot rank the two, and either may be the better. "
                "The champion stays, since a choice on test images would flatter its test score."
            )
    return None


def notes(record: Record, ranking: Standings) -> list[str]:
    """What comes after the scores."""
    manifest = record.manifest
    spec = record.manifest.spec
    lines = []
    if len(spec.objective.parts) > 1:
        lines.append(f"{spec.objective} is {spec.objective.description}.")
    if manifest.trials_in_time:
        lines.append(
            f"time_limit ended the search at {manifest.trials_in_time} of {spec.trials} trials a cell. "
            "Another launch goes on with it."
        )
    for cause in EarlyEnd:
        ended = [cell for cell in manifest.cells if record.early_end(cell) is cause]
        if ended:
            cells = ", ".join(f"{cell_title(cell)} after {counted(record.spent(cell), 'trial')}" for cell in ended)
            lines.append(f"The spec's {cause} ended the search of {cells}.")
    lines += [
        f"The code of {', '.join(edit.modules)} was edited after {counted(edit.runs_before, 'run')}, and the edit "
        "was accepted as harmless. Runs from before and after it are ranked together."
        for edit in manifest.edits
    ]
    lines += [
        f"{cell_title(result.cell)} was confirmed on {seeds(result)}. The others gave no fit model, and its mean "
        "leaves them out, so it ranks after the cells that lost none."
        for result in ranking.results
        if result.lost_seeds
    ]
    lines += _rising_reasoners(ranking)
    last = (
        _better_probe_elsewhere(record, ranking),
        _same_on_both_splits(record, ranking),
        how_chosen(ranking),
        sample(record, ranking),
    )
    return lines + [text for text in last if text]


def _same_on_both_splits(record: Record, ranking: Standings) -> str | None:
    """A note, if an objective of the user's own seems to score the same images for validation and for the test."""
    objective = record.manifest.spec.objective
    best = ranking.champion
    if best is None or all(map(built_in, objective.parts)) or not best.values(objective.test):
        return None
    if best.values(objective.val) != best.values(objective.test):
        return None
    return (
        f"{objective.test} equals {objective.val} in every run. If your evaluation scores the same images for both, "
        "the test score is flattered by the choice. Have it read `split.name`, or use `transfer_data`."
    )


def _better_probe_elsewhere(record: Record, ranking: Standings) -> str | None:
    """A note, if the plain probe on another cell's inputs does better than both the champion and its own probe."""
    if ranking.champion is None:
        return None
    objective = record.manifest.spec.objective
    name = f"val/{REFERENCE}/{objective.metric}"
    own = ranking.champion.ranked[0].metrics
    group = ranking.groups[ranking.group_of(ranking.champion)]
    probed = [result for result in group if result.winner and name in result.winner.metrics]
    if name not in own or not probed:
        return None
    strongest = max(probed, key=lambda result: objective.merit(result.ranked[0].metrics[name]))
    score = strongest.ranked[0].metrics[name]
    if any(objective.merit(score - own[rival]) <= NEGLIGIBLE for rival in (objective.val, name)):
        return None
    return (
        f"On the inputs of {cell_title(strongest.cell)}, {rival_in(objective.metric)} has a {objective} of "
        f"{score:.3f}, which is better than the best model's {own[objective.val]:.3f}."
    )


def _rising_reasoners(ranking: Standings) -> list[str]:
    """A warning for each reasoner that had not levelled off, with the cell in whose confirmation it rose most."""
    lines = []
    for name in map(rise_of, REASONERS):
        measured = [result for result in ranking.results if result.values(name)]
        rises = {cell_title(result.cell): statistics.fmean(result.values(name)) for result in measured}
        if rises:
            cell = max(rises, key=rises.__getitem__)
            lines += [f"In {cell}, {warning}" for warning in still_rising({name: rises[cell]})]
    return lines


def how_chosen(ranking: Standings) -> str | None:
    """A note, if the cells are ranked in several groups."""
    if len(ranking.groups) < 2 or ranking.champion is None:
        return None
    return (
        f"The cells fall into {len(ranking.groups)} groups that are scored on different data, and are ranked within "
        f"each. The champion is the best of the first group, with {ranking.group_of(ranking.champion)}."
    )


def sample_margin(record: Record, result: Standing) -> float | None:
    """How far other test images might move the confirmed score.

    Where the runs did not measure that, the score is taken as a share of so many images or groups.
    """
    objective = record.manifest.spec.objective
    intervals = [over_images(run.metrics, objective.test) for run in result.confirmations]
    margins = [interval.margin for interval in intervals if interval]
    if margins:
        return statistics.fmean(margins)
    size = record.manifest.test_samples.get(result.cell.name)
    score = result.confirmed(objective.test)
    are_shares = all(metric and metric.is_share for metric in map(built_in, objective.parts))
    if not (score and size and size.images and are_shares):
        return None
    return share_margin(score.mean, size.groups or size.images)


def sample(record: Record, ranking: Standings) -> str | None:
    """A note on the test images that the champion's test score rests on, if it has one."""
    objective = record.manifest.spec.objective
    best = ranking.champion
    size = record.manifest.test_samples.get(best.cell.name) if best else None
    if not (best and size and size.images and best.values(objective.test)):
        return None
    images = f"{size.images:,} images"
    if size.groups:
        images += f" from {size.groups:,} groups"
    scored_on = {metric.scored_on for metric in map(built_in, objective.parts) if metric}
    if ScoredOn.TRANSFER in scored_on:
        images += " of a few classes, and other classes could move it further"
    elif ScoredOn.HELD_OUT in scored_on:
        images += ": those of the test images that are in a held-out class"
    elif ScoredOn.LABELLED in scored_on:
        images += ": those of the test images that have a label"
    text = f"An interval over seeds leaves out the choice of images. The champion's test score rests on {images}."
    margin = sample_margin(record, best)
    return f"{text} Another sample of that size could move it by about ± {margin:.3f}." if margin else text
