"""The command line. Heavy libraries are imported inside the commands, so that --help is instant."""

import atexit
import gc
import io
import json
import shlex
import signal
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import relvae
import search_spaces
import sweeps
from relvae import extensions
from relvae.errors import InputError, Notice, RunError, Stopped
from sweeps.record.roots import find_root, named_tracking_uri, store_uri

if TYPE_CHECKING:
    from sweeps.record.journal import Record

app = typer.Typer(
    help="Find VAE embeddings that transfer: sweep on Ray, choose in MLflow, re-run locally.",
    epilog="\n\n".join(  # \b keeps click from wrapping a name at its hyphen.
        "\n  ".join([f"\b\nPresets for {command}:", *names])
        for command in ("sweep", "train")
        if (names := search_spaces.names(configs=command == "train"))
    ),
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Name = Annotated[str, typer.Argument(help="The sweep's name.")]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")]
Root = Annotated[Path | None, typer.Option(help="Where sweeps live. Default: RELVAE_ROOT, else ./runs.")]
TrackingUri = Annotated[
    str | None, typer.Option(help="MLflow's store. Default: MLFLOW_TRACKING_URI, else ROOT/mlflow.db.")
]
Set = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a field. Repeatable.")]
Include = Annotated[list[str] | None, typer.Option(help="A Python file, package or module of your own. Repeatable.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The run folder to write.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON array and nothing else.")]


def _version(asked: bool) -> None:
    if asked:
        print(f"relvae {relvae.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Show the version.")] = False,
) -> None:
    pass


def _record(root: Path | None, name: str, tracking_uri: str | None) -> "Record":
    """`tracking_uri` is for the commands that are printed, if the store is no longer where the sweep logged to."""
    from sweeps.record.journal import Record
    from sweeps.record.manifest import find_sweep

    record = Record.read(find_sweep(find_root(root), name))
    if tracking_uri:
        record.manifest = record.manifest.model_copy(update={"tracking_uri": named_tracking_uri(tracking_uri)})
    return record


@app.command()
def sweep(
    spec: Annotated[str, typer.Argument(help="A spec file, or a preset's name.")],
    assignments: Set = None,
    address: Annotated[
        str | None, typer.Option(help="A Ray cluster to join. Default: RAY_ADDRESS, else start one here.")
    ] = None,
    storage: Annotated[str | None, typer.Option(help="A folder that all nodes share, or an s3:// URI.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check the spec and show the plan.")] = False,
    wait_for_nodes: Annotated[
        bool, typer.Option("--wait-for-nodes", help="Count on an autoscaler to add nodes.")
    ] = False,
    device: Annotated[str, typer.Option(help="auto follows resources.gpu; cpu and cuda override it.")] = "auto",
    include: Include = None,
    root: Root = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Run a sweep. The same command resumes it, and a higher `trials` extends it."""
    again = f"Resume with:\n  {shlex.join(['relvae', *sys.argv[1:]])}"
    try:
        sweeps.run(
            spec,
            set=assignments or [],
            root=root,
            tracking_uri=tracking_uri,
            address=address,
            storage=storage,
            wait_for_nodes=wait_for_nodes,
            device=device,
            include=include or [],
            dry_run=dry_run,
        )
    except Stopped as error:
        raise RunError(f"{error}\n{again}") from error
    except (KeyboardInterrupt, SystemExit):
        print(again)
        raise


@app.command()
def trials(name: Name, as_json: Json = False, root: Root = None, tracking_uri: TrackingUri = None) -> None:
    """List a sweep's search trials, also while it runs."""
    from sweeps.display import tables
    from sweeps.results import listing

    record = _record(root, name, tracking_uri)
    if as_json:
        print(json.dumps([listing.trial_json(record, t) for cell in record.manifest.cells for t in record.of(cell)]))
    else:
        tables.console().print(tables.trials_table(record))


@app.command()
def best(name: Name, as_json: Json = False, root: Root = None, tracking_uri: TrackingUri = None) -> None:
    """Show each cell's winner, best first, with the command that re-runs it."""
    from sweeps.display import tables
    from sweeps.results import listing, wording
    from sweeps.results.standings import standings

    record = _record(root, name, tracking_uri)
    table = standings(record)
    if as_json:
        print(json.dumps([listing.winner_json(record, table, r) for r in table.results if r.winner]))
    else:
        tables.console().print(tables.winners_table(record, table))
        for result in table.results:
            if result.winner:
                print(f"\n{result.cell.name}:\n  {wording.rerun_command(record, result.winner)}")
    if empty := [result.cell.name for result in table.results if result.searched and not result.winner]:
        raise RunError(f"no trial finished in {', '.join(empty)}.")


@app.command()
def report(name: Name, root: Root = None, tracking_uri: TrackingUri = None) -> None:
    """Write report.html and results.csv in the sweep's folder."""
    record = _record(root, name, tracking_uri)
    from sweeps.report import write_report

    print(*write_report(record), sep="\n")


@app.command()
def ui(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port on 127.0.0.1.")] = 5000,
    root: Root = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Open MLflow's UI on this root."""
    from relvae.progress import Printed
    from sweeps import tracking
    from sweeps.tracking.ui import serve

    signal.signal(signal.SIGHUP, signal.getsignal(signal.SIGTERM))
    with tracking.settings():
        serve(find_root(root), named_tracking_uri(tracking_uri), port, Printed().say)


@app.command()
def rerun(
    reference: Annotated[str, typer.Argument(metavar="REF", help="An MLflow run id, or models:/NAME@ALIAS.")],
    out: Out,
    assignments: Set = None,
    device: Annotated[
        str, typer.Option(help="auto is the logged kind, if there is one. cpu, cuda or cuda:N.")
    ] = "auto",
    include: Include = None,
    root: Root = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Retrain a logged run without Ray, and compare it with what was logged."""
    uri, included = store_uri(find_root(root), named_tracking_uri(tracking_uri)), extensions.include(include or [])
    from sweeps import tracking
    from sweeps.cli.rerun import rerun

    with tracking.settings():
        rerun(reference, find_root(root), uri, out.expanduser(), assignments or [], included, device)


@app.command()
def train(
    config: Annotated[str, typer.Argument(help="A run config file, or a preset's name.")],
    out: Out,
    assignments: Set = None,
    device: Device = "auto",
    include: Include = None,
) -> None:
    """Train and evaluate one config, without Ray or MLflow."""
    model = relvae.train(config, out=out, set=assignments or [], device=device, include=include or [])
    from sweeps.display import scores

    scores.show_trained(model.metrics, out)


@app.command()
def evaluate(folder: Folder, assignments: Set = None, device: Device = "auto", include: Include = None) -> None:
    """Score a trained run again, on the validation and test images."""
    included = extensions.include(include or [])
    from relvae.engine import hardware
    from relvae.runs import folders, local
    from sweeps.display import scores

    metrics, stored = local.evaluate(folder.expanduser(), assignments or [], included, hardware.choose_device(device))
    scores.show(metrics)
    if stored:
        print(f"\nUpdated {folder / folders.METRICS}")


@app.command()
def encode(
    folder: Folder,
    images: Annotated[Path, typer.Argument(help="A folder of images, one image, an .npy or an .npz.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="An .npy, .npz or .csv to write.")],
    replica: Annotated[int, typer.Option(help="Which replica encodes.")] = 0,
    device: Device = "auto",
    include: Include = None,
) -> None:
    """Export the embeddings of images."""
    from relvae.progress import Printed
    from relvae.runs import export

    model = relvae.load(folder, replica=replica, device=device, include=include or [])
    export.encode(model, images.expanduser(), out.expanduser(), Printed())


def _show_warning(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
    """Libraries' warnings are about our use of them, and nothing that the user could act on."""
    if category is Notice:
        print(f"warning: {message}", file=sys.stderr)


def main() -> None:
    # Collecting garbage among all that the libraries import takes seconds, at the start and again at exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A ± must not end a sweep whose log is ASCII.
    warnings.showwarning = _show_warning
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        app(prog_name="relvae")
    except (InputError, RunError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
