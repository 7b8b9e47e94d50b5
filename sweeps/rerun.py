"""Retrains a logged run on this machine, and compares it with what was logged."""

import tempfile
from collections.abc import Collection
from pathlib import Path

import torch

from relvae import documents, folders
from relvae.config import parse_config
from relvae.errors import InputError
from sweeps import display, local
from sweeps.tracking.fetch import Logged, fetch


def rerun(
    reference: str,
    uri: str,
    out: Path,
    assignments: list[str],
    included: Collection[str],
    device: torch.device,
) -> None:
    local.check_out(out)
    with tempfile.TemporaryDirectory() as scratch:
        original = Path(scratch)
        logged = fetch(reference, uri, original)
        document = documents.read(original / folders.CONFIG)
        document.name, document.origins = f"run {logged.run_id}", {}
        if logged.state == "finished":
            folders.read_info(original)
        before = parse_config(document).plain()
        # A config from a server must not decide what gets imported here, not even an installed module.
        for path in parse_config(document.override(assignments)).import_paths():
            if (module := path.partition(":")[0].partition(".")[0]) not in included:
                raise InputError(
                    f"this run uses {path}, and rerun imports only code that you name. "
                    f"Pass --include {module}.py, or --include {module} if it is installed."
                )
        config, dataset = local.prepare(document)
        print(f"Re-running {logged.name} ({logged.run_id})")
        local.train(config, dataset, out, device)
        after = config.plain()
        changed = [
            field
            for field in before
            if before[field] != after[field] and field not in ("dataset", "compile", "threads")
        ]
        if logged.state != "finished":
            print(f"The logged trial is {logged.state}, so it has no final result to compare with.")
        else:
            _compare(
                logged,
                original,
                out,
                [f"{field}: {before[field]} there, {after[field]} here" for field in changed],
            )


def _compare(logged: Logged, original: Path, out: Path, changes: list[str]) -> None:
    there, here = folders.read_info(original), folders.read_info(out)
    metrics = folders.read_json(out / folders.METRICS)
    shared = [name for name in logged.metrics if name.startswith(("val/", "test/")) and name in metrics]
    gaps = {name: metrics[name] - logged.metrics[name] for name in shared if metrics[name] != logged.metrics[name]}
    same_weights = there["weights_sha256"] == here["weights_sha256"]
    if same_weights and shared and not gaps:
        print(f"Reproduced bit for bit: the weights and all {len(shared)} logged metrics are identical.")
        return
    weights = "are the same" if same_weights else _weight_gap(original, out)
    print(f"\nNot identical to the logged run. The weights {weights}.")
    view = display.table("metric", "logged", "re-run", "difference")
    for name, gap in gaps.items():
        if "/dim" not in name:
            view.add_row(name, f"{logged.metrics[name]:.6g}", f"{metrics[name]:.6g}", f"{gap:+.3g}")
    if view.rows:
        display.console().print(view)
    changes = changes + [
        f"{key}: {value} there, {here['environment'].get(key)} here"
        for key, value in there["environment"].items()
        if value != here["environment"].get(key)
    ]
    unexplained = "nothing that relvae records. Some GPU kernels do not repeat exactly, and code can change."
    print("\nWhat differs:\n  " + "\n  ".join(changes or [unexplained]))


def _weight_gap(original: Path, out: Path) -> str:
    if not (original / folders.WEIGHTS).exists():
        return "have another checksum (the logged ones were not kept)"
    there, here = folders.read_weights(original), folders.read_weights(out)
    if {name: tensor.shape for name, tensor in there.items()} != {name: tensor.shape for name, tensor in here.items()}:
        return "have other shapes"
    return f"differ by up to {max(float((there[name] - here[name]).abs().max()) for name in there):.3g}"
