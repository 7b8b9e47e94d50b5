"""The commands on one run."""

import json
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import relvae
import sweeps
from relvae import extensions, owned
from relvae.errors import InputError
from sweeps.cli.options import Device, Folder, Include, Out, Ref, Replica, Root, Set, TrackingUri
from sweeps.record.roots import find_root, named_tracking_uri, store_uri

if TYPE_CHECKING:
    from relvae.runs.loaded import LoadedModel

app = typer.Typer()
Model = Annotated[str, typer.Argument(metavar="DIR_OR_REF", help="A run folder, or a REF as for `get`.")]
Images = Annotated[Path, typer.Argument(help="A folder of images, a table, one image, an .npy or an .npz.")]
Backbone = Annotated[
    str | None, typer.Option(metavar="local-dir:FOLDER", help="Where the backbone's weights are, if they have moved.")
]


@app.command()
def get(reference: Ref, out: Out, root: Root = None, tracking_uri: TrackingUri = None) -> None:
    """Copy a stored run folder, with its weights. Nothing is trained."""
    from sweeps.cli import references

    uri = store_uri(find_root(root), named_tracking_uri(tracking_uri))
    print(f"Wrote {references.get(reference, find_root(root), uri, out.expanduser()).name} to {out}")


@app.command()
def rerun(
    reference: Ref,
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
    uri = store_uri(find_root(root), named_tracking_uri(tracking_uri))
    included = extensions.include(include or [])
    from sweeps.cli.rerun import rerun

    rerun(reference, find_root(root), uri, out.expanduser(), assignments or [], included, device)


@app.command()
def train(
    config: Annotated[str, typer.Argument(help="A run config, a preset's name, or a table or folder of images.")],
    out: Out,
    assignments: Set = None,
    device: Device = "auto",
    include: Include = None,
    root: Root = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Train and evaluate one config, without Ray or MLflow."""
    fetch = sweeps.fetcher(root=root, tracking_uri=tracking_uri)
    model = relvae.train(config, out=out, set=assignments or [], device=device, include=include or [], fetch=fetch)
    from sweeps.display import scores

    scores.show_trained(model.metrics, out)


@app.command()
def evaluate(
    model: Model,
    on: Annotated[str | None, typer.Option(metavar="DATA", help="Other data: whatever `dataset` can name.")] = None,
    assignments: Set = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the metrics as one JSON object.")] = False,
    replica: Replica = 0,
    device: Device = "auto",
    include: Include = None,
    root: Root = None,
    tracking_uri: TrackingUri = None,
    backbone: Backbone = None,
) -> None:
    """Score a model on other data or, without --on, a run folder again on its validation and test images."""
    if on is None:
        if replica or backbone:
            raise InputError("--replica and --backbone go with --on. For moved weights, use --set backbone=PLACE.")
        _evaluate_again(Path(model), assignments or [], as_json, device, include or [])
        return
    from relvae.parsing.documents import Document
    from sweeps.display import scores

    changes = Document("--on", {}).override(assignments or [])
    loaded = load_model(model, replica, device, include or [], root, tracking_uri)
    if backbone:
        loaded.use_backbone(backbone)
    metrics = loaded.evaluate(on, set=changes.data, progress=not as_json)
    if as_json:
        print(json.dumps(metrics))
    else:
        scores.show_on_other_data(metrics)


def _evaluate_again(folder: Path, assignments: list[str], as_json: bool, device: str, include: list[str]) -> None:
    included = extensions.include(include)
    from relvae.engine import hardware
    from relvae.runs import folders, local
    from sweeps.display import scores

    metrics, stored = local.evaluate(folder.expanduser(), assignments, included, hardware.choose_device(device))
    if as_json:
        print(json.dumps(metrics))
        return
    scores.show(metrics)
    if stored:
        print(f"\nUpdated {folder / folders.METRICS}")


@app.command()
def encode(
    folder: Folder,
    images: Images,
    out: Annotated[Path, typer.Option(metavar="FILE", help="An .npy, .npz or .csv to write.")],
    replica: Replica = 0,
    device: Device = "auto",
    include: Include = None,
    backbone: Backbone = None,
) -> None:
    """Export the embeddings of images."""
    from relvae.progress import Printed
    from relvae.runs import export

    owned.check_out(out.expanduser(), export.CODES_SUFFIXES)
    model = relvae.load(folder, replica=replica, device=device, include=include or [])
    if backbone:
        model.use_backbone(backbone)
    export.encode(model, images.expanduser(), out.expanduser(), Printed())


@app.command()
def predict(
    model: Model,
    images: Images,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .csv to write.")],
    replica: Replica = 0,
    device: Device = "auto",
    include: Include = None,
    root: Root = None,
    tracking_uri: TrackingUri = None,
    backbone: Backbone = None,
) -> None:
    """Write each image's class with its probability, its place on the order, and its factors."""
    from relvae.progress import Printed
    from relvae.runs import export

    owned.check_out(out.expanduser(), export.PREDICTIONS_SUFFIXES)
    loaded = load_model(model, replica, device, include or [], root, tracking_uri)
    if backbone:
        loaded.use_backbone(backbone)
    export.predict(loaded, images.expanduser(), out.expanduser(), Printed())


def load_model(
    name: str, replica: int, device: str, include: list[str], root: Path | None, tracking_uri: str | None
) -> "LoadedModel":
    """The model in a run folder or, if there is no such folder, the one that a REF names."""
    from relvae.runs import folders

    if (Path(name).expanduser() / folders.INFO).exists():
        return relvae.load(name, replica=replica, device=device, include=include)
    from sweeps.cli import references

    with tempfile.TemporaryDirectory() as scratch:
        uri = store_uri(find_root(root), named_tracking_uri(tracking_uri))
        references.get(name, find_root(root), uri, Path(scratch))
        config = folders.read_config(Path(scratch))
        extensions.check_named(
            [config.architecture, config.decoder, config.backbone or ""], extensions.include(include)
        )
        return relvae.load(scratch, replica=replica, device=device)


@app.command()
def export(
    folder: Folder,
    out: Annotated[Path, typer.Option(metavar="FILE", help="An .onnx or .pt2 file to write.")],
    replica: Replica = 0,
    include: Include = None,
    backbone: Backbone = None,
) -> None:
    """Write the model, with its preprocessing, for use without relvae."""
    from relvae.runs import portable

    portable.check_out(out.expanduser())
    model = relvae.load(folder, replica=replica, device="cpu", include=include or [])
    if backbone:
        model.use_backbone(backbone)
    usage = portable.export(model, out.expanduser())
    print(f"Wrote {out}. {usage}")
