"""Fills the report's template."""

import base64
import functools
import io
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from PIL import Image

from relvae import atomic
from relvae.config import RunConfig
from relvae.metrics import REFERENCE, is_about_distances
from relvae.runs import folders
from sweeps.record import datasets
from sweeps.record.journal import Record
from sweeps.record.storage import Storage, trial_folder
from sweeps.record.trial import Trial
from sweeps.report import answers, findings, glossary, plots
from sweeps.results import advice, caveats, fields, rounds, wording
from sweeps.results.standings import Standing, Standings, standings
from sweeps.results.verdicts import standing_without_winner, verdicts

MAX_CELLS_PICTURED = 8
CAPTIONS = {
    "confusion": "True classes against predicted ones, with each class's recall. Look for a dark diagonal: "
    "a pale square on it is a class that the model misses.",
    "mistakes": "The predictions that were most sure and wrong, with the true label and the model's answer. "
    "If you agree with the model, the label may be wrong.",
    "latents": "A map of the codes, along the two directions in which they vary most. Look for colours that keep "
    "to themselves, or that run in order.",
    "order": "Images from the low end of the learned order to the high end. Look for a steady change.",
    "factors": "How much each latent unit says of each factor, from 0 (nothing) to 1 (all). "
    "Look for one dark square in each column, each in a row of its own.",
    "errors": "The pairs on which each relation was most sure and wrong, with each image's true value. "
    "Look for what they have in common, and for wrong labels.",
    "number_line": "The classes along one latent unit. Look for narrow bands that do not overlap.",
    "relations": "How often each relation is said to hold for each pair of classes. Look for a dark diagonal for "
    "“the same”, and a dark triangle for an order.",
    "reconstructions": "Images above, and below them as the model redraws them from their codes. "
    "Look for what is lost: the code does not hold it.",
    "traversals": "Each row changes one latent unit, and keeps the others. Look for rows in which one thing changes. "
    "A row without change is an unused unit.",
    "puzzle": "A Raven matrix and the reasoner's choice. Look at whether it completes the last row.",
}
OF_OTHER_WINNERS = ("reconstructions", "latents", "number_line")


def _figures(record: Record, trial: Trial, names: tuple[str, ...]) -> list[tuple[str, bytes]]:
    """Those of these figures that the trial has, each with its caption."""
    storage = Storage.of(record)
    folder = trial_folder(record, trial)
    try:
        figures = [(CAPTIONS[name], storage.read(f"{folder}/figures/{name}.png")) for name in names]
    except OSError:
        return []  # The page says so: the rest of it needs no storage.
    return [(f"{caption} {_finding(content)}".strip(), content) for caption, content in figures if content]


def _finding(png: bytes) -> str:
    """The sentence that a figure carries on what it shows, if any."""
    try:
        return str(Image.open(io.BytesIO(png)).info.get("Description", ""))
    except OSError:
        return ""


def _search(record: Record, ranking: Standings, result: Standing) -> dict[str, Any]:
    """What the page shows of one cell's search."""
    others = result.winner and result is not ranking.champion
    return {
        "result": result,
        "fields": {field: plots.parameter(record, result, field) for field in result.cell.search},
        "curves": plots.curves(record, result) if result.cell.rungs(record.manifest.spec) else None,
        "figures": _figures(record, result.ranked[0], OF_OTHER_WINNERS) if others else [],
    }


def _champion(record: Record, ranking: Standings) -> dict[str, Any] | None:
    """What the page shows of the best model."""
    if ranking.champion is None:
        return None
    winner = ranking.champion.ranked[0]
    decoded = RunConfig.parse(winner.config).decoded_relations
    pictured_relations = [*decoded, *(["Eq"] if winner.config["held_out"] else [])]
    return {
        "certainty": answers.certainty(record, ranking),
        "fetch": wording.get_command(record, winner),
        "rerun": wording.rerun_command(record, winner, anywhere=True),
        "config": folders.config_bytes(RunConfig.parse(winner.config)).decode(),
        "figures": _figures(record, winner, tuple(CAPTIONS)),
        "relations": glossary.relations(pictured_relations),
    }


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {
        "png": lambda content: "data:image/png;base64," + base64.b64encode(content).decode(),
        "png_width": lambda content: int.from_bytes(content[16:20]),
        "number": wording.number,
        "counted": wording.counted,
        "title": wording.cell_title,
        "explained": glossary.Explainer(),
    }
    return environment.get_template("page.html")


def write_report(record: Record) -> list[Path]:
    """Write report.html and results.csv in the sweep's folder."""
    ranking = standings(record)
    spec = record.manifest.spec
    with matplotlib.rc_context(plots.STYLE):
        drawn = {metric: plots.comparison(record, ranking, metric) for metric in plots.headline_metrics(record)}
        comparisons = {metric: content for metric, content in drawn.items() if content}
        begun = [result for result in ranking.results if result.trials]
        searches = [_search(record, ranking, result) for result in begun[:MAX_CELLS_PICTURED]]
        trade_off = plots.trade_off(record, ranking)
        curve = rounds.so_far(record)
        learning_curve = curve and plots.learning_curve(record, curve)
    points, front = plots.front(record)
    split = plots.shown_split(record, ranking)
    columns = dict.fromkeys([spec.objective.val, *(f"{split}/{metric}" for metric in comparisons)])
    references = [f"val/{REFERENCE}/{metric}" for metric in comparisons]
    page = _template().render(
        spec=spec,
        ranking=ranking,
        titles={cell.name: wording.cell_title(cell) for cell in record.manifest.cells},
        champion=_champion(record, ranking),
        supervision=answers.supervision(record, ranking),
        verdicts=verdicts(record, ranking),
        searching_more=advice.searching_more(record, ranking),
        alarms=caveats.alarms(record, ranking) + caveats.launch_warnings(record),
        effects=fields.effects(record, ranking),
        without_winner=functools.partial(standing_without_winner, record),
        notes=caveats.notes(record, ranking),
        protocol=findings.protocol(record, ranking),
        columns=[name for name in columns if any(result.values(name) for result in ranking.results)],
        comparisons=comparisons,
        reference="raw features" if is_about_distances(spec.objective.parts[0]) else "plain probe",
        has_reference=any(name in best.ranked[0].metrics for name in references for best in ranking.leaders),
        searches=searches,
        unpictured=len(begun) - len(searches),
        more_labels=curve and rounds.more_labels(record, curve),
        learning_curve=learning_curve,
        trade_off=trade_off,
        front=[(point, points[point]) for point in front],
        pruning=findings.steps_saved(record),
        troubled=[trial for trial in record.trials.values() if trial.state.troubled],
        datasets=datasets.previews(record.folder, record.manifest),
        plots=plots,
        wording=wording,
    )
    paths = [record.folder / "report.html", record.folder / "results.csv"]
    atomic.write(paths[0], page.encode())
    atomic.write(paths[1], findings.results_csv(record, ranking))
    return paths
