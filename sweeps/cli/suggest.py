"""The command that says what to label next."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

import search_spaces
from relvae import extensions
from sweeps.cli.options import Device, Include, Root, Set, TrackingUri
from sweeps.record.roots import find_root, named_tracking_uri, store_uri

app = typer.Typer()


@app.command()
def suggest(
    source: Annotated[
        str, typer.Argument(metavar="DATA_DIR_OR_REF", help="What `train` takes, a run folder, or a REF as for `get`.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .csv to write. An .html is written beside it.")],
    count: Annotated[int, typer.Option(help="How many rows.")] = 25,
    pairs: Annotated[bool, typer.Option("--pairs", help="Ask for pairs to judge, not for labels.")] = False,
    seed: Annotated[int, typer.Option(help="Another seed gives other rows.")] = 0,
    assignments: Set = None,
    device: Device = "auto",
    include: Include = None,
    root: Root = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Write a table of the images to label next, and a page that shows them."""
    from relvae.progress import Printed
    from relvae.runs import folders, suggesting
    from sweeps.cli import references

    with tempfile.TemporaryDirectory() as scratch:
        is_a_file_name = Path(source).suffix[1:].isalpha() and ":" not in source
        if not (Path(source).expanduser().exists() or is_a_file_name or source in search_spaces.names(configs=True)):
            uri = store_uri(find_root(root), named_tracking_uri(tracking_uri))
            references.get(source, find_root(root), uri, Path(scratch))
            extensions.check_named(folders.read_config(Path(scratch)).import_paths(), extensions.include(include or []))
            source = scratch
        suggesting.suggest(
            source,
            assignments or [],
            count=count,
            pairs=pairs,
            seed=seed,
            out=out.expanduser(),
            device=device,
            include=include or [],
            progress=Printed(),
        )
