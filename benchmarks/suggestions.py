"""What a suggestion from many images costs. `benchmarks.labelling` measures what the choice gains.

python -m benchmarks.suggestions
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.timing import Row

MEASURED = """
import time
from sweeps.cli import app
app(standalone_mode=False)
peak = next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM")) * 1024
print(time.process_time(), peak)
"""


def scale(count: int = 100_000, width: int = 1920) -> Row:
    """The whole command in a process of its own, on features as wide as the default backbone's."""
    random = np.random.default_rng(0)
    kinds = random.integers(10, size=count)
    features = random.standard_normal((count, width), np.float32)
    features[np.arange(count), kinds] += 5
    with tempfile.TemporaryDirectory() as scratch:
        np.savez(
            data := Path(scratch, "data.npz"), features=features, labels=np.where(np.arange(count) < 500, kinds, np.nan)
        )
        del features
        fields = ["--set", f"features={data}", "--set", "backbone=null", "--out", Path(scratch, "next.csv")]
        began = time.monotonic()
        said = subprocess.check_output([sys.executable, "-c", MEASURED, "suggest", data, *fields], text=True)
        seconds = time.monotonic() - began
        cpu_seconds, peak = map(float, said.split()[-2:])
    detail = f"{cpu_seconds:.0f} CPU seconds, {peak / 1e9:.2f} GB at the peak"
    return Row(f"suggesting from {count:,} × {width:,} features", "60 s, 2 GB", f"{seconds:.0f} s", detail)


if __name__ == "__main__":
    print(scale())
