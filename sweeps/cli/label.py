"""The command that serves the labelling page."""

from pathlib import Path
from typing import Annotated

import typer

from sweeps.cli.options import Device, Include, Set

app = typer.Typer()


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


@app.command()
def label(
    source: Annotated[str, typer.Argument(metavar="DATA", help="A folder of images, or whatever else `train` takes.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .csv of answers. One that exists is added to.")],
    classes: Annotated[str, typer.Option(metavar="A,B,C", help="The classes to start with.")] = "",
    ordered: Annotated[bool, typer.Option("--ordered", help="The classes are grades, lowest first.")] = False,
    tags: Annotated[str, typer.Option(metavar="A,B,C", help="Give any number of these tags to each image.")] = "",
    measurement: Annotated[bool, typer.Option("--measurement", help="Give each image a number.")] = False,
    pairs: Annotated[bool, typer.Option("--pairs", help="Judge pairs, and give no labels.")] = False,
    question: Annotated[str, typer.Option(help="What the page asks. --pairs needs it.")] = "",
    judge: Annotated[str, typer.Option(help="Who answers. Default: your user name.")] = "",
    port: Annotated[int, typer.Option(help="The port on 127.0.0.1. With 0, any that is free.")] = 0,
    seed: Annotated[int, typer.Option(help="Another seed draws other images.")] = 0,
    assignments: Set = None,
    device: Device = "auto",
    include: Include = None,
) -> None:
    """Label images or judge pairs in the browser, while a model learns and chooses the next ones."""
    from relvae.progress import Printed
    from relvae.runs import labelling

    request = labelling.LabellingRequest(
        source,
        out.expanduser(),
        changes=assignments or [],
        classes=_names(classes),
        tags=_names(tags),
        measurement=measurement,
        ordered=ordered,
        pairs=pairs,
        question=question,
        judge=judge,
        seed=seed,
        include=include or [],
    )
    labelling.label(request, port, device, Printed())
