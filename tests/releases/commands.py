"""Runs commands in one process, with whichever relvae is first on the path. Its argument is a JSON list of them."""

import json
import sys

from matplotlib.figure import Figure

from sweeps.cli import app

if __name__ == "__main__":
    Figure.savefig = lambda *_, **__: None  # Rendering a run's figures takes longer than training it.
    for command in json.loads(sys.argv[1]):
        app(command, standalone_mode=False)
