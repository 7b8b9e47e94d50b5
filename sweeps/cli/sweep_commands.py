"""The commands on whole sweeps."""

import json
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import sweeps
from relvae.errors import InputError, RunError, Stopped
from sweeps.cli.options import (
    AcceptEdit,
    Address,
    DryRun,
    Include,
    Json,
    Name,
    RetryFailed,
    Root,
    Set,
    SweepDevice,
    TrackingUri,
    WaitForNodes,
)
from sweeps.record.roots import find_root, named_tracking_uri

if TYPE_CHECKING:
    from sweeps.record.journal import Record

app = typer.Typer()


def _record(root: Path | None, name: str, tracking_uri: str | None) -> "Record":
    """A sweep's record. `tracking_uri` is for the commands that are printed, if its store has moved."""
    from sweeps.record.journal import Record
    from sweeps.record.manifest import find_sweep

    record = Record.read(find_sweep(find_root(root), name))
    if tracking_uri:
        record.manifest = record.manifest.model_copy(update={"tracking_uri": named_tracking_uri(tracking_uri)})
    return record


def _run(spec: Any, **options: Any) -> None:
    from sweeps.launch.rounds import DataChanged

    command = ["relvae", *sys.argv[1:]]
    again = f"Resume with:\n  {shlex.join(command)}"
    try:
        sweeps.run(spec, **options)
    except DataChanged as error:
        raise InputError(f"{error}\nThe whole command is:\n  {shlex.join([*command, *error.options])}") from error
    except Stopped as error:
        raise RunError(f"{error}\n{again}") from error
    except (KeyboardInterrupt, SystemExit):
        print(again)
        raise


@app.command()
def sweep(
    spec: Annotated[str, typer.Argument(help="A spec file, a preset's name, or a table or folder of images.")],
    assignments: Set = None,
    address: Address = None,
    storage: Annotated[str | None, typer.Option(help="A folder that all nodes share, or an s3:// URI.")] = None,
    accept_edit: AcceptEdit = False,
    dry_run: DryRun = False,
    wait_for_nodes: WaitForNodes = False,
    device: SweepDevice = "auto",
    include: Include = None,
    root: Root = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Run a sweep. The same command resumes it, and a higher `trials` extends it."""
    _run(
        spec,
        set=assignments or [],
        root=root,
        tracking_uri=tracking_uri,
        address=address,
        storage=storage,
        wait_for_nodes=wait_for_nodes,
        device=device,
        include=include or [],
        accept_edit=accept_edit,
        dry_run=dry_run,
    )


@app.command()
def resume(
    name: Name,
    assignments: Set = None,
    retry_failed: RetryFailed = False,
    address: Address = None,
    accept_edit: AcceptEdit = False,
    dry_run: DryRun = False,
    wait_for_nodes: WaitForNodes = False,
    device: SweepDevice = "auto",
    include: Include = None,
    root: Root = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Go on with a sweep's stored spec. --set can widen its ranges or add trials."""
    from sweeps.cli.housekeeping import stored_code, stored_spec
    from sweeps.record.manifest import find_sweep, read_manifest

    folder = find_sweep(find_root(root), name)
    manifest = read_manifest(folder)
    _run(
        stored_spec(folder, manifest),
        set=assignments or [],
        root=root,
        tracking_uri=named_tracking_uri(tracking_uri) or manifest.tracking_uri,
        address=address,
        storage=manifest.storage,
        wait_for_nodes=wait_for_nodes,
        device=device,
        include=stored_code(folder, manifest, include or []),
        stored_data=True,
        retry_failed=retry_failed,
        accept_edit=accept_edit,
        dry_run=dry_run,
    )


@app.command("list")
def list_sweeps(as_json: Json = False, root: Root = None) -> None:
    """List the root's sweeps."""
    from sweeps.cli.housekeeping import summaries
    from sweeps.display import tables

    rows = summaries(find_root(root))
    if as_json:
        print(json.dumps(rows))
    elif rows:
        tables.console().print(tables.sweeps_table(rows))
    else:
        print(f"There is no sweep in {find_root(root)}. Give the right --root, or start one with `relvae sweep`.")


@app.command()
def trials(name: Name, as_json: Json = False, root: Root = None, tracking_uri: TrackingUri = None) -> None:
    """List a sweep's search trials, also while it runs."""
    from sweeps.display import tables
    from sweeps.results import listing

    record = _record(root, name, tracking_uri)
    if as_json:
        searched = [trial for cell in record.manifest.cells for trial in record.of(cell)]
        print(json.dumps([listing.trial_json(record, trial) for trial in searched]))
    else:
        tables.console().print(tables.trials_table(record))


@app.command()
def best(name: Name, as_json: Json = False, root: Root = None, tracking_uri: TrackingUri = None) -> None:
    """Show each cell's winner, best first, with the command that re-runs it."""
    from sweeps.display import tables
    from sweeps.results import caveats, listing, wording
    from sweeps.results.standings import standings

    record = _record(root, name, tracking_uri)
    ranking = standings(record)
    for alarm in caveats.alarms(record, ranking):
        print(f"warning: {alarm}", file=sys.stderr if as_json else sys.stdout)
    if as_json:
        won = [result for result in ranking.results if result.winner]
        print(json.dumps([listing.winner_json(record, ranking, result) for result in won]))
    else:
        tables.console().print(tables.winners_table(record, ranking))
        for line in tables.afterword(record, ranking):
            print(line)
        for result in ranking.results:
            if result.winner:
                print(f"\n{result.cell.name}:\n  {wording.rerun_command(record, result.winner)}")
    if ranking.failure:
        raise RunError(f"{ranking.failure}.")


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
    from sweeps.record.ownership import check_store
    from sweeps.tracking.ui import serve

    uri = named_tracking_uri(tracking_uri)
    if uri is None:
        check_store(find_root(root))
    with tracking.settings():
        serve(find_root(root), uri, port, Printed().say)


@app.command()
def delete(
    name: Name,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    root: Root = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Delete a sweep's folder, its part of the storage and its part of MLflow."""
    from sweeps.cli import housekeeping
    from sweeps.record.manifest import find_sweep

    def agreed(what: str) -> bool:
        print(what)
        return yes or typer.confirm("Go on?")

    folder = find_sweep(find_root(root), name)
    if not housekeeping.delete(folder, named_tracking_uri(tracking_uri), agreed):
        raise RunError("nothing was deleted.")
    print(f"Deleted {name}.")
    if folder.exists():
        print(f"{folder} stays, since it holds files that relvae has no record of writing.")
