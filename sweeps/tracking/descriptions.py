"""What the pages of MLflow say of a run and of a model, in Markdown. Each command and snippet runs as it is shown."""

import re

from relvae.config.transfer import SOURCE_FIELDS
from sweeps.record.journal import Record
from sweeps.record.roots import sqlite_path, without_password
from sweeps.record.trial import Trial
from sweeps.results import caveats, wording
from sweeps.results.advice import searching_more
from sweeps.results.standings import Standing, Standings
from sweeps.results.verdicts import Finding, Flaw, Verdict, last_trouble, standing_without_winner, verdict

MOST_ALARMS = 3


def as_text(text: str) -> str:
    """The text, escaped so that a name of the user's cannot become a link, a mention or a tag."""
    markup = r"[^\w ,.;:=/+()±“”'-]|:(?! )|(?<![^\W_])_|_(?![^\W_])|(?<=www)\."
    return re.sub(markup, lambda match: f"&#{ord(match[0])};", text)


def _code(*lines: str) -> str:
    """A block of code. It is indented, since no text can end such a block."""
    return "\n".join(f"    {line}" for line in "\n".join(lines).splitlines())


def _command(command: str | None) -> str | None:
    """A command as inline code, which wraps. A block would widen the page, and push a run's details off the screen."""
    if not command:
        return None
    survives_inline = "`" not in command and command == " ".join(command.split())
    return f"`{command}`" if survives_inline else _code(command)


def _paragraphs(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts))


def _warning(text: str) -> str:
    sentence, _, command = text.partition("\n")
    return _paragraphs(f"**Warning:** {as_text(sentence)}", _command(command.strip()))


def _judged(judged: Verdict) -> str:
    probe = " ".join(judged.against_the_probe)
    scores = as_text(" ".join(judged.scores))
    if judged.flaw in (Flaw.BEHIND_PROBE, Flaw.BEHIND_FEATURES):
        return _paragraphs(_warning(probe), scores)
    return _paragraphs(judged.finding and _warning(judged.finding.sentence), as_text(probe), scores)


def _commands(record: Record, trial: Trial, has_weights: bool) -> str:
    fetching = ["To fetch its weights:", _command(wording.get_command(record, trial))] if has_weights else []
    return _paragraphs(*fetching, "To train it again:", _command(wording.rerun_command(record, trial, anywhere=True)))


def _sources(trial: Trial) -> list[str]:
    """A sentence on each model that the trial started from, with a link to its run if it has one."""
    sentences = []
    for part, field in SOURCE_FIELDS.items():
        if trial.config.get(field):
            name = as_text(trial.config[field])
            run_id = trial.environment.get(f"{field}.run_id")
            link = f" ([its run](#/runs/{run_id}))" if run_id else ""
            sentences.append(f"It took the {part} from {name}{link}.")
    return sentences


def of_trial(record: Record, trial: Trial, finding: Finding | None, has_weights: bool) -> str:
    """The description of a trial's run."""
    commands = _paragraphs(*_sources(trial), _commands(record, trial, has_weights))
    if finding:
        return _paragraphs(_warning(finding.sentence), commands)
    why = wording.reason(record, trial)
    return _paragraphs(why and as_text(f"It is {trial.state}: {why}"), commands)


def of_cell(record: Record, ranking: Standings, result: Standing, experiment: str) -> str:
    """The description of a cell's run."""
    best = _best_trial(record, ranking, result, experiment)
    if result.complete:
        return best
    unfinished = (
        f"This cell is unfinished: {wording.progress(record, [result])} have ended. Unless the sweep is running, "
        f"resume it with:\n{wording.resume_command(record)}"
    )
    return _paragraphs(_warning(unfinished), best)


def _best_trial(record: Record, ranking: Standings, result: Standing, experiment: str) -> str:
    winner = result.winner
    if winner is None or winner.key not in record.run_ids:
        opening = "No trial gave a fit model." if result.searched else "No trial has finished yet."
        return as_text(f"{opening} {last_trouble(result)}".strip())
    page = f"#/experiments/{experiment}/runs/{record.run_ids[winner.key]}/artifacts?workflowType=machine_learning"
    cell = as_text(wording.cell_title(result.cell))
    subject = f"The winner of {cell}" if result.decided else f"The best trial of {cell} so far"
    return _paragraphs(
        f"{subject} is [trial {winner.number}]({page}).",
        _judged(verdict(record, ranking, result)),
        _commands(record, winner, has_weights=True),
    )


def of_sweep(record: Record, ranking: Standings, experiment: str) -> str:
    """The description of the sweep's own run."""
    more = searching_more(record, ranking)
    best = ranking.champion
    heading = "**The best model.**" if ranking.complete else "**The best model so far.**"
    return _paragraphs(
        *map(_warning, caveats.alarms(record, ranking)[:MOST_ALARMS]),
        *map(_warning, caveats.launch_warnings(record)),
        f"{heading} {_best_trial(record, ranking, best, experiment)}" if best else None,
        f"**Should I search more?** {as_text(more.verdict)}",
        as_text(" ".join(more.evidence)),
        _command(more.command),
        *map(as_text, caveats.notes(record, ranking)),
    )


def of_experiment(record: Record, ranking: Standings, state: str) -> str:
    """One line, for the list of experiments."""
    best = ranking.champion
    done = wording.progress(record, ranking.results)
    if best is None:
        why = standing_without_winner(record, ranking.results[0])
        return f"{state.capitalize()}: no champion ({why}). {done}."
    judged = verdict(record, ranking, best)
    cell = wording.cell_title(best.cell)
    flaw = f"{judged.flaw}, " if judged.flaw else ""
    score = f"{judged.score:.3f} in {record.manifest.spec.objective}"
    return as_text(f"{state.capitalize()}: {flaw}{cell}, {score}, is the {judged.placing}. {done}.")


def champion_line(ranking: Standings, version: str | None) -> str:
    """Which version of the registered model to take."""
    if version is None or ranking.champion is None:
        return "The sweep has no champion." if ranking.complete else "The sweep is unfinished, and has no champion yet."
    cell = as_text(wording.cell_title(ranking.champion.cell))
    return f"The champion is version {version}, the winner of {cell}."


def of_version(result: Standing, judged: Verdict, champion: str, loading: str) -> str:
    """The description of a registered version."""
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
    size = ", ".join(map(str, shape))
    dtype = "float32"
    about = f"It takes float32 images (N, {size}) in 0 to 1, and gives their embeddings."
    if len(shape) == 1:
        about = f"It takes float32 features (N, {size}), and gives a table of their predictions and codes."
    elif -1 in shape:
        size = "480, 640, 3"
        dtype = "uint8"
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
        "If you move the root, run `relvae ui` on it once before you load a model." if sqlite_path(uri) else None,
    )
