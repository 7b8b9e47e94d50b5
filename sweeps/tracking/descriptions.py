"""What the pages of MLflow say of a run and of a model, in Markdown. Each command and snippet runs as it is shown."""

import re

from sweeps.record.journal import Record
from sweeps.record.roots import without_password
from sweeps.record.trial import Trial
from sweeps.results import caveats, wording
from sweeps.results.advice import searching_more
from sweeps.results.standings import Standing, Standings
from sweeps.results.verdicts import Finding, Verdict, verdict

MOST_ALARMS = 3


def as_text(text: str) -> str:
    """The text, escaped so that a name of the user's cannot become a link, a mention or a tag."""
    markup = r"[^\w ,.;:=/+()±“”'-]|:(?! )|(?<![^\W_])_|_(?![^\W_])|(?<=www)\."
    return re.sub(markup, lambda match: f"&#{ord(match[0])};", text)


def _code(*lines: str) -> str:
    """A block of code. It is indented, since no text can end such a block."""
    return "\n".join(f"    {line}" for line in "\n".join(lines).splitlines())


def _paragraphs(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts))


def _warning(text: str) -> str:
    sentence, _, command = text.partition("\n")
    return _paragraphs(f"**Warning:** {as_text(sentence)}", _code(command.strip()))


def _judged(judged: Verdict) -> str:
    return _paragraphs(judged.finding and _warning(judged.finding.sentence), as_text(" ".join(judged.scores)))


def _commands(record: Record, trial: Trial, has_weights: bool) -> str:
    fetching = ["To fetch its weights:", _code(wording.get_command(record, trial))] if has_weights else []
    return _paragraphs(*fetching, "To train it again:", _code(wording.rerun_command(record, trial, anywhere=True)))


def of_trial(record: Record, trial: Trial, finding: Finding | None, has_weights: bool) -> str:
    why = wording.reason(record, trial)
    return _paragraphs(
        _warning(finding.sentence) if finding else why and as_text(f"It is {trial.state}: {why}"),
        _commands(record, trial, has_weights),
    )


def of_cell(record: Record, table: Standings, result: Standing, experiment: str) -> str:
    winner = result.winner
    if winner is None or winner.key not in record.run_ids:
        return "No trial gave a fit model." if result.searched else "No trial has finished yet."
    page = f"#/experiments/{experiment}/runs/{record.run_ids[winner.key]}/artifacts?workflowType=machine_learning"
    return _paragraphs(
        f"The winner of {as_text(wording.cell_title(result.cell))} is [trial {winner.number}]({page}).",
        _judged(verdict(record, table, result)),
        _commands(record, winner, has_weights=True),
    )


def of_sweep(record: Record, table: Standings, experiment: str) -> str:
    more, best = searching_more(record, table), table.champion
    heading = "**The best model.**" if table.complete else "**The best model so far.**"
    return _paragraphs(
        *map(_warning, caveats.alarms(record, table)[:MOST_ALARMS]),
        f"{heading} {of_cell(record, table, best, experiment)}" if best else None,
        f"**Should I search more?** {as_text(more.verdict)}",
        _code(more.command or ""),
        *map(as_text, caveats.notes(record, table)),
    )


def of_experiment(record: Record, table: Standings, state: str) -> str:
    """One line, for the list of experiments."""
    best, done = table.champion, wording.progress(record, table.results)
    if best is None:
        return f"{state.capitalize()}: no champion. {done}."
    judged, cell = verdict(record, table, best), wording.cell_title(best.cell)
    flaw = f"{judged.flaw}, " if judged.flaw else ""
    score = f"{judged.score:.3f} in {record.manifest.spec.objective}"
    return as_text(f"{state.capitalize()}: {flaw}{cell}, {score}, is the {judged.place}. {done}.")


def champion_line(table: Standings, version: str | None) -> str:
    """Which version of the registered model to take."""
    if version is None or table.champion is None:
        return "The sweep has no champion." if table.complete else "The sweep is unfinished, and has no champion yet."
    cell = as_text(wording.cell_title(table.champion.cell))
    return f"The champion is version {version}, the winner of {cell}."


def of_version(result: Standing, judged: Verdict, champion: str, loading: str) -> str:
    winner = result.ranked[0]
    values = wording.searched_values(result.cell, winner)
    trial = f"trial {winner.number}{f', with {values}' if values else ''}"
    return _paragraphs(
        as_text(f"{judged.standing.capitalize()}. The winner of {wording.cell_title(result.cell)}: {trial}."),
        champion,
        _judged(judged),
        loading,
    )


def loading(uri: str, model: str, shape: list[int]) -> str:
    """How to load the version with the URI `model`, whose inputs have this shape. -1 is any length."""
    size, dtype = ", ".join(map(str, shape)), "float32"
    about = f"It takes float32 images (N, {size}) in 0 to 1, and gives their embeddings."
    if len(shape) == 1:
        about = f"It takes float32 features (N, {size}), and gives a table of their predictions and codes."
    elif -1 in shape:
        size, dtype = "480, 640, 3", "uint8"
        about = (
            "It takes upright RGB photographs of any size, as uint8 (N, H, W, 3), and resizes them itself. "
            "It gives a table of their predictions and codes."
        )
    return _paragraphs(
        about,
        _code(
            "import mlflow, numpy",
            f"mlflow.set_tracking_uri({without_password(uri)!r})",
            f"images = numpy.zeros((2, {size}), {dtype!r})  # Put yours here.",
            f"print(mlflow.pyfunc.load_model({model!r}).predict(images))",
        ),
    )
