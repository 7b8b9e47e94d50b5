"""Fills the report's template."""

import base64
from pathlib import Path

import jinja2
import matplotlib

from relvae import atomic
from relvae.config import RunConfig
from relvae.runs import folders
from sweeps.record import datasets
from sweeps.record.journal import Record
from sweeps.record.storage import Storage, trial_folder
from sweeps.record.trial import Trial
from sweeps.report import findings, plots
from sweeps.results import caveats, edges, wording
from sweeps.results.claims import verdicts
from sweeps.results.standings import standings

MAX_WINNERS_PICTURED = 12
CAPTIONS = {
    "number_line": "Validation images along one latent dimension.",
    "relations": "Each relation's mean score for each pair of classes.",
    "reconstructions": "Images above, their reconstructions below.",
    "traversals": "Each row varies one latent dimension.",
    "puzzle": "A puzzle, and the reasoner's choice.",
}


def _figures(record: Record, trial: Trial) -> list[tuple[str, bytes]]:
    storage, folder = Storage.of(record), trial_folder(record, trial)
    try:
        found = [(caption, storage.read(f"{folder}/figures/{name}.png")) for name, caption in CAPTIONS.items()]
    except OSError:
        return []  # The page says so: the rest of it needs no storage.
    return [(caption, content) for caption, content in found if content]


def write_report(record: Record) -> list[Path]:
    table, spec = standings(record), record.manifest.spec
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["png"] = lambda content: "data:image/png;base64," + base64.b64encode(content).decode()
    environment.filters["number"] = wording.number
    with matplotlib.rc_context(plots.STYLE):
        pictures = {
            "comparison": plots.comparison(record, table),
            "parameters": plots.parameters(record),
            "trade_off": plots.trade_off(record),
            "curves": plots.curves(record, table),
        }
    winners = [(result, result.winner) for result in table.results if result.winner]
    at_edges = edges.edges(table)
    tested = [f"test/{name}" for name in plots.headline_metrics(record)]
    page = environment.get_template("page.html").render(
        spec=spec,
        table=table,
        pictures=pictures,
        certainty=findings.certainty(record, table) if winners else "",
        protocol=findings.protocol(record, table),
        config=winners and folders.config_bytes(RunConfig.parse(winners[0][1].config)).decode(),
        columns=[name for name in (spec.objective.val, *tested) if any(r.confirmed(name) for r in table.results)],
        edges=at_edges,
        widening=edges.widening(record, at_edges),
        importances={
            cell.name: found for cell in record.manifest.cells if (found := findings.importances(record, cell))
        },
        fewest_for_importance=findings.MIN_TRIALS_FOR_IMPORTANCE,
        pruning=findings.steps_saved(record),
        troubled=[trial for trial in record.trials.values() if trial.state.troubled],
        alarms=caveats.alarms(record, table),
        notes=caveats.notes(record, table),
        seeds=wording.seeds,
        datasets=datasets.previews(record.folder, record.manifest),
        claims=verdicts(table),
        figures=[(result.cell.name, _figures(record, winner)) for result, winner in winners[:MAX_WINNERS_PICTURED]],
        values=lambda result: wording.searched_values(result.cell, result.winner),
        rerun=lambda result: wording.rerun_command(record, result.winner),
    )
    paths = [record.folder / "report.html", record.folder / "results.csv"]
    atomic.write(paths[0], page.encode())
    atomic.write(paths[1], findings.results_csv(record, table))
    return paths
