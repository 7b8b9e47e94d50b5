"""The command line. Heavy libraries are imported inside the commands, so that --help is instant."""

import atexit
import gc
import io
import logging
import signal
import sys
import warnings
from typing import Annotated, Any

import typer

import relvae
import search_spaces
from relvae import memory
from relvae.errors import InputError, RunError, for_the_user, last_line
from sweeps.cli import label, run_commands, suggest, sweep_commands


def _presets_help() -> str:
    paragraphs = []
    for command in ("sweep", "train"):
        names = search_spaces.names(configs=command == "train")
        if names:
            heading = f"\b\nPresets for {command}:"  # \b keeps click from wrapping a name at its hyphen.
            paragraphs.append("\n  ".join([heading, *names]))
    return "\n\n".join(paragraphs)


app = typer.Typer(
    help="Find VAE embeddings that transfer: sweep on Ray, choose in MLflow, re-run locally.",
    epilog=_presets_help(),
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

app.add_typer(sweep_commands.app)
app.add_typer(run_commands.app)
app.add_typer(label.app)
app.add_typer(suggest.app)


@app.command()
def check_gpu(device: Annotated[str, typer.Option(help="cuda, or cuda:N.")] = "cuda") -> None:
    """Try your GPU for a few minutes, and print a table for a bug report."""
    import torch

    from relvae.engine import hardware
    from relvae.runs import gpu_check

    if not torch.cuda.is_available() or not device.lower().startswith("cuda"):
        raise InputError(f"there is no GPU to check: torch {torch.__version__} sees none as --device {device}.")
    gpu_check.check_gpu(hardware.choose_device(device))


def _version(asked: bool) -> None:
    if asked:
        print(f"relvae {relvae.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Show the version.")] = False,
) -> None:
    pass


def _show_warning(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
    text = for_the_user(message)
    if text:
        print(f"warning: {text}", file=sys.stderr)


def main() -> None:
    # Collecting garbage among all that the libraries import takes seconds, at the start and again at exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A ± must not end a sweep whose log is ASCII.
    logging.raiseExceptions = False  # Or a full disk gives a traceback for each line of ray.log.
    warnings.showwarning = _show_warning
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        app(prog_name="relvae")
    except (InputError, RunError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except Exception as error:
        if not memory.is_exhausted(error):
            raise
        sys.exit(
            f"error: the memory ran out ({type(error).__name__}: {last_line(str(error))}). Use fewer images or a "
            "smaller model, or raise the limit of `ulimit -v` or of your job."
        )
