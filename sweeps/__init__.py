"""Sweeps over relvae runs: Ray Tune schedules, ASHA prunes, Optuna samples and records, MLflow shows.

Those libraries are imported inside the functions, so that `relvae --help` does not wait for them.
"""

import logging
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from relvae.process import log_level, preserved

if TYPE_CHECKING:
    from sweeps.results.sweep import Sweep

__all__ = ["fetcher", "open", "run"]


def run(
    spec: Mapping[str, Any] | str | Path,
    *,
    images: Any = None,
    labels: Any = None,
    table: Any = None,
    features: Any = None,
    set: Mapping[str, Any] | Sequence[str] = (),
    root: str | Path | None = None,
    tracking_uri: str | None = None,
    address: str | None = None,
    storage: str | Path | None = None,
    wait_for_nodes: bool = False,
    device: str = "auto",
    include: Sequence[str | Path] = (),
    retry_failed: bool = False,
    accept_edit: bool = False,
    stored_data: bool = False,
    dry_run: bool = False,
    progress: bool = True,
) -> "Sweep":
    """Run a sweep to its end. The same call resumes it, and a higher `trials` extends it.

    Args:
        spec: A dict, a file, a preset's name, or a table or folder of images. A dict without a `name` is
            named `sweep`.
        images: An array or a tensor, as for `relvae.train`. It takes the place of `base.dataset`, and is saved in the
            sweep's folder, so that a later launch and `relvae rerun` need not be given it.
        labels: Each image's class, and None or NaN where it is unknown.
        table: A DataFrame with a row an image, whose columns `label`, `factors`, `split` and `group` can name.
        features: An array (N, D) with a row an image, which the VAE then sees in place of pixels.
        set: Changes to `spec`, as a dict with dotted keys or as `KEY=VALUE` strings.
        root: Where sweeps live. By default RELVAE_ROOT, else ./runs.
        tracking_uri: MLflow's store. By default MLFLOW_TRACKING_URI, else ROOT/mlflow.db.
        address: A Ray cluster to join. By default the one that this process is connected to, else RAY_ADDRESS, else
            one that is started here and stopped after.
        storage: A folder that all nodes share, or an s3:// URI.
        wait_for_nodes: Whether to count on an autoscaler to add nodes.
        device: `auto` follows `resources.gpu`. `cpu` and `cuda` override it.
        include: Files or packages of your own code that Python cannot import yet.
        retry_failed: Whether to run the trials that failed again, once their cause is mended.
        accept_edit: Whether to go on after an edit to your own code, which you know to change no result.
        stored_data: Whether a sweep that has begun goes on with the data that it has stored, as `relvae resume` does.
            Otherwise your files are read again, and it is refused if they have changed.
        dry_run: Only check the spec, and show the plan with an estimate of its time and disk space.
        progress: Whether to show progress. Warnings are given either way.

    Raises:
        relvae.InputError: Something given is wrong. Nothing has been trained.
        relvae.RunError: The sweep stopped early, a cell's trials all failed, or no model is fit.
        KeyboardInterrupt: After the running trials have been saved.

    Example:
        >>> spec = {"name": "mine", "search": {"beta": {"low": 0.1, "high": 4, "log": True}}, "trials": 8}
        >>> sweep = sweeps.run(spec, images=x, labels=y, root="runs")
        >>> sweep.best()
    """
    began = time.monotonic()
    with preserved():
        _import_optuna_quietly()
        from relvae import extensions
        from relvae.ingest.sources.npz import given_arrays
        from relvae.runs.request import read_request
        from sweeps import tracking
        from sweeps.cluster import connection, slots
        from sweeps.display.live import Terminal
        from sweeps.launch.plan import Options
        from sweeps.launch.request import complete
        from sweeps.record import manifest, migration, ownership, roots
        from sweeps.record.storage import normalise
        from sweeps.results.sweep import Sweep
        from sweeps.search.progress import SweepProgress

        shown = Terminal() if progress else SweepProgress()
        folder = roots.find_root(root)
        document = read_request(spec, set, is_config=False)
        arrays = given_arrays(images, labels, table, features)
        included = extensions.include(include)
        parsed, stored, preset, earlier = complete(document, folder, arrays, stored_data)
        parsed = parsed.model_copy(update={"resources": slots.on_device(parsed.resources, device)})
        for field in sorted(filter(parsed.overrides, parsed.base)):
            shown.warn(f"base.{field} is overridden, since the sweep varies {field}.")
        uri = roots.named_tracking_uri(tracking_uri)
        cluster = connection.check_address(address)
        options = Options(
            folder, began, preset, earlier, uri, cluster, normalise(storage), wait_for_nodes, retry_failed, accept_edit
        )
        if uri is None:
            ownership.check_store(folder)

        import torch

        from relvae.backbones.extraction import Computer, OnThisMachine
        from relvae.engine.hardware import choose_device
        from relvae.runs.source_models import SourceFinder
        from sweeps.cluster.features import InChildProcess, OnCluster
        from sweeps.launch import dry_run as rehearsal
        from sweeps.launch import launch
        from sweeps.spec import preflight
        from sweeps.spec.loading import Loading
        from sweeps.tracking.store import check_version

        def computer(modules: Mapping[str, Path]) -> Computer:
            use_gpus = parsed.resources.gpu != 0
            if cluster and not dry_run:
                return OnCluster(cluster, modules, use_gpus, shown.warn)
            if use_gpus and torch.cuda.is_available():
                return InChildProcess(modules)
            return OnThisMachine(choose_device("cpu"))

        kept = [folder / parsed.name] if stored else []
        finder = SourceFinder(included, document.folder, kept, fetcher(root=folder, tracking_uri=uri), shown)
        loading = Loading(arrays, earlier.data, computer, finder)
        with migration.explaining_other_data(folder / parsed.name / manifest.FILE):
            with document.blame():
                checked = preflight.check_sweep(parsed, stored, included, loading, shown)
                if cluster is None:
                    slots.check_memory(checked, [slots.this_machine()])
            # MLflow logs a traceback for each error that it also raises, and the launch reports those itself.
            with tracking.settings(), log_level("mlflow", logging.CRITICAL), log_level("optuna", logging.ERROR):
                check_version(roots.store_uri(folder, uri))
                if dry_run:
                    rehearsal.dry_run(checked, options, shown)
                else:
                    launch.launch(checked, options, shown)
        return Sweep(folder / parsed.name)


def open(name: str, *, root: str | Path | None = None) -> "Sweep":
    """Open a sweep, finished or running, for its `trials()`, its `best()` and to `load()` a model.

    Args:
        name: The sweep's name.
        root: Where sweeps live. By default RELVAE_ROOT, else ./runs.

    Example:
        >>> sweep = sweeps.open("mine", root="runs")
        >>> sweep.trials().groupby("cell")["seconds"].sum()
        >>> model = sweep.load()
    """
    with preserved():
        _import_optuna_quietly()
        from sweeps.record.manifest import find_sweep
        from sweeps.record.roots import find_root
        from sweeps.results.sweep import Sweep

        return Sweep(find_sweep(find_root(root), name))


def fetcher(*, root: str | Path | None = None, tracking_uri: str | None = None) -> Callable[[str, Path], str | None]:
    """What lets `relvae.train` take a REF for `encoder_from` or `relations_from`. The arguments are as for `run`.

    Example:
        >>> relvae.train({"dataset": "signs", "relations_from": "mnist-sources/ntn"}, fetch=sweeps.fetcher())
    """

    def fetch(reference: str, folder: Path) -> str | None:
        _import_optuna_quietly()
        from sweeps.cli import references
        from sweeps.record import roots

        found = roots.find_root(root)
        return references.as_source(
            reference, found, roots.store_uri(found, roots.named_tracking_uri(tracking_uri)), folder
        )

    return fetch


def _import_optuna_quietly() -> None:
    """Import Optuna. In a notebook without widgets it warns about a progress bar that relvae never shows."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "IProgress not found")
        import optuna  # noqa: F401
