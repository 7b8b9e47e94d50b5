"""What a reader must know beside a sweep's scores. The terminal, the report and MLflow say it in the same words."""

from relvae.config.evaluation import REASONERS
from relvae.metrics import rise_of
from relvae.runs.diagnosis import signs_of_failure, still_rising
from sweeps.record.journal import Record
from sweeps.results.intervals import share_margin
from sweeps.results.standings import Standing, Standings
from sweeps.results.wording import seeds

NEGLIGIBLE = 0.01
SHARES = ("zero_shot_", "seen_f1", "rpm_", "probe_accuracy", "relation_accuracy")  # How their names start.


def alarms(record: Record, table: Standings) -> list[str]:
    """What comes before any score. Signs of failure are of the winners alone: a search is meant to try bad values."""
    signs = [
        f"in the winner of {result.cell.name}, {sign}"
        for result in table.results
        if result.winner
        for sign in signs_of_failure(result.winner.metrics)
    ]
    return [*_nothing_learned(record, table), *signs]


def _nothing_learned(record: Record, table: Standings) -> list[str]:
    objective, found = record.manifest.spec.objective, []
    if not table.leaders or (floor := objective.floor) is None:
        return []
    for exam, results in table.groups.items():
        scores = [score for result in results if (score := _score(record, table, result)) is not None]
        if scores and max(scores) <= floor.score + NEGLIGIBLE:
            found.append(
                f"no model beats the trivial score{f' with {exam}' if exam else ''}: the best {objective} is "
                f"{max(scores):.3f}, and {floor.name} gets {floor.score:.3f}. The winners mean nothing."
            )
    return found


def _score(record: Record, table: Standings, result: Standing) -> float | None:
    objective = record.manifest.spec.objective.val
    if table.confirmed:
        return found.mean if (found := result.confirmed(objective)) else None
    return result.winner.metrics[objective] if result.winner else None


def notes(record: Record, table: Standings) -> list[str]:
    """What comes after the scores."""
    spec, found = record.manifest.spec, []
    if len(spec.objective.parts) > 1:
        found.append(f"{spec.objective} is {spec.objective.description}.")
    if record.manifest.trials_in_time:
        found.append(
            f"time_limit ended the search at {record.manifest.trials_in_time} of {spec.trials} trials a cell. "
            "Another launch goes on with it."
        )
    found += [
        f"{result.cell.name} was confirmed on {seeds(result)}. The others diverged or failed, and its mean leaves "
        "them out, so it ranks after the cells that lost none."
        for result in table.results
        if result.lost_seeds
    ]
    found += _rising_reasoners(table)
    return found + [text for text in (how_chosen(table), sample(record, table)) if text]


def _rising_reasoners(table: Standings) -> list[str]:
    """Each reasoner is named once, with the cell in whose confirmation it rose most."""
    found = []
    for name in map(rise_of, REASONERS):
        rises = {result.cell.name: rise.mean for result in table.results if (rise := result.confirmed(name))}
        if rises:
            cell = max(rises, key=rises.__getitem__)
            found += [f"In {cell}, {warning}" for warning in still_rising({name: rises[cell]})]
    return found


def how_chosen(table: Standings) -> str | None:
    if len(table.groups) < 2 or table.champion is None:
        return None
    return (
        f"The cells sit {len(table.groups)} different exams, so they are ranked and tied within each. @champion is "
        f"{table.champion.cell.name}: the best with {table.group_of(table.champion)}, the first exam of the spec."
    )


def sample_margin(record: Record, result: Standing) -> float | None:
    """How far other test images might move the confirmed score, taken as a share of so many images or groups."""
    objective, size = record.manifest.spec.objective, record.manifest.test_samples.get(result.cell.name)
    found = result.confirmed(objective.test)
    if not (found and size and size.images and all(part.startswith(SHARES) for part in objective.parts)):
        return None
    return share_margin(found.mean, size.groups or size.images)


def sample(record: Record, table: Standings) -> str | None:
    best = table.champion
    if not (best and best.confirmations and (size := record.manifest.test_samples.get(best.cell.name))):
        return None
    images = f"{size.images:,} images" + (f" from {size.groups:,} groups" if size.groups else "")
    text = f"The intervals cover the seeds alone. The test score of {best.cell.name} rests on {images}"
    if (margin := sample_margin(record, best)) is None:
        return f"{text}."
    return f"{text}, and another sample of that size could move it by about ± {margin:.3f}."
