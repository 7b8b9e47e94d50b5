"""Trials and winners as plain rows: for `--json`, for results.csv and for DataFrames."""

from typing import Any

from relvae.metrics import is_headline, is_per_unit
from sweeps.record.journal import Record
from sweeps.record.trial import Trial
from sweeps.results.caveats import sample_margin
from sweeps.results.correction import corrected
from sweeps.results.intervals import estimate, over_images
from sweeps.results.probe import what_to_take
from sweeps.results.standings import Standing, Standings
from sweeps.results.verdicts import finding, verdict
from sweeps.results.wording import rerun_command

Row = dict[str, Any]


def trial_json(record: Record, trial: Trial) -> Row:
    """A search trial, as `relvae trials --json` gives it."""
    return {
        "cell": trial.cell,
        "trial": trial.number,
        "state": trial.state.value,
        "step": trial.step,
        "objective": trial.latest(record.manifest.spec.objective.val),
        "config": trial.config,
        "run_id": record.run_ids.get(trial.key),
    }


def winner_json(record: Record, standings: Standings, result: Standing) -> Row:
    """A cell's winner, as `relvae best --json` gives it."""
    assert result.winner
    objective = record.manifest.spec.objective
    names = dict.fromkeys(name for trial in result.confirmations for name in trial.metrics if not is_per_unit(name))
    confirmed = {}
    for name in names:
        over_seeds = estimate(result.values(name))
        confirmed[name] = {"mean": over_seeds.mean, "ci95": over_seeds.margin, "values": result.values(name)}
    interval = over_images(result.winner.metrics, objective.val)
    expected = corrected(record, result)
    compared = verdict(record, standings, result).probe
    plain_probe = {
        each.split: {
            "metric": each.metric,
            "score": each.ours,
            "reference": each.reference,
            "lead": each.lead.mean,
            "ci95": each.lead.margin if each.lead.has_interval else None,
        }
        for each in compared
    }
    return trial_json(record, result.winner) | {
        "objective_interval": interval._asdict() if interval else None,
        "estimate": expected._asdict() if expected else None,
        "plain_probe": plain_probe,
        "take": what_to_take(compared),
        "confirmed": confirmed,
        "confirmed_seeds": len(result.confirmations),
        "tried_seeds": result.seeds_tried,
        "test_sample": _test_sample(record, result),
        "final": [{"trial": each.trial.number, "values": each.scores(objective)} for each in result.finalists],
        "exam": standings.group_of(result),
        "champion": result is standings.champion,
        "tied_with_best": result in standings.tied,
        "warning": _warning(record, result),
        "rerun": rerun_command(record, result.winner),
    }


def _warning(record: Record, result: Standing) -> str | None:
    wrong = finding(record, result, result.ranked[0])
    return wrong.sentence if wrong else None


def _test_sample(record: Record, result: Standing) -> Row | None:
    size = record.manifest.test_samples.get(result.cell.name)
    if size is None or size.images == 0:
        return None
    return size.plain() | {"ci95": sample_margin(record, result)}


def trial_rows(record: Record) -> list[Row]:
    """A row for each search trial, with its last validation scores. An unfit, diverged or failed one has none."""
    spec = record.manifest.spec
    rows = []
    for cell in record.manifest.cells:
        for trial in record.of(cell):
            row: Row = {"cell": cell.name, "trial": trial.number, "state": trial.state.value, "step": trial.step}
            row["seconds"] = trial.seconds
            row |= {field: trial.config[field] for field in (*spec.cells, *spec.search)}
            row[spec.objective.val] = None
            measured = [name for metrics in trial.history.values() for name in metrics if is_headline(name)]
            rows.append(row | {name: trial.latest(name) for name in measured})
    return rows


def winner_rows(record: Record, standings: Standings) -> list[Row]:
    """A row for each cell, best first. All have the same keys, and None for what they lack."""
    spec = record.manifest.spec
    rows = []
    for result in standings.results:
        row: Row = result.cell.choices | {"cell": result.cell.name}
        if result.winner:
            row |= _winners_columns(record, standings, result)
        group = standings.group_of(result)
        if group:
            row["exam"] = group
        rows.append(row)
    leading = ["cell", *spec.axes, "trial", "run_id", *spec.search]
    columns = dict.fromkeys([*leading, *(key for row in rows for key in row)])
    return [columns | row for row in rows]


def _winners_columns(record: Record, standings: Standings, result: Standing) -> Row:
    objective = record.manifest.spec.objective
    winner = result.ranked[0]
    row: Row = {"trial": winner.number, "run_id": record.run_ids.get(winner.key)}
    row |= {field: winner.config[field] for field in result.cell.search}
    row[f"search/{objective}"] = winner.metrics[objective.val]
    row["confirmed_seeds"] = len(result.confirmations)
    row["tied_with_best"] = result in standings.tied
    names = [name for trial in result.confirmations for name in trial.metrics if is_headline(name)]
    for name in dict.fromkeys([objective.val, objective.test, *names]):
        over_seeds = result.confirmed(name)
        if over_seeds:
            row |= {name: over_seeds.mean, f"{name}_ci95": over_seeds.margin}
    size = _test_sample(record, result)
    if result.confirmations and size:
        row |= {f"test_sample_{key}": value for key, value in size.items() if value is not None}
    if result.lost_seeds:
        row["tried_seeds"] = result.seeds_tried
    warning = _warning(record, result)
    if warning:
        row["warning"] = warning
    return row
