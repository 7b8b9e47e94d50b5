"""A β-VAE trained with relation decoders, and the tasks that judge how its embeddings transfer.

Torch is imported inside the functions, so that `relvae --help` does not wait for it.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from relvae.errors import InputError, RunError
from relvae.process import preserved

if TYPE_CHECKING:
    from pandas import DataFrame

    from relvae.config import RunConfig
    from relvae.models.trained import TrainedModel
    from relvae.runs.loaded import LoadedModel

__version__ = "0.1.0"
__all__ = ["InputError", "RunError", "load", "suggest", "train"]


def train(
    config: "Mapping[str, Any] | RunConfig | str | Path",
    *,
    images: Any = None,
    labels: Any = None,
    table: Any = None,
    features: Any = None,
    out: str | Path | None = None,
    set: Mapping[str, Any] | Sequence[str] = (),
    device: str = "auto",
    include: Sequence[str | Path] = (),
    progress: bool = True,
    fetch: Callable[[str, Path], str | None] | None = None,
) -> "LoadedModel":
    """Train and evaluate one run config, without Ray or MLflow.

    Args:
        config: A dict of run config fields, another model's `config`, a file, a run folder or a preset's name.
            A table or a folder of images stands for the preset `photos` with that dataset.
        images: In place of `dataset`: an array or a tensor, (N, H, W), (N, C, H, W) or (N, H, W, C), a list of paths
            or PIL images, or a torchvision dataset.
        labels: Each image's class, and None or NaN where it is unknown.
        table: A DataFrame with a row an image, whose columns `label`, `factors`, `split` and `group` can name.
        features: An array (N, D) with a row an image, which the VAE then sees in place of pixels.
        out: The run folder to write. It gets these arrays too, as `dataset.npz`. After an interruption,
            the same call goes on from its checkpoint.
        set: Changes to `config`, as a dict or as `KEY=VALUE` strings.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        include: Files or packages of your own code that Python cannot import yet.
        progress: Whether to show progress.
        fetch: `sweeps.fetcher()`, if `encoder_from` or `relations_from` is a REF and not a run folder.

    Returns:
        The model, with its `metrics` and its `config`. Of several replicas, the first.

    Raises:
        InputError: Something given is wrong. Nothing has been trained.
        RunError: Training diverged.

    Example:
        >>> model = relvae.train({"steps": 500, "lambda": 50}, images=x, labels=y)
        >>> model.metrics["val/probe_accuracy"], model.config.lambda_
        >>> codes = model.encode(x)
    """
    with preserved():
        from relvae import extensions
        from relvae.config.files import parse_config
        from relvae.config.places import SAVED_ARRAYS
        from relvae.ingest.sources.npz import given_arrays
        from relvae.runs.request import fields_for, read_request

        document = read_request(config, set, is_config=True)
        arrays = given_arrays(images, labels, table, features)
        folder = None if out is None else Path(out).expanduser()
        for field, value in fields_for(arrays, (folder or Path()) / SAVED_ARRAYS, "dataset" in document.data).items():
            document.assign(field, value, "the arrays")
        parse_config(document)  # A typo is reported before torch is imported.
        included = extensions.include(include)

        from relvae.engine import hardware
        from relvae.progress import SILENT, Printed
        from relvae.runs import local

        chosen = hardware.choose_device(device)
        shown = Printed() if progress else SILENT
        if folder:
            local.check_out(folder)
        checked = local.check(document, included, chosen, shown, arrays, fetch, folder)
        local.warn_if_training_differs(document, checked)
        return local.train(checked, folder, chosen, shown)


def load(
    folder: str | Path,
    *,
    replica: int = 0,
    device: str = "cpu",
    backbone: str | None = None,
    include: Sequence[str | Path] = (),
) -> "LoadedModel":
    """Open a run folder as a model with `predict`, `encode`, `decode`, `relate` and `evaluate`.

    Args:
        folder: What `train` or `rerun` wrote.
        replica: Which of the run's replicas.
        backbone: Where the backbone's weights are, such as `local-dir:FOLDER`, if they have moved.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        include: Files or packages of your own code that Python cannot import yet.

    Example:
        >>> relvae.load("champion").relate("Gr", images_a, images_b)
    """
    with preserved():
        from relvae import extensions
        from relvae.engine import hardware
        from relvae.runs import folders

        extensions.include(include)
        model = folders.read_model(Path(folder).expanduser(), replica, hardware.choose_device(device))
        if backbone:
            model.use_backbone(backbone)
        return model


def suggest(
    source: "TrainedModel | Mapping[str, Any] | RunConfig | str | Path",
    *,
    count: int = 25,
    pairs: bool = False,
    out: str | Path | None = None,
    seed: int = 0,
    images: Any = None,
    labels: Any = None,
    table: Any = None,
    features: Any = None,
    set: Mapping[str, Any] | Sequence[str] = (),
    device: str = "auto",
    include: Sequence[str | Path] = (),
    progress: bool = True,
) -> "DataFrame":
    """Choose the images to label next, or the pairs to judge, and give the table to fill in.

    Args:
        source: A run folder, a model, or whatever `train` takes. Its data need have no label yet.
        count: How many rows.
        pairs: Whether to ask for pairs to judge, and not for labels.
        out: A .csv to write. A page that shows the images is written beside it.
        seed: Another seed gives other rows.

    The other arguments are as for `train`.

    Example:
        >>> relvae.suggest("model", count=25, out="next.csv")
    """
    with preserved():
        from relvae.ingest.sources.npz import given_arrays
        from relvae.models.trained import TrainedModel
        from relvae.progress import SILENT, Printed
        from relvae.runs import suggesting

        return suggesting.suggest(
            source.config if isinstance(source, TrainedModel) else source,
            set,
            count=count,
            pairs=pairs,
            seed=seed,
            out=None if out is None else Path(out).expanduser(),
            arrays=given_arrays(images, labels, table, features),
            device=device,
            include=include,
            progress=Printed() if progress else SILENT,
        )
