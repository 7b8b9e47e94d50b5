"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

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
Ref = Annotated[
    str, typer.Argument(metavar="REF", help="A sweep's NAME, NAME/CELL/TRIAL, an MLflow run id, or models:/NAME@ALIAS.")
]
Replica = Annotated[int, typer.Option(help="Which replica encodes.")]
Address = Annotated[str | None, typer.Option(help="A Ray cluster to join. Default: RAY_ADDRESS, else start one here.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Check the spec, and show the plan and its cost.")]
WaitForNodes = Annotated[bool, typer.Option("--wait-for-nodes", help="Count on an autoscaler to add nodes.")]
SweepDevice = Annotated[str, typer.Option(help="auto follows resources.gpu; cpu and cuda override it.")]
RetryFailed = Annotated[bool, typer.Option("--retry-failed", help="Run the trials that failed again.")]
AcceptEdit = Annotated[
    bool, typer.Option("--accept-edit", help="Go on after an edit to your own code that changes no result.")
]
