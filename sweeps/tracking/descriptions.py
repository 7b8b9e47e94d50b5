"""What the pages of MLflow say of a run and of a model, in Markdown. Each command works in any folder."""

import re

from sweeps.record.journal import Record
from sweeps.record.roots import without_password
from sweeps.record.trial import Trial
from sweeps.results import caveats, wording
from sweeps.results.standings import Standing, Standings

VERSION_START = "The winner of the cell"


def as_text(text: str) -> str:
    """So that a name of the user's cannot become a link or a tag."""
    return re.sub(r"[^\w ,.;=/+-]|_", lambda found: f"&#{ord(found[0])};", text)


def _code(*lines: str) -> str:
    """Indented, since no text can end such a block."""
    return "\n".join(f"    {line}" for line in "\n".join(lines).splitlines())


def _paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def place(table: Standings, result: Standing) -> str:
    """How a cell compares with the best."""
    exam = table.group_of(result)
    if result is table.champion:
        return "champion" if table.complete else "best so far"
    if any(result is leader for leader in table.leaders):
        return "best of its exam"
    if result in table.tied:
        is_champions = table.champion and exam == table.group_of(table.champion)
        return "tied with champion" if is_champions else "tied with best of its exam"
    return "behind" if result.winner else ""


def scores(record: Record, table: Standings, result: Standing) -> str:
    objective, winner = record.manifest.spec.objective, result.ranked[0]
    if not (result.complete and result.confirmations):
        return f"Its {objective} in the search is {winner.metrics[objective.val]:.3f}, which flatters it."
    names = [name for name in (objective.val, objective.test) if result.confirmed(name)]
    found = " and ".join(f"{name} is {result.confirmed(name)}" for name in names)
    return f"Confirmed on {wording.seeds(result)}, {found} (mean and 95% interval)."


def of_trial(record: Record, trial: Trial, has_weights: bool) -> str:
    why = wording.reason(record, trial)
    using = _code(*wording.using_commands(record, trial)) if has_weights else ""
    return _paragraphs(
        why and as_text(f"It is {trial.state}: {why}"),
        using and "To fetch its weights, and embed IMAGES, a folder or an .npy of yours:",
        using,
        "To train it again:",
        _code(wording.rerun_command(record, trial, anywhere=True)),
    )


def of_cell(record: Record, table: Standings, result: Standing, experiment: str) -> str:
    winner = result.winner
    if winner is None or winner.key not in record.run_ids:
        return "No trial has finished."
    page = f"#/experiments/{experiment}/runs/{record.run_ids[winner.key]}/artifacts?workflowType=machine_learning"
    return _paragraphs(
        f"The winner is [trial {winner.number}]({page}). {as_text(scores(record, table, result))}",
        of_trial(record, winner, has_weights=True),
    )


def of_sweep(record: Record, table: Standings, experiment: str) -> str:
    if (best := table.champion) is None:
        return "No trial has finished."
    return _paragraphs(
        *(f"**Warning:** {as_text(alarm)}" for alarm in caveats.alarms(record, table)[:3]),
        as_text(f"The best cell{'' if table.complete else ' so far'} is {best.cell.name}."),
        of_cell(record, table, best, experiment),
        *map(as_text, caveats.notes(record, table)),
    )


def of_version(record: Record, table: Standings, result: Standing, uri: str, model: str, shape: list[int]) -> str:
    """`model` is the version's URI, and `shape` that of an image."""
    winner, size = result.ranked[0], ", ".join(map(str, shape))
    values = wording.searched_values(result.cell, winner)
    return _paragraphs(
        as_text(f"{VERSION_START} {result.cell.name}: trial {winner.number}{f', with {values}' if values else ''}."),
        as_text(scores(record, table, result)),
        f"It takes float32 images (N, {size}) in 0 to 1, and gives embeddings (N, {winner.config['latent_size']}).",
        _code(
            "import mlflow",
            f"mlflow.set_tracking_uri({without_password(uri)!r})",
            f"embeddings = mlflow.pyfunc.load_model({model!r}).predict(images)",
        ),
    )
