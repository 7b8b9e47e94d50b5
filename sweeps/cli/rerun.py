"""Retrains a logged run on this machine, and compares it with what was logged."""

import math
import tempfile
from collections.abc import Mapping
from pathlib import Path

import sweeps
from relvae import extensions
from relvae.config.files import parse_config, read_document
from relvae.config.places import PLACE_FIELDS, SAVED_ARRAYS
from relvae.engine.hardware import choose_device, describe
from relvae.errors import notice
from relvae.ingest.stored_split import count_moved
from relvae.metrics import is_per_unit
from relvae.migration import FORMAT, why_data_may_differ
from relvae.progress import Printed
from relvae.runs import folders, local
from sweeps.cli.references import download
from sweeps.display import scores, tables
from sweeps.record.messages import State
from sweeps.tracking.fetch import Logged

ROUNDING = {"rel_tol": 1e-6, "abs_tol": 1e-12}  # What another order of summing can do to a metric.


def rerun(
    reference: str,
    root: Path,
    uri: str,
    out: Path,
    assignments: list[str],
    included: Mapping[str, Path],
    asked_device: str,
) -> None:
    device = choose_device(asked_device)
    local.check_out(out)
    with tempfile.TemporaryDirectory() as scratch:
        original = Path(scratch)
        logged = download(reference, root, uri, original)
        if logged.warning:
            notice(f"the logged model: {logged.warning}")
        if asked_device.lower() == "auto" and logged.device == "cpu":
            device = choose_device("cpu")
        document = read_document(original / folders.CONFIG)
        document.name = f"run {logged.run_id}"
        document.origins = {}
        before = parse_config(document).plain()
        for field in PLACE_FIELDS:
            if Path(str(before[field])).name == SAVED_ARRAYS and (root / logged.sweep / SAVED_ARRAYS).exists():
                document.data[field] = str(root / logged.sweep / SAVED_ARRAYS)  # The root may have moved.
        extensions.check_named(parse_config(document.override(assignments)).import_paths(), included)
        finished = logged.state == State.FINISHED and (original / folders.INFO).exists()
        info = folders.read_info(original) if finished else {"environment": {}}
        fetch = sweeps.fetcher(root=root, tracking_uri=uri)
        checked = local.check(document, included, device, Printed(), fetch=fetch, out=out)
        if logged.data_hash not in (None, checked.dataset.hash):
            why = why_data_may_differ(info.get("stored_format", FORMAT))
            notice(f"this is not the data that the logged run was trained on.{_split_kept(original, checked)}{why}")
        local.warn_if_training_differs(document, checked)
        if modules := extensions.changed(folders.code_hashes(info), checked.code):
            notice(f"the code of {modules} has changed since the logged run.")
        print(f"Re-running {logged.name} ({logged.run_id})")
        if logged.device not in (None, here := describe(device)["device"]):
            print(
                f"It was trained on {logged.device}, and now is on {here}. The first weights, the batches and the "
                "noise are the same, but rounding differs and grows with training, and so do Dropout's masks. "
                "Expect other weights, and scores about as close as another seed's, or closer."
            )
        scores.show_trained(local.train(checked, out, device, Printed()).metrics, out)
        if not finished:
            why = "has lost its files" if logged.state == State.FINISHED else f"is {logged.state}"
            print(f"The logged trial {why}, so it has no final result to compare with.")
            return
        # The environments tell of these: the data's hash, and how the run was really trained.
        after = checked.config.plain()
        told = [*PLACE_FIELDS, "threads", "compile"]
        changed = [field for field in before if before[field] != after[field] and field not in told]
        _compare(logged, original, out, [f"{field}: {before[field]} there, {after[field]} here" for field in changed])


def _split_kept(original: Path, checked: local.Checked) -> str:
    """A sentence on what became of the logged run's split. Empty if it stored none."""
    moved = count_moved(original, checked.dataset)
    if moved is None:
        return ""
    if not moved:
        return " Its images keep their splits."
    assert checked.dataset.prepared
    how = checked.dataset.prepared.facts.remarks[0]
    return f" {moved:,} of its images are in another split now, since the data is {how}."


def _compare(logged: Logged, original: Path, out: Path, changes: list[str]) -> None:
    there = folders.read_info(original)
    here = folders.read_info(out)
    metrics = folders.read_json(out / folders.METRICS)
    shared = [name for name in logged.metrics if name.startswith(("val/", "test/")) and name in metrics]
    others = [name for name in shared if not math.isclose(metrics[name], logged.metrics[name], **ROUNDING)]
    gaps = {name: metrics[name] - logged.metrics[name] for name in others}
    same_weights = there["weights_sha256"] == here["weights_sha256"]
    if same_weights and shared and not gaps:
        print(f"Reproduced bit for bit: the weights are identical, and all {len(shared)} logged metrics agree.")
        return
    weights = "are the same" if same_weights else _weight_gap(original, out)
    print(f"\nNot identical to the logged run. The weights {weights}.")
    view = tables.table("metric", "logged", "re-run", "difference")
    for name, gap in gaps.items():
        if not is_per_unit(name):
            view.add_row(name, f"{logged.metrics[name]:.6g}", f"{metrics[name]:.6g}", f"{gap:+.3g}")
    if view.rows:
        tables.console().print(view)
    if logged.objective in metrics and len(logged.confirmed) > 1:
        score = metrics[logged.objective]
        low = min(logged.confirmed)
        high = max(logged.confirmed)
        where = "below" if score < low else "above" if score > high else "within"
        print(
            f"\n{logged.objective} is {score:.4g}, {where} the range of the {len(logged.confirmed)} confirmation "
            f"seeds: {low:.4g} to {high:.4g}."
        )
    changes = changes + [
        f"{key}: {value} there, {here['environment'].get(key)} here"
        for key, value in there["environment"].items()
        if value != here["environment"].get(key)
    ]
    unexplained = "nothing that relvae records. A library that your code calls may have changed."
    print("\nWhat differs:\n  " + "\n  ".join(changes or [unexplained]))


def _weight_gap(original: Path, out: Path) -> str:
    if not (original / folders.WEIGHTS).exists():
        return "have another checksum (the logged ones were not kept)"
    if not folders.is_whole(folders.read_info(original), (original / folders.WEIGHTS).read_bytes()):
        return "have another checksum (the logged ones are damaged)"
    there = folders.read_weights(original)
    here = folders.read_weights(out)
    if {name: tensor.shape for name, tensor in there.items()} != {name: tensor.shape for name, tensor in here.items()}:
        return "have other shapes"
    differences = (there[name].double() - here[name].double() for name in there)
    widest = max(difference.nan_to_num().abs().max().item() for difference in differences)
    return f"differ by up to {widest:.3g}"
