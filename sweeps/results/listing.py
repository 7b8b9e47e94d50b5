"""Trials and winners as plain rows: for `--json`, for results.csv and for DataFrames."""

from typing import Any

from relvae.metrics import is_headline, is_per_unit
from sweeps.record.journal import Record
from sweeps.record.trial import Trial
from sweeps.results.caveats import sample_margin
from sweeps.results.standings import Standing, Standings
from sweeps.results.verdicts import finding
from sweeps.results.wording import rerun_command

Row = dict[str, Any]


def trial_json(record: Record, trial: Trial) -> Row:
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
    assert result.winner
    names = dict.fromkeys(name for trial in result.confirmations for name in trial.metrics if not is_per_unit(name))
    confirmed = {
        name: {"mean": over_seeds.mean, "ci95": over_seeds.margin, "values": result.values(name)}
        for name in names
        if (over_seeds := result.confirmed(name))
    }
    return trial_json(record, result.winner) | {
        "confirmed": confirmed,
        "confirmed_seeds": len(result.confirmations),
        "tried_seeds": result.seeds_tried,
        "test_sample": _test_sample(record, result),
        "final": [
            {"trial": f.trial.number, "values": f.scores(record.manifest.spec.objective)} for f in result.finalists
        ],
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
    return size.plain() | {"ci95": sample_margin(record, result)} if size else None


def trial_rows(record: Record) -> list[Row]:
    """A row for each search trial, with its last validation scores. An unfit, diverged or failed one has none."""
    spec = record.manifest.spec
    return [
        {"cell": cell.name, "trial": trial.number, "state": trial.state.value, "step": trial.step}
        | {"seconds": trial.seconds}
        | {field: trial.config[field] for field in (*spec.cells, *spec.search)}
        | {spec.objective.val: None}
        | {name: trial.latest(name) for row in trial.history.values() for name in row if is_headline(name)}
        for cell in record.manifest.cells
        for trial in record.of(cell)
    ]


def winner_rows(record: Record, standings: Standings) -> list[Row]:
    """A row for each cell, best first. All have the same keys, and None for what they lack."""
    spec, rows = record.manifest.spec, []
    for result in standings.results:
        row: Row = {"cell": result.cell.name, **result.cell.choices}
        if winner := result.winner:
            row |= {"trial": winner.number, "run_id": record.run_ids.get(winner.key)}
            row |= {field: winner.config[field] for field in result.cell.search}
            row[f"search/{spec.objective}"] = winner.metrics[spec.objective.val]
            row |= {"confirmed_seeds": len(result.confirmations), "tied_with_best": result in standings.tied}
            names = [name for trial in result.confirmations for name in trial.metrics if is_headline(name)]
            for name in dict.fromkeys([spec.objective.val, spec.objective.test, *names]):
                if over_seeds := result.confirmed(name):
                    row |= {name: over_seeds.mean, f"{name}_ci95": over_seeds.margin}
            if result.confirmations and (size := _test_sample(record, result)):
                row |= {f"test_sample_{key}": value for key, value in size.items() if value is not None}
            if result.lost_seeds:
                row["tried_seeds"] = result.seeds_tried
            if warning := _warning(record, result):
                row["warning"] = warning
        if group := standings.group_of(result):
            row["exam"] = group
        rows.append(row)
    leading = ["cell", *spec.cells, "trial", "run_id", *spec.search]
    columns = dict.fromkeys([*leading, *(key for row in rows for key in row)])
    return [columns | row for row in rows]
